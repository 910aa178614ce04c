"""The best tag sequences under a linear-chain CRF, and their probabilities. `blocks.CRF` trains one."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]

_FLOOR = -30.0  # of a score below its token's best, so that products of probabilities never vanish


class TagChain:
    """`scores` is `[tokens, tags]`, for packed sequences that come longest first.

    `transitions` is `[from, to]`, with one more index for the start and the end of a sequence.
    """

    def __init__(self, scores: Floats, transitions: Floats, lengths: Indices) -> None:
        self._scores, self._transitions, self._lengths = scores, transitions, lengths
        self._last = np.cumsum(lengths) - 1
        self._first = self._last - lengths + 1

    def _steps(self, backwards: bool = False) -> list[Indices]:
        """The rows of all first tokens, of all second ones, and so on."""
        starts, direction = (self._last, -1) if backwards else (self._first, 1)
        running = np.searchsorted(-self._lengths, -np.arange(self._lengths[0])).tolist()
        return [starts[:size] + direction * step for step, size in enumerate(running)]

    def best(self) -> Indices:
        """`[tokens]`, by Viterbi's algorithm."""
        if not self._transitions.any():
            return self._scores.argmax(1)
        totals = self._scores.copy()
        totals[self._first] += self._transitions[-1, :-1]
        totals[self._last] += self._transitions[:-1, -1]
        return self._trace(totals, self._transitions[:-1, :-1])

    def _trace(self, totals: Floats, inner: Floats) -> Indices:
        """Add to each token's scores those of the best way there, and then go back along the best."""
        steps = self._steps()
        for earlier, here in pairwise(steps):
            totals[here] += (totals[earlier[: len(here)]].T[:, :, None] + inner[:, None]).max(0)
        tags, later = np.empty(len(totals), np.int64), steps[0][:0]
        for here in reversed(steps):
            totals[later - 1] += inner.T[tags[later]]
            tags[here], later = totals[here].argmax(1), here
        return tags

    def log_probs(self, tags: Indices) -> tuple[Floats, Floats]:
        """Of each token's tag: alone, and given the tags before it."""
        shifted, rows = self._scores - self._scores.max(1, keepdims=True), np.arange(len(tags))
        if not self._transitions.any():  # the tags are independent
            alone = shifted[rows, tags] - np.log(np.exp(shifted).sum(1))
            return alone, alone
        weights, links = np.exp(np.maximum(shifted, _FLOOR)), np.exp(self._transitions)
        onwards = weights * self._sweep(weights, links.T, True)
        previous = np.roll(tags, 1)
        previous[self._first] = -1
        with np.errstate(divide="ignore", invalid="ignore"):
            alone, in_turn = (
                np.log(joint[rows, tags] / joint.sum(1))
                for joint in (self._sweep(weights, links, False) * onwards, links[previous, :-1] * onwards)
            )
        return alone, in_turn

    def _sweep(self, weights: Floats, links: Floats, backwards: bool) -> Floats:
        """The message that reaches each token from those before it, each scaled on its own."""
        messages, message, inner = np.empty_like(weights), links[-1:, :-1], links[:-1, :-1].copy()
        for here in self._steps(backwards):
            messages[here] = message[: len(here)]
            belief = messages[here] * weights[here]
            message = belief / belief.sum(1, keepdims=True) @ inner
        return messages
