"""The stack decoder: one stack for each number of translated words, with recombination and future cost.

A stack is filled at once from all earlier ones. Extensions are taken in the order of their estimates, so the
language models see only the promising few.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END
from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.ngram import Tables, advance
from seqsmith.statistical.phrase.features import (
    DISTORTION,
    LANGUAGE_MODEL,
    MOST_LANGUAGE_MODELS,
    Judges,
    Vector,
)
from seqsmith.statistical.phrase.options import Choices, cover, future_scores, orientation, outlook
from seqsmith.statistical.phrase.table import ORIENTATIONS

NONE = -1
# `origin` is the hypothesis that this one extends, by `option` for the words from `start` up to `end`.
# `sibling` is the next one in its stack, and `rival` the next best that was recombined with it.
HYPOTHESIS = np.dtype(
    [
        *((name, np.float64) for name in ("score", "outlook")),
        *((name, np.int64) for name in ("covered", "gap", "start", "end")),
        *((name, np.int32) for name in ("origin", "option", "sibling", "rival")),
        ("states", np.int32, (MOST_LANGUAGE_MODELS,)),
    ]
)
_MULTIPLIER, _INCREMENT = 0x2545F4914F6CDD1D, 0x1E3779B97F4A7C15


class Limits(NamedTuple):
    stack: int
    extensions: int  # scored for each stack
    distortion: int
    orients: bool  # whether scores depend on the previous phrase
    keeps_rivals: bool


@compiled
def mix(digest: int, value: int) -> int:
    """One step of a 64-bit hash."""
    digest = (digest + value + _INCREMENT) * _MULTIPLIER
    return (digest ^ (digest >> 32 & 0xFFFFFFFF)) * _MULTIPLIER


@compiled
def search(
    spans: Indices, choices: Choices, judges: Judges, weights: Vector, limits: Limits
) -> tuple[NDArray, int]:
    """The lattice of hypotheses, and the best complete one. The other complete ones are its rivals."""
    words = len(spans)
    future = future_scores(spans, choices.estimates, limits.distortion)
    lattice, used = np.zeros(1, HYPOTHESIS), np.int64(1)
    empty = lattice[0]
    empty.start = empty.origin = empty.option = empty.sibling = empty.rival = NONE
    for slot in range(MOST_LANGUAGE_MODELS):
        empty.states[slot] = judges.starts[slot]
    stacks = np.zeros(words + 1, np.int64)
    for stack in range(1, words + 1):
        found = _extend(lattice, stacks, stack, spans, choices, future, weights[DISTORTION], limits)
        for slot in judges.used:
            tables, symbols, weight = (
                judges.tables[slot],
                choices.symbols[slot],
                weights[LANGUAGE_MODEL + slot],
            )
            _judge(found, tables, slot, weight, choices.offsets, symbols, stack == words)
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
    choices: Choices,
    future: NDArray[np.float64],
    jump_weight: float,
    limits: Limits,
) -> NDArray:
    """The most promising extensions that translate `stack` words, scored but for the language models."""
    words, longest = spans.shape[:2]
    estimates, reordering = choices.estimates, choices.reordering
    rows: list[Any] = []  # a row is a hypothesis and a source phrase, and offers its options in turn
    queue, total = [], 0
    for length in range(1, min(longest, stack) + 1):
        origin = stacks[stack - length]
        while origin != NONE:
            old = lattice[origin]
            for start in range(
                old.gap, min(old.gap + max(limits.distortion - length, 0), words - length) + 1
            ):
                first, stop, end = spans[start, length - 1, 0], spans[start, length - 1, 1], start + length
                jump, overlap = abs(start - old.end), (old.covered >> (start - old.gap)) & ((1 << length) - 1)
                if first == stop or overlap or jump > limits.distortion:
                    continue
                gap, covered = cover(old.gap, old.covered, start, length)
                score, turn = old.score - jump_weight * jump, orientation(old.start, old.end, start, end)
                if old.option != NONE:
                    score += reordering[old.option, ORIENTATIONS + turn]
                ahead = outlook(future, gap, covered, end, jump_weight)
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
        new.origin, start, end, new.gap, new.covered, turn, score, new.outlook = rows[row]
        new.start, new.end, new.option, new.sibling, new.rival = start, end, option, NONE, NONE
        new.score = score + choices.scores[option] + reordering[option, turn]
        if stack == words:
            new.score += reordering[option, ORIENTATIONS + orientation(start, end, words, words + 1)]
        for slot in range(MOST_LANGUAGE_MODELS):
            new.states[slot] = lattice[new.origin].states[slot]
        if option + 1 < spans[start, end - start - 1, 1]:
            promise = score + new.outlook + estimates[option + 1] + reordering[option + 1, turn]
            heapq.heapreplace(queue, (-promise, row, option + 1))
        else:
            heapq.heappop(queue)
    return found


@compiled
def _judge(
    found: NDArray, tables: Tables, slot: int, weight: float, offsets: Indices, symbols: NDArray, ends: bool
) -> None:
    for new in found:
        state, stop = np.int64(new.states[slot]), offsets[new.option + 1]
        for place in range(offsets[new.option], stop + ends):
            score, state = advance(tables, state, np.int64(symbols[place] if place < stop else END))
            new.score += weight * score
        new.states[slot] = state


@compiled
def _recombine(found: NDArray, lattice: NDArray, used: int, complete: bool, limits: Limits) -> int:
    """Append the best of each state to the lattice, as many as a stack holds. Gives the new end."""
    ranking = np.empty(len(found))
    for index in range(len(found)):
        ranking[index] = -(found[index].score + found[index].outlook)
    slots = 2 * min(len(found), limits.stack) + 1
    digests, worst = np.empty(slots, np.int64), np.full(slots, NONE)
    kept, previous = 0, NONE
    for index in np.argsort(ranking):
        new = found[index]
        digest: Any = np.int64(0)
        if not complete:  # complete translations have the same future: none
            digest = mix(mix(mix(digest, new.gap), new.covered), new.end)
            if limits.orients:
                digest = mix(mix(digest, new.start), np.int64(new.option))
            for model in range(MOST_LANGUAGE_MODELS):
                digest = mix(digest, np.int64(new.states[model]))
        slot = (digest & 0xFFFFFFFF) * slots >> 32
        while worst[slot] != NONE and digests[slot] != digest:
            slot = slot + 1 if slot + 1 < slots else 0
        if worst[slot] != NONE and limits.keeps_rivals:
            lattice[worst[slot]].rival = used
        elif worst[slot] == NONE and kept < limits.stack:
            if kept:
                lattice[previous].sibling = used
            kept, previous = kept + 1, used
        else:
            continue
        lattice[used], digests[slot], worst[slot] = new, digest, used
        used += 1
    return used
