"""End-to-End Memory Networks (Sukhbaatar et al. 2015)."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.blocks.positions import PositionEncoding
from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.data.batching import Indices, Sequences
from seqsmith.kernels.packed import Layout, to_device
from seqsmith.networks.base import Network
from seqsmith.networks.memory_settings import MemoryNetworkSettings
from seqsmith.networks.tokens import Tokens

_DEVIATION = 0.1


class Stories(NamedTuple):
    """A batch of questions."""

    sentences: Tokens  # each distinct sentence or question once
    questions: Tensor  # [batch]: which of those
    memories: Tensor  # [memories]: which of those, newest first; an empty story has one empty sentence
    layout: Layout  # of the memories


class MemoryNetwork(Network):
    """Answers a question by several hops of attention over a story's sentences.

    `span` counts the words of the longest sentence, and one more position for its temporal encoding.
    """

    graphs = "memory_network"
    linear_left: Tensor  # questions to be trained on before the softmaxes are put in

    def __init__(self, settings: MemoryNetworkSettings, symbols: int, answers: list[int], span: int) -> None:
        super().__init__()
        self.settings, self.answers, self.adjacent = settings, answers, settings.tying == "adjacent"
        # Layer-wise, the tables are the question's, the inputs', the outputs' and the answers'.
        tables, width = settings.hops + 1 if self.adjacent else 4, settings.width
        self.words, self.ages = (nn.Embedding(rows, tables * width) for rows in (symbols, settings.memory))
        self.mixing = None if self.adjacent else nn.Linear(width, width, bias=False)
        for weight in self.parameters():
            nn.init.normal_(weight, std=_DEVIATION)
        self.positions = PositionEncoding(width, span) if settings.position_encoding else None
        self.register_buffer("linear_left", torch.zeros((), dtype=torch.int64))

    def _tables(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(-1, (-1, self.settings.width))

    def _embed(self, sentences: Tokens) -> Tensor:
        """Return sentence vectors, `[sentences, tables, width]`. Control and unseen symbols add nothing."""
        layout, ids = sentences.layout, sentences.ids
        weights = (ids >= CONTROL_SYMBOLS)[:, None] * (
            1.0 if self.positions is None else self.positions(layout.positions)
        )
        words = self._tables(self.words.weight.index_select(0, ids)) * weights[:, None]
        return words.new_zeros(layout.batch, *words.shape[1:]).index_add_(0, layout.owners, words)

    def _times(self, layout: Layout) -> Tensor:
        """Return each memory's temporal encoding. Training inserts random gaps between memories."""
        ages = layout.positions
        if self.training and self.settings.time_gaps:
            rates = torch.rand(layout.batch, 1, device=ages.device) * 2 * self.settings.time_gaps
            ages = ages + layout.unpad((torch.rand(layout.mask.shape, device=ages.device) < rates).cumsum(1))
        times = self._tables(self.ages.weight.index_select(0, ages.clamp(max=self.settings.memory - 1)))
        return (
            times
            if self.positions is None
            else times * self.positions(ages.new_full((), self.positions.span))
        )

    def _shares(self, layout: Layout) -> Tensor:
        """Return the logarithm of each sentence's share of a place in the memory, `[batch, longest]`.

        Those beyond the memory share one place, so that they cannot drown the rest by their number.
        """
        older = (layout.own_lengths - self.settings.memory).clamp(min=1).float()
        strength = float(self.settings.share_oldest)
        return layout.pad(-strength * older.log() * (layout.positions >= self.settings.memory))

    def stories(self, sentences: Sequences, questions: Indices, memories: Sequences) -> Stories:
        """Return a batch of questions as tensors on this device."""
        device = self.linear_left.device
        tokens, held = (Tokens.from_arrays(part.ids, part.lengths, device) for part in (sentences, memories))
        return Stories(tokens, to_device(questions, device), held.ids, held.layout)

    def answer(
        self, sentences: Sequences, questions: Indices, memories: Sequences
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        scores, read = self(self.stories(sentences, questions, memories))
        return scores.log_softmax(1).cpu().numpy(), read.cpu().numpy()

    def forward(self, stories: Stories) -> tuple[Tensor, Tensor]:
        """Return the answers' scores, `[batch, answers]`, and the attention, `[batch, hops, memories]`."""
        layout, embedded = stories.layout, self._embed(stories.sentences)
        memories = embedded.index_select(0, stories.memories)
        if self.settings.temporal_encoding:
            memories = memories + self._times(layout)
        tables = layout.pad(memories).unbind(2)  # each [batch, longest, width]
        # The unused places of the memory are zeros, not masked, so a hop can choose to read nothing.
        unused = max(self.settings.memory - layout.longest, 0) * torch.ones_like(tables[0][:, :1, 0])
        beyond = ~layout.mask  # [batch, longest]: the padding past both a story and the memory
        beyond[:, : self.settings.memory] = False
        shares = self._shares(layout)
        state, read = embedded[stories.questions, 0], []
        for hop in range(self.settings.hops):
            inputs, outputs = tables[hop : hop + 2] if self.adjacent else tables[1:3]
            scores = (inputs * state[:, None]).sum(2)
            normalised = torch.cat(
                [(scores + shares).masked_fill(beyond, -torch.inf), unused.log()], 1
            ).softmax(1)[:, :-1]
            read.append(torch.where(self.linear_left > 0, scores * shares.exp(), normalised))
            state = (state if self.mixing is None else self.mixing(state)) + (
                read[-1][:, :, None] * outputs
            ).sum(1)
        return state @ self._tables(self.words.weight)[self.answers, -1].T, torch.stack(read, 1)
