"""Tokenised sentence pairs as word ids: from two files, `source ||| target` lines, a table or memory."""

import hashlib
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.json_records import JSON_SUFFIXES, looks_like_json
from seqsmith.data.pair_columns import choose_pair_columns, is_pair_header
from seqsmith.data.pair_types import Pairs, ReadSettings, TableSettings
from seqsmith.data.pairs import read_pairs
from seqsmith.data.tables import TABLE_SUFFIXES, is_workbook, table_from_file
from seqsmith.data.text import DataFile, as_paths, error_at, first_lines, split_lines

MOST_CELLS = 5000 * 5000  # the product of a pair's lengths, to which its time and memory are proportional

_BARS = re.compile(r"\|\|\|(?<![^ \t]\|\|\|)(?![^ \t])")  # as a token of its own


class Bitext(NamedTuple):
    """Tuples hold the source side, then the target side."""

    sides: tuple[Sequences, Sequences]
    words: tuple[Sequence[str], Sequence[str]]  # what each side's ids stand for

    def digest(self) -> str:
        digest = hashlib.sha256()
        for side, words in zip(self.sides, self.words, strict=True):
            for part in (side.lengths.data, side.ids.data, " ".join(words).encode()):
                digest.update(part)
        return digest.hexdigest()


def read_bitext(data: Any, settings: TableSettings) -> Bitext:
    """A pair for each line or row, empty ones included. Only spaces and tabs separate tokens."""
    pairs = _read(data, settings)
    if not pairs:
        raise InputError("there are no sentence pairs in it.", pairs.origin)
    source, source_words = _number_words(pairs.sources)
    target, target_words = _number_words(texts[0] for texts in pairs.targets)
    text = Bitext((source, target), (source_words, target_words))
    _check(text, pairs)
    return text


def _read(data: Any, settings: TableSettings) -> Pairs:
    paths = as_paths(data)
    if paths and len(paths) > 2:
        raise InputError(f"give one or two files, not {len(paths)}. For texts, pass zip(sources, targets).")
    if paths and len(paths) == 1:
        pairs = _from_file(DataFile(paths[0], settings.encoding), settings)
    else:
        pairs = read_pairs(data, ReadSettings(**settings.model_dump(), format="pairs"))
    for texts, line in zip(pairs.targets, pairs.lines, strict=True):
        if len(texts) > 1:
            cause = f"it has {len(texts)} targets. Give one text for each side, or choose a --target-column."
            raise error_at(cause, pairs.origin, pairs.unit, line)
    return pairs


def _from_file(file: DataFile, settings: TableSettings) -> Pairs:
    is_table = file.suffix in TABLE_SUFFIXES or is_workbook(file) or looks_like_json(file.text)
    columns = settings.source_column, settings.target_column
    if not (is_table or any(columns) or settings.header or settings.delimiter):
        sample = first_lines(file.text)
        if 2 * sum(bool(_BARS.search(line)) for line in sample) >= len(sample):
            return _from_bars(file)
    table = table_from_file(
        file,
        lambda cells: is_pair_header(cells, columns),
        header=settings.header,
        delimiter=settings.delimiter,
    )
    if not table.rows:
        return Pairs([], [], [], file.name)
    if table.width < 2:
        raise InputError(
            "found one text a line. Give the file of targets too, or write lines of `source ||| target`.",
            file.name,
        )
    source, targets = choose_pair_columns(table, *columns)
    rows = zip(table.lines, table.texts(source), *map(table.texts, targets), strict=True)
    if table.names is None and table.unit == "line" and file.suffix not in (".csv", *JSON_SUFFIXES):
        rows = _with_blank_lines(rows, split_lines(file.text), file.name)  # type: ignore[assignment]
    lines, sources, *others = zip(*rows, strict=True)
    return Pairs(
        list(sources), [list(row) for row in zip(*others, strict=True)], list(lines), file.name, table.unit
    )


def _with_blank_lines(rows: Iterable[tuple], lines: Sequence[str], origin: str) -> Iterator[tuple]:
    """Tables skip blank lines, but links must stay beside the lines that they belong to."""
    blanks = [(number, "", "") for number, line in enumerate(lines, 1) if not line.strip()]
    if blanks:
        logger.info("%s: each empty line still gets its line of links.", origin)
    return iter(sorted({row[0]: row for row in (*blanks, *rows)}.values()))


def _from_bars(file: DataFile) -> Pairs:
    sources, targets = [], []
    for number, line in enumerate(split_lines(file.normal_text), 1):
        sides = _BARS.split(line) if line.strip() else ["", ""]
        if len(sides) < 2:
            raise InputError("it has no ` ||| ` between source and target. Add it.", file.name, number)
        if len(sides) > 2:
            cause = (
                f"it has {len(sides) - 1} ` ||| `, so the target's start is unclear. Give two files instead."
            )
            raise InputError(cause, file.name, number)
        sources.append(sides[0])
        targets.append(sides[1:])
    return Pairs(sources, targets, list(range(1, len(sources) + 1)), file.name)


def _number_words(texts: Iterable[str]) -> tuple[Sequences, list[str]]:
    numbers: dict[str, int] = defaultdict(count().__next__)
    ids, lengths = array("i"), array("q")
    for text in texts:
        before, words = len(ids), text.replace("\t", " ").replace("\n", " ").split(" ")
        ids.extend(map(numbers.__getitem__, filter(None, words)))
        lengths.append(len(ids) - before)
    return Sequences(np.asarray(ids, np.int32), np.asarray(lengths, np.int64)), list(numbers)


def refuse_overlong(source: Indices, target: Indices, pairs: Pairs) -> None:
    """From the numbers of words on each side of `pairs`."""
    longest = int(np.argmax(source * target))
    if source[longest] * target[longest] > MOST_CELLS:
        cause = f"a pair of {source[longest]:,} and {target[longest]:,} words is too long. Split it up."
        raise error_at(cause, pairs.origin, pairs.unit, pairs.lines[longest])


def _check(text: Bitext, pairs: Pairs) -> None:
    source, target = (side.lengths for side in text.sides)
    refuse_overlong(source, target, pairs)
    if lines := [pairs.lines[pair] for pair in np.flatnonzero((source == 0) != (target == 0))]:
        logger.warning(
            "%s, %s: one side is empty, so there are no links.", pairs.origin, name_lines(lines, pairs.unit)
        )
    for name, side, other in (("source", source, target), ("target", target, source)):
        if np.median(side) == 1 and np.median(other) >= 5:
            logger.warning("%s: most %ss are one token. Put spaces between the words.", pairs.origin, name)


class Vocabulary(NamedTuple):
    words: list[str]  # most frequent first
    frequencies: NDArray[np.int64]  # in the training text


def learn_vocabulary(text: Sequences, words: Sequence[str], lowercase: bool) -> tuple[Vocabulary, Sequences]:
    """The vocabulary of a text, and the text in its ids. Neither depends on how `words` were numbered."""
    nothing = Vocabulary([], np.zeros(0, np.int64))
    (distinct, _), text = extend_vocabulary(nothing, text, words, lowercase)
    frequencies = np.bincount(text.ids, minlength=len(distinct))
    alphabetical = np.array(sorted(range(len(distinct)), key=distinct.__getitem__), np.int64)
    order = alphabetical[np.argsort(-frequencies[alphabetical], kind="stable")]
    ids, used = np.argsort(order).astype(np.int32), order[: np.count_nonzero(frequencies)]
    vocabulary = Vocabulary([distinct[word] for word in used], frequencies[used])
    return vocabulary, Sequences(ids[text.ids], text.lengths)


def extend_vocabulary(
    known: Vocabulary, text: Sequences, words: Sequence[str], lowercase: bool
) -> tuple[Vocabulary, Sequences]:
    """`known` followed by the text's new words, whose frequency is 0; and the text in these ids."""
    numbers = {word: number for number, word in enumerate(known.words)}
    forms = map(str.lower, words) if lowercase else words
    ids = np.array([numbers.setdefault(form, len(numbers)) for form in forms], np.int32)
    frequencies = np.pad(known.frequencies, (0, len(numbers) - len(known.words)))
    return Vocabulary(list(numbers), frequencies), Sequences(ids[text.ids], text.lengths)
