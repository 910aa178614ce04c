"""Examples as columns, with the place of each in its file; and holding some out for validation."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.batching import distinct
from seqsmith.data.io import error_at

_MOST_HELD_OUT = 1000
_DIGEST_BLOCK = 4096  # rows


@dataclass(frozen=True)
class Dataset:
    """Examples in file order. `data["source"]` is the column with that role, in memory or on disk."""

    columns: Mapping[str, Sequence[Any]]
    lines: Sequence[int]  # where each example starts, counted from 1
    origin: str  # what messages call the data
    unit: str = "line"  # what `lines` count: line, row or item
    files: Sequence[str] | None = None  # of each example, if several files were joined
    extra: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # columns that are not learned or hashed
    info: Mapping[str, Any] = field(default_factory=dict)  # about the data as a whole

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
        )

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, role: str) -> Sequence[Any]:
        return self.columns[role]

    def select(self, rows: Iterable[int]) -> Self:
        """The examples at these positions, in this order."""
        chosen = rows if isinstance(rows, np.ndarray) else np.fromiter(rows, np.int64)
        return replace(
            self,
            columns={role: select_cells(cells, chosen) for role, cells in self.columns.items()},
            lines=select_cells(self.lines, chosen),
            files=self.files and select_cells(self.files, chosen),
            extra={name: select_cells(cells, chosen) for name, cells in self.extra.items()},
        )

    def with_columns(self, **columns: Sequence[Any]) -> Self:
        """The same examples, with these columns added or replaced."""
        return replace(self, columns={**self.columns, **columns})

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


def select_cells(cells: Any, rows: Iterable[int]) -> Any:
    """Some cells of a column. One that is on disk stays there."""
    if hasattr(cells, "select"):
        return cells.select(rows)
    if isinstance(cells, np.ndarray):
        return cells[rows]
    return [cells[row] for row in (rows.tolist() if isinstance(rows, np.ndarray) else rows)]


def hold_out(
    data: Dataset, keys: Sequence[Hashable], seed: int, key_name: str, plural: str
) -> tuple[Dataset, Dataset]:
    """Split at random into training and validation data, keeping examples with the same key together."""
    firsts, hashes = distinct(keys)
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


def spaced_sample(valid: Dataset, most: int, plural: str) -> Dataset:
    """At most this many of the validation examples, evenly spaced."""
    if len(valid) <= most:
        return valid
    logger.info("Validating on a fixed sample of %s of %s %s.", f"{most:,}", f"{len(valid):,}", plural)
    return valid.select(at * len(valid) // most for at in range(most))
