"""Tokenised sentence pairs as word ids: from two files, `source ||| target` lines, a table or memory."""

import hashlib
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats import TABLE_SUFFIXES
from seqsmith.data.formats.delimited import DELIMITED
from seqsmith.data.formats.json import JSON
from seqsmith.data.io import DataFile, first_lines, split_lines
from seqsmith.data.options import TABLE_OPTIONS, ReadOptions
from seqsmith.data.pairs import TRANSLATION_FILES, Pairs, first_targets
from seqsmith.data.reader import read
from seqsmith.data.schema import Format, Schema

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


def _has_bars(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    asks_for_table = options.source_column or options.target_column or options.header or options.delimiter
    sample = first_lines(file.text)
    has_bars = 2 * sum(bool(_BARS.search(line)) for line in sample) >= len(sample)
    return has_bars and not asks_for_table and file.suffix not in TABLE_SUFFIXES


def _read_bars(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    rows = []
    for number, line in enumerate(split_lines(file.normal_text), 1):
        sides = _BARS.split(line) if line.strip() else ["", ""]
        if len(sides) < 2:
            raise InputError("it has no ` ||| ` between source and target. Add it.", file.name, number)
        if len(sides) > 2:
            cause = f"it has {len(sides) - 1} ` ||| `, so the target's start is unclear."
            raise InputError(f"{cause} Give two files instead.", file.name, number)
        rows.append((number, sides[0], sides[1:]))
    return Dataset.from_rows(("source", "targets"), rows, file.name)


class _SentencePairs(Pairs):
    options = TABLE_OPTIONS
    formats = (*TRANSLATION_FILES, JSON, Format(_has_bars, _read_bars), DELIMITED)
    keeps_rows = True  # links must stay beside the lines that they belong to
    unit = "sentence pairs"
    one_column_remedy = "Give the file of targets too, or write lines of `source ||| target`."

    def from_parallel(self, paths: list[str], options: ReadOptions) -> Dataset:
        if len(paths) > 2:
            raise InputError(
                f"give one or two files, not {len(paths)}. For texts, pass zip(sources, targets)."
            )
        return super().from_parallel(paths, options)


SENTENCE_PAIRS = _SentencePairs()


def read_bitext(data: Any, options: ReadOptions) -> Bitext:
    """A pair for each line or row, empty ones included. Only spaces and tabs separate tokens."""
    pairs = read(data, SENTENCE_PAIRS, options)
    for row, texts in enumerate(pairs["targets"]):
        if len(texts) > 1:
            cause = f"it has {len(texts)} targets. Give one text for each side, or choose a --target-column."
            raise pairs.error(row, cause)
    source, source_words = _number_words(pairs["source"])
    target, target_words = _number_words(first_targets(pairs))
    text = Bitext((source, target), (source_words, target_words))
    _check(text, pairs)
    return text


def _number_words(texts: Iterable[str]) -> tuple[Sequences, list[str]]:
    numbers: dict[str, int] = defaultdict(count().__next__)
    ids, lengths = array("i"), array("q")
    for text in texts:
        before, words = len(ids), text.replace("\t", " ").replace("\n", " ").split(" ")
        ids.extend(map(numbers.__getitem__, filter(None, words)))
        lengths.append(len(ids) - before)
    return Sequences(np.asarray(ids, np.int32), np.asarray(lengths, np.int64)), list(numbers)


def _refuse_overlong(source: Indices, target: Indices, pairs: Dataset) -> None:
    """From the numbers of words on each side of `pairs`."""
    longest = int(np.argmax(source * target))
    if source[longest] * target[longest] > MOST_CELLS:
        cause = f"a pair of {source[longest]:,} and {target[longest]:,} words is too long. Split it up."
        raise pairs.error(longest, cause)


def _check(text: Bitext, pairs: Dataset) -> None:
    source, target = (side.lengths for side in text.sides)
    _refuse_overlong(source, target, pairs)
    if lines := [pairs.lines[pair] for pair in np.flatnonzero((source == 0) != (target == 0)).tolist()]:
        logger.warning(
            "%s, %s: one side is empty, so there are no links.", pairs.origin, name_lines(lines, pairs.unit)
        )
    for name, side, other in (("source", source, target), ("target", target, source)):
        if len(side) > 1 and np.median(side) == 1 and np.median(other) >= 5:
            cause = f"most {name}s are one token, so every link would be the same."
            raise InputError(f"{cause} Put spaces between the words.", pairs.origin)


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
