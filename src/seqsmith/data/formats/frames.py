"""Sequences of binary frames, such as piano rolls, from `.npz` and `.mat` files or arrays in memory."""

import hashlib
import math
import re
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings
from seqsmith.data.formats.arrays import read_arrays
from seqsmith.data.io import as_paths, display_name, format_suffix
from seqsmith.data.limits import check_expansion
from seqsmith.data.table import is_collection

_SUFFIXES = (".npz", ".mat")
_PARTS = {  # the names of their arrays
    "train": "^train|_train$",
    "valid": "^(valid|dev|val(data|set)?(?![a-z]))|_(valid|dev|val)$",
    "test": "^test|_test$",
}


class FrameReadSettings(Settings):
    part: str | None = Field(
        default=None, description="Read only the arrays whose names start with this, such as train."
    )


@dataclass(frozen=True)
class Frames:
    sequences: list[NDArray[np.bool_]]  # each [length, channels]
    lines: list[int]  # each one's number
    origin: str
    unit: str = "sequence"

    def __len__(self) -> int:
        return len(self.sequences)

    @property
    def channels(self) -> int:
        return self.sequences[0].shape[1]

    def select(self, indices: Iterable[int]) -> Self:
        chosen = list(indices)
        return replace(
            self, sequences=[self.sequences[at] for at in chosen], lines=[self.lines[at] for at in chosen]
        )

    def digest(self) -> str:
        digest = hashlib.sha256()
        for frames in self.sequences:
            digest.update(str(frames.shape).encode() + np.packbits(frames).tobytes())
        return digest.hexdigest()


def holds_frames(data: Any) -> bool:
    if paths := as_paths(data):
        return format_suffix(paths[0]) in _SUFFIXES
    first = data[0] if isinstance(data, list | tuple | np.ndarray) and len(data) else None
    return isinstance(first, np.ndarray) and first.ndim == 2


class FrameSource:
    """Named arrays, read once. Where the names mark training, validation and test parts, one is taken."""

    def __init__(self, data: Any) -> None:
        if paths := as_paths(data):
            self._files = {display_name(path): read_arrays(path) for path in paths}
        elif is_collection(data):
            self._files = {"the data": {f"item {number}": item for number, item in enumerate(data, 1)}}
        else:
            raise InputError(
                f"cannot read {reprlib.repr(data)}. Give .npz or .mat files, or a list of arrays."
            )

    def has(self, part: str) -> bool:
        return all(_matching(arrays, _PARTS[part]) for arrays in self._files.values())

    def read(self, part: str, chosen: str | None = None, channels: int | None = None) -> Frames:
        """The arrays that start with `chosen`; else those of `part`, if there are several parts; else all."""
        sequences = []
        for origin, arrays in self._files.items():
            names = list(arrays)
            if chosen or sum(bool(_matching(arrays, pattern)) for pattern in _PARTS.values()) > 1:
                names = _matching(arrays, f"^{re.escape(chosen.lower())}" if chosen else _PARTS[part])
                if not names:
                    cause = f"no array's name starts with '{chosen or part}' (found {_listed(arrays)})."
                    raise InputError(f"{cause} Choose some with --part.", origin)
                logger.info("%s: reading %s.", origin, _listed(names))
            for name in names:
                for place, frames in _sequences(arrays[name], f"{origin}, {name}"):
                    channels = channels or frames.shape[1]
                    if frames.shape[1] != channels:
                        cause = f"its frames have {frames.shape[1]} values, not {channels}."
                        raise InputError(f"{cause} Each row must be one frame.", place)
                    sequences.append(frames)
        if not sequences:
            raise InputError("there are no sequences of frames.", ", ".join(self._files))
        return Frames(sequences, list(range(1, len(sequences) + 1)), ", ".join(self._files))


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
