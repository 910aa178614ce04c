"""Pairs of a source and its targets: their schema, and what translating, aligning and scoring do with them.

The columns are "source", a text, and "targets", a list of one or more references.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data import pair_columns
from seqsmith.data.dataset import Dataset, is_loss_allowed
from seqsmith.data.detokenize import detokenize
from seqsmith.data.disk import SingleTargets
from seqsmith.data.formats import TABLE_SUFFIXES
from seqsmith.data.formats.conversations import (
    CONVERSATIONS,
    END_OF_TURN,
    conversation_columns,
    conversations_in_records,
    conversations_in_table,
)
from seqsmith.data.formats.delimited import DELIMITED, has_delimiter
from seqsmith.data.formats.dictionary import DICTIONARY
from seqsmith.data.formats.json import JSON
from seqsmith.data.formats.lines import INPUT_TABLE, LINES, TextInputs, aligned_lines, parallel_names
from seqsmith.data.formats.po import PO
from seqsmith.data.formats.tmx import TMX
from seqsmith.data.formats.treebank import (
    TREE_SUFFIXES,
    looks_like_trees,
    parse_tree_texts,
    parse_treebank,
    with_checked_trees,
)
from seqsmith.data.formats.xliff import XLIFF
from seqsmith.data.io import DataFile, first_lines, split_lines
from seqsmith.data.normalising import map_texts
from seqsmith.data.options import TABLE_OPTIONS, ReadOptions
from seqsmith.data.schema import Column, Format, Found, Rows, Schema, text_lists
from seqsmith.data.table import Records, Table

TRANSLATION_FILES = (TMX, XLIFF, PO)  # what translators' tools write
_SOURCE = Column(
    "source", "source", "source_column", tuple(pair_columns.SOURCE_NAMES.split()), takes_several=True
)
_OPTIONS = (*TABLE_OPTIONS, "format", "history", "detokenize")
_KINDS: Mapping[str, Format | None] = dict.fromkeys(("pairs", "trees", "conversations"))


def _is_treebank(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    if options.format == "pairs" or file.suffix in TABLE_SUFFIXES or options.delimiter:
        return False
    is_named = options.format == "trees" or file.suffix in TREE_SUFFIXES
    first_cell = re.split(r"\t|  ", "".join(first_lines(file.text, 1)))[0]
    if is_named and first_cell.startswith("(") and first_cell.count("(") > first_cell.count(")"):
        return True  # any tabs and wide gaps lie inside the trees
    if _has_columns(file.text):
        return False
    if options.format == "trees" or looks_like_trees(file.text):
        return True
    return is_named and not has_delimiter(file, schema, options)


def _holds_input_trees(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """Models that do not parse may take a bracketed line as their source."""
    is_named = options.format == "trees" and (
        file.suffix in TREE_SUFFIXES or file.text.rstrip().endswith(")")
    )
    return is_named and looks_like_trees(file.text) and not _has_columns(file.text)


def _read_input_trees(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    logger.info("%s: reading the sentences of its trees; data.format=pairs reads lines.", file.name)
    trees = parse_treebank(file.text, file.name)
    return replace(trees, columns={"source": trees["source"]})


def _has_columns(text: str) -> bool:
    lines = first_lines(text)
    delimited = sum("\t" in line or " ||| " in line for line in lines)
    spaced = sum(len(re.findall(" {2,}", line)) == 1 for line in lines)
    return delimited >= len(lines) / 2 or spaced >= 0.8 * len(lines)


class Pairs(Schema):
    """Pairs from parallel files, a table, a translation memory, a treebank, conversations or memory."""

    columns = (_SOURCE, Column("targets", "target", "target_column", read=text_lists))
    options: ClassVar[tuple[str, ...]] = _OPTIONS
    named_formats = _KINDS
    formats: tuple[Format, ...] = (
        *TRANSLATION_FILES,
        CONVERSATIONS,
        JSON,
        DICTIONARY,
        Format(_is_treebank, lambda file, *_: parse_treebank(file.text, file.name)),
        DELIMITED,
    )
    one_column_remedy = (
        "Give the file of targets too, or name the --delimiter between the columns. "
        "For trees or conversations, set data.format. Name a pronouncing dictionary .dict."
    )

    def paths(self, data: Any, options: ReadOptions) -> list[str] | None:
        """A list of texts holds file names, unless it holds the trees or conversations asked for."""
        paths = super().paths(data, options)
        first = data[0] if paths and isinstance(data, list | tuple) else None
        if not isinstance(first, str) or os.path.exists(first):  # noqa: PTH110 (Path raises on a long text)
            return paths
        if options.format == "conversations":
            return None if END_OF_TURN in first or "\n" in first else paths
        return None if options.format == "trees" and first.lstrip().startswith("(") else paths

    def from_parallel(self, paths: list[str], options: ReadOptions) -> Dataset:
        """Line n of the first file is a source, and line n of each other one a reference."""
        names = parallel_names(paths)
        sources, *references = (split_lines(DataFile(path, options.encoding).text) for path in paths)
        for index, lines in enumerate(references):
            if options.format == "trees" and len(lines) != len(sources):  # the trees are indented
                references[index] = list(first_targets(parse_treebank("\n".join(lines), names[index + 1])))
        sources, *references = aligned_lines(names, _filled_up(names, [sources, *references]))
        targets = [list(row) for row in zip(*references, strict=True)]
        return Dataset.of(" and ".join(names), "line", source=sources, targets=targets)

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        rows = super().from_memory(data, options)
        if isinstance(rows, Records) and options.format != "conversations" and not rows.are_mappings:
            table = rows.table()
            is_of_trees = options.format == "trees" and table.width == 1
            return table if is_of_trees else bare_pairs(table, self, options)
        return rows

    def from_records(self, records: Records, options: ReadOptions) -> Table | Dataset:
        return (
            conversations_in_records(records, options)
            if options.format == "conversations"
            else records.table()
        )

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        if options.format == "conversations":
            return conversations_in_table(table, options)
        if options.format == "trees" and table.width == 1:
            return parse_tree_texts(table.texts(0), table.lines, table.origin, table.unit)
        return super().from_table(table, options)

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        if kind_of(data) == "pairs" and options.format == "trees":
            data = with_checked_trees(data)
        if kind_of(data) == "trees" and options.detokenize:
            raise InputError(
                "data.detokenize would change the words of the trees. Leave it out.", data.origin
            )
        if kind_of(data) != "pairs":
            return data
        if options.detokenize:
            data = data.mapped("source", detokenize).mapped("targets", partial(map_texts, detokenize))
        return data.with_info(format=options.format or "pairs")

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        if options.format == "conversations":
            return bool(conversation_columns(cells))
        return (pair_columns.is_tree_header if options.format == "trees" else pair_columns.is_pair_header)(
            cells
        )

    def is_usual_name(self, cell: str) -> bool:
        return pair_columns.is_known_name(cell)

    def doubts_header(self, table: Table) -> bool:
        return pair_columns.may_be_words(table)

    def meaning(self, name: str) -> str:
        return pair_columns.stem_of(name)

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        sources, targets = pair_columns.guess_pair_columns(table, chosen["source"], chosen["targets"])
        return {"source": sources, "targets": targets}


class Sources(TextInputs):
    """Sources without targets. A parser also takes the sentences of a treebank."""

    columns = (_SOURCE,)
    options = _OPTIONS
    named_formats = _KINDS
    formats = (TMX, INPUT_TABLE, Format(_holds_input_trees, _read_input_trees), LINES)
    is_usual_name, doubts_header, meaning = Pairs.is_usual_name, Pairs.doubts_header, Pairs.meaning

    def inherit(self, options: ReadOptions, trained: ReadOptions) -> ReadOptions:
        unset = (name for name in ("format", "detokenize") if getattr(options, name) is None)
        taken = {name: value for name in unset if (value := getattr(trained, name)) is not None}
        return options.model_copy(update=taken) if taken else options

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        return data.mapped("source", detokenize) if options.detokenize else data

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        return pair_columns.is_source_header(cells)

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        return {"source": pair_columns.guess_source_column(table, options.target_column)}


PAIRS, SOURCES = Pairs(), Sources()


def _filled_up(names: list[str], files: list[list[str]]) -> list[list[str]]:
    """For checking, files that lack a few lines end in empty ones, so that the place can be found."""
    fewest, most = min(map(len, files)), max(map(len, files))
    if not is_loss_allowed() or most - fewest > most / 10:
        return files
    if any(line.strip() for lines in files for line in lines[fewest:]):
        counts = (f"{name} has {len(lines):,}" for name, lines in zip(names, files, strict=True))
        logger.warning("parallel files differ in their number of lines: %s.", " and ".join(counts))
    return [lines + [""] * (most - len(lines)) for lines in files]


def bare_pairs(table: Table, schema: Schema, options: ReadOptions) -> Table | Dataset:
    """Tuples in memory. Two items are the schema's two roles in order; more need chosen columns."""
    first, second = schema.columns
    if table.width == 2:
        columns = {first.role: first.read(table, [0]), second.role: second.read(table, [1])}
        return Dataset(columns, table.lines, table.origin, table.unit)
    is_chosen = options.source_column and (options.target_column or options.choices("source_column")[1:])
    if table.rows and not is_chosen:
        cause = (
            f"each item must be a ({first.noun}, {second.noun}) pair, but the first has length {table.width}."
        )
        raise InputError(f"{cause} For two lists, pass zip({first.noun}s, {second.noun}s).", table.origin)
    return table


def kind_of(pairs: Dataset) -> str:
    """What the pairs were read from: "pairs", "trees" or "conversations"."""
    return pairs.info.get("format", "pairs")


def first_targets(pairs: Dataset) -> Sequence[str]:
    targets = pairs["targets"]
    return targets.texts if isinstance(targets, SingleTargets) else [texts[0] for texts in targets]


def one_target_each(pairs: Dataset) -> Dataset:
    """An example for every reference."""
    if isinstance(pairs["targets"], SingleTargets):
        return pairs
    spread = pairs.select(row for row, targets in enumerate(pairs["targets"]) for _ in targets)
    targets = [[target] for own in pairs.original("targets") for target in own]
    return spread.with_columns(targets=targets).normalised(["targets"])


def grouped_by_source(pairs: Dataset) -> Dataset:
    """One example for each distinct source, with all its distinct targets, in first-seen order."""
    references: dict[str, dict[str, None]] = {}
    firsts: dict[str, int] = {}
    for row, (source, targets) in enumerate(zip(pairs["source"], pairs.original("targets"), strict=True)):
        references.setdefault(source, {}).update(dict.fromkeys(targets))
        firsts.setdefault(source, row)
    grouped = pairs.select(firsts.values())
    sources, merged = list(grouped.original("source")), [list(own) for own in references.values()]
    return grouped.with_columns(source=sources, targets=merged).normalised(["source", "targets"])


def is_blank(text: str) -> bool:
    return not text.strip()


def without_blanks(pairs: Dataset) -> Dataset:
    """One target each, and no pair with an empty side, which is usually a fault of alignment."""
    pairs = one_target_each(pairs)
    no_source = np.fromiter(map(is_blank, pairs["source"]), bool)
    no_target = np.fromiter(map(is_blank, first_targets(pairs)), bool)
    blank, empty = no_source | no_target, no_source & no_target
    if blank.all():
        raise InputError(
            "every pair has an empty side. Check that these are the right files and columns.", pairs.origin
        )
    if empty.any():  # as between the paragraphs of parallel files: nothing is lost
        logger.info("%s: skipped %s pairs of empty lines.", pairs.origin, f"{empty.sum():,}")
        pairs, blank = pairs.select(np.flatnonzero(~empty)), blank[~empty]
    remedy = "Check that the sides are aligned, then fill in or remove those pairs."
    return pairs.without(np.flatnonzero(blank).tolist(), "one side is empty", remedy)
