"""What a comparison's record holds of the systems' errors: confusions, and the most confident mistakes."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.comparison.running import ScoredRun
from seqsmith.comparison.scoring import TestSet
from seqsmith.comparison.wording import cut
from seqsmith.core.settings import portable_name
from seqsmith.metrics.measures import Measure
from seqsmith.tasks.base import Measures

_MISTAKES = 50


def confusions(test: TestSet, systems: dict[str, list[ScoredRun]]) -> dict[str, list[list[Any]]]:
    """For the first run of each system: a true class, a predicted one and their count, commonest first."""
    counted = {
        name: Counter(test.task.class_pairs(test.data, runs[0].outputs)) for name, runs in systems.items()
    }
    return {
        name: [[*pair, count] for pair, count in own.most_common()] for name, own in counted.items() if own
    }


def _are_wrong(measures: Measures) -> NDArray[np.bool_]:
    """Spans at offsets have no accuracy, but counts of the right, the found and the true ones."""
    one = measures.get("accuracy", measures.get("f1"))
    assert isinstance(one, Measure)
    return one.totals(one.statistics) < one.most if "accuracy" in measures else np.ptp(one.statistics, 1) > 0


def confident_mistakes(test: TestSet, systems: dict[str, list[ScoredRun]]) -> dict[str, Any] | None:
    """Those of the best system that tells its confidence, in its first run."""
    best = next((name for name, runs in systems.items() if runs[0].confidences is not None), None)
    if best is None:
        return None
    task, data, run = test.task, test.data, systems[best][0]
    rows, sure = np.flatnonzero(_are_wrong(run.measures)), np.array(run.confidences)
    shown = []
    for row in rows[np.argsort(-sure[rows], kind="stable")][:_MISTAKES].tolist():
        output = task.show(data, row, run.outputs[row])
        others = (name for name in systems if name != best)
        shown.append(
            {
                "file": portable_name(data.file_of(row)),
                "line": int(data.lines[row]),
                "input": cut(test.listing.inputs[row]),
                "reference": cut(test.listing.references[row][0]),
                "output": cut(output),
                "confidence": float(sure[row]),
                "agreeing": [
                    name for name in others if task.show(data, row, systems[name][0].outputs[row]) == output
                ],
            }
        )
    return {"system": best, "count": len(rows), "unit": data.unit, "shown": shown}
