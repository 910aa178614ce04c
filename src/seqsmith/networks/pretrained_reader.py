"""How a model that labels words reads them with a pretrained encoder, whose frozen layers are cached."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.core.notices import TimeLeft
from seqsmith.data.batching import Indices, Sequences, distinct
from seqsmith.data.media.feature_cache import Features, RunCache
from seqsmith.data.windows import Spans
from seqsmith.kernels.device import map_over_cores
from seqsmith.kernels.packed import to_device
from seqsmith.networks.int8 import with_int8
from seqsmith.networks.pretrained_text import TextEncoder
from seqsmith.text.lexicon import Sentence
from seqsmith.text.pieces import Pieces, SplitSentence

TAPS = 2  # vectors for each piece: the mean of the middle layers, and the top frozen layer
_BATCHES_STORED_AT_ONCE = 8  # for each thread
_REMEMBERED_SENTENCES = 2**16
_LARGEST_INT8_ERROR = 0.25  # of the features, beside how much they vary


@dataclass
class _Training:
    device: torch.device
    stores: bool
    caches: dict[str, RunCache] = field(default_factory=dict)
    splitters: dict[str, Callable[[Sentence], SplitSentence]] = field(default_factory=dict)


_training: ContextVar[_Training | None] = ContextVar("training", default=None)


@contextmanager
def reading_to_train(device: torch.device, caches: bool = True) -> Iterator[None]:
    """Inside, frozen layers run on `device`, with any `int8`; and once for each text, if it `caches`."""
    token = _training.set(_Training(device, caches))
    try:
        yield
    finally:
        _training.reset(token)


class PretrainedReader:
    """An encoder's embeddings and lowest `frozen` layers. A network may train the next `tuned` ones.

    With `int8`, the features for training come from 8-bit products. Predictions never do, so that they depend
    neither on the processor nor on the other texts.
    """

    def __init__(self, encoder: TextEncoder, frozen: int, tuned: int = 0, int8: bool = False) -> None:
        self.encoder, self.frozen, self.tuned, self.int8 = encoder, frozen, tuned, int8
        self._int8_layers: Sequence[nn.Module] | None = None

    @property
    def width(self) -> int:
        """Of a word's vector."""
        return self.encoder.width * (TAPS if self.frozen or self.tuned else 1)

    def files(self) -> dict[str, bytes]:
        return self.encoder.files(self.frozen)

    def read(self, sentences: Sequence[Sentence]) -> "Reading | None":
        if not sentences:
            return None
        pieces, training = self.pieces(sentences), _training.get()
        reading = Reading(self, pieces.windows, pieces.window_of, pieces.places)
        if training is None:
            return reading
        self.encoder.network.to(training.device)
        if training.stores and self.frozen:
            return replace(reading, cache=self._fill_cache(pieces.windows))
        return replace(reading, layers=self._layers(pieces.windows))

    def pieces(self, sentences: Sequence[Sentence]) -> Pieces:
        splitter, training = self.encoder.splitter, _training.get()
        if training is None:
            return splitter.in_windows(map(splitter.split, sentences))
        remembering = lru_cache(_REMEMBERED_SENTENCES)(splitter.split)
        split = training.splitters.setdefault(self.encoder.description.digest, remembering)
        return splitter.in_windows(map(split, map(tuple, sentences)))

    @torch.no_grad()
    def states(self, windows: Sequences, layers: Sequence[nn.Module] | None = None) -> Tensor:
        """What the frozen part makes of each piece, `[pieces, TAPS, width]`, or else these `layers`."""
        if not self.frozen:
            return self.encoder.embed(windows)[:, None].expand(-1, TAPS, -1)
        with torch.autocast(self.encoder.device.type, enabled=False):  # all devices share one cache
            outputs = self.encoder.run(windows, layers or self.encoder.layers[: self.frozen])
        middle = outputs[max(0, len(outputs) // 2 - 1) : -1] or outputs
        return torch.stack([torch.stack(middle).mean(0), outputs[-1]], 1)

    def seconds_for_a_piece(self, windows: Sequences) -> float:
        """Measured on one batch of these windows, for each frozen layer. Infinite if `int8` cannot serve."""
        batch, layers = self._probe(windows), self._layers(windows)
        if self.int8 and layers is None:
            return math.inf
        timed, seconds = (layers or self.encoder.layers)[:2], []
        for _ in range(3):
            began = time.monotonic()
            self.states(batch, timed)
            seconds.append(time.monotonic() - began)
        return sorted(seconds)[1] / len(timed) / len(batch.ids)

    def uncached_share(self, windows: Sequences) -> float:
        """The share of these windows' pieces that the frozen layers have yet to read."""
        return windows.lengths[self._missing(windows)].sum() / len(windows.ids)

    def _probe(self, windows: Sequences) -> Sequences:
        """A batch of typical lengths."""
        batches = self.encoder.batches(windows.lengths)
        return windows.take(batches[len(batches) // 2])

    def _layers(self, windows: Sequences) -> Sequence[nn.Module] | None:
        """The frozen layers with 8-bit products, if those are wanted, and give nearly the same features."""
        if self.int8 and self.frozen and self._int8_layers is None:
            self._int8_layers, batch = (), self._probe(windows)
            layers, exact = list(map(with_int8, self.encoder.layers[: self.frozen])), self.states(batch)
            try:
                errors = (self.states(batch, layers) - exact) / deviations(exact)
            except (RuntimeError, AttributeError):  # another processor, device or build of PyTorch
                return None
            if errors.square().mean().sqrt() < _LARGEST_INT8_ERROR:
                self._int8_layers = layers
        return self._int8_layers or None

    def _cache(self) -> RunCache:
        training = _training.get()
        assert training is not None
        name = f"{self.encoder.description.digest} {self.frozen} {self.int8}"
        if name not in training.caches:
            digest = hashlib.sha256(name.encode()).hexdigest()
            training.caches[name] = RunCache(digest, (TAPS, self.encoder.width))
        return training.caches[name]

    def _missing(self, windows: Sequences) -> Indices:
        cache, keys = self._cache(), _keys(windows)
        lengths = windows.lengths.tolist()
        return np.array([at for at in distinct(keys)[0] if not cache.has(keys[at], lengths[at])], np.int64)

    def _fill_cache(self, windows: Sequences) -> RunCache:
        """Windows of like lengths are read together, each core takes its own, and little is held at once."""
        cache, missing = self._cache(), windows.take(self._missing(windows))
        if not len(missing):
            return cache
        batches, progress = (
            self.encoder.batches(missing.lengths),
            TimeLeft("Features", "pieces", len(missing.ids)),
        )
        compute, step = partial(self._halved, self._layers(missing)), _BATCHES_STORED_AT_ONCE
        step *= torch.get_num_threads()
        for start in range(0, len(batches), step):
            some = batches[start : start + step]
            found = map_over_cores(compute, list(map(missing.take, some)), self.encoder.device)
            done = missing.take(np.concatenate(some))
            cache.add_runs(_keys(done), done.lengths.tolist(), np.concatenate(found))
            progress.advance(len(done.ids))
        return cache

    def _halved(self, layers: Sequence[nn.Module] | None, windows: Sequences) -> Features:
        largest = torch.finfo(torch.float16).max
        return self.states(windows, layers).clamp(-largest, largest).half().cpu().numpy()


def deviations(vectors: Tensor) -> Tensor:
    """Of each channel over the rows. One that hardly varies holds only noise, so it has a floor."""
    found = vectors.std(0, correction=0)
    return found.clamp(min=found.median(-1, keepdim=True).values / 2 + 1e-6)


def _keys(windows: Sequences) -> list[bytes]:
    ends = np.cumsum(windows.lengths).tolist()
    return [hashlib.sha256(windows.ids[start:end].data).digest() for start, end in pairwise([0, *ends])]


@dataclass(frozen=True)
class Reading:
    """Packed words, as places in windows of pieces. The frozen layers run only when vectors are asked for."""

    reader: PretrainedReader
    windows: Sequences
    window_of: Indices  # [words]
    places: Spans  # [words], within those windows
    cache: RunCache | None = None
    layers: Sequence[nn.Module] | None = None  # to run in place of the frozen ones

    def at(self, rows: Indices) -> Self:
        return replace(self, window_of=self.window_of[rows], places=self.places.take(rows))

    @cached_property
    def _batch(self) -> tuple[Sequences, Tensor, Spans]:
        """The windows that hold the words, their `[pieces, TAPS, width]`, and each word's rows in those."""
        numbers, own = np.unique(self.window_of, return_inverse=True)
        windows = self.windows.take(numbers)
        if self.cache is None:
            states = self.reader.states(windows, self.layers)
        else:
            rows = self.cache.runs(_keys(windows), windows.lengths.tolist())
            states = to_device(rows, self.reader.encoder.device).float()
        starts = _end_to_end(windows.lengths).starts[own] + self.places.starts
        return windows, states, Spans(starts, self.places.lengths)

    @cached_property
    def _frozen_vectors(self) -> Tensor:
        _, states, rows = self._batch
        return _pooled(states.flatten(1)[:, : self.reader.width], rows)

    def word_vectors(self, tuned: Sequence[nn.Module]) -> Tensor:
        """`[words, width]`: the mean of each word's pieces. Any `tuned` layers give the second tap."""
        if not tuned:
            return self._frozen_vectors
        windows, states, rows = self._batch
        top = self.reader.encoder.run(windows, tuned, states[:, -1] if self.reader.frozen else None)[-1]
        return _pooled(torch.cat([states[:, 0], top.float()], 1), rows)

    def text_vectors(self, lengths: Indices) -> NDArray[np.float32]:
        """`[texts, 2, width]`: the mean and the maximum of the top frozen layer over a window's pieces.

        The texts have these numbers of words. One with several windows gets the mean of them, by its words.
        """
        (windows, states, _), own = self._batch, np.unique(self.window_of, return_inverse=True)[1]
        pooled = [_pooled(states[:, -1], _end_to_end(windows.lengths), mode) for mode in ("mean", "max")]
        by_word = torch.cat(pooled, 1)[to_device(own, states.device)]
        return _pooled(by_word, _end_to_end(lengths)).unflatten(1, (2, -1)).cpu().numpy()


def _end_to_end(lengths: Indices) -> Spans:
    return Spans(np.cumsum(lengths) - lengths, lengths)


def _pooled(vectors: Tensor, runs: Spans, mode: str = "mean") -> Tensor:
    rows, offsets = (
        to_device(part, vectors.device) for part in (runs.rows(), _end_to_end(runs.lengths).starts)
    )
    return functional.embedding_bag(rows, vectors.contiguous(), offsets, mode=mode)
