"""Heads that label each word or the whole text, and a linear classifier over n-grams."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.blocks.crf import CRF, Chain
from seqsmith.blocks.layers import Dropout
from seqsmith.blocks.pooling import Pooling
from seqsmith.core.settings import PoolingKind
from seqsmith.networks.base import Network
from seqsmith.networks.word_encoder import WordEncoder
from seqsmith.text.lexicon import EncodedWords
from seqsmith.text.ngrams import SparseRows

_MOST_PASSES, _TOLERANCE = 30, 0.05


class SparseLinear(nn.Module):
    """A linear support vector machine. Its weights are buffers, which `fit` sets and optimisers skip."""

    weight: Tensor  # [features, classes]
    bias: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(features, classes))
        self.register_buffer("bias", torch.zeros(classes))

    def forward(self, rows: SparseRows) -> Tensor:
        """Return the margins, `[rows, classes]`."""
        offsets, columns, values = (torch.from_numpy(part).to(self.weight.device) for part in rows)
        sums = functional.embedding_bag(
            columns, self.weight, offsets[:-1], mode="sum", per_sample_weights=values
        )
        return sums + self.bias

    def fit(self, rows: SparseRows, belongs: NDArray[np.bool_], costs: NDArray[np.floating]) -> None:
        """Minimise `|change of the weights|² / 2 + sum(costs * max(0, 1 - sign * margin)²)`.

        `belongs`, which gives the signs, and `costs` are `[rows, classes]`.
        """
        from seqsmith.kernels.cpu.svm import coordinate_descent_pass

        signs, costs = np.where(belongs, 1, -1).astype(np.int8), np.ascontiguousarray(costs, np.float32)
        weights = torch.cat([self.weight, self.bias[None]]).cpu().numpy()
        duals = np.zeros(signs.shape, np.float32)
        random = np.random.default_rng(0)
        for _ in range(_MOST_PASSES):
            order = random.permutation(len(signs))
            if coordinate_descent_pass(tuple(rows), signs, costs, order, duals, weights) < _TOLERANCE:
                break
        self.weight.copy_(torch.from_numpy(weights[:-1]))
        self.bias.copy_(torch.from_numpy(weights[-1]))


class Labeller(nn.Module):
    """A word encoder with an output layer over labels."""

    def __init__(self, words: WordEncoder, labels: int) -> None:
        super().__init__()
        self.words = words
        width = words.encoder.memory_shape.width
        # One vector for each label, which an optimiser should treat as an embedding.
        self.output = nn.Embedding.from_pretrained(torch.zeros(labels, width), freeze=False)
        self.bias = nn.Parameter(torch.zeros(labels))

    def _scores(self, vectors: Tensor) -> Tensor:
        return functional.linear(vectors, self.output.weight, self.bias).to(self.bias.dtype)


class Tagger(Labeller, Network):
    """Scores each word's tags, and gives a CRF's distribution over whole sequences of them.

    With several columns, each takes its part of the result. The CRF then has only the first of the `tags`.
    """

    graphs = "tagger"

    def __init__(self, words: WordEncoder, crf: CRF, tags: int | None = None) -> None:
        super().__init__(words, tags or len(crf.allowed) - 1)
        self.crf = crf

    def forward(self, words: EncodedWords) -> Chain:
        memory, layout = self.words(words)
        return self.crf(self._scores(memory.at_tokens(layout)), layout)

    def tag_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        return self(words).scores.cpu().numpy()

    def transition_scores(self) -> NDArray[np.float32]:
        return self.crf.transitions.detach().cpu().numpy()

    def exported_tables(self) -> dict[str, NDArray]:
        return {"transitions": self.transition_scores()}


class PooledLabeller(Labeller):
    """Pools the words of a text into one vector, and scores its labels."""

    def __init__(self, words: WordEncoder, labels: int, pooling: PoolingKind, dropout: float) -> None:
        super().__init__(words, labels)
        self.pooling, self.dropout = Pooling(pooling, words.encoder.memory_shape), Dropout(dropout)

    def forward(self, words: EncodedWords) -> Tensor:
        """Return the logits, `[texts, labels]`."""
        return self._scores(self.dropout(self.pooling(self.words(words)[0])))


class Classifier(Network):
    """Networks and a linear model of n-grams, each trained apart. `blend` weighs the `kinds` of score."""

    graphs = "classifier"
    blend: Tensor  # [kinds]: those two, and any probe's

    def __init__(self, networks: Sequence[PooledLabeller], ngrams: int, kinds: int = 2) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.linear = SparseLinear(ngrams, len(networks[0].bias)) if ngrams else None
        self.register_buffer("blend", torch.ones(kinds))

    def forward(self, words: EncodedWords) -> Tensor:
        """Return every network's logits, `[networks, texts, labels]`."""
        return torch.stack([network(words) for network in self.networks])

    def label_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        return self(words).mean(0).cpu().numpy()

    def margins(self, ngrams: SparseRows) -> NDArray[np.float32]:
        assert self.linear is not None
        return self.linear(ngrams).cpu().numpy()

    def blend_weights(self) -> NDArray[np.float32]:
        return self.blend.cpu().numpy()

    def exported_tables(self) -> dict[str, NDArray]:
        return {"blend": self.blend_weights()}
