"""Pictures and events in the place of source texts, so that the one search serves them too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Indices
from seqsmith.data.dataset import Dataset
from seqsmith.data.media.feature_cache import Features
from seqsmith.data.media.pictures import Picture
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
            values = np.stack([self.pictures[index].pixels(self.size) for index in indices])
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
class VectorEncoding(Encoding):
    """An encoding whose "source" texts only name rows of `vectors`."""

    vectors: Vectors
    rows: Mapping[str, int] = field(repr=False)

    @classmethod
    def of(cls, target: Tokenizer, max_length: int, vectors: Vectors, pairs: Dataset) -> Self:
        rows = {name: row for row, name in enumerate(pairs["source"])}
        return cls(target, target, max_length, vectors=vectors, rows=rows)

    def sources(self, pairs: Dataset, warn_unseen: bool = True) -> Selection:
        return Selection(self.vectors, np.array([self.rows[name] for name in pairs["source"]], np.int64))

    def sources_again(self, pairs: Dataset, rows: Indices) -> Selection:
        return Selection(self.vectors, self.sources(pairs).rows[rows])
