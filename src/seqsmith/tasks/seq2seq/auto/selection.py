"""Choosing on validation data which members vote, and with what weight."""

import time
from collections.abc import Mapping
from itertools import starmap
from typing import Any

import numpy as np

from seqsmith.core.notices import held_notices
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import is_blank
from seqsmith.metrics.measures import Measure
from seqsmith.statistical.phrase.overlap import OUTPUT, REFERENCE, References, quality, spell
from seqsmith.storage.folder import NETWORK
from seqsmith.tasks.seq2seq.auto.plan import FIRST_SYSTEM
from seqsmith.tasks.seq2seq.auto.predictor import Combination
from seqsmith.tasks.seq2seq.auto.settings import AUTO, Vote
from seqsmith.tasks.seq2seq.auto.voting import Drawn, beats, draw, pool, rank, sample_count
from seqsmith.tasks.seq2seq.phrase.method import overlap_scores
from seqsmith.tasks.seq2seq.text.job import TextJob

_HOPELESS = 0.6  # of the best phrase system's quality; a network below it is not asked to vote
# The network's shares of the vote that are tried, if it is behind the best phrase system and if it is ahead.
_SHARES_BEHIND, _SHARES_AHEAD = (0.25, 0.45), (0.5, 0.75)


class Trial:
    """Some outputs for the validation data."""

    def __init__(self, vote: Vote, outputs: list[str], references: References) -> None:
        self.vote, self.outputs = vote, outputs
        statistics = references.statistics(spell(outputs), np.ones(len(outputs), np.int64))
        self.measure = Measure(statistics.astype(np.float64), lambda sums: quality(np.array(sums)), "")
        self.quality = self.measure.value

    def beats(self, other: "Trial") -> bool:
        return beats(self.measure, other.measure)


class Selection:
    """`everyone` holds all the members. After the `deadline`, only the trials that decide most are run."""

    def __init__(self, everyone: Combination, valid: Dataset, deadline: float | None) -> None:
        self._parts, self._valid, self._deadline = everyone.parts, valid, deadline
        self._references = References.of(valid.original("targets"))
        self._job = TextJob(everyone, valid, {})
        self._filled = [row for row, text in enumerate(self._job.sentences["source"]) if not is_blank(text)]
        self._drawn: dict[tuple[str, int], Drawn] = {}

    def choose(self, earlier: Vote | None = None) -> Vote:
        """The best vote that beats every simpler one and any `earlier` one, with the validation scores."""
        alone = {name: self._alone(name) for name in self._parts}
        systems = sorted(alone.keys() - {NETWORK}, key=lambda name: (-alone[name].quality, name))
        leader = max(alone.values(), key=lambda trial: trial.quality)
        usual = alone.get(FIRST_SYSTEM, leader)  # the best of several near equals is mostly the luckiest
        single = leader if leader.beats(usual) else usual
        best = self._together(dict.fromkeys(systems, 1 / len(systems)))
        if NETWORK in alone and alone[NETWORK].quality > _HOPELESS * alone[systems[0]].quality:
            best = self._with_network(best, _SHARES_AHEAD if leader is alone[NETWORK] else _SHARES_BEHIND)
        best = self._of_right_length(best)
        for name in systems[:0:-1]:  # from the worst on, but never the best
            if self._has_time():
                rest = {other: weight for other, weight in best.vote.weights.items() if other != name}
                scale = (1 - rest.get(NETWORK, 0)) / sum(rest[other] for other in rest if other != NETWORK)
                rest = {other: weight * (1 if other == NETWORK else scale) for other, weight in rest.items()}
                best = max(self._together(rest, best.vote.beta), best, key=lambda trial: trial.quality)
        best = best if best.beats(single) else single
        if earlier is not None:
            (first, *_), is_single = earlier.weights, not earlier.consensus
            kept = alone[first] if is_single else self._together(earlier.weights, earlier.beta)
            best = best if best.beats(kept) else kept
        scores = {
            name: overlap_scores(one.outputs, self._valid) for name, one in (alone | {AUTO: best}).items()
        }
        return best.vote.model_copy(update={"scores": scores})

    def _has_time(self) -> bool:
        return self._deadline is None or time.monotonic() < self._deadline

    def _with_network(self, without: Trial, shares: tuple[float, float]) -> Trial:
        best = without
        for share in shares:
            weights = {name: weight * (1 - share) for name, weight in without.vote.weights.items()}
            trial = self._together(weights | {NETWORK: share})
            if trial.quality < best.quality:
                break
            best = trial
        return best if best.beats(without) else without

    def _of_right_length(self, trial: Trial) -> Trial:
        """The length of a consensus grows about with the fourth root of its beta."""
        sums = trial.measure.statistics.sum(axis=0)
        beta = round(float(np.clip((sums[REFERENCE] / max(sums[OUTPUT], 1)) ** 4, 0.6, 1.6)), 2)
        if abs(beta - 1) < 0.05 or not self._has_time():
            return trial
        return max(trial, self._together(trial.vote.weights, beta), key=lambda one: one.quality)

    def _alone(self, name: str) -> Trial:
        vote = Vote(weights={name: 1.0}, consensus=False)
        if name != NETWORK:
            return self._trial(vote, [next(iter(texts)) for texts in self._draw(name, 1.0)])
        with held_notices():
            job = TextJob(self._parts[name], self._valid, {"truncate": True})
            outputs = job.texts(self._parts[name].best_outputs(job.sentences, job.options))
        return Trial(vote, outputs, self._references)

    def _together(self, weights: Mapping[str, float], beta: float = 1.0) -> Trial:
        vote = Vote(weights=dict(weights), beta=beta)
        ranked = rank(pool(list(starmap(self._draw, weights.items())), list(weights.values())), vote)
        return self._trial(vote, [own[0][0] for own in ranked])

    def _draw(self, name: str, share: float) -> Drawn:
        count = sample_count(member := self._parts[name], share)
        if (name, count) not in self._drawn:
            nothing: Any = [()] * len(self._filled)
            self._drawn[name, count] = draw(
                member, count, self._job.sentences.select(self._filled), nothing, {}
            )
        return self._drawn[name, count]

    def _trial(self, vote: Vote, translations: list[str]) -> Trial:
        by_row = dict(zip(self._filled, translations, strict=True))
        outputs = self._job.texts([by_row.get(row, "") for row in range(len(self._job.sentences))])
        return Trial(vote, outputs, self._references)
