"""Source and target texts from parallel files, a table, a treebank, conversations or memory."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.conversations import (
    END_OF_TURN,
    conversations_from_memory,
    has_turn_marks,
    read_conversations,
)
from seqsmith.data.detokenize import detokenize
from seqsmith.data.json_records import looks_like_json
from seqsmith.data.pair_columns import (
    choose_pair_columns,
    choose_source_column,
    has_known_name,
    is_pair_header,
    is_source_header,
    is_tree_header,
)
from seqsmith.data.pair_types import Pairs, ReadSettings, TableSettings
from seqsmith.data.tables import TABLE_SUFFIXES, Table, is_workbook, table_from_file, table_from_memory
from seqsmith.data.text import (
    STANDARD_INPUT,
    DataFile,
    FilePath,
    NumberedLines,
    clean,
    display_name,
    first_lines,
    format_suffix,
    split_lines,
)
from seqsmith.data.treebank import (
    TREE_SUFFIXES,
    looks_like_trees,
    parse_tree_texts,
    parse_treebank,
    with_checked_trees,
)

__all__ = ["Pairs", "ReadSettings", "read_inputs", "read_pairs", "read_sources"]

_TSV_SUFFIXES = (".tsv", ".tab")
_DETECT = ReadSettings()


def read_pairs(data: Any, settings: ReadSettings = _DETECT) -> Pairs:
    """Read one file, two or more parallel files, or data in memory. `Pairs` pass as they are."""
    if isinstance(data, Pairs):
        return data
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if not _are_paths(paths, settings):
        pairs = _from_memory(paths, settings)
    elif len(paths) == 1:
        pairs = _from_file(DataFile(paths[0], settings.encoding), settings)
    else:
        pairs = _from_parallel(paths, settings)
    if not pairs:
        raise InputError("there are no examples in it.", pairs.origin)
    if pairs.format == "pairs" and settings.format == "trees":
        pairs = with_checked_trees(pairs)
    if pairs.format == "trees" and settings.detokenize:
        raise InputError("data.detokenize would change the words of the trees. Leave it out.", pairs.origin)
    if pairs.format == "pairs":
        pairs = replace(detokenized(pairs, settings), format=settings.format or "pairs")
    return pairs


def read_inputs(inputs: Any, settings: ReadSettings, as_trained: ReadSettings = _DETECT) -> Pairs:
    """Sources without targets, from a path object, a data frame or texts in memory.

    In a table, the column that was named for training is the source unless `settings` names another.
    A treebank gives its sentences, unless the format is given as something else.
    """
    column = settings.source_column or as_trained.source_column
    in_table = settings.model_copy(update={"source_column": column})
    if isinstance(inputs, NumberedLines):
        return detokenized(Pairs(list(inputs), [[] for _ in inputs], inputs.numbers, inputs.origin), settings)
    if isinstance(inputs, os.PathLike):
        path = os.fspath(inputs)
        if reads_a_column(path, settings):
            texts, origin, unit = read_sources(path, in_table), display_name(path), "input"
        else:
            file = DataFile(path, settings.encoding)
            if _holds_input_trees(file, settings.format or as_trained.format):
                logger.info(
                    "%s: reading the sentences of its trees; data.format=pairs reads lines.", file.name
                )
                trees = parse_treebank(file.normal_text, file.name)
                return replace(trees, targets=[[] for _ in trees.sources])
            texts, origin, unit = split_lines(file.normal_text), file.name, "line"
    elif hasattr(inputs, "columns") or isinstance(inputs, Mapping):
        frame = table_from_memory(inputs)
        texts = frame.texts(choose_source_column(frame, column, None))
        origin, unit = frame.origin, frame.unit
    else:
        texts, origin, unit = list(inputs), "inputs", "item"
        for number, text in enumerate(texts, 1):
            if not isinstance(text, str):
                raise InputError(f"input {number} must be a text, not {type(text).__name__}.")
        texts = [clean(text) for text in texts]
    pairs = Pairs(texts, [[] for _ in texts], list(range(1, len(texts) + 1)), origin, unit)
    return detokenized(pairs, settings)


def _holds_input_trees(file: DataFile, known_format: str | None) -> bool:
    """Whether inputs are a treebank. Other models may take a bracketed line as their source."""
    if known_format not in (None, "trees") or not looks_like_trees(file.text) or _has_columns(file.text):
        return False
    if file.suffix in TREE_SUFFIXES:
        return True
    return known_format == "trees" and file.text.rstrip().endswith(")")


def reads_a_column(path: FilePath, settings: TableSettings) -> bool:
    """Whether `read_sources` takes this file for a table."""
    suffix = format_suffix(path)
    return bool(settings.source_column) or (suffix in TABLE_SUFFIXES and suffix not in _TSV_SUFFIXES)


def read_sources(path: FilePath, settings: ReadSettings = _DETECT) -> list[str]:
    """Inputs to predict from: the lines of a file, or the source column of a table."""
    if not reads_a_column(path, settings):
        return _clean_lines(path, settings)
    table = _read_table(DataFile(path, settings.encoding), settings, is_source_header)
    if not table.rows:
        return []
    if table.width == 1 and table.names is None and format_suffix(path) not in TABLE_SUFFIXES:
        logger.warning("%s has no columns: reading whole lines, despite --source-column.", table.origin)
        return table.texts(0)
    return table.texts(choose_source_column(table, settings.source_column, settings.target_column))


def _are_paths(data: Any, settings: ReadSettings) -> bool:
    """Whether a list names files, rather than holding pairs, trees or conversations."""
    if not isinstance(data, list | tuple) or not data:
        return False
    if not all(isinstance(path, str | os.PathLike) for path in data):
        return False
    first = data[0]
    if not isinstance(first, str) or os.path.exists(first):  # noqa: PTH110 (Path raises on a long text)
        return True
    if settings.format == "conversations":
        return END_OF_TURN not in first and "\n" not in first
    return not (settings.format == "trees" and first.lstrip().startswith("("))


def _from_file(file: DataFile, settings: ReadSettings) -> Pairs:
    if settings.format == "conversations":
        return read_conversations(file, settings)
    if settings.format == "pairs" or not _is_running_text(file, settings):
        return _from_table_file(file, settings)
    if settings.format == "trees" or looks_like_trees(file.text):
        return parse_treebank(file.normal_text, file.name)
    if has_turn_marks(file.text):
        return read_conversations(file, settings)
    try:
        return _from_table_file(file, settings)
    except InputError:
        if file.suffix not in TREE_SUFFIXES:
            raise
    return parse_treebank(file.normal_text, file.name)


def is_table(file: DataFile, settings: ReadSettings) -> bool:
    """Whether a file that starts like this one can be nothing but a table of pairs."""
    if settings.format == "pairs" or not _is_running_text(file, settings):
        return True
    return not (looks_like_trees(file.text) or has_turn_marks(file.text) or file.suffix in TREE_SUFFIXES)


def _is_running_text(file: DataFile, settings: ReadSettings) -> bool:
    """Whether nothing in a file's name, settings or lines makes it a table."""
    if is_workbook(file) or file.suffix in TABLE_SUFFIXES or settings.delimiter:
        return False
    if settings.format == "trees" or file.suffix in TREE_SUFFIXES:
        first_cell = re.split(r"\t|  ", "".join(first_lines(file.text, 1)))[0]
        if first_cell.startswith("(") and first_cell.count("(") > first_cell.count(")"):
            return True  # any tabs and wide gaps lie inside the trees
    return not (looks_like_json(file.text) or _has_columns(file.text))


def _has_columns(text: str) -> bool:
    lines = first_lines(text)
    delimited = sum("\t" in line or " ||| " in line for line in lines)
    spaced = sum(len(re.findall(" {2,}", line)) == 1 for line in lines)
    return delimited >= len(lines) / 2 or spaced >= 0.8 * len(lines)


def detokenized(pairs: Pairs, settings: ReadSettings) -> Pairs:
    if not settings.detokenize:
        return pairs
    targets = [[detokenize(text) for text in texts] for texts in pairs.targets]
    return replace(pairs, sources=[detokenize(text) for text in pairs.sources], targets=targets)


def parallel_names(paths: Sequence[FilePath]) -> list[str]:
    """What messages call these files, if they can be parallel ones."""
    names = [display_name(path) for path in paths]
    if list(paths).count(STANDARD_INPUT) > 1:
        raise InputError("standard input (-) can stand for only one of the parallel files.")
    if all(format_suffix(path) in TABLE_SUFFIXES for path in paths):
        raise InputError(
            f"{' and '.join(names)} are named like tables, but several files are read as parallel lines. "
            "Join the tables into one, or give parallel files another extension."
        )
    return names


def check_line_counts(names: Sequence[str], counts: Sequence[int]) -> None:
    for name, count in zip(names, counts, strict=True):
        if count != counts[0]:
            raise InputError(
                f"parallel files differ in their number of lines: {names[0]} has {counts[0]:,} and "
                f"{name} has {count:,}. Each line must pair with the same line of the other file."
            )


def _from_parallel(paths: Sequence[FilePath], settings: ReadSettings) -> Pairs:
    names = parallel_names(paths)
    sources, *references = (_clean_lines(path, settings) for path in paths)
    if settings.format == "trees":
        references = [
            _one_tree_a_line(lines, name, len(sources))
            for name, lines in zip(names[1:], references, strict=True)
        ]
    check_line_counts(names, [len(sources), *map(len, references)])
    targets = [list(row) for row in zip(*references, strict=True)]
    return Pairs(sources, targets, list(range(1, len(sources) + 1)), " and ".join(names))


def _one_tree_a_line(lines: list[str], origin: str, sentences: int) -> list[str]:
    if len(lines) == sentences:
        return lines
    return [tree for (tree,) in parse_treebank("\n".join(lines), origin).targets]


def _from_table_file(file: DataFile, settings: ReadSettings) -> Pairs:
    table = read_pair_table(file, settings)
    if table.width == 1 and settings.format == "trees":
        return parse_tree_texts(table.texts(0), table.lines, table.origin, table.unit)
    return from_table(table, settings)


def read_pair_table(file: DataFile, settings: ReadSettings) -> Table:
    table = _read_table(file, settings, is_tree_header if settings.format == "trees" else is_pair_header)
    if table.rows and table.width < 2 and settings.format != "trees":
        raise InputError(
            "found one column, but each example needs a source and a target. "
            "Give the file of targets too, or name the --delimiter between the columns. "
            "For trees or conversations, set data.format.",
            table.origin,
        )
    return table


def _from_memory(data: Any, settings: ReadSettings) -> Pairs:
    if settings.format == "conversations":
        return conversations_from_memory(data, settings)
    table = table_from_memory(data)
    if table.width == 1 and settings.format == "trees":
        return parse_tree_texts(table.texts(0), table.lines, table.origin, table.unit)
    if table.names is None and table.unit == "item":
        if table.width == 2:
            return from_table(table, _DETECT)  # pairs say themselves which side is which
        if table.rows and not (settings.source_column and settings.target_column):
            cause = f"each item must be a (source, target) pair, but the first has length {table.width}."
            raise InputError(f"{cause} For two lists, pass zip(sources, targets).", table.origin)
    return from_table(table, settings)


def from_table(table: Table, settings: ReadSettings) -> Pairs:
    if not table.rows:
        return Pairs([], [], [], table.origin, table.unit)
    source, (target, *more) = choose_pair_columns(table, settings.source_column, settings.target_column)
    targets = table.text_lists(target)
    for column in more:  # an empty cell there means that the example has fewer references
        for references, others in zip(targets, table.text_lists(column), strict=True):
            references.extend(filter(None, others))
    return Pairs(table.texts(source), targets, table.lines, table.origin, table.unit)


def _read_table(
    file: DataFile, settings: ReadSettings, is_header: Callable[[Sequence[str], Sequence[str | None]], bool]
) -> Table:
    table = table_from_file(
        file,
        lambda cells: is_header(cells, (settings.source_column, settings.target_column)),
        header=settings.header,
        delimiter=settings.delimiter,
    )
    if settings.header is None and table.names is None and table.rows and table.unit != "item":
        first_row = table.rows[0]
        if file.suffix in (".csv", ".xlsx") or has_known_name(first_row):
            place = f"{table.unit} {table.lines[0]}"
            logger.info("%s: %s is read as data; if it names the columns, add --header.", table.origin, place)
    return table


def _clean_lines(path: FilePath, settings: ReadSettings) -> list[str]:
    return split_lines(DataFile(path, settings.encoding).normal_text)
