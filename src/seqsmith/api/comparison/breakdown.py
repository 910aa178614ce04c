"""Where systems differ: by the length of the input, and on single examples."""

import itertools
import math
from typing import Any

import numpy as np

from seqsmith.api.comparison.running import Run
from seqsmith.api.comparison.scorer import Scorer
from seqsmith.metrics.measures import Measure

_MOST_GROUPS, _SMALLEST_GROUP = 6, 20
_EXAMPLES, _REFERENCES, _CHARACTERS = 20, 3, 1000


def by_length(scorer: Scorer, systems: dict[str, list[Measure]]) -> dict[str, Any]:
    """The scores of groups of about equal size."""
    lengths = np.array(scorer.lengths)
    count = min(_MOST_GROUPS, max(1, len(lengths) // _SMALLEST_GROUP))
    distinct, counts = np.unique(lengths, return_counts=True)
    shares = np.cumsum(counts) / len(lengths)
    limits = np.unique([distinct[np.abs(shares - part / count).argmin()] for part in range(1, count + 1)])
    masks = np.array([(lengths > low) & (lengths <= high) for low, high in itertools.pairwise([-1, *limits])])
    weights = masks.astype(np.float64)
    scores = {
        name: np.mean([run.scores(weights) for run in runs], 0).tolist() for name, runs in systems.items()
    }
    groups = [
        {
            "shortest": int(lengths[mask].min()),
            "longest": int(lengths[mask].max()),
            "examples": int(mask.sum()),
            "scores": {name: _finite(values[index]) for name, values in scores.items()},
        }
        for index, mask in enumerate(masks)
    ]
    return {"unit": scorer.length_unit, "of": scorer.length_of, "groups": groups}


def most_different(scorer: Scorer, systems: dict[str, list[Run]], metric: str) -> dict[str, Any]:
    """The examples that move the systems' scores furthest apart, in the first run of each."""
    measures = [one for runs in systems.values() if isinstance(one := runs[0].measures[metric], Measure)]
    differing = np.flatnonzero(np.any([measures[0].differs(other) for other in measures], 0))
    usual = np.mean([one.statistics.sum(0) for one in measures], 0)
    spread = np.ptp([one.totals(usual + one.statistics[differing]) for one in measures], 0)
    order = np.argsort(-spread.round(12), kind="stable")
    by_input: dict[str, int] = {}
    for index in differing[order[spread[order] > 0]].tolist():
        by_input.setdefault(scorer.inputs[index], index)
    shown = []
    for index in itertools.islice(by_input.values(), _EXAMPLES):
        outputs = {
            name: {
                "text": _cut(scorer.shown(index, runs[0].outputs[index])),
                "score": _finite(float(one.totals(one.statistics[[index]])[0])),
            }
            for (name, runs), one in zip(systems.items(), measures, strict=True)
        }
        references = scorer.references[index]
        shown.append(
            {
                "number": index + 1,
                "input": _cut(scorer.inputs[index]),
                "picture": scorer.picture(index),
                "references": list(map(_cut, references[:_REFERENCES])),
                "more_references": len(references[_REFERENCES:]),
                "outputs": outputs,
            }
        )
    return {"metric": metric, "differing": len(differing), "shown": shown}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}… ({len(text):,} characters in all)"
