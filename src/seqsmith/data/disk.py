"""Columns that stay on disk and act as lists, for corpora that are too large for memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from seqsmith.data.batching import Indices
from seqsmith.data.cache import built_once, entry_path, mapped
from seqsmith.data.dataset import Dataset
from seqsmith.data.normalising import clean
from seqsmith.storage.cache import Entry

_ROWS_COPIED_AT_ONCE = 20_000
_LINES = "lines.int64"
_TEXTS, _BOUNDS = "texts.utf8", "bounds.int64"
_NOT_NORMAL = "not-normal"  # an empty file, if normalising changes any of the texts
_PART_BYTES, _PART_TEXTS = 2**22, 2**16  # in memory at once
_READ_THROUGH_BYTES = 2**13  # a smaller gap costs less to read than to skip


def write_texts(folder: Path, parts: Iterable[list[str]]) -> None:
    """Store texts as they were written."""
    with (folder / _TEXTS).open("wb") as texts, (folder / _BOUNDS).open("wb") as bounds:
        bounds.write(np.int64(0).tobytes())
        for part in parts:
            if list(map(clean, part)) != part:
                (folder / _NOT_NORMAL).touch()
            encoded = list(map(str.encode, part))
            bounds.write((texts.tell() + np.cumsum(list(map(len, encoded)), dtype=np.int64)).tobytes())
            texts.write(b"".join(encoded))


def as_indices(indices: Iterable[int]) -> Indices:
    return indices if isinstance(indices, np.ndarray) else np.fromiter(indices, np.int64)


class DiskColumn(Sequence[str]):
    """Some `rows` of the texts in a folder, or all. A slice is a list; `select` and `+` stay on disk."""

    def __init__(self, folder: Path | Entry, rows: Indices | None = None, as_written: bool = False) -> None:
        self.folder, self._bounds = folder, np.asarray(mapped(folder / _BOUNDS, np.int64))
        self.rows = np.arange(len(self._bounds) - 1) if rows is None else rows
        self._as_written, self._is_normal = as_written, not (folder / _NOT_NORMAL).exists()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self._read(self.rows[index]) if isinstance(index, slice) else self._read(self.rows[[index]])[0]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.parts())

    def __add__(self, other: "DiskColumn") -> "DiskColumn":
        assert other.folder == self.folder
        return DiskColumn(self.folder, np.concatenate([self.rows, other.rows]), self._as_written)

    def select(self, indices: Iterable[int]) -> "DiskColumn":
        return DiskColumn(self.folder, self.rows[as_indices(indices)], self._as_written)

    def original(self) -> "DiskColumn | None":
        """The texts as they were written, unless normalising changes none in the folder."""
        return None if self._is_normal else DiskColumn(self.folder, self.rows, as_written=True)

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
        return texts if self._is_normal or self._as_written else list(map(clean, texts))


@dataclass(frozen=True)
class SingleTargets(Sequence[list[str]]):
    """Texts as lists of one reference."""

    texts: DiskColumn

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return [[text] for text in self.texts[index]] if isinstance(index, slice) else [self.texts[index]]

    def __iter__(self) -> Iterator[list[str]]:
        return ([text] for text in self.texts)

    def select(self, rows: Iterable[int]) -> "SingleTargets":
        return SingleTargets(self.texts.select(rows))


def extended(pairs: Dataset, more: Iterator[Dataset], key: str) -> Dataset:
    """The pairs and then `more`, on disk if the pairs are. `key` identifies `more`, for the cache."""
    if not isinstance(sources := pairs["source"], DiskColumn):
        return Dataset.join([pairs, *more])
    starts = range(0, len(pairs), _ROWS_COPIED_AT_ONCE)
    own = (pairs.select(range(start, min(start + _ROWS_COPIED_AT_ONCE, len(pairs)))) for start in starts)
    entry = entry_path("pairs", key, sources.folder.name, str(len(pairs)))
    return store_pairs(entry, lambda: chain(own, more), pairs.origin)


def store_pairs(path: Path, parts: Callable[[], Iterable[Dataset]], origin: str) -> Dataset:
    """The cache entry at `path`, with a pair for each reference. It is made from `parts` if need be."""

    def build(folder: Path) -> None:
        with (folder / _LINES).open("wb") as lines:

            def texts_of(part: Dataset) -> list[str]:
                counts = np.fromiter(map(len, part["targets"]), np.int64)
                lines.write(np.repeat(np.array(part.lines, np.int64), counts).tobytes())
                pairs = zip(part.original("source"), part.original("targets"), strict=True)
                return [text for source, targets in pairs for target in targets for text in (source, target)]

            write_texts(folder, map(texts_of, parts()))

    entry = built_once(path, build)
    lines: Any = np.asarray(mapped(entry / _LINES, np.int64))
    sources, targets = (DiskColumn(entry, np.arange(side, 2 * len(lines), 2)) for side in (0, 1))
    originals: dict[str, Sequence[Any]] = {}
    if (written_sources := sources.original()) and (written_targets := targets.original()):
        originals = {"source": written_sources, "targets": SingleTargets(written_targets)}
    return Dataset({"source": sources, "targets": SingleTargets(targets)}, lines, origin, originals=originals)
