"""Two ways to take output from the source: a pointer that copies, and a cursor for parsing.

With the pointer, each output token is generated or copied (Merity et al. 2017; See et al. 2017). Both sides
share their ids, and an id past the vocabulary is a symbol that can only be copied.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.blocks.attention import padding_bias
from seqsmith.core.symbols import CONTROL_SYMBOLS, UNKNOWN
from seqsmith.networks.tokens import Tokens

_LEAST_WORD_DROPOUT = 0.01


class Copyable(NamedTuple):
    """A padded source, prepared for the pointer."""

    keys: Tensor  # [batch, length, width]
    ids: Tensor  # [batch, length]
    previous_ids: Tensor  # [batch, length]
    bias: Tensor  # [batch, length]: -inf at padding, else 0


class Pointer(nn.Module):
    """A pointer-sentinel mixture: one softmax over the source's positions and the output layer."""

    hiding: Tensor  # [symbols]: each symbol's word-dropout rate

    def __init__(self, width: int, memory_width: int, symbols: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(memory_width, width, bias=False)
        self.gates = nn.Linear(width, 2)  # for going on with a run of copies, and for generating
        self.register_buffer("hiding", torch.zeros(symbols))

    def set_word_dropout(self, counts: NDArray[np.integer]) -> None:
        """Set the rates from the symbols' counts in the sources. Rare symbols are dropped most often."""
        self.hiding.copy_(torch.from_numpy(_LEAST_WORD_DROPOUT + 0.5 / (1 + counts)))
        self.hiding[:CONTROL_SYMBOLS] = 0

    def drop_words(self, source: Tokens, target: Tokens) -> tuple[Tokens, Tokens]:
        """Apply word dropout: give some symbols unseen ids on both sides, which must then be copied."""
        dropped = torch.rand_like(self.hiding) < self.hiding

        def renamed(ids: Tensor) -> Tensor:
            known = ids.masked_fill(ids >= len(dropped), UNKNOWN)
            return ids + dropped[known] * torch.iinfo(torch.int32).max

        in_source = (source.layout.pad(source.ids)[target.layout.owners] == target.ids[:, None]).any(1)
        target_ids = torch.where(in_source, renamed(target.ids), target.ids)
        return Tokens(renamed(source.ids), source.layout), Tokens(target_ids, target.layout)

    def prepare(self, encoded: Tensor, source: Tokens) -> Copyable:
        """Project the source's keys. `encoded` has a vector for each source token."""
        keys = self.key(encoded) * self.key.out_features**-0.5
        keys, ids, previous = map(source.layout.pad, (keys, source.ids, source.previous()))
        return Copyable(keys, ids, previous, padding_bias(source.layout.mask, keys))

    def _choices(self, hidden: Tensor, scores: Tensor, continues: Tensor) -> Tensor:
        """Return the log-probabilities of copying each position or generating, `[..., length + 1]`.

        `continues` marks the positions that follow the token just written.
        """
        continuing, generating = self.gates(hidden).split(1, -1)
        choices = torch.cat([scores + continuing * continues, generating], -1)
        return choices.log_softmax(-1, dtype=self.hiding.dtype)

    def forward(self, hidden: Tensor, generated: Tensor, target: Tokens, source: Copyable) -> Tensor:
        """Return each target token's log-probability, given the output layer's in `generated`.

        For an unseen symbol, `generated` holds UNKNOWN's, which counts only if the source lacks the symbol.
        """
        layout, owners = target.layout, target.layout.owners
        scores = layout.unpad(layout.pad(self.query(hidden)) @ source.keys.mT) + source.bias[owners]
        choices = self._choices(hidden, scores, source.previous_ids[owners] == target.previous()[:, None])
        matches = source.ids[owners] == target.ids[:, None]
        generated = generated.masked_fill((target.ids >= len(self.hiding)) & matches.any(1), -torch.inf)
        ways = [choices[:, :-1].masked_fill(~matches, -torch.inf), choices[:, -1:] + generated[:, None]]
        return torch.cat(ways, 1).logsumexp(1)

    def step(self, hidden: Tensor, generated: Tensor, fed: Tensor, source: Copyable, symbols: int) -> Tensor:
        """Mix copying into the output layer's log-probabilities, and return `[batch, beam, symbols]`."""
        scores = self.query(hidden) @ source.keys.mT + source.bias[:, None]
        choices = self._choices(hidden, scores, source.previous_ids[:, None] == fed[:, :, None])
        mixed = functional.pad(generated, (0, symbols - generated.shape[2]), value=-torch.inf)
        mixed += choices[:, :, -1:]
        ids = source.ids[:, None].expand(-1, hidden.shape[1], -1)
        copied = torch.zeros_like(mixed).scatter_add_(2, ids, choices[:, :, :-1].exp()).gather(2, ids).log()
        return mixed.scatter_(2, ids, torch.logaddexp(mixed.gather(2, ids), copied))


class WordCursor(nn.Module):
    """Tells a parser's decoder which source word comes next.

    `starts_word` says of each source symbol whether a word begins with it; END is a last word. `takes_word`
    says of each target symbol whether it moves on to the next word.
    """

    starts_word: Tensor
    takes_word: Tensor

    def __init__(
        self, width: int, memory_width: int, starts_word: Sequence[bool], takes_word: Sequence[bool]
    ) -> None:
        super().__init__()
        self.projection = nn.Linear(memory_width, width)
        self.register_buffer("starts_word", torch.tensor(starts_word).long(), persistent=False)
        self.register_buffer("takes_word", torch.tensor(takes_word).long(), persistent=False)

    def prepare(self, encoded: Tensor, source: Tokens) -> Tensor:
        """Return the mean vector of each word, `[batch, length, width]`, with zeros after the last word."""
        layout, vectors = source.layout, self.projection(encoded)
        starts = layout.pad(self.starts_word[source.ids].index_fill_(0, layout.first, 0))
        words = starts.cumsum(1)[:, None]  # [batch, 1, length]: the word of each token
        numbers = torch.arange(layout.longest + 1, device=words.device)[:, None]
        members = ((words == numbers) & layout.mask[:, None]).to(vectors.dtype)
        return members / members.sum(2, keepdim=True).clamp(min=1) @ layout.pad(vectors)

    @staticmethod
    def _at(words: Tensor, taken: Tensor) -> Tensor:
        return words.gather(1, taken.clamp(max=words.shape[1] - 1)[:, :, None].expand(-1, -1, words.shape[2]))

    def forward(self, words: Tensor, target: Tokens) -> Tensor:
        """Return the next word's vector at each target token, `[target tokens, width]`."""
        taken = target.layout.pad(self.takes_word[target.previous()]).cumsum(1)
        return target.layout.unpad(self._at(words, taken))

    def step(self, words: Tensor, fed: Tensor, taken: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next word, `[batch, beam, width]`, and the new count of words taken, `[batch, beam]`."""
        taken = taken + self.takes_word[fed]
        return self._at(words, taken), taken
