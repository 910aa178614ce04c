"""Results as JSON that any parser reads."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
from starlette.responses import Response

from seqsmith.pages.inspection_views import Matrix, View

_MOST_WEIGHTS = 300_000  # in one view


def json_response(content: dict[str, Any]) -> Response:
    """An infinite score becomes null. Escapes keep a lone surrogate from failing the answer."""
    return Response(json.dumps(_plain(content), separators=(",", ":")), media_type="application/json")


def view_data(view: View) -> dict[str, Any]:
    """Large attention is averaged over heads, and then over layers. The client has its own picture."""
    for axis, name in ((1, "heads"), (0, "layers")):
        if isinstance(view, Matrix) and view.weights.size > _MOST_WEIGHTS and view.weights.shape[axis] > 1:
            mean = view.weights.mean(axis, keepdims=True)
            view = replace(view, weights=mean, note=f"{view.note} This is the mean of the {name}.")
    return {key: value for key, value in view.data().items() if key != "pixels"}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own) for own in value]
    if isinstance(value, np.ndarray):
        return np.nan_to_num(value.astype(np.float64)).round(4).tolist()
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
