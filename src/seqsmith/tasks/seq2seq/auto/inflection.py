"""The contest for inflection: edit transducers and copying networks in turn, each from its own seed.

On so few rows one network soon stops gaining, whereas several err on different words.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from seqsmith.core.settings import SettingsTree, flatten
from seqsmith.data.dataset import evenly
from seqsmith.metrics.measures import Measure
from seqsmith.storage.folder import NETWORK, WEIGHTS
from seqsmith.tasks.seq2seq.auto.contest import Contest
from seqsmith.tasks.seq2seq.auto.settings import AUTO, Vote
from seqsmith.tasks.seq2seq.auto.voting import Drawn, beats, likeliest, pool

_EDITS = "edits"
_MEMBERS = [kind + number for number in ("", "-2", "-3", "-4") for kind in (_EDITS, NETWORK)]
# Few validation rows would often choose earlier, worse weights, so they are looked at only in the end.
_RECIPE = {"model.dropout": 0.1, "training.batch_tokens": 800, "training.validate_every": 10**9}
_EPOCHS, _FEWEST_ROWS_READ = 16, 11_000  # the made-up stems come on top
_MOST_WITHOUT_BUDGET = 10_000  # rows; on more, only a budget buys over two members
_VALIDATED, _CHOSEN_ON = 100, 1000  # rows
_CHOOSING_SHARE = 0.06  # of the budget
_DECISIVE = 500  # validation rows; on fewer, the gain of a vote cannot be told from chance


class InflectionContest(Contest):
    def _compete(self) -> Vote:
        if not self._folder.has(WEIGHTS):
            self._begin()
            self._store(Vote(weights={_EDITS: 1.0}, exact=True), [_EDITS])
        self._chosen_on, usual = evenly(self._valid, _CHOSEN_ON), 0.0
        needed = list(self._earlier) or _MEMBERS[:2]  # which share the time, however short it is
        has_more = math.isfinite(self._seconds) or len(self._train) <= _MOST_WITHOUT_BUDGET
        for number, name in enumerate(_MEMBERS if has_more and not self._earlier else needed):
            if (
                name not in needed
                and not self._folder.member(name).has(WEIGHTS)
                and self._share(1) < 0.7 * usual
            ):
                break
            seconds = partial(self._share, max(1, len(needed) - number))
            self._train_network(
                name, self._own_settings(name, number), evenly(self._valid, _VALIDATED), seconds
            )
            usual = self._folder.member(name).log()[-1]["seconds"]
        return self._state.vote or self._choose()

    def _share(self, members: int) -> float:
        """Seconds for one of the members that the time must still serve."""
        return max(3.0, ((1 - _CHOOSING_SHARE) * self._seconds - self._elapsed()) / members)

    def _own_settings(self, name: str, number: int) -> SettingsTree:
        own = {"seed": (self._settings.seed + number) % 2**32, "model.edits": name.startswith(_EDITS)}
        given = dict(flatten(self._request))  # with --init, it may hold any setting of a network
        epochs = max(_EPOCHS, math.ceil(_FEWEST_ROWS_READ / len(self._train)))
        usual = _RECIPE if "training.steps" in given else _RECIPE | {"training.epochs": epochs}
        return {key: value for key, value in usual.items() if key not in given} | own

    def _choose(self) -> Vote:
        """All vote, unless the first network does as well by itself."""
        drawn = {name: likeliest(part, self._chosen_on, {}) for name, part in self._parts.items()}
        drawn[AUTO] = pool(list(drawn.values()), [1.0] * len(drawn))
        measures = {name: _accuracy(own, self._chosen_on["targets"]) for name, own in drawn.items()}
        scores = {name: {"exact_match": measure.value} for name, measure in measures.items()}
        together, alone = measures[AUTO], measures[NETWORK]
        if beats(alone, together) or (len(self._chosen_on) >= _DECISIVE and not beats(together, alone)):
            return Vote(weights={NETWORK: 1.0}, scores=scores | {AUTO: scores[NETWORK]})
        return Vote(weights=dict.fromkeys(self._parts, 1 / len(self._parts)), exact=True, scores=scores)


def _accuracy(drawn: Drawn, targets: Sequence[Sequence[str]]) -> Measure:
    right = [max(shares, key=shares.__getitem__) in own for shares, own in zip(drawn, targets, strict=True)]
    return Measure(np.column_stack([right, np.ones(len(right))]), lambda sums: 100 * sums[0] / sums[1], "")
