"""Finding and scoring tag sequences, for one tagger or several with the same tags."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqsmith.blocks.crf import Chain
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.lexicon import EncodedWords
from seqsmith.models.labellers import Tagger
from seqsmith.tasks.batches import in_batches, one_pass_batches


class Member(NamedTuple):
    network: Tagger
    words: EncodedWords
    weight: float = 1.0


class Path(NamedTuple):
    """The tags of a sentence, each with two log-probabilities: alone, and given the tags before it."""

    ids: list[int]
    alone: NDArray[np.float32]
    in_turn: NDArray[np.float32]

    @classmethod
    def empty(cls) -> "Path":
        return cls([], np.zeros(0, np.float32), np.zeros(0, np.float32))

    def confidences(self) -> list[float]:
        return np.minimum(1, np.exp(self.alone)).tolist()

    def probability(self, start: int, end: int) -> float:
        """That the tokens from `start` up to `end` have exactly these tags."""
        return min(1.0, float(np.exp(self.alone[start] + self.in_turn[start + 1 : end].sum())))


def find_paths(
    members: Sequence[Member],
    batch_size: int | None = None,
    given: Sequences | None = None,
    forbidden: Callable[[Indices], NDArray[np.bool_]] | None = None,
) -> list[Path]:
    """Each sentence's best path, or the `given` one. `forbidden` masks a batch's `[tokens, tags]`."""

    def find(batch: Indices) -> list[Path]:
        chains = [(member.network(member.words.take(batch)), member.weight) for member in members]
        scores = torch.stack([chain.scores * weight for chain, weight in chains]).sum(0)
        transitions = torch.stack([chain.transitions * weight for chain, weight in chains]).sum(0)
        if forbidden is not None:
            scores.masked_fill_(torch.from_numpy(forbidden(batch)).to(scores.device), -torch.inf)
        chain = Chain(scores, transitions, chains[0][0].layout)
        tags = (
            None if given is None else torch.from_numpy(given.take(batch).ids).to(scores.device, torch.int64)
        )
        parts = (np.split(part.cpu().numpy(), chain.layout.offsets[1:-1]) for part in _describe(chain, tags))
        return [Path(ids.tolist(), alone, in_turn) for ids, alone, in_turn in zip(*parts, strict=True)]

    batches = one_pass_batches(members[0].words.lengths, batch_size)
    return in_batches([member.network for member in members], find, batches)


def _describe(chain: Chain, tags: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    if not chain.transitions.any():  # the tags are independent
        tags = chain.scores.argmax(1) if tags is None else tags
        log_probs = chain.scores.log_softmax(1).gather(1, tags[:, None])[:, 0]
        return tags, log_probs, log_probs
    tags = chain.best() if tags is None else tags
    return tags, chain.marginals.gather(1, tags[:, None])[:, 0].log(), chain.conditional_log_probs(tags)
