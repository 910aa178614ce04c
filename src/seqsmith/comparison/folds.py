"""Cross-validation: dividing the data into folds, and pooling each system's runs over them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from seqsmith.comparison.entries import Entry
from seqsmith.comparison.running import Runner, ScoredRun
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Indices
from seqsmith.data.dataset import Dataset
from seqsmith.metrics.significance import Folds
from seqsmith.tasks.base import Task

_AVERAGED = ("parameters", "bytes", "per_second", "training_seconds", "steps")


def make_folds(task: Task, data: Dataset, count: int, request: SettingsTree, seed: int) -> Folds:
    groups = _groups(task.kept_together(data, request), len(data))
    if (distinct := int(groups.max()) + 1) < count:
        cause = f"{count} folds need as many independent {task.unit}, and there are only {distinct}."
        raise InputError(f"{cause} Add data, or lower --folds.", data.origin)
    return Folds(_stratified(groups, task.classes(data), count, seed)[groups], groups)


def _groups(keys: Iterable[Iterable[Hashable]], count: int) -> Indices:
    """A number for each example. Those that share any kind of key, even through others, share it."""
    parents = list(range(count))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = row = parents[parents[row]]
        return row

    for kind in keys:
        firsts: dict[Hashable, int] = {}
        for row, key in enumerate(kind):
            parents[root(row)] = root(firsts.setdefault(key, row))
    return np.unique(list(map(root, range(count))), return_inverse=True)[1]


def _stratified(groups: Indices, classes: Sequence[Sequence[str]] | None, count: int, seed: int) -> Indices:
    """The fold of each group: the one with the least of its rarest class, and then the smallest.

    Large groups and rare classes are placed first, as in iterative stratification (Sechidis et al. 2011).
    """
    sizes, held = np.bincount(groups), [Counter[str]() for _ in range(groups.max() + 1)]
    for group, own in zip(groups, classes or (), strict=False):
        held[group].update(own)
    totals = Counter(name for own in classes or () for name in own)
    rarest = [min(own, key=lambda name: (totals[name], name), default="") for own in held]
    order = np.random.default_rng(seed).permutation(len(sizes)).tolist()
    order.sort(key=lambda group: (-sizes[group], totals[rarest[group]] or len(groups), rarest[group]))
    folds, filled, present = (
        np.zeros(len(sizes), np.int64),
        [0] * count,
        [Counter[str]() for _ in range(count)],
    )
    for group in order:
        _, _, fold = min((present[at][rarest[group]], filled[at], at) for at in range(count))
        folds[group] = fold
        filled[fold] += sizes[group]
        present[fold].update(held[group])
    return folds


@dataclass(frozen=True)
class FoldRunner(Runner):
    """Trains an architecture once for each fold, and scores all its outputs together."""

    folds: Sequence[tuple[Indices, tuple[Dataset, Dataset]]] = ()  # the rows to test on, and the split

    def score_model(self, entry: Entry, index: int) -> ScoredRun:
        if entry.kind != "architecture":
            return super().score_model(entry, index)
        runs = []
        for number, (rows, split) in enumerate(self.folds, 1):
            logger.info("Fold %d of %d", number, len(self.folds))
            test = replace(self.test, data=self.test.data.select(rows), folds=None)
            runner = Runner(test, split, self.out, self.device, self.overwrite, self.on_progress, number)
            runs.append(runner.score_model(entry, index))
        order = np.argsort(np.concatenate([rows for rows, _ in self.folds]))

        def pooled(parts: Iterable[Any]) -> list[Any]:
            joined = [one for part in parts for one in part]
            return [joined[at] for at in order]

        first, outputs = runs[0], pooled(run.outputs for run in runs)
        seen = np.array(pooled(run.seen for run in runs))
        facts = first.facts | {"source": first.facts["source"].removesuffix("1") + "*"}
        facts |= {"seen_examples": int(seen.sum()), "seen_share": 100 * float(seen.mean())}
        for name in (name for name in _AVERAGED if all(run.facts.get(name) for run in runs)):
            facts[name] = type(facts[name])(fmean(run.facts[name] for run in runs))
        sure = None if first.confidences is None else pooled(run.confidences for run in runs)
        measures = self.test.measure(outputs)
        return replace(first, outputs=outputs, measures=measures, facts=facts, seen=seen, confidences=sure)
