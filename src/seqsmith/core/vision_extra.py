"""The packages for pictures and videos, which are optional and slow to import."""

import importlib
from typing import Any

from seqsmith.core.errors import InputError

_NEEDS = {
    "PIL": "reading pictures needs Pillow",
    "av": "reading videos needs PyAV",
    "transformers": "a pretrained backbone needs transformers",
    "huggingface_hub": "a pretrained backbone needs transformers",
}


def import_vision(module: str) -> Any:
    """A module of the `vision` extra, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{_NEEDS[module.partition('.')[0]]}: pip install 'seqsmith[vision]'") from None
