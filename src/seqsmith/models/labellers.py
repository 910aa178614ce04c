"""A word encoder under a head that labels each word, or the whole text."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.blocks.crf import CRF, Chain
from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.pooling import Pooling
from seqsmith.core.choices import PoolingKind
from seqsmith.data.lexicon import EncodedWords
from seqsmith.data.ngrams import SparseRows
from seqsmith.models.linear import SparseLinear
from seqsmith.models.word_encoder import WordEncoder


class Labeller(nn.Module):
    def __init__(self, words: WordEncoder, labels: int) -> None:
        super().__init__()
        self.words = words
        width = words.encoder.memory_shape.width
        # One vector for each label, which an optimiser should treat as an embedding.
        self.output = nn.Embedding.from_pretrained(torch.zeros(labels, width), freeze=False)
        self.bias = nn.Parameter(torch.zeros(labels))

    def _scores(self, vectors: Tensor) -> Tensor:
        return nn.functional.linear(vectors, self.output.weight, self.bias).to(self.bias.dtype)


class Tagger(Labeller):
    def __init__(self, words: WordEncoder, crf: CRF) -> None:
        super().__init__(words, len(crf.allowed) - 1)
        self.crf = crf

    def forward(self, words: EncodedWords) -> Chain:
        memory, layout = self.words(words)
        return self.crf(self._scores(memory.at_tokens(layout)), layout)

    def tag_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        return self(words).scores.cpu().numpy()

    def transition_scores(self) -> NDArray[np.float32]:
        return self.crf.transitions.detach().cpu().numpy()


class PooledLabeller(Labeller):
    def __init__(self, words: WordEncoder, labels: int, pooling: PoolingKind, dropout: float) -> None:
        super().__init__(words, labels)
        self.pooling, self.dropout = Pooling(pooling, words.encoder.memory_shape), Dropout(dropout)

    def forward(self, words: EncodedWords) -> Tensor:
        """`[texts, labels]`."""
        return self._scores(self.dropout(self.pooling(self.words(words)[0])))


class Classifier(nn.Module):
    """Networks and a linear model of n-grams, each trained apart. `blend` weighs the two kinds' scores."""

    blend: Tensor  # [2]

    def __init__(self, networks: Sequence[PooledLabeller], ngrams: int) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.linear = SparseLinear(ngrams, len(networks[0].bias)) if ngrams else None
        self.register_buffer("blend", torch.ones(2))

    def forward(self, words: EncodedWords) -> Tensor:
        """`[networks, texts, labels]`."""
        return torch.stack([network(words) for network in self.networks])

    def label_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        return self(words).mean(0).cpu().numpy()

    def margins(self, ngrams: SparseRows) -> NDArray[np.float32]:
        assert self.linear is not None
        return self.linear(ngrams).cpu().numpy()

    def blend_weights(self) -> NDArray[np.float32]:
        return self.blend.cpu().numpy()
