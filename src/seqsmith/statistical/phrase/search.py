"""The stack decoder: one stack for each number of translated words, with recombination and future cost.

A stack is filled at once from all earlier ones. Extensions are taken in the order of their estimates, so the
language models score only the promising few.

A coverage is the first untranslated word, the `gap`, and a bit for each later one: bit i is word gap + i. The
distortion limit keeps all translated words near the gap, so one integer serves any length of sentence.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END
from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.ngram import Tables, advance
from seqsmith.statistical.phrase.features import MOST_LANGUAGE_MODELS, LanguageModelSet, Vector
from seqsmith.statistical.phrase.options import WeightedOptions
from seqsmith.statistical.phrase.table import DISCONTINUOUS, MONOTONE, ORIENTATIONS, SWAP

WIDEST_DISTORTION = 60  # so that a coverage fits in 64 bits
NONE = -1
# `origin` is the hypothesis that this one extends, by `option` for the words from `start` up to `end`.
# `sibling` is the next one in its stack, and `recombined` the next best that was merged into it.
HYPOTHESIS = np.dtype(
    [
        *((name, np.float64) for name in ("score", "future_score")),
        *((name, np.int64) for name in ("covered", "gap", "start", "end")),
        *((name, np.int32) for name in ("origin", "option", "sibling", "recombined")),
        ("states", np.int32, (MOST_LANGUAGE_MODELS,)),
    ]
)
_MULTIPLIER, _INCREMENT = 0x2545F4914F6CDD1D, 0x1E3779B97F4A7C15


class Limits(NamedTuple):
    """The bounds and switches of one search."""

    stack: int
    extensions: int  # scored for each stack
    distortion: int
    uses_orientation: bool  # whether scores depend on the previous phrase
    keeps_recombined: bool


@compiled
def mix(digest: int, value: int) -> int:
    """Return a 64-bit hash with one more value mixed in."""
    digest = (digest + value + _INCREMENT) * _MULTIPLIER
    return (digest ^ (digest >> 32 & 0xFFFFFFFF)) * _MULTIPLIER


@compiled
def cover(gap: int, covered: int, start: int, length: int) -> tuple[int, int]:
    """Return the coverage after translating `length` words from `start`."""
    covered |= ((1 << length) - 1) << (start - gap)
    while covered & 1:
        gap, covered = gap + 1, covered >> 1
    return gap, covered


@compiled
def orientation(previous_start: int, previous_end: int, start: int, end: int) -> int:
    return MONOTONE if start == previous_end else SWAP if end == previous_start else DISCONTINUOUS


@compiled
def future_score_table(spans: Indices, estimates: NDArray[np.float64], limit: int) -> NDArray[np.float64]:
    """Return the best estimate for the words from each start, by their number; column 0 is for all."""
    words, longest = spans.shape[:2]
    future = np.zeros((words + 1, limit + 1))
    for start in range(words - 1, -1, -1):
        for column in range(min(limit, words - start) + 1):
            size, best = column if column else words - start, -np.inf
            for length in range(1, min(size, longest) + 1):
                if spans[start, length - 1, 0] < spans[start, length - 1, 1]:
                    rest = future[start + length, column - length if column else 0] if length < size else 0.0
                    best = max(best, estimates[spans[start, length - 1, 0]] + rest)
            future[start, column] = best
    return future


@compiled
def future_score(future: NDArray[np.float64], gap: int, covered: int, end: int, jump_weight: float) -> float:
    """Return the estimate for all untranslated spans, less the jumps that cannot be avoided from `end`."""
    if gap == len(future) - 1:
        return 0.0
    total, jumps, start, word = 0.0, abs(end - gap), gap, gap
    while covered:
        if covered & 1:
            if start < word:
                total += future[start, word - start]
            start, jumps = word + 1, jumps + 1
        word, covered = word + 1, covered >> 1
    return total + future[start, 0] - jump_weight * jumps


@compiled
def search(
    spans: Indices,
    walls: NDArray[np.bool_],
    options: WeightedOptions,
    models: LanguageModelSet,
    model_weights: Vector,
    jump_weight: float,
    limits: Limits,
) -> tuple[NDArray, int]:
    """Return the lattice and the best complete hypothesis, with which all complete ones are recombined.

    A word among the `walls` is translated after all words before it, and before all words after it.
    """
    words = len(spans)
    next_walls = np.full(words + 1, words)
    for word in range(words - 1, -1, -1):
        next_walls[word] = word if walls[word] else next_walls[word + 1]
    future = future_score_table(spans, options.estimates, limits.distortion)
    lattice, used = np.zeros(1, HYPOTHESIS), np.int64(1)
    empty = lattice[0]
    empty.start = empty.origin = empty.option = empty.sibling = empty.recombined = NONE
    for slot in range(MOST_LANGUAGE_MODELS):
        empty.states[slot] = models.starts[slot]
    stacks = np.zeros(words + 1, np.int64)
    for stack in range(1, words + 1):
        found = _extend(lattice, stacks, stack, spans, next_walls, options, future, jump_weight, limits)
        for slot in models.used:
            tables, symbols = models.tables[slot], options.symbols[slot]
            weight = model_weights[slot]
            _add_language_model(found, tables, slot, weight, options.offsets, symbols, stack == words)
        if used + len(found) > len(lattice):
            larger = np.empty(4 * (used + len(found)), HYPOTHESIS)
            for index in range(used):
                larger[index] = lattice[index]
            lattice = larger
        stacks[stack] = used
        used = _recombine(found, lattice, used, stack == words, limits)
    return lattice, stacks[words]


@compiled
def _extend(
    lattice: NDArray,
    stacks: Indices,
    stack: int,
    spans: Indices,
    next_walls: Indices,
    options: WeightedOptions,
    future: NDArray[np.float64],
    jump_weight: float,
    limits: Limits,
) -> NDArray:
    """Return the most promising extensions that cover `stack` words, scored but for the language models."""
    words, longest = spans.shape[:2]
    estimates, reordering = options.estimates, options.reordering
    rows: list[Any] = []  # a row is a hypothesis and a source phrase, and offers its options in turn
    queue, total = [], 0
    for length in range(1, min(longest, stack) + 1):
        origin = stacks[stack - length]
        while origin != NONE:
            old = lattice[origin]
            reach = min(old.gap + limits.distortion, next_walls[old.gap])  # of a phrase that leaves the gap
            for start in range(old.gap, min(max(reach - length, old.gap), words - length) + 1):
                first, stop, end = spans[start, length - 1, 0], spans[start, length - 1, 1], start + length
                jump, overlap = abs(start - old.end), (old.covered >> (start - old.gap)) & ((1 << length) - 1)
                if first == stop or overlap or jump > limits.distortion:
                    continue
                gap, covered = cover(old.gap, old.covered, start, length)
                score, turn = old.score - jump_weight * jump, orientation(old.start, old.end, start, end)
                if old.option != NONE:
                    score += reordering[old.option, ORIENTATIONS + turn]
                ahead = future_score(future, gap, covered, end, jump_weight)
                queue.append(
                    (-(score + ahead + estimates[first] + reordering[first, turn]), len(rows), first)
                )
                rows.append((origin, start, end, gap, covered, turn, score, ahead))
                total += stop - first
            origin = old.sibling
    heapq.heapify(queue)
    found: Any = np.empty(min(total, limits.extensions), HYPOTHESIS)
    for new in found:
        _, row, option = queue[0]
        new.origin, start, end, new.gap, new.covered, turn, score, new.future_score = rows[row]
        new.start, new.end, new.option, new.sibling, new.recombined = start, end, option, NONE, NONE
        new.score = score + options.scores[option] + reordering[option, turn]
        if stack == words:
            new.score += reordering[option, ORIENTATIONS + orientation(start, end, words, words + 1)]
        for slot in range(MOST_LANGUAGE_MODELS):
            new.states[slot] = lattice[new.origin].states[slot]
        if option + 1 < spans[start, end - start - 1, 1]:
            estimate = score + new.future_score + estimates[option + 1] + reordering[option + 1, turn]
            heapq.heapreplace(queue, (-estimate, row, option + 1))
        else:
            heapq.heappop(queue)
    return found


@compiled
def _add_language_model(
    found: NDArray, tables: Tables, slot: int, weight: float, offsets: Indices, symbols: NDArray, ends: bool
) -> None:
    """Add one language model's score to each hypothesis, and advance its state."""
    for new in found:
        state, stop = np.int64(new.states[slot]), offsets[new.option + 1]
        for place in range(offsets[new.option], stop + ends):
            score, state = advance(tables, state, np.int64(symbols[place] if place < stop else END))
            new.score += weight * score
        new.states[slot] = state


@compiled
def _recombine(found: NDArray, lattice: NDArray, used: int, complete: bool, limits: Limits) -> int:
    """Append the best hypothesis of each state to the lattice, up to a stack's size; return the new end."""
    ranking = np.empty(len(found))
    for index in range(len(found)):
        ranking[index] = -(found[index].score + found[index].future_score)
    slots = 2 * min(len(found), limits.stack) + 1
    digests, worst = np.empty(slots, np.int64), np.full(slots, NONE)
    kept, previous = 0, NONE
    for index in np.argsort(ranking):
        new = found[index]
        digest: Any = np.int64(0)
        if not complete:  # complete translations have the same future: none
            digest = mix(mix(mix(digest, new.gap), new.covered), new.end)
            if limits.uses_orientation:
                digest = mix(mix(digest, new.start), np.int64(new.option))
            for model in range(MOST_LANGUAGE_MODELS):
                digest = mix(digest, np.int64(new.states[model]))
        slot = (digest & 0xFFFFFFFF) * slots >> 32
        while worst[slot] != NONE and digests[slot] != digest:
            slot = slot + 1 if slot + 1 < slots else 0
        if worst[slot] != NONE and limits.keeps_recombined:
            lattice[worst[slot]].recombined = used
        elif worst[slot] == NONE and kept < limits.stack:
            if kept:
                lattice[previous].sibling = used
            kept, previous = kept + 1, used
        else:
            continue
        lattice[used], digests[slot], worst[slot] = new, digest, used
        used += 1
    return used
