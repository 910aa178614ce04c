"""Scores on the user's data, with how much of it the model had seen in training."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import held_notices, logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.seen import SeenInputs
from seqsmith.tasks.base import Measures, Task
from seqsmith.tasks.predictor import Options, Predictor

_ENOUGH_UNSEEN, _ENOUGH_SHARE = 10, 0.05  # validation examples; either will do


def evaluation_report(
    task: Task, predictor: Predictor, data: Dataset, outputs: list[Any], options: Options
) -> dict[str, Any]:
    """The result of `evaluate`. If only some examples were seen, `unseen` has the scores of the rest."""
    report = task.report(predictor, data, outputs, task.measure(data, outputs, options))
    seen = predictor.seen.among(task.input_keys(data))
    report |= seen_facts(predictor.seen, seen)
    if seen.any() and (measures := measure_unseen(task, data, outputs, options, seen)):
        report["unseen"] = {name: measures[name].value for name in report["signatures"] if name in measures}
    return report


def baseline_report(task: Task, train: Dataset, data: Dataset, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named scores that the task's trivial system gets, and what that system does."""
    with held_notices():
        baseline = task.baseline(train, data)
    if baseline is None:
        return {}
    description, measures = baseline
    scores = {name: measures[name].value for name in names if name in measures}
    return {"baseline": scores, "baseline_description": description}


def seen_facts(record: SeenInputs, seen: NDArray[np.bool_]) -> dict[str, Any]:
    """The number and the percentage of the seen examples. Both are None if the model kept no record."""
    if not record.is_known:
        return {"seen_examples": None, "seen_share": None}
    facts = {"seen_examples": int(seen.sum()), "seen_share": 100 * float(seen.mean())}
    return facts if record.is_complete else facts | {"seen_is_lower_bound": True}


def measure_unseen(
    task: Task, data: Dataset, outputs: list[Any], options: Options, seen: NDArray[np.bool_]
) -> Measures:
    """The scores that the data would get without its seen examples. There are none if nothing is left."""
    rows = np.flatnonzero(~seen)
    with held_notices(), suppress(InputError):  # the rest may have no references
        if len(rows):
            return task.measure(data.select(rows), [outputs[row] for row in rows], options)
    return {}


def unseen_validation(task: Task, valid: Dataset, record: SeenInputs) -> tuple[Dataset, dict[str, Any]]:
    """The examples by which weights are chosen, and the facts about the seen ones for the manifest."""
    if not valid:
        return valid, {}
    seen = record.among(task.input_keys(valid))
    facts = seen_facts(record, seen)
    if seen.all():
        message = "All %s validation %s (100%%) are seen in training, so their scores measure only memory."
        logger.warning(message, f"{len(valid):,}", task.unit)
    elif seen.any() and (~seen).sum() < min(_ENOUGH_UNSEEN, _ENOUGH_SHARE * len(valid)):
        # Chance would choose among the weights, and often early ones. Memory chooses late ones.
        logger.warning(
            "Only %d of the %s validation %s are not seen in training. That is too few to choose weights by, "
            "so all are scored, and their scores measure mostly memory.",
            *((~seen).sum(), f"{len(valid):,}", task.unit),
        )
    elif seen.any():
        logger.info(
            "%s of the %s validation %s (%.1f%%) are seen in training, so only the other %s are scored.",
            *(f"{seen.sum():,}", f"{len(valid):,}", task.unit, facts["seen_share"], f"{(~seen).sum():,}"),
        )
        valid = valid.select(np.flatnonzero(~seen))
    return valid, facts
