"""Encodes whole words in context, from their features and characters, and any pretrained vectors."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from seqsmith.blocks.convolution import Convolution
from seqsmith.blocks.layers import Dropout
from seqsmith.blocks.stack import Memory
from seqsmith.encoders import Encoder
from seqsmith.kernels.packed import Layout, to_device
from seqsmith.networks.pretrained_reader import PretrainedReader, Reading, deviations
from seqsmith.networks.tokens import TokenEmbedding, Tokens
from seqsmith.text.lexicon import RESERVED_CHARACTERS, EncodedWords, Lexicon

_CHARACTER_WIDTH, _CHARACTER_KERNEL = 24, 4
_FEATURE_DEVIATION = 0.1  # small, so that a rare word's vector is what it learned and not noise
_PRETRAINED_GAIN = 3.0  # so that a pretrained encoder's vectors start out as most of the sum


class CharCNN(nn.Module):
    """A convolution over a word's characters, followed by max pooling."""

    def __init__(self, characters: int, width: int) -> None:
        super().__init__()
        self.embedding = TokenEmbedding(characters, _CHARACTER_WIDTH)
        self.convolution = Convolution(_CHARACTER_WIDTH, width, _CHARACTER_KERNEL)

    def forward(self, words: Tokens) -> Tensor:
        """Return a vector for each word, `[words, width]`."""
        found = self.convolution(self.embedding(words.ids), words.layout).relu()
        return words.layout.pad(found).max(1).values - 1  # about centred


class PretrainedFeatures(nn.Module):
    """A pretrained encoder's vector for each word, standardised and projected. It owns the tuned layers."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, reader: PretrainedReader, width: int, dropout: float, rate_share: float) -> None:
        super().__init__()
        self.tuned = nn.ModuleList(copy.deepcopy(reader.encoder.layers[reader.frozen :][: reader.tuned]))
        self.tuned.requires_grad_().train()
        self.tuned.rate_share = rate_share  # type: ignore[assignment]
        self.register_buffer("mean", torch.zeros(reader.width))
        self.register_buffer("deviation", torch.ones(reader.width))
        self.dropout, self.projection = Dropout(dropout), nn.Linear(reader.width, width, bias=False)

    @torch.no_grad()
    def standardise(self, sample: Reading) -> None:
        """A few channels of such encoders are many times larger than the rest."""
        self.to(sample.reader.encoder.device).eval()
        vectors = sample.word_vectors(list(self.tuned))
        self.mean.copy_(vectors.mean(0))
        self.deviation.copy_(deviations(vectors))
        self.train()

    def forward(self, reading: Reading) -> Tensor:
        vectors = (reading.word_vectors(list(self.tuned)) - self.mean).div_(self.deviation)
        return _PRETRAINED_GAIN * self.projection(self.dropout(vectors))


class WordEncoder(nn.Module):
    """Sums each word's feature embeddings, character CNN and pretrained vectors, and runs any encoder."""

    hiding: Tensor  # [features]: each feature's word-dropout rate
    vectors: Tensor  # [1 + words, width]: pretrained and fixed, after a row of zeros

    def __init__(
        self,
        lexicon: Lexicon,
        encoder: Encoder,
        characters: bool,
        pretrained: PretrainedFeatures | None = None,
    ) -> None:
        super().__init__()
        width = encoder.input_width
        self.encoder = encoder
        self.features = TokenEmbedding(len(lexicon), width)
        self.features.weight.detach().mul_(_FEATURE_DEVIATION)
        self.spelling = CharCNN(RESERVED_CHARACTERS + len(lexicon.characters), width) if characters else None
        self.register_buffer("hiding", torch.zeros(len(lexicon)))
        self.register_buffer(
            "vectors", torch.zeros(1 + len(lexicon.vector_words), max(1, lexicon.vector_width))
        )
        self.projection = nn.Linear(lexicon.vector_width, width, bias=False) if lexicon.vector_words else None
        self.norm, self.pretrained = nn.LayerNorm(width), pretrained

    def set_word_dropout(self, words: EncodedWords, strength: float) -> None:
        """Drop a feature seen n times at `strength / (strength + n)` (Kiperwasser and Goldberg 2016)."""
        counts = np.bincount(words.features.ravel(), minlength=len(self.hiding))
        self.hiding.copy_(torch.from_numpy(strength / (strength + np.maximum(1, counts))))

    def set_vectors(self, vectors: np.ndarray) -> None:
        self.vectors[1:] = torch.from_numpy(vectors / (vectors.std() or 1))

    def forward(self, words: EncodedWords) -> tuple[Memory, Layout]:
        """Return the encoder's memory, and the layout of the words."""
        device = self.hiding.device
        distinct = Tokens.from_arrays(words.words.ids, words.lengths, device)
        ids = to_device(words.features, device, torch.int64)
        if self.training:
            unknown = torch.arange(ids.shape[1], device=device)
            ids = torch.where(torch.rand(ids.shape, device=device) < self.hiding[ids], unknown, ids)
        summed = self.features(ids).sum(1)
        if self.spelling is not None:
            spelled = self.spelling(Tokens.from_arrays(words.spellings.ids, words.spellings.lengths, device))
            summed = summed + spelled.index_select(0, distinct.ids)
        if self.projection is not None:
            projected = self.projection(self.vectors[to_device(words.vector_rows, device)])
            summed = summed + projected.index_select(0, distinct.ids)
        if self.pretrained is not None:
            summed = summed + self.pretrained(words.reading)
        return self.encoder(self.norm(summed), distinct.layout), distinct.layout
