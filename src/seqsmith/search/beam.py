"""Batched beam search. Greedy search is a beam of one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END, PAD, START, UNKNOWN
from seqsmith.search.stepper import Stepper
from seqsmith.search.top_k import Scores, top_k

# From log-probabilities, the totals so far and the beam: the totals, parents and tokens that end or go on.
Allocate = Callable[[Scores, NDArray[np.float64], int], tuple[NDArray, NDArray, NDArray]]


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # without START and END
    log_probability: float  # END included
    score: float  # what it is ranked by
    capped: bool  # it was ended by the length limit


def beam_search(
    stepper: Stepper,
    limits: NDArray[np.int64],
    beam: int,
    length_penalty: float,
    nbest: int = 1,
    *,
    allocate: Allocate | None = None,
) -> list[list[Hypothesis]]:
    """The `nbest` best outputs of each sequence, with 1 to `limits[sequence]` tokens each.

    A sequence leaves the batch once no running hypothesis can reach its list, or once `beam` have ended
    and no running one scores better so far. `allocate` fills the beam in place of taking the likeliest.
    """
    results: list[list[Hypothesis]] = [[] for _ in limits]
    running = np.arange(len(limits))  # which sequence each row of the batch is
    to_beat = np.full(len(limits), -np.inf)  # the score of the last entry in a full list
    ended = np.zeros(len(limits), dtype=np.int64)
    totals = np.zeros((len(limits), 1))  # [batch, beam]
    history = np.full((len(limits), 1, 1), START)  # [batch, beam, steps]

    for position in range(int(limits.max()) + 1):
        log_probs = stepper.step(np.ascontiguousarray(history[:, :, -1]), position)
        capped = limits[running] == position
        forbid_invalid(log_probs, position, capped)
        if allocate is None:
            # Enough that `beam` of them are not END. A greedy search that meets END needs no runner-up.
            totals, parents, tokens = top_k(log_probs, totals, 1 if beam == 1 else beam + totals.shape[1])
            width = beam
        else:
            totals, parents, tokens = allocate(log_probs, totals, beam)
            width = totals.shape[1]
        divisor = (position + 1) ** length_penalty

        ends = tokens == END
        for row, rank in zip(*np.nonzero(ends[:, :width] & (totals[:, :width] > -np.inf)), strict=True):
            sequence, total = running[row], float(totals[row, rank])
            ended[sequence] += 1
            if total / divisor > to_beat[sequence]:
                found = results[sequence]
                output = history[row, parents[row, rank], 1:].tolist()
                found.append(Hypothesis(output, total, total / divisor, bool(capped[row])))
                found.sort(key=lambda hypothesis: -hypothesis.score)
                del found[nbest:]
                if len(found) == nbest:
                    to_beat[sequence] = found[-1].score

        totals[ends] = -np.inf
        survivors = np.argsort(-totals, axis=1, kind="stable")[:, :width]
        best = np.take_along_axis(totals, survivors[:, :1], 1)[:, 0]
        hopeless = best / (limits[running] + 1) ** length_penalty <= to_beat[running]
        overtaken = (ended[running] >= beam) & (best / divisor <= to_beat[running])
        kept = np.flatnonzero(~(hopeless | overtaken))
        if not len(kept):
            break
        chosen = (kept[:, None], survivors[kept])
        totals, parents, tokens = totals[chosen], parents[chosen], tokens[chosen]
        history = np.concatenate([history[kept[:, None], parents], tokens[:, :, None]], 2)
        running = running[kept]
        stepper.select(kept, parents)
    return results


def forbid_invalid(log_probs: Scores, position: int, capped: NDArray[np.bool_]) -> None:
    """Rule out control symbols, an empty output, and anything but END at the length limit."""
    for symbol in (PAD, START, UNKNOWN, *([END] if position == 0 else [])):
        log_probs[:, :, symbol] = -np.inf
    for row in np.flatnonzero(capped).tolist():
        log_probs[row, :, END + 1 :] = -np.inf
