"""How well sentences match as translations, learned from the very corpus that is being checked.

Word links give a lexicon, by which each pair is scored without its own links. A logistic regression then
learns to tell the corpus's pairs from pairs that were mismatched on purpose.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.alignment.bitext import Bitext
from seqsmith.statistical.alignment.model import train_aligner
from seqsmith.statistical.alignment.settings import AlignmentSettings
from seqsmith.statistical.alignment.translations import fold_spelling

Floats = NDArray[np.float64]
Words = Sequence[Sequence[str]]

_OFFSETS = np.array(sorted(range(-8, 9), key=abs))  # by which the targets may have slipped; 0 is first
_SWITCH = 9.0  # the log-odds against a shift starting or ending at a given row
_MOST_ODDS = 3.0  # what one row can say about a shift
_TRIED_PAIRS, _ALIGNED_CELLS = 1500, 12_000_000
_LONGEST_ALIGNED, _LONGEST_SCORED = 100, 300  # words
_WORD_PARTS = (slice(None, 4), slice(None, 7), slice(-4, None))  # each gets a lexicon
_CAUGHT, _HIGHEST_ODDS = 0.95, -1.0  # the threshold catches this share of mismatches, if they are so unlikely
_LEAST_SEPARATION = 0.75  # how often a pair must outscore a mismatched one, for the scores to mean anything


class Matches(NamedTuple):
    """For each pair."""

    is_mismatched: NDArray[np.bool_]
    offsets: Indices  # in a shifted run, how many rows further its source's translation is; otherwise 0


def match_pairs(sources: Words, targets: Words, threads: int) -> Matches | None:
    """Find the pairs that are no translations. None if the corpus has too little to tell them by."""
    count = len(sources)
    rows, lengths = np.arange(count), _Lengths(sources, targets)
    # Lengths alone show long shifts, whose pairs would spoil the lexicon.
    by_length = np.column_stack([lengths.odds(rows, (rows + offset) % count) for offset in _OFFSETS])
    partners = (rows + _likeliest_offsets(by_length)) % count
    words, sides = _numbered(sources, targets)
    # An aligner finds some links even in chance pairs, so it is first tried on pairs that it has not seen.
    tried = rows[:: -(-count // _TRIED_PAIRS)]
    unseen = np.arange(len(tried)) % 4 == 0
    trial = _Scorer(_lexicons(words, sides, tried[~unseen], partners, threads), lengths)
    real, decoys = trial.fit(tried[unseen], partners)
    if np.mean(real > decoys) < _LEAST_SEPARATION:
        return None
    scorer = _Scorer(_lexicons(words, sides, rows, partners, threads), lengths)
    threshold = min(np.quantile(scorer.fit(rows, partners)[1], _CAUGHT), _HIGHEST_ODDS)
    odds = np.full((count, len(_OFFSETS)), -_MOST_ODDS)
    odds[:, 0] = scorer.odds(rows, rows)
    doubted = np.flatnonzero((odds[:, 0] < 1) | (partners != rows))
    for column, offset in enumerate(_OFFSETS[1:], 1):
        odds[doubted, column] = scorer.odds(doubted, (doubted + offset) % count)
    offsets = _likeliest_offsets(odds)
    for start in np.flatnonzero(np.diff(offsets.clip(max=0)) < 0) + 1:
        # The sources just above have lost their targets, which is where the fault begins.
        lost = slice(max(0, start + offsets[start] - offsets[start - 1]), start)
        offsets[lost] = np.where(odds[lost, 0] < 0, offsets[start], offsets[lost])
    return Matches((odds[:, 0] < threshold) | (offsets != 0), offsets)


class _Lengths:
    """The logarithms of the sentences' lengths, whose difference is steady in translations."""

    def __init__(self, sources: Words, targets: Words) -> None:
        self._source, self._target = (
            np.log([8 + sum(map(len, words)) + len(words) for words in side]) for side in (sources, targets)
        )
        ratios = self._target - self._source
        self._usual = np.median(ratios)
        self._chance = 0.05 + np.mean(abs(self._target - np.roll(self._source, 11) - self._usual))
        # The best quarter is made of real pairs, even if half of the corpus is shifted.
        self._spread = min(0.03 + 3 * np.quantile(abs(ratios - self._usual), 0.25), self._chance / 2)

    def odds(self, sources: Indices, targets: Indices) -> Floats:
        """The log-odds of a translation against chance, both by Laplace distributions."""
        gaps = abs(self._target[targets] - self._source[sources] - self._usual)
        odds = np.log(self._chance / self._spread) - gaps * (1 / self._spread - 1 / self._chance)
        return np.maximum(odds, -2 * _MOST_ODDS)

    def size(self, sources: Indices, targets: Indices) -> Floats:
        """Two columns: a constant, and how long the pair is."""
        size = self._source[sources] + self._target[targets] - self._source.mean() - self._target.mean()
        return np.column_stack([np.ones(len(size)), size])


class _Side(NamedTuple):
    """One side's sentences, and the links between the sides as this one sees them."""

    words: NDArray[np.int32]  # of all rows
    starts: Indices  # [rows + 1]
    frequencies: Indices  # [vocabulary]
    linked: Indices  # [vocabulary]: how often each word has a link
    link_words: NDArray[np.int32]  # [links]
    link_rows: Indices  # [links]
    row_links: Indices  # [links]: ordered by row
    row_link_starts: Indices  # [rows + 1]

    @classmethod
    def of(cls, text: Sequences, rows: Indices, places: Indices, size: int) -> Self:
        """`rows` and `places` say where each link's word is."""
        starts, order = np.concatenate([[0], np.cumsum(text.lengths)]), np.argsort(rows, kind="stable")
        words = text.ids[starts[rows] + places]
        frequencies, linked = (np.bincount(ids, minlength=size) for ids in (text.ids, words))
        row_starts = np.searchsorted(rows[order], np.arange(len(starts)))
        return cls(text.ids, starts, frequencies, linked, words, rows, order, row_starts)


class _Lexicon:
    """Counts of the links from the `given` side's words to the other's. Both sides share their ids."""

    def __init__(self, sides: Sequence[_Side], given: int) -> None:
        self._given, self._sides, size = given, (sides[given], sides[1 - given]), len(sides[0].linked)
        pairs = sides[given].link_words.astype(np.int64) * size + sides[1 - given].link_words
        entries, of_links, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        self._table = np.searchsorted(entries, np.arange(size + 1) * size), entries % size, of_links, counts

    def evidence(self, sources: Indices, targets: Indices) -> Floats:
        """For each pair, how much likelier one side's words are beside the other's than anywhere."""
        result, rows = np.zeros(len(sources)), (targets, sources) if self._given else (sources, targets)
        _weigh_words(*rows, *self._sides, *self._table, result)
        return result


class _Scorer:
    """The log-odds that the sentences in two rows translate each other."""

    def __init__(self, lexicons: Sequence[_Lexicon], lengths: _Lengths) -> None:
        self._lexicons, self._lengths, self._weights = lexicons, lengths, np.zeros(0)

    def _features(self, *rows: Indices) -> Floats:
        words = [lexicon.evidence(*rows) for lexicon in self._lexicons]
        return np.column_stack([*words, self._lengths.odds(*rows), self._lengths.size(*rows)])

    def fit(self, rows: Indices, partners: Indices) -> tuple[Floats, Floats]:
        """Returns the odds of some of these pairs, and of their sources beside other targets."""
        some = np.repeat(rows, -(-1000 // len(rows)))[:: -(-len(rows) // 20_000)]
        # Neighbours share a topic, as real mismatches do.
        steps = np.random.default_rng(0).integers(1, min(len(partners), 40), len(some))
        real = self._features(some, partners[some])
        decoys = self._features(some, (partners[some] + steps) % len(partners))
        self._weights = _logistic_regression(real, decoys, ridge=len(some) / len(rows))
        return real @ self._weights, decoys @ self._weights

    def odds(self, sources: Indices, targets: Indices) -> Floats:
        return self._features(sources, targets) @ self._weights


def _numbered(*sides: Words) -> tuple[list[str], list[Sequences]]:
    """The words of both sides, and the sides in their ids."""
    ids: dict[str, int] = {}
    packed = [
        Sequences.pack([ids.setdefault(word, len(ids)) for word in words[:_LONGEST_SCORED]] for words in side)
        for side in sides
    ]
    return list(ids), packed


def _lexicons(
    words: list[str], sides: Sequence[Sequences], rows: Indices, partners: Indices, threads: int
) -> list[_Lexicon]:
    """Align the sources of these rows, or a sample of them, with the targets in their partners' rows."""
    lengths = sides[0].lengths, sides[1].lengths[partners]
    rows = rows[np.maximum(*lengths)[rows] <= _LONGEST_ALIGNED]
    cells = max(1, int(lengths[0][rows] @ lengths[1][rows]))
    rows = rows[np.random.default_rng(0).random(len(rows)) < _ALIGNED_CELLS / cells]
    links: list[tuple[Indices, NDArray]] = [(rows, rows)] * 2
    if len(rows):
        text = Bitext((sides[0].take(rows), sides[1].take(partners[rows])), (words, words))
        found = train_aligner(text, AlignmentSettings(iterations=2, ibm1_iterations=2), threads)[1]
        rows = np.repeat(rows, np.diff(found.offsets))
        links = [(rows, found.source), (partners[rows], found.target)]
    lexicons, spellings = [], list(map(fold_spelling, words))
    for part in _WORD_PARTS:
        numbers: dict[str, int] = {}
        merged = np.array([numbers.setdefault(word[part], len(numbers)) for word in spellings], np.int32)
        parts = [
            _Side.of(Sequences(merged[side.ids], side.lengths), *own, len(numbers))
            for side, own in zip(sides, links, strict=True)
        ]
        lexicons += [_Lexicon(parts, given) for given in (0, 1)]
    return lexicons


@compiled
def _count_links(
    row: int, other: int, given: _Side, made: _Side, link_entries: NDArray, counts: NDArray, change: int
) -> None:
    """Add or take away the links of a row on the given side, and of one on the other."""
    for side, at, is_second in ((given, row, False), (made, other, True)):
        for link in side.row_links[side.row_link_starts[at] : side.row_link_starts[at + 1]]:
            if not (is_second and given.link_rows[link] == row):
                counts[link_entries[link]] += change
                given.linked[given.link_words[link]] += change
                made.linked[made.link_words[link]] += change


@compiled
def _weigh_words(
    given_rows: NDArray,
    made_rows: NDArray,
    given: _Side,
    made: _Side,
    entry_starts: NDArray,
    entry_made: NDArray,
    link_entries: NDArray,
    counts: NDArray,
    result: NDArray,
) -> None:
    """IBM model 2 against word frequencies, without these rows' links. Equal spelling counts as a link."""
    for pair in range(len(result)):
        row, other = given_rows[pair], made_rows[pair]
        _count_links(row, other, given, made, link_entries, counts, -1)
        left = given.words[given.starts[row] : given.starts[row + 1]]
        right = made.words[made.starts[other] : made.starts[other + 1]]
        for place, word in enumerate(right):
            probability = total = 0.0
            for at, source in enumerate(left):
                nearness = 1 / (0.15 + abs((at + 0.5) / len(left) - (place + 0.5) / len(right)))
                low, high = entry_starts[source], entry_starts[source + 1]
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (middle, high) if entry_made[middle] <= word else (low, middle)
                links = counts[low] if low < high and entry_made[low] == word else 0
                probability += nearness * (links + (source == word)) / (given.linked[source] + 1.5)
                total += nearness
            # A word that is seldom linked says little by lacking a partner.
            trust = 0.8 * (made.linked[word] + 0.5) / (max(made.frequencies[word], made.linked[word]) + 2)
            ratio = probability / total * len(made.words) / made.frequencies[word]
            result[pair] += np.log(1 - trust + trust * ratio) / np.sqrt(len(right))
        _count_links(row, other, given, made, link_entries, counts, 1)


def _logistic_regression(positive: Floats, negative: Floats, ridge: float) -> Floats:
    """By Newton's method. A few of the positive examples are expected to be wrong, and lose their weight."""
    features = np.vstack([positive, negative])
    labels, weights = np.arange(len(features)) < len(positive), np.zeros(features.shape[1])
    for _ in range(15):
        chances = 1 / (1 + np.exp(-np.clip(features @ weights, -30, 30)))
        trust = np.where(labels, chances / (chances + 0.03 * (1 - chances)), 1)
        curvature = features.T * (trust * chances * (1 - chances)) @ features + ridge * np.eye(len(weights))
        weights += np.linalg.solve(curvature, features.T @ (trust * (labels - chances)) - ridge * weights)
    return weights


def _likeliest_offsets(odds: Floats) -> Indices:
    """The offset at each row, by Viterbi search. `odds` is [rows, offsets]."""
    path = np.zeros(len(odds), np.int64)
    _viterbi(odds.clip(-_MOST_ODDS, _MOST_ODDS), _SWITCH, np.zeros(odds.shape, np.int8), path)
    return _OFFSETS[path]


@compiled
def _viterbi(odds: NDArray, switch: float, previous: NDArray, path: NDArray) -> None:
    scores = np.full(odds.shape[1], -switch)
    scores[0] = 0
    for row in range(len(odds)):
        best = scores.argmax()
        switched = scores[best] - switch
        for state in range(len(scores)):
            previous[row, state] = state if scores[state] >= switched else best
            scores[state] = max(scores[state], switched) + odds[row, state]
    state = int(scores.argmax())
    for row in range(len(odds) - 1, -1, -1):
        path[row] = state
        state = previous[row, state]
