"""Examples as columns, with the place of each in its file; and holding some out for validation."""

import hashlib
import json
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.batching import distinct
from seqsmith.data.io import error_at
from seqsmith.data.normalising import clean_texts, encodable, map_texts
from seqsmith.text.scripts import match_key

_MOST_HELD_OUT = 1000
_splits_exactly = ContextVar("splits_exactly", default=False)
_allows_loss = ContextVar("allows_loss", default=False)
_DIGEST_BLOCK = 4096  # rows


@dataclass(frozen=True)
class Dataset:
    """Examples in file order. `data["source"]` is the column with that role, in memory or on disk.

    Its texts are normalised, for models. Outputs and scores use `data.original("source")`.
    """

    columns: Mapping[str, Sequence[Any]]
    lines: Sequence[int]  # where each example starts, counted from 1
    origin: str  # what messages call the data
    unit: str = "line"  # what `lines` count: line, row or item
    files: Sequence[str] | None = None  # of each example, if several files were joined
    extra: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # columns that are not learned or hashed
    info: Mapping[str, Any] = field(default_factory=dict)  # about the data as a whole
    originals: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # of the columns that differ

    @classmethod
    def of(cls, origin: str = "inputs", unit: str = "item", **columns: Sequence[Any]) -> Self:
        """Examples that are numbered from 1."""
        return cls(columns, range(1, len(next(iter(columns.values()))) + 1), origin, unit)

    @classmethod
    def from_rows(
        cls, roles: Sequence[str], rows: Iterable[Sequence[Any]], origin: str, unit: str = "line", **info: Any
    ) -> Self:
        """Each row is a line number followed by a value for each role."""
        lines, *columns = [list(cells) for cells in zip(*rows, strict=True)] or [[] for _ in (0, *roles)]
        return cls(dict(zip(roles, columns, strict=True)), lines, origin, unit, info=info)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The examples of several files, one after the other."""
        if len(parts) == 1:
            return parts[0]
        first = parts[0]
        return cls(
            {role: [cell for part in parts for cell in part[role]] for role in first.columns},
            [line for part in parts for line in part.lines],
            " and ".join(dict.fromkeys(part.origin for part in parts)),
            first.unit,
            [part.file_of(row) for part in parts for row in range(len(part))],
            {
                name: [cell for part in parts for cell in part.extra[name]]
                for name in first.extra
                if all(name in part.extra for part in parts)
            },
            {key: value for part in reversed(parts) for key, value in part.info.items()},
            {
                role: [cell for part in parts for cell in part.original(role)]
                for role in first.columns
                if any(role in part.originals for part in parts)
            },
        )

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, role: str) -> Sequence[Any]:
        return self.columns[role]

    def original(self, role: str) -> Sequence[Any]:
        """A column as the user wrote it."""
        return self.originals.get(role, self.columns[role])

    def normalised(self, roles: Iterable[str] | None = None) -> Self:
        """With the texts of these columns, or of all, in the form of `clean`. The originals are kept."""
        columns, originals = dict(self.columns), dict(self.originals)
        for role in self.columns.keys() & (self.columns if roles is None else roles):
            cells = list(map(clean_texts, self[role]))
            if any(new is not old and new != old for new, old in zip(cells, self[role], strict=True)):
                columns[role] = cells
                originals[role] = [map_texts(encodable, cell) for cell in self.original(role)]
        return replace(self, columns=columns, originals=originals)

    def select(self, rows: Iterable[int]) -> Self:
        """The examples at these positions, in this order."""
        chosen = rows if isinstance(rows, np.ndarray) else np.fromiter(rows, np.int64)
        return replace(
            self,
            columns={role: select_cells(cells, chosen) for role, cells in self.columns.items()},
            lines=select_cells(self.lines, chosen),
            files=self.files and select_cells(self.files, chosen),
            extra={name: select_cells(cells, chosen) for name, cells in self.extra.items()},
            originals={role: select_cells(cells, chosen) for role, cells in self.originals.items()},
        )

    def with_columns(self, **columns: Sequence[Any]) -> Self:
        """The same examples, with these columns added or replaced. A replaced one loses its original."""
        originals = {role: cells for role, cells in self.originals.items() if role not in columns}
        return replace(self, columns={**self.columns, **columns}, originals=originals)

    def mapped(self, role: str, function: Callable[[Any], Any]) -> Self:
        """The same examples, with `function` applied to each cell of a column and of its original."""
        changed = {role: list(map(function, self.originals[role]))} if role in self.originals else {}
        columns = {**self.columns, role: list(map(function, self[role]))}
        return replace(self, columns=columns, originals={**self.originals, **changed})

    def with_info(self, **info: Any) -> Self:
        return replace(self, info={**self.info, **info})

    def digest(self, in_blocks: bool = False) -> str:
        """A hash of the columns, the same whichever format they came in.

        Hashing `in_blocks` is faster and gives another value. Model folders store the value, so a task must
        keep its choice, and the order of its columns.
        """
        digest, columns = hashlib.sha256(), list(self.columns.values())
        if in_blocks:
            for start in range(0, len(self), _DIGEST_BLOCK):
                block = [cells[start : start + _DIGEST_BLOCK] for cells in columns]
                digest.update(json.dumps(block if len(block) > 1 else block[0]).encode())
        else:
            for row in zip(*columns, strict=True):
                digest.update(json.dumps(row).encode())
        return digest.hexdigest()

    def file_of(self, row: int) -> str:
        return self.files[row] if self.files else self.origin

    def error(self, row: int, cause: str) -> InputError:
        """An error that names the file and line of an example."""
        return error_at(cause, self.file_of(row), self.unit, self.lines[row])

    def warn(self, rows: Iterable[int], message: str) -> None:
        """Warn about these examples, if there are any, by file and line."""
        by_file: dict[str, set[int]] = {}
        for row in rows:
            by_file.setdefault(self.file_of(row), set()).add(self.lines[row])
        for file, lines in by_file.items():
            logger.warning("%s, %s: %s", file, name_lines(sorted(lines), self.unit), message)

    def check_loss(self, rows: Sequence[int], cause: str, remedy: str) -> None:
        """Warn that these examples are not used, or stop if they are too many. See `check_loss`."""
        if len(rows):
            file = self.file_of(rows[0])
            lines = [self.lines[row] for row in rows if self.file_of(row) == file]
            check_loss(len(rows), len(self), cause, remedy, f"{file}, {name_lines(lines, self.unit)}")
            self.warn(rows, f"{cause}, so the example is not used.")

    def without(self, rows: Sequence[int], cause: str, remedy: str) -> Self:
        """The other examples, after `check_loss`. `info["left_out"]` has these rows."""
        self.check_loss(rows, cause, remedy)
        if not len(rows):
            return self
        return self.select(np.delete(np.arange(len(self)), rows)).with_info(left_out=list(map(int, rows)))


def check_loss(lost: int, total: int, cause: str, remedy: str, place: str) -> None:
    """Stop if over a tenth of the examples, and more than one, cannot be used.

    `cause` speaks of one example, as "one side is empty" does. `remedy` is a sentence.
    """
    if lost > max(1, total / 10) and not is_loss_allowed():
        raise InputError(f"{cause}, so {lost:,} of {total:,} examples would be lost. {remedy}", place)


@contextmanager
def allowing_loss() -> Iterator[None]:
    """Read data however much of it is faulty, in order to check it."""
    token = _allows_loss.set(True)
    try:
        yield
    finally:
        _allows_loss.reset(token)


def is_loss_allowed() -> bool:
    return _allows_loss.get()


def select_cells(cells: Any, rows: Iterable[int]) -> Any:
    """Some cells of a column. One that is on disk stays there."""
    if hasattr(cells, "select"):
        return cells.select(rows)
    if isinstance(cells, np.ndarray):
        return cells[np.asarray(rows)]
    return [cells[row] for row in (rows.tolist() if isinstance(rows, np.ndarray) else rows)]


@contextmanager
def splitting_exactly(exactly: bool) -> Iterator[None]:
    """Keep only identical texts together, which gives the split of a run that has no record of its inputs."""
    token = _splits_exactly.set(exactly)
    try:
        yield
    finally:
        _splits_exactly.reset(token)


def split_key(key: Hashable) -> Hashable:
    """The same value for texts, or tuples of them, that differ only in case or spacing."""
    if _splits_exactly.get() or not isinstance(key, str | tuple):
        return key
    return match_key(key if isinstance(key, str) else " ".join(key))


def hold_out(
    data: Dataset, keys: Sequence[Hashable], seed: int, key_name: str, plural: str
) -> tuple[Dataset, Dataset]:
    """Split at random into training and validation data, keeping examples with one `split_key` together."""
    firsts, hashes = distinct(map(split_key, keys))
    if len(firsts) < 2:
        raise InputError(
            f"there is only one distinct {key_name}, so none can be held out. Add examples, or give --valid.",
            data.origin,
        )
    # A tenth of small data, up to 100; then a twentieth.
    count = min(_MOST_HELD_OUT, max(1, min(len(firsts) // 10, 100), len(firsts) // 20))
    chosen = firsts[np.random.default_rng(seed).choice(len(firsts), count, replace=False)]
    held = np.isin(hashes, hashes[chosen])
    logger.info(
        "No validation data given: holding out %s of %s %s.", f"{held.sum():,}", f"{len(keys):,}", plural
    )
    return data.select(np.flatnonzero(~held)), data.select(np.flatnonzero(held))


def spaced(data: Dataset, most: int) -> Dataset:
    """At most this many rows, at a fixed stride."""
    return data.select(range(0, len(data), math.ceil(len(data) / most)))


def evenly(data: Dataset, most: int) -> Dataset:
    """This many rows, evenly spaced, or all if there are fewer."""
    return data.select(at * len(data) // most for at in range(most)) if len(data) > most else data


def spaced_sample(valid: Dataset, most: int, plural: str) -> Dataset:
    """At most this many of the validation examples, evenly spaced."""
    if len(valid) <= most:
        return valid
    logger.info("Validating on a fixed sample of %s of %s %s.", f"{most:,}", f"{len(valid):,}", plural)
    return evenly(valid, most)
