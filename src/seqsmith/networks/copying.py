"""Taking output from the source: a pointer that copies tokens, and a cursor over the words of a tree."""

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

# Copying: each output token is generated, or taken from the source (Merity et al. 2017; See et al. 2017).
#
# Both sides share their ids. An id past the vocabulary is a symbol that can only be copied.


_LEAST_WORD_DROPOUT = 0.01


class Copyable(NamedTuple):
    """A padded source."""

    keys: Tensor  # [batch, length, width]
    ids: Tensor  # [batch, length]
    previous_ids: Tensor  # [batch, length]
    bias: Tensor  # [batch, length]: -inf at padding, else 0


class Pointer(nn.Module):
    """One softmax chooses among the source's positions and, as a last choice, the output layer."""

    hiding: Tensor  # [symbols]: how often training passes each off as unseen

    def __init__(self, width: int, memory_width: int, symbols: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(memory_width, width, bias=False)
        self.gates = nn.Linear(width, 2)  # for going on with a run of copies, and for generating
        self.register_buffer("hiding", torch.zeros(symbols))

    def set_word_dropout(self, counts: NDArray[np.integer]) -> None:
        """From how often each symbol occurs in the sources: rare ones are most like unseen ones."""
        self.hiding.copy_(torch.from_numpy(_LEAST_WORD_DROPOUT + 0.5 / (1 + counts)))
        self.hiding[:CONTROL_SYMBOLS] = 0

    def drop_words(self, source: Tokens, target: Tokens) -> tuple[Tokens, Tokens]:
        """Give some source symbols unseen ids, on both sides, so that the model learns to copy such ids."""
        dropped = torch.rand_like(self.hiding) < self.hiding

        def renamed(ids: Tensor) -> Tensor:
            known = ids.masked_fill(ids >= len(dropped), UNKNOWN)
            return ids + dropped[known] * torch.iinfo(torch.int32).max

        in_source = (source.layout.pad(source.ids)[target.layout.owners] == target.ids[:, None]).any(1)
        target_ids = torch.where(in_source, renamed(target.ids), target.ids)
        return Tokens(renamed(source.ids), source.layout), Tokens(target_ids, target.layout)

    def prepare(self, encoded: Tensor, source: Tokens) -> Copyable:
        """`encoded` has a vector for each source token."""
        keys = self.key(encoded) * self.key.out_features**-0.5
        keys, ids, previous = map(source.layout.pad, (keys, source.ids, source.previous()))
        return Copyable(keys, ids, previous, padding_bias(source.layout.mask, keys))

    def _choices(self, hidden: Tensor, scores: Tensor, continues: Tensor) -> Tensor:
        """From `[..., length]` to log-probabilities, `[..., length + 1]`.

        `continues` marks the positions that follow the token just written.
        """
        continuing, generating = self.gates(hidden).split(1, -1)
        choices = torch.cat([scores + continuing * continues, generating], -1)
        return choices.log_softmax(-1, dtype=self.hiding.dtype)

    def forward(self, hidden: Tensor, generated: Tensor, target: Tokens, source: Copyable) -> Tensor:
        """`[target tokens]`: the log-probability of each, given that from the output layer alone.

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
        """From the output layer's `[batch, beam, vocabulary]` to all `[batch, beam, symbols]`."""
        scores = self.query(hidden) @ source.keys.mT + source.bias[:, None]
        choices = self._choices(hidden, scores, source.previous_ids[:, None] == fed[:, :, None])
        mixed = functional.pad(generated, (0, symbols - generated.shape[2]), value=-torch.inf)
        mixed += choices[:, :, -1:]
        ids = source.ids[:, None].expand(-1, hidden.shape[1], -1)
        copied = torch.zeros_like(mixed).scatter_add_(2, ids, choices[:, :, :-1].exp()).gather(2, ids).log()
        return mixed.scatter_(2, ids, torch.logaddexp(mixed.gather(2, ids), copied))


class WordCursor(nn.Module):
    """`starts_word` says of each source symbol whether a word begins with it; END is a last word.

    `takes_word` says of each target symbol whether it moves on to the next word.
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
        """`[batch, length, width]`: the mean over the tokens of each word; after the last word, zeros."""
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
        """`[target tokens, width]`: the word that is next when each is predicted."""
        taken = target.layout.pad(self.takes_word[target.previous()]).cumsum(1)
        return target.layout.unpad(self._at(words, taken))

    def step(self, words: Tensor, fed: Tensor, taken: Tensor) -> tuple[Tensor, Tensor]:
        """The next word, `[batch, beam, width]`, and the new count of words taken, `[batch, beam]`."""
        taken = taken + self.takes_word[fed]
        return self._at(words, taken), taken
