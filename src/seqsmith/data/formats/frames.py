"""Sequences of binary frames, such as piano rolls, from `.npz` and `.mat` files or arrays in memory.

The role "frames" holds a boolean `[length, channels]` array for each sequence, and `extra["place"]` names
the array that it came from. As text, a frame lists the channels that are on, counted from 0.
"""

import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.formats.arrays import read_arrays
from seqsmith.data.io import as_paths, format_suffix
from seqsmith.data.limits import check_expansion
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import read
from seqsmith.data.schema import Column, Format, Schema, always
from seqsmith.data.table import is_collection

_SUFFIXES = (".npz", ".mat")
_PARTS = {  # the names of their arrays
    "train": "^train|_train$",
    "valid": "^(valid|dev|val(data|set)?(?![a-z]))|_(valid|dev|val)$",
    "test": "^test|_test$",
}


def _as_example(origin: str, arrays: Mapping[str, Any]) -> Dataset:
    return Dataset.of(origin, arrays=[arrays])


class ArrayFiles(Schema):
    """One example for each file: its arrays by name, not yet checked. Arrays in memory count as one file."""

    columns = (Column("arrays", "arrays"),)
    options = ("part",)
    formats = (Format(always, lambda file, *_: _as_example(file.name, read_arrays(file)), _SUFFIXES),)
    reads_tables = False

    def from_memory(self, data: Any, options: ReadOptions) -> Dataset:
        if not is_collection(data):
            raise InputError(
                f"cannot read {reprlib.repr(data)}. Give .npz or .mat files, or a list of arrays."
            )
        return _as_example("the data", {f"item {number}": item for number, item in enumerate(data, 1)})


class Frames(ArrayFiles):
    """Sequences to score or continue: the test part of a file that has several parts."""

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        return _take_part(data, "test", options.part)


_ARRAY_FILES, FRAMES = ArrayFiles(), Frames()


def holds_frames(data: Any) -> bool:
    """Whether `data` is frames rather than text, judged without reading any file."""
    if isinstance(data, Dataset):
        return "frames" in data.columns
    if paths := as_paths(data):
        return format_suffix(paths[0]) in _SUFFIXES
    first = data[0] if isinstance(data, list | tuple | np.ndarray) and len(data) else None
    return isinstance(first, np.ndarray) and first.ndim == 2


def split_frames(
    train: Any, valid: Any, part: str | None, channels: int | None, seed: int
) -> tuple[Dataset, Dataset]:
    """Training and validation sequences. Without `valid`, they are the files' own parts, or held out."""
    files = read(train, _ARRAY_FILES)
    data = require_channels(_take_part(files, "train", part), channels)
    if valid is not None:
        files = read(valid, _ARRAY_FILES)
    elif part is not None or holds_frames(files) or not all(map(_has_both_parts, files["arrays"])):
        return hold_out(data, [frames.tobytes() for frames in data["frames"]], seed, "sequence", "sequences")
    return data, require_channels(_take_part(files, "valid"), data["frames"][0].shape[1])


def require_channels(data: Dataset, channels: int | None = None) -> Dataset:
    """Refuse frames with another number of values than `channels`, or else than the first sequence has."""
    channels = channels or data["frames"][0].shape[1]
    for frames, place in zip(data["frames"], data.extra["place"], strict=True):
        if frames.shape[1] != channels:
            cause = f"its frames have {frames.shape[1]} values, not {channels}. Each row must be one frame."
            raise InputError(cause, place)
    return data


def _take_part(files: Dataset, part: str, prefix: str | None = None) -> Dataset:
    """The sequences in the arrays named by `prefix`; else in `part`, if there are several; else in all."""
    if holds_frames(files):
        return files
    found: list[tuple[str, NDArray[np.bool_]]] = []
    for row, arrays in enumerate(files["arrays"]):
        origin, names = files.file_of(row), list(arrays)
        if prefix or sum(bool(_matching(arrays, pattern)) for pattern in _PARTS.values()) > 1:
            names = _matching(arrays, f"^{re.escape(prefix.lower())}" if prefix else _PARTS[part])
            if not names:
                cause = f"no array's name starts with '{prefix or part}' (found {_listed(arrays)})."
                raise InputError(f"{cause} Choose some with --part.", origin)
            logger.info("%s: reading %s.", origin, _listed(names))
        for name in names:
            found += _sequences(arrays[name], f"{origin}, {name}")
    if not found:
        raise InputError("there are no sequences of frames.", files.origin)
    places, sequences = map(list, zip(*found, strict=True))
    return replace(Dataset.of(files.origin, "sequence", frames=sequences), extra={"place": places})


def _has_both_parts(names: Iterable[str]) -> bool:
    return all(_matching(names, _PARTS[part]) for part in ("train", "valid"))


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    return [name for name in names if re.search(pattern, name.lower())]


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def _sequences(value: Any, place: str) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """A matrix is one sequence. An array of three axes, or a MATLAB cell array, holds several."""
    if hasattr(value, "toarray"):  # SciPy's sparse matrices and sparse arrays alike
        dense_bytes = math.prod(map(int, value.shape)) * value.dtype.itemsize
        check_expansion(value.nnz * value.dtype.itemsize, dense_bytes, place, "save it as a full matrix")
        value = value.toarray()
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(
            "its frames differ in size. Each must have the same number of values.", place
        ) from None
    if array.ndim == 3 or (array.ndim and array.dtype == object):
        for number, item in enumerate(array.ravel() if array.dtype == object else array, 1):
            yield from _sequences(item, f"{place}, sequence {number}")
        return
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise InputError(
            f"it is {array.dtype} of shape {array.shape}, not a matrix with a frame in each row.", place
        )
    if len(wrong := np.argwhere((array != 0) & (array != 1))):
        row, column = wrong[0]
        raise InputError(f"frame {row + 1} holds {array[row, column]}. Every value must be 0 or 1.", place)
    yield place, np.ascontiguousarray(array, np.bool_)


def parse_frames(text: str, channels: int) -> NDArray[np.bool_]:
    """`[frames, channels]` from the channels that are on in each frame: `3 7 | 3 8`."""
    texts = text.strip("\n").replace("\n", "|").split("|")
    frames = np.zeros((len(texts), channels), np.bool_)
    for frame, own in zip(frames, texts, strict=True):
        for word in own.split():
            if not (word.isdecimal() and len(word) < 10 and int(word) < channels):
                remedy = f"Write frames as channels from 0 to {channels - 1}, as in '0 1 | 1'."
                raise InputError(f"{word[:20]!r} is not a channel. {remedy}")
            frame[int(word)] = True
    return frames


def format_frames(frames: Iterable[NDArray[np.bool_]]) -> str:
    """The text that `parse_frames` reads."""
    return " | ".join(" ".join(map(str, np.flatnonzero(frame))) for frame in frames)
