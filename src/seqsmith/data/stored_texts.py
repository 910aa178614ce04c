"""Texts that stay on disk, and act as a list."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from seqsmith.data.batching import Indices
from seqsmith.data.corpus_cache import mapped

_TEXTS, _BOUNDS = "texts.utf8", "bounds.int64"
_PART_BYTES, _PART_TEXTS = 2**22, 2**16  # in memory at once
_READ_THROUGH_BYTES = 2**13  # a smaller gap costs less to read than to skip


def write_texts(folder: Path, parts: Iterable[Iterable[str]]) -> None:
    with (folder / _TEXTS).open("wb") as texts, (folder / _BOUNDS).open("wb") as bounds:
        bounds.write(np.int64(0).tobytes())
        for part in parts:
            encoded = list(map(str.encode, part))
            bounds.write((texts.tell() + np.cumsum(list(map(len, encoded)), dtype=np.int64)).tobytes())
            texts.write(b"".join(encoded))


def as_indices(indices: Iterable[int]) -> Indices:
    return indices if isinstance(indices, np.ndarray) else np.fromiter(indices, np.int64)


class StoredTexts(Sequence[str]):
    """Some `rows` of the texts in a folder, or all. A slice is a list; `select` and `+` stay on disk."""

    def __init__(self, folder: Path, rows: Indices | None = None) -> None:
        self.folder, self._bounds = folder, np.asarray(mapped(folder / _BOUNDS, np.int64))
        self.rows = np.arange(len(self._bounds) - 1) if rows is None else rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self._read(self.rows[index]) if isinstance(index, slice) else self._read(self.rows[[index]])[0]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.parts())

    def __add__(self, other: "StoredTexts") -> "StoredTexts":
        assert other.folder == self.folder
        return StoredTexts(self.folder, np.concatenate([self.rows, other.rows]))

    def select(self, indices: Iterable[int]) -> "StoredTexts":
        return StoredTexts(self.folder, self.rows[as_indices(indices)])

    def parts(self) -> Iterator[list[str]]:
        """All the texts, a few megabytes at a time."""
        for start in range(0, len(self), _PART_TEXTS):
            rows = self.rows[start : start + _PART_TEXTS]
            part_numbers = np.cumsum(self._bounds[rows + 1] - self._bounds[rows]) // _PART_BYTES
            yield from map(self._read, np.split(rows, np.flatnonzero(np.diff(part_numbers)) + 1))

    def _read(self, rows: Indices) -> list[str]:
        """The file is read, not mapped, so that passing over it leaves nothing in this process's memory."""
        starts, ends = self._bounds[rows], self._bounds[rows + 1]
        gaps = starts[1:] - ends[:-1]
        breaks = np.flatnonzero((gaps < 0) | (gaps > _READ_THROUGH_BYTES)) + 1
        places, texts = list(zip(starts.tolist(), ends.tolist(), strict=True)), []
        with (self.folder / _TEXTS).open("rb") as file:
            for first, after in pairwise([0, *breaks.tolist(), len(rows)] if places else []):
                offset = file.seek(places[first][0])
                run = file.read(places[after - 1][1] - offset)
                texts += [run[start - offset : end - offset].decode() for start, end in places[first:after]]
        return texts


def select_texts(texts: Sequence[str], indices: Iterable[int]) -> Sequence[str]:
    return texts.select(indices) if isinstance(texts, StoredTexts) else [texts[index] for index in indices]
