"""Which members suit some data, and how much of a budget each may have."""

import math
from dataclasses import dataclass
from typing import Self

from seqsmith.core.settings import SettingsTree
from seqsmith.data.dataset import Dataset, spaced
from seqsmith.data.pairs import first_targets
from seqsmith.tasks.method import Run
from seqsmith.tasks.seq2seq.inflection import is_inflection
from seqsmith.tasks.seq2seq.text.learning import is_translation
from seqsmith.text.scripts import word_offsets, written_without_spaces

FIRST_SYSTEM = "words"

_FEWEST_PAIRS, _FEWEST_SECONDS = 200, 20
_FEWEST_FORMS, _MOST_FORMS = 50, 50_000
_MEASURED_PAIRS = 1000
_MOST_WORDS = 1_500_000  # that phrase systems learn from, so that all of them fit a laptop's memory
_WORDS_A_SECOND = 15_000  # that a thread builds a first system from, with time left to tune it
# A network can match phrase systems from this many words, in this many seconds of one core.
_NETWORK_WORDS, _NETWORK_SECONDS = 200_000, 600
_OUT_OF_REACH_SECONDS = 4 * 3600  # of one core, in which a network on more words leaves them far behind
_FAR_BEHIND = 0.7  # of the first phrase system's score, early in a network's training
_CHOOSING_WORDS_A_SECOND, _CHOOSING_SHARE = 400, 0.1  # of validation text, on a thread; of the budget


def inflects_by_vote(train: Dataset, seconds: float | None) -> bool:
    has_time = seconds is None or seconds >= _FEWEST_SECONDS
    return has_time and _FEWEST_FORMS <= len(train) <= _MOST_FORMS and is_inflection(train)


def further_systems(subwords: int) -> dict[str, SettingsTree]:
    """Phrase systems that err in other ways than one on whole words does, the most helpful first."""
    longer = {"table.max_length": 9, "search.distortion_limit": 8}
    return {
        "subwords": {"source.subwords": subwords, "target.subwords": subwords, **longer},
        "stems": {"source.stem": 5},
        "stems-to-subwords": {"source.stem": 8, "target.subwords": subwords},
    }


@dataclass(frozen=True)
class Plan:
    seconds: float  # infinite without a budget
    threads: int
    words_a_pair: float
    network_may_win: bool

    @classmethod
    def of(cls, train: Dataset, seconds: float | None, run: Run) -> Self | None:
        """None if a network should have all the time. The run's initial model, if any, is a combination."""
        budget = seconds or math.inf
        if not run.initial and (
            len(train) < _FEWEST_PAIRS or budget < _FEWEST_SECONDS or not is_translation(train)
        ):
            return None
        some = spaced(train, _MEASURED_PAIRS)
        words_a_pair = max(1, sum(len(word_offsets(text)) for text in some["source"]) / len(some))
        if run.initial:
            return cls(budget, run.threads, words_a_pair, network_may_win=False)
        words = words_a_pair * len(train)
        work = budget * run.threads if run.device.type == "cpu" else math.inf
        if words > _MOST_WORDS and work >= _OUT_OF_REACH_SECONDS and not run.resuming:
            return None
        # A phrase of a few letters says little, so a script without spaces favours the network.
        unspaced = any(map(written_without_spaces, (some["source"], first_targets(some))))
        may_win = words >= _NETWORK_WORDS and (unspaced or work >= _NETWORK_SECONDS)
        return cls(budget, run.threads, words_a_pair, may_win and seconds is not None)

    @property
    def first_share(self) -> float:
        """Of the budget, for the first phrase system."""
        return 0.15 if self.network_may_win else 0.45

    @property
    def phrase_pairs(self) -> int:
        """The most pairs that the phrase systems learn from."""
        affordable = self.first_share * self.seconds * self.threads * _WORDS_A_SECOND
        return max(_FEWEST_PAIRS, int(min(_MOST_WORDS, max(affordable, _NETWORK_WORDS)) / self.words_a_pair))

    def further_share(self, standing: float | None) -> float:
        """Of the budget, for the other systems. `standing` is the network's early score over the first's."""
        if standing is None:
            return 0.7
        return 0.0 if standing >= 1 else 0.2 if standing >= _FAR_BEHIND else 0.5

    def choosing(self, valid: int) -> tuple[int, float]:
        """On how many validation pairs the members are chosen, and the seconds that are kept for it."""
        pairs_a_second = self.threads * _CHOOSING_WORDS_A_SECOND / self.words_a_pair
        pairs = int(min(valid, max(150, _CHOOSING_SHARE * self.seconds * pairs_a_second)))
        return pairs, min(2 + pairs / pairs_a_second, 2 * _CHOOSING_SHARE * self.seconds)
