"""Pictures and events in the place of source texts, so that seq2seq's search serves them too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Indices
from seqsmith.data.media.feature_cache import Features
from seqsmith.data.media.pictures import Picture
from seqsmith.data.media.pixels import decode_picture
from seqsmith.data.pair_types import Pairs
from seqsmith.generation.encoding import Encoding, Vectors
from seqsmith.kernels.packed import Layout, to_device
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.captioner import PictureBatch
from seqsmith.tasks.captioning.features import picture_features
from seqsmith.text.tokenizer import Tokenizer


@dataclass
class PictureSources:
    """Their cached features; or, once a backbone that is being trained has outdated those, their pixels."""

    pictures: Sequence[Picture]
    features: Features  # [pictures, 1 + cells, width]
    failures: dict[int, InputError]
    size: int
    as_pixels: bool = False

    @classmethod
    def through(cls, backbone: Backbone, pictures: Sequence[Picture], store: bool = True) -> Self:
        return cls(pictures, *picture_features(backbone, pictures, store), backbone.size)

    @property
    def lengths(self) -> Indices:
        return np.full(len(self.pictures), self.features.shape[1])

    def batch(self, indices: Indices, device: torch.device) -> PictureBatch:
        values: np.ndarray
        if self.as_pixels:
            chosen = (self.pictures[index] for index in indices)
            values = np.stack([decode_picture(one.read(), one.place, self.size) for one in chosen])
        else:
            values = self.features[indices]
        layout = Layout(np.full(len(indices), self.features.shape[1]), device)
        return PictureBatch(to_device(values, device), layout)


@dataclass(frozen=True)
class Selection:
    """Some of the sources, in any order and any number of times."""

    sources: Vectors
    rows: Indices

    @property
    def lengths(self) -> Indices:
        return self.sources.lengths[self.rows]

    def batch(self, indices: Indices, device: torch.device) -> Any:
        return self.sources.batch(self.rows[indices], device)


@dataclass(frozen=True, kw_only=True)
class NamedSources(Encoding):
    """A source text is only the name of some vectors."""

    vectors: Vectors
    rows: Mapping[str, int] = field(repr=False)

    @classmethod
    def of(cls, target: Tokenizer, max_length: int, vectors: Vectors, names: Sequence[str]) -> Self:
        rows = {name: row for row, name in enumerate(names)}
        return cls(target, target, max_length, vectors=vectors, rows=rows)

    def sources(self, pairs: Pairs, warn_unseen: bool = True) -> Selection:
        return Selection(self.vectors, np.array([self.rows[name] for name in pairs.sources], np.int64))

    def sources_again(self, pairs: Pairs, rows: Indices) -> Selection:
        return Selection(self.vectors, self.sources(pairs).rows[rows])
