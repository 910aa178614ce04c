"""A network that follows drafts of its output, which other models wrote.

A hidden Markov model points at a token of some draft. At each step it copies that token or lets the network
write one, and now and then it jumps to a place nearby in any draft. That gives each next token a probability,
so every control of the search applies, and an output that had to leave the drafts finds its way back.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import PAD
from seqsmith.generation.stepper import Scores, Stepper, on_host
from seqsmith.text.tokenizer import Tokenizer

DRAFTS = "drafts"  # a column that gives each source some texts, with their weights

Floats = NDArray[np.float32]

# After a copied token, and after one that the network wrote: the chances of a copy and of a jump.
_COPYING, _JUMPING = (0.9, 0.6), (0.03, 0.5)
_REACH = 2.0  # the tokens over which a jump's chance falls by a factor of e
_SAME_CONTEXT = 20.0  # how much likelier a jump is to a place that follows the token just written


class Drafts(NamedTuple):
    """The drafts of some sources, padded. Each array starts with `[batch, 1]`, so that it suits any beam."""

    tokens: NDArray[np.int64]  # [batch, 1, drafts, length]
    weights: Floats  # the same shape: each draft's weight, at each of its tokens

    @classmethod
    def encode(cls, drafts: Sequence[Mapping[str, float]], tokenizer: Tokenizer) -> Self:
        encoded = tokenizer.encode([text for own in drafts for text in own])[0]
        shape = len(drafts), 1, max(map(len, drafts)), int(encoded.lengths.max())
        tokens, weights = np.full(shape, PAD), np.zeros(shape, np.float32)
        places = ((row, *one) for row, own in enumerate(drafts) for one in enumerate(own.values()))
        for index, (row, number, weight) in enumerate(places):
            ids = encoded[index]
            tokens[row, 0, number, : len(ids)], weights[row, 0, number, : len(ids)] = ids, weight
        return cls(tokens, weights)


class Pointer:
    """Where in the drafts each output stands: `[batch, beam, drafts, length]`, which adds up to 1."""

    def __init__(self, drafts: Drafts) -> None:
        self.tokens, self._weights = drafts
        places = np.arange(self.tokens.shape[3], dtype=np.float32)
        self._jumps = np.exp(np.maximum(-30, -abs(places - places[:, None]) / _REACH))
        start = self._weights * (places == 0)
        start /= start.sum((2, 3), keepdims=True)
        self.copying, self.free = _COPYING[0] * start, (1 - _COPYING[0]) * start

    def log_prob(self, tokens: NDArray[np.int64], written: Floats) -> Floats:
        """`[batch, beam]`: of these next tokens, whose log-probabilities in the network are `written`."""
        copied = (self.copying * (self.tokens == tokens[:, :, None, None])).sum((2, 3))
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(copied), np.log(self.free.sum((2, 3))) + written)

    def advance(self, tokens: NDArray[np.int64], written: Floats) -> None:
        """Move past these tokens. One that the network wrote replaces a draft's token, or is inserted."""
        is_same = self.tokens == tokens[:, :, None, None]
        copied = self._onwards(self.copying * is_same)
        free = self.free * np.exp(np.maximum(written, -40))[:, :, None, None]
        free = (free + self._onwards(free)) / 2
        total = (copied + free).sum((2, 3), keepdims=True)
        landings = self._weights * (1 + np.float32(_SAME_CONTEXT) * np.roll(is_same, 1, 3))
        self.copying, self.free = np.zeros((2, *copied.shape), np.float32)
        for places, copying, jumping in zip((copied / total, free / total), _COPYING, _JUMPING, strict=True):
            landed = (places.sum(2) @ self._jumps)[:, :, None] * landings
            landed *= places.sum((2, 3), keepdims=True) / (landed.sum((2, 3), keepdims=True) + 1e-30)
            moved = (1 - jumping) * places + jumping * landed
            self.copying += copying * moved
            self.free += (1 - copying) * moved

    def _onwards(self, places: Floats) -> Floats:
        """One token on, but not past the end of a draft."""
        moving = places * np.pad(self.tokens[..., 1:] != PAD, ((0, 0), (0, 0), (0, 0), (0, 1)))
        return places - moving + np.roll(moving, 1, 3)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self.tokens, self._weights = self.tokens[sequences], self._weights[sequences]
        self.copying, self.free = (one[sequences[:, None], beams] for one in (self.copying, self.free))


class Following:
    """A network's stepper, mixed with copies from the drafts."""

    def __init__(self, network: Stepper, drafts: Drafts) -> None:
        self._network, self._pointer = network, Pointer(drafts)
        self._written: Floats = np.empty(0, np.float32)  # the network's last log-probabilities

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        pointer = self._pointer
        if position:
            pointer.advance(tokens, np.take_along_axis(self._written, tokens[:, :, None], 2)[:, :, 0])
        self._written = written = np.array(on_host(self._network.step(tokens, position)), np.float32)
        rows = written.shape[2] * np.arange(tokens.size).reshape(*tokens.shape, 1, 1)
        copied = np.bincount((rows + pointer.tokens).ravel(), pointer.copying.ravel(), written.size)
        scores = written + np.log(pointer.free.sum((2, 3)))[:, :, None]
        places = np.flatnonzero(copied)
        scores.put(places, np.logaddexp(scores.take(places), np.log(copied[places])))
        return scores

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._written = self._written[sequences[:, None], beams]
        self._pointer.select(sequences, beams)
        self._network.select(sequences, beams)


def with_drafts(
    written: Floats, ids: Sequence[int], drafts: Mapping[str, float], tokenizer: Tokenizer
) -> Floats:
    """The log-probability of each token of one target, from those that the network alone gives them."""
    pointer, mixed = Pointer(Drafts.encode([drafts], tokenizer)), np.empty(len(ids), np.float32)
    for position, (token, own) in enumerate(zip(ids, written, strict=True)):
        step = np.array([[token]]), np.array([[own]], np.float32)
        mixed[position] = pointer.log_prob(*step).item()
        pointer.advance(*step)
    return mixed
