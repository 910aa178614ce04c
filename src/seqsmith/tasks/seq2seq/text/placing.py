"""Putting tags and other marks into a translation, by aligning its words with its source's."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.tasks.seq2seq.text.profile import Profile, folded_words
from seqsmith.tasks.seq2seq.text.spans import SLOT_KINDS, Span
from seqsmith.text.scripts import Offsets, is_word, word_offsets

_STEM = 4  # letters that make two words cognates, or forms of one word
_UNLINKED = 0.002  # the affinity of any two words, so that position decides where the lexicon is silent
_DIAGONAL = 3.0  # how much less likely a link gets, in nats, from one end of a sentence to the other


@dataclass(frozen=True)
class Mark:
    """A span that the model did not write, and where it stood in the text that the model read."""

    span: Span
    offset: int
    space_before: bool = True
    space_after: bool = True
    parts_words: bool = False  # it stood between two in the place of a space, as a line break does


@dataclass
class _Pair:
    """A pair of tags around the source words from `first` to before `last`, or the whole sentence."""

    opening: Mark | None
    first: int
    last: int = 0
    closing: Mark | None = None
    pairs: list["_Pair"] = field(default_factory=list)
    points: list[tuple[Mark, int]] = field(default_factory=list)  # each with the number of words before it


class _Placed(NamedTuple):
    """Marks with their offsets, around the target words from `first` to before `last`."""

    first: int
    last: int
    marks: list[tuple[int, Mark]]


def affinities(source: Sequence[str], target: Sequence[str], profile: Profile) -> NDArray[np.float64]:
    """`[source words, target words]`: from 0 to 1, how well each two folded words translate each other."""
    table = np.zeros((len(source), len(target)))
    by_stem: dict[str, list[int]] = {}
    for column, word in enumerate(target):
        by_stem.setdefault(word[:_STEM], []).append(column)
    for row, word in zip(table, source, strict=True):
        for translation, probability in (*profile.lexicon.get(word, {}).items(), (word, 1.0)):
            for column in by_stem.get(translation[:_STEM], ()):
                row[column] = max(row[column], probability * (1 if target[column] == translation else 0.5))
    return table


def place_marks(source: str, output: str, marks: Sequence[Mark], profile: Profile) -> list[tuple[int, Mark]]:
    """Each mark with its offset in the output, in the order of writing. Pairs stay properly nested."""
    sources, targets = word_offsets(source), word_offsets(output)
    if not sources or not targets:
        return [(len(output), mark) for mark in marks]
    places = [(np.arange(len(side)) + 0.5) / len(side) for side in (sources, targets)]
    links = affinities(folded_words(source), folded_words(output), profile) + _UNLINKED
    links *= np.exp(-_DIAGONAL * abs(places[0][:, None] - places[1]))
    # A target word counts by how much more it is linked to some source words than to the best of the others.
    links /= links.max(0) + 5 * _UNLINKED
    # Final punctuation stays last, unless the mark came after the source's.
    words = [index for index, (start, end) in enumerate(targets) if is_word(output[start:end])]
    last_point = words[-1] + 1 if words else len(targets)
    return list(_Placer(links, targets, last_point).place(_nested(marks, sources), 0, len(targets)))


def _nested(marks: Sequence[Mark], words: Offsets) -> _Pair:
    starts, ends = zip(*words, strict=True)
    present, stack = {id(mark.span) for mark in marks}, [_Pair(None, 0, len(words))]
    for mark in marks:
        if id(mark.span.partner) not in present:
            stack[-1].points.append((mark, bisect_left(starts, mark.offset)))
        elif mark.span.kind == "opening":
            stack[-1].pairs.append(pair := _Pair(mark, bisect_right(ends, mark.offset)))
            stack.append(pair)
        else:
            pair = stack.pop()
            pair.closing, pair.last = mark, bisect_left(starts, mark.offset)
    return stack[0]


@dataclass(frozen=True)
class _Placer:
    links: NDArray[np.float64]  # [source words, target words]
    words: Offsets  # of the output
    last_point: int  # the number of target words before the final punctuation

    def place(self, pair: _Pair, low: int, high: int) -> Iterator[tuple[int, Mark]]:
        """The marks inside a pair that is put around the target words from `low` to before `high`."""
        free = np.ones(high - low, bool)  # the words that no inner pair has taken
        placed = [self._around_words(inner, free, low) for inner in pair.pairs]
        at = low
        for mark, before in pair.points:
            # Marks keep their order, since some may be tags that close in another sentence.
            at = max(at, self._best_point(mark, before, low, high))
            at = next((one.last for one in placed if one.first < at < one.last), at)
            placed.append(_Placed(at, at, [(self._end(at, low), mark)]))
        for one in sorted(placed, key=lambda one: (one.first, one.last)):
            yield from one.marks

    def _around_words(self, pair: _Pair, free: NDArray[np.bool_], low: int) -> _Placed:
        """Give a pair the free words that suit it best. If it had none, or none is left, it goes last."""
        assert pair.opening and pair.closing
        first, last = _best_run(self._gains(pair.first, pair.last)[low : low + len(free)], free)
        if pair.first >= pair.last or first == last:
            high = low + len(free)
            marks = (pair.opening, *_all(pair), pair.closing)
            return _Placed(high, high, [(self._end(high, low), mark) for mark in marks])
        free[first:last] = False
        first, last = low + first, low + last
        opening, closing = (self.words[first][0], pair.opening), (self._end(last, low), pair.closing)
        return _Placed(first, last, [opening, *self.place(pair, first, last), closing])

    def _best_point(self, mark: Mark, before: int, low: int, high: int) -> int:
        """The number of target words that go before a mark, which had `before` source words before it."""
        if before == len(self.links) and mark.span.kind not in SLOT_KINDS:
            return high
        sums = np.append(0, np.cumsum(self._gains(0, before)[low:high]))
        return min(low + int(sums.argmax()), self.last_point)

    def _end(self, count: int, low: int) -> int:
        """The offset after the first `count` words, but not before the word `low`."""
        return self.words[count - 1][1] if count > low else self.words[low][0]

    def _gains(self, first: int, last: int) -> NDArray[np.float64]:
        """`[target words]`: how much better each is linked to these source words than to the others."""
        others = np.delete(self.links, slice(first, last), 0)
        return self.links[first:last].max(0, initial=0) - others.max(0, initial=0)


def _all(pair: _Pair) -> Iterator[Mark]:
    yield from (mark for mark, _ in pair.points)
    for inner in pair.pairs:
        assert inner.opening and inner.closing
        yield from (inner.opening, *_all(inner), inner.closing)


def _best_run(gains: NDArray[np.float64], free: NDArray[np.bool_]) -> tuple[int, int]:
    """The run of free words with the highest total gain. It is empty only if none is free."""
    best, found, total, first = -np.inf, (0, 0), 0.0, 0
    for index, gain in enumerate(gains.tolist()):
        if total <= 0:
            total, first = 0.0, index
        total = total + gain if free[index] else 0.0
        if free[index] and total > best:
            best, found = total, (first, index + 1)
    return found
