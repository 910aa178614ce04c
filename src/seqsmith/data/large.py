"""Reading training data of any size: large files are streamed into the cache, and used from there."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import Notice, held_notices, logger, release
from seqsmith.data.cache import built_once, corpus_cache, entry_path, file_digest
from seqsmith.data.dataset import Dataset
from seqsmith.data.disk import DiskColumn, store_pairs, write_texts
from seqsmith.data.formats import BINARY_TABLES
from seqsmith.data.formats.delimited import DELIMITED
from seqsmith.data.formats.grid import report_skipped
from seqsmith.data.formats.json import JSON
from seqsmith.data.formats.lines import TEXT, aligned_lines, is_text_table, parallel_names
from seqsmith.data.io import (
    DataFile,
    FilePath,
    byte_blocks,
    line_parts,
    split_lines,
    text_blocks,
)
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import PAIRS, TRANSLATION_FILES
from seqsmith.data.reader import choose_format, read, to_dataset
from seqsmith.data.table import Table

LARGE_BYTES = 2**25  # of all files together, decompressed
_LINES_AT_ONCE = 4096
_PART_BYTES = 2**21
_HEAD_LINES = 250  # more than any decision about a table's form looks at
_MOST_PARTS_IN_A_ROW = 8  # a record that does not end within these is broken


def read_training_text(data: Any, options: ReadOptions) -> Dataset:
    """As `read` with the schema of running text. The lines of large files are numbered through."""
    paths = None if isinstance(data, Dataset) else TEXT.paths(data, options)
    if not paths or any(is_text_table(path, options) for path in paths) or not belong_in_cache(paths):
        return read(data, TEXT, options)

    def build(folder: Path) -> None:
        write_texts(folder, (part for path in paths for part in line_parts(path, options.encoding)))

    texts = DiskColumn(
        built_once(entry_path("lines", paths, list(map(file_digest, paths)), options.encoding), build)
    )
    lines: Any = np.arange(1, len(texts) + 1)
    written = texts.original()
    return Dataset(
        {"text": texts}, lines, " and ".join(paths), originals={"text": written} if written else {}
    )


def read_training_pairs(data: Any, options: ReadOptions) -> Dataset:
    """As `read` with the schema of pairs. Parallel files and tables of lines can be streamed."""
    paths = PAIRS.paths(data, options)
    if not paths or options.format not in (None, "pairs") or not belong_in_cache(paths):
        return read(data, PAIRS, options)
    if len(paths) == 1 and not _is_table_of_lines(paths[0], options):
        return read(data, PAIRS, options)

    def parts() -> Iterator[Dataset]:
        found = _table_parts(paths[0], options) if len(paths) == 1 else _parallel_parts(paths, options)
        return (PAIRS.finish(part, options) for part in found)

    entry = entry_path("pairs", paths, list(map(file_digest, paths)), options.model_dump())
    pairs = store_pairs(entry, parts, " and ".join(paths))
    if not pairs:
        raise InputError("there are no examples in it.", pairs.origin)
    if len(paths) > 1:
        return pairs
    with held_notices():  # the cache holds only the pairs, so the table's first part tells its columns
        return pairs.with_info(**next(parts()).info)


def belong_in_cache(paths: Sequence[FilePath]) -> bool:
    """Whether these are large, and files that can be read again, which a pipe cannot."""
    if not all(os.path.isfile(path) for path in paths) or not are_large(paths):  # noqa: PTH113
        return False
    try:
        corpus_cache().mkdir(parents=True, exist_ok=True)
        usable = os.access(corpus_cache(), os.W_OK)
    except OSError:
        usable = False
    if not usable:
        remedy = "SEQSMITH_CACHE chooses another folder."
        logger.warning("%s cannot be written, so the corpus is held in memory. %s", corpus_cache(), remedy)
    return usable


def are_large(paths: Sequence[FilePath]) -> bool:
    if not all(os.access(path, os.R_OK) for path in paths):
        return False
    size = sum(Path(path).stat().st_size for path in paths)
    if size >= LARGE_BYTES:
        return True
    size = 0
    try:
        for block in (block for path in paths for block in byte_blocks(path)):
            if (size := size + len(block)) >= LARGE_BYTES:
                return True
    except InputError:  # reading them will say what is wrong
        pass
    return False


def _parallel_parts(paths: list[str], options: ReadOptions) -> Iterator[Dataset]:
    names, done = parallel_names(paths), 0
    files = [chain.from_iterable(line_parts(path, options.encoding)) for path in paths]
    while any(columns := [list(islice(lines, _LINES_AT_ONCE)) for lines in files]):
        if len(set(map(len, columns))) > 1:
            for own, lines in zip(columns, files, strict=True):  # of the rest, only blankness matters
                own.extend(line.strip() and "." for line in lines)
            columns = aligned_lines(names, columns, done)
        sources, *references = columns
        targets = [list(row) for row in zip(*references, strict=True)]
        numbers = range(done + 1, done + len(sources) + 1)
        yield Dataset({"source": sources, "targets": targets}, numbers, " and ".join(names)).normalised()
        done += len(sources)


def _is_table_of_lines(path: str, options: ReadOptions) -> bool:
    """Whether the file is a table whose rows end with lines: delimited text or JSON Lines."""
    head = DataFile.of_text("", path)
    head.content = next(byte_blocks(path), b"")
    if any(format.matches(head, PAIRS, options) for format in (*BINARY_TABLES, *TRANSLATION_FILES)):
        return False
    with held_notices():
        head.text = next(text_blocks(path, options.encoding, _PART_BYTES))
        format = choose_format(head, PAIRS, options)
    filled = [line.strip() for line in split_lines(head.text) if line.strip()]
    if not filled or "\r" in head.text.partition("\n")[0]:
        return False
    has_records = len(filled) > 1 and filled[0][0] + filled[0][-1] in ("{}", "[]")
    return format is DELIMITED or (format is JSON and has_records)


def _table_parts(path: str, options: ReadOptions) -> Iterator[Dataset]:
    reader, pending, waited = _PartReader(path, options), list[str](), 0
    for lines in chain(map(split_lines, text_blocks(path, options.encoding, _PART_BYTES)), [None]):
        pending += lines or []
        # The head is read again with each part, so a part of long lines must outweigh it.
        if not pending or (lines and len(pending) <= 2 * _HEAD_LINES):
            continue
        try:
            pairs, used = reader.read(pending), len(pending)
        except InputError as error:
            # A quoted field may go on in the next part: read up to its row, and try that again with more.
            used, waited = (error.line or 0) - reader.done - 1, waited + 1
            if lines is None or used < 0 or waited > _MOST_PARTS_IN_A_ROW:
                raise
            if not (used and (reader.done or used > 2 * _HEAD_LINES)):
                continue
            pairs = reader.read(pending[:used])
        pending, waited = pending[used:], 0
        yield pairs
    report_skipped(reader.skipped, path, "line")


class _PartReader:
    """Reads each later part of a table below the file's first lines, with the reader of whole files.

    So the header, the delimiter and the columns are found in the same way, and nothing is decided here.
    """

    def __init__(self, path: str, options: ReadOptions) -> None:
        self._path, self._options = path, options
        self._head: list[str] = []
        self._head_pairs: Dataset | None = None
        self._said: set[Notice] = set()
        self.done = 0  # lines
        self.skipped: dict[str, list[int]] = {}

    def read(self, lines: list[str]) -> Dataset:
        """The pairs in the lines that follow those that are `done`."""
        above, shift = len(self._head), self.done - len(self._head)
        file = DataFile.of_text("\n".join([*self._head, *lines, ""]), self._path)
        try:
            with held_notices() as notices:
                rows = choose_format(file, PAIRS, self._options).read(file, PAIRS, self._options)
                pairs = to_dataset(rows, PAIRS, self._options)
        except InputError as error:
            line = error.line and error.line + shift * (error.line > above)
            raise InputError(error.cause, error.path, line) from None
        skipped = rows.skipped if isinstance(rows, Table) else {}
        for what, numbers in skipped.items():
            self.skipped.setdefault(what, []).extend(line + shift for line in numbers if line > above)
        with held_notices() as of_this_part:  # these are given at the end, for the whole file
            report_skipped(skipped, self._path, "line")
        release(notice for notice in notices if notice not in self._said and notice not in of_this_part)
        self._said.update(notices)
        known = bisect_right(pairs.lines, above)
        if self._head_pairs is None:
            count = min(bisect_right(pairs.lines, _HEAD_LINES), len(pairs) - 1)
            self._head = lines[: pairs.lines[count] - 1] if count > 1 else lines[:]
            self._head_pairs = pairs.select(range(count if count > 1 else len(pairs)))
        elif pairs.select(range(known)).columns != self._head_pairs.columns:
            cause = "the columns differ from those above. Choose with --source-column and --target-column."
            raise InputError(cause, self._path, self.done + 1)
        self.done += len(lines)
        own = pairs.select(range(known, len(pairs)))
        return replace(own, lines=[line + shift for line in own.lines])
