"""Batched beam search. Greedy search is a beam of one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END, START, UNKNOWN
from seqsmith.generation.stepper import Scores, Stepper, filling_gaps, top_k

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
    running = everyone = np.arange(len(limits))  # which sequence each row of the batch is
    ended, first_cap = [0] * len(limits), int(limits.min())
    # For each row, what a running hypothesis must beat: in total to have a chance, and in score to be kept.
    least_totals, least_scores = np.full((2, len(limits)), -np.inf)
    totals = np.zeros((len(limits), 1))  # [batch, beam]
    history = np.full((len(limits), 1, 1), START)  # [batch, beam, steps]
    tokens = history[:, :, 0].copy()

    for position in range(int(limits.max()) + 1):
        log_probs = stepper.step(tokens, position)
        forbid_invalid(log_probs, position, limits[running] == position if position >= first_cap else None)
        if allocate is None:
            # Enough that `beam` of them are not END. A greedy search that meets END needs no runner-up.
            totals, parents, tokens = top_k(log_probs, totals, 1 if beam == 1 else beam + totals.shape[1])
            width = beam
        else:
            totals, parents, tokens = allocate(log_probs, totals, beam)
            width = totals.shape[1]
        divisor = (position + 1) ** length_penalty

        ends = tokens == END
        rows, ranks = ends[:, :width].nonzero()
        for row, rank in zip(rows.tolist(), ranks.tolist(), strict=True):
            sequence, total = running.item(row), totals.item(row, rank)
            if not total > -np.inf:
                continue
            found, limit = results[sequence], limits.item(sequence)
            ended[sequence] += 1
            if len(found) < nbest or total / divisor > found[-1].score:
                output = history[row, parents[row, rank], 1:].tolist()
                found.append(Hypothesis(output, total, total / divisor, limit == position))
                found.sort(key=lambda hypothesis: -hypothesis.score)
                del found[nbest:]
            if len(found) == nbest:
                least_totals[row] = found[-1].score * (limit + 1) ** length_penalty
                least_scores[row] = found[-1].score if ended[sequence] >= beam else -np.inf
        if len(rows):
            totals[ends] = -np.inf
        if totals.shape[1] > 1 and (len(rows) or allocate is not None):
            order = everyone[:, None], (-totals).argsort(1, kind="stable")[:, :width]
            totals, parents, tokens = totals[order], parents[order], tokens[order]

        stays = totals[:, 0] > np.maximum(least_totals, least_scores * divisor)
        kept = everyone
        if not stays.all():
            kept = filling_gaps(stays)
            if not len(kept):
                break
            totals, parents, tokens, everyone = (
                totals[kept],
                parents[kept],
                tokens[kept],
                everyone[: len(kept)],
            )
            running, least_totals, least_scores = running[kept], least_totals[kept], least_scores[kept]
        totals, parents, tokens = totals[:, :width], parents[:, :width], tokens[:, :width].copy()
        history = np.concatenate([history[kept[:, None], parents], tokens[:, :, None]], 2)
        stepper.select(kept, parents)
    return results


def forbid_invalid(log_probs: Scores, position: int, capped: NDArray[np.bool_] | None) -> None:
    """Rule out control symbols, an empty output, and anything but END at the length limit."""
    log_probs[:, :, : END + (position == 0)] = log_probs[:, :, UNKNOWN] = -np.inf
    for row in () if capped is None else capped.nonzero()[0].tolist():
        log_probs[row, :, END + 1 :] = -np.inf
