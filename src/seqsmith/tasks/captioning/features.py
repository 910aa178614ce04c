"""Pictures and videos through a backbone, or out of the cache."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import TimeLeft
from seqsmith.data.io import FilePath, unreadable
from seqsmith.data.media.feature_cache import Features, RowCache, VideoCache, scratch_features
from seqsmith.data.media.pictures import Picture
from seqsmith.data.media.pixels import Pixels
from seqsmith.data.media.videos import video_duration, video_frames
from seqsmith.networks.backbone import Backbone

Item = TypeVar("Item")

_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 8 * 224**2, 64 * 224**2


def picture_features(
    backbone: Backbone, pictures: Sequence[Picture], store: bool = True
) -> tuple[Features, dict[int, InputError]]:
    """Read-only `[n, 1 + cells, width]`, and why each picture that failed did so; its rows are zero."""
    require("PIL.Image")  # its absence is one error, not one for each picture
    failures: dict[int, InputError] = {}
    indices_of: dict[bytes, list[int]] = {}
    for index, picture in enumerate(pictures):
        try:
            indices_of.setdefault(hashlib.sha256(picture.read()).digest(), []).append(index)
        except InputError as error:
            failures[index] = error
    shape = (len(pictures), 1 + backbone.cells, backbone.width)
    cache = RowCache(backbone.digest(), shape[1:], store)
    wanted = {key: pictures[indices[0]] for key, indices in indices_of.items() if key not in cache.positions}
    features = None
    for keys, rows, errors in _computed(backbone, wanted, cache):
        for key, failure in errors.items():
            failures |= {
                index: InputError(failure.cause, pictures[index].place) for index in indices_of.pop(key)
            }
        if keys and not cache.add(keys, rows):
            features = scratch_features(shape) if features is None else features
            for key, row in zip(keys, rows, strict=True):
                features[indices_of.pop(key)] = row
    if not indices_of.keys() <= cache.positions.keys():  # the cache was emptied meanwhile
        return picture_features(backbone, pictures, store)
    positions = {index: cache.positions[key] for key, indices in indices_of.items() for index in indices}
    return _gathered(cache.rows(), positions, shape, features), dict(sorted(failures.items()))


def video_features(
    backbone: Backbone, path: FilePath, seconds_apart: float, store: bool = True
) -> tuple[Features, float]:
    """The whole-picture vectors of `video_frames`, `[frames, width]`, and the duration in seconds."""
    try:
        with Path(path).open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(error, path) from None
    cache = VideoCache(backbone.digest(), content, seconds_apart)
    if stored := cache.load():
        return stored
    duration, batches = video_duration(path), []
    progress = TimeLeft("Features", f"frames of {path}", round(duration / seconds_apart))
    for frames in _batches(video_frames(path, seconds_apart, backbone.size), _batch_size(backbone)):
        batches.append(_extract(backbone, frames)[:, 0].copy())
        progress.advance(len(frames))
    features = np.concatenate(batches)
    if store:
        cache.store(features, duration)
    return features, duration


def _computed(
    backbone: Backbone, wanted: dict[bytes, Picture], cache: RowCache
) -> Iterator[tuple[list[bytes], Features, dict[bytes, InputError]]]:
    """For each batch: the keys of the pictures that could be decoded, their features, the others' errors."""
    if not wanted:
        return
    progress, decode = TimeLeft("Features", "pictures", len(wanted)), partial(_decoded, size=backbone.size)
    # The filters are restored here, since decoding threads that overlap would leave them changed.
    with warnings.catch_warnings(), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for batch in _batches(wanted, _batch_size(backbone)):
            cache.refresh()
            keys = [key for key in batch if key not in cache.positions]
            results = dict(zip(keys, pool.map(decode, [wanted[key] for key in keys]), strict=True))
            errors = {key: result for key, result in results.items() if isinstance(result, InputError)}
            pixels = {key: result for key, result in results.items() if not isinstance(result, InputError)}
            rows = _extract(backbone, list(pixels.values())) if pixels else np.zeros(0, np.float16)
            yield list(pixels), rows, errors
            progress.advance(len(batch))


def _extract(backbone: Backbone, pixels: list[Pixels]) -> Features:
    """Computed in float32 on any device, since all share one cache."""
    with torch.no_grad(), torch.autocast(backbone.mean.device.type, enabled=False):
        features = backbone(torch.from_numpy(np.stack(pixels)))
    largest = torch.finfo(torch.float16).max
    return features.clamp(-largest, largest).half().cpu().numpy()


def _batch_size(backbone: Backbone) -> int:
    pixels = _CPU_BATCH_PIXELS if backbone.mean.device.type == "cpu" else _GPU_BATCH_PIXELS
    return max(1, pixels // backbone.size**2)


def _decoded(picture: Picture, size: int) -> Pixels | InputError:
    try:
        return picture.pixels(size)
    except InputError as error:
        return error


def _gathered(
    stored: Features, positions: dict[int, int], shape: tuple[int, int, int], features: Features | None
) -> Features:
    """The stored rows in the pictures' order: the cache itself where they lie in that order, or a copy."""
    first = positions.get(0, 0)
    if all(positions.get(index) == first + index for index in range(shape[0])):
        return stored[first : first + shape[0]]
    features = scratch_features(shape) if features is None else features
    for index, position in positions.items():
        features[index] = stored[position]
    features.flags.writeable = False
    return features


def _batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
