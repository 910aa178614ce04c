"""For targets that take the source's words one by one, as a tree does: the decoder is shown the next word."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqsmith.models.tokens import Tokens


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
