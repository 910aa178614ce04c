"""CoNLL and CoNLL-U: a word a line, its annotations in columns, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.core.settings import suggest
from seqsmith.data.io import DataFile, first_lines, split_lines
from seqsmith.data.options import ReadOptions

CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
UPOS = CONLLU_COLUMNS.index("upos")
DOCUMENT_START = "-DOCSTART-"
BLANK = "_"  # a cell without a value
# The usual names of columns, the likeliest first.
TEXT_NAMES = ("text", "sentence")
WORD_NAMES = ("tokens", "words", "token", "word", "form", "forms", *TEXT_NAMES)
TAG_NAMES = (
    *("tags", "labels", "ner_tags", "upos", "pos_tags", "chunk_tags", "tag", "label", "ner", "pos"),
    *("ner_tag", "pos_tag", "ner_labels", "pos_labels", "ner_label", "pos_label"),
)
_BETWEEN_TABS = re.compile(r"[^\t ](?:[^\t]*[^\t ])?")
_BETWEEN_SPACES = re.compile(r"[^\t ]+")
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})\t([^\t]+)")
_METADATA = re.compile(r"# ?[\w.:-]+( \w+)? = |# (id|sent_id|newdoc|newpar)\b")
_DECLARED_COLUMNS = re.compile(r"# ?global\.columns ?=(.*)")  # the first line of CoNLL-U Plus
_CONLL_SUFFIXES = (".conll", ".iob", ".iob2", ".bio", ".bioes")
_NO_OPTIONS = ReadOptions()
_SAMPLE_LINES = 2000
_MOST = 0.8  # a few faulty rows must lead to an error about them, not to another format
_ENOUGH_ROWS = 8  # so many lines of plain text hardly ever have one number of words
_TAG_LIKE = re.compile(r"[BIMESLU]-\S+|[!-`{-~]+")  # a span's tag, or ASCII without small letters


class Row(NamedTuple):
    """The line of one word."""

    line: int  # counted from 1
    cells: list[str]


@dataclass(frozen=True)
class ColumnFile:
    """All lines of a file, and the rows of its words, which have one width."""

    name: str
    lines: list[str]
    sentences: list[list[Row]]
    width: int
    word_column: int
    cell: re.Pattern[str]
    is_conllu: bool
    names: Sequence[str]  # of the columns, in lower case, if they have any

    def column(self, index: int) -> list[list[str]]:
        """For each sentence, its cells in one column."""
        return [[row.cells[index] for row in rows] for rows in self.sentences]

    def starts(self) -> list[int]:
        """The line of each sentence's first word."""
        return [rows[0].line for rows in self.sentences]

    def ranges(self, rows: list[Row]) -> list[tuple[str, list[str]]]:
        """The form and the words of each multiword token in a sentence of CoNLL-U."""
        found = []
        for at, row in enumerate(rows):
            if (above := _RANGE.match(self.lines[row.line - 2])) and row.line > 1:
                parts = rows[at : at + 1 + int(above[2]) - int(above[1])]
                found += [(above[3], [one.cells[self.word_column] for one in parts])] * (len(parts) > 1)
        return found

    def name_of(self, index: int) -> str:
        """A column's name, or else its number from 1."""
        return self.names[index] if self.names else str(index + 1)

    def tag_column(self, choice: str | None) -> int:
        """The index of the column chosen by number or name, or else of the usual one."""
        if self.width <= self.word_column + 1:
            cause = "there are words but no tags. Put each word's tag after it, with a tab or space between."
            raise InputError(cause, self.name, self.sentences[0][0].line)
        if choice is None:
            return UPOS if self.is_conllu else self.width - 1
        if choice.isdecimal():
            index = int(choice) - 1
        elif not self.names:
            cause = f"its columns have no names. Give the tag column as a number, not '{choice}'."
            raise InputError(cause, self.name)
        elif choice.lower() in self.names:
            index = self.names.index(choice.lower())
        else:
            remedy = suggest(choice.lower(), list(self.names[self.word_column + 1 :]))
            raise InputError(f"it has no column '{choice}'. {remedy}", self.name)
        if not self.word_column < index < self.width:
            raise InputError(
                f"column {choice} cannot hold the tags: the words are in column {self.word_column + 1} of "
                f"{self.width}. Choose a column after theirs.",
                self.name,
            )
        return index


class Guess(NamedTuple):
    """`conll`, `conllu` or `lines`, and whether the file could be read another way."""

    format: str
    in_doubt: bool = False


def guess_format(file: DataFile, columns: int | None = None) -> Guess:
    """The format of a file that may hold plain text. `columns` is the width of the training file."""
    if is_conllu(file):
        return Guess("conllu")
    sample = file.text.strip().split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    if file.suffix in _CONLL_SUFFIXES or any(line.startswith(DOCUMENT_START) for line in sample):
        return Guess("conll")
    lines = [line for line in sample if line.strip() and not line.startswith("# ")]
    rows = list(map(cell_pattern(lines).findall, lines))
    if len(rows) < 2:
        return Guess("lines")
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if count < _MOST * len(rows) or sum(" " in "".join(row) for row in rows) > len(rows) / 2:
        return Guess("lines")
    breaks = sum(bool(line.strip()) and not after.strip() for line, after in pairwise(sample))
    in_blocks = breaks > 0 and len(rows) >= 2 * (breaks + 1)
    if width == 1:
        is_one_sentence = rows[-1][0] in (".", "!", "?", "。")
        return Guess("conll" if in_blocks or is_one_sentence else "lines", in_doubt=True)
    many = len(rows) >= _ENOUGH_ROWS
    has_tabs = sum("\t" in line for line in lines) >= _MOST * len(lines)
    has_tags = _look_like_tags([row[-1] for row in rows]) and not _look_like_tags([row[0] for row in rows])
    if has_tabs or (has_tags and (many or in_blocks or columns in (width, width + 1))):
        return Guess("conll", in_doubt=not (has_tabs or many or in_blocks))
    return Guess("conll" if many and in_blocks else "lines", in_doubt=many or in_blocks or has_tags)


def _look_like_tags(cells: Sequence[str]) -> bool:
    tags = [cell for cell in cells if _TAG_LIKE.fullmatch(cell)]
    return len(tags) >= _MOST * len(cells) and any(re.search("[A-Z_]", tag) for tag in tags)


def is_tag_header(cells: Sequence[str], chosen: str | None = None) -> bool:
    """Whether a row names the words, and either the usual tags or one of the `chosen` columns."""
    named = [name.strip() for name in (chosen or "").lower().split(",") if name.strip("0123456789 ")]
    return has_name(cells, WORD_NAMES) and has_name(cells, [*TAG_NAMES, *named])


def has_name(cells: Sequence[str], names: Sequence[str]) -> bool:
    return any(cell.strip(' "').lower() in names for cell in cells)


def is_conllu(file: DataFile) -> bool:
    """Whether the extension says so, or most lines are ten columns with a word's number first."""
    if file.suffix == ".conllu":
        return True
    lines = [line for line in first_lines(file.text) if not line.startswith("#")]
    rows = list(map(cell_pattern(lines).findall, lines))
    fitting = [row for row in rows if len(row) == len(CONLLU_COLUMNS) and _CONLLU_ID.fullmatch(row[0])]
    # Ten words of plain text may start with a number too.
    return len(fitting) > len(rows) / 2 and any(row[6] == "_" or row[6].isdecimal() for row in fitting)


def cell_pattern(lines: Sequence[str]) -> re.Pattern[str]:
    """What matches a cell. Where tabs separate the columns, a cell may hold spaces."""
    rows = [
        row for line in lines if (row := line.strip(" \t")) and not row.startswith(("# ", DOCUMENT_START))
    ]
    return _BETWEEN_TABS if 2 * sum("\t" in row for row in rows) >= max(1, len(rows)) else _BETWEEN_SPACES


def parse_columns(file: DataFile, conllu: bool, options: ReadOptions = _NO_OPTIONS) -> ColumnFile:
    """Find the words of each sentence, and refuse a row of another width than the rest.

    If a `column` is chosen, a row may have further cells after a tab, which are not read.
    """
    lines, has_remarks = split_lines(file.text), options.column is not None
    cell = cell_pattern(lines)
    blocks = _blocks(lines, cell)
    declared = _DECLARED_COLUMNS.match(lines[0]) if lines else None
    names = declared[1].lower().split() if declared else list(CONLLU_COLUMNS) if conllu else []
    if names[:1] == ["id"]:
        width, sentences = len(names), [_conllu_words(rows, len(names), file.name) for rows in blocks]
    else:
        names = names or _take_header(blocks, file.name, options)
        width, sentences = _conll_words(blocks, lines, file.name, has_remarks)
        names = names[:width] if len(names) == width or (has_remarks and len(names) > width) else []
    sentences = [rows for rows in sentences if rows]
    word_column = next((names.index(name) for name in WORD_NAMES if name in names), None)
    if word_column is None:
        word_column = int(width > 1 and _are_numbered(sentences))
        if word_column:
            logger.info("%s: column 1 numbers the words, which are read from column 2.", file.name)
    is_conllu = conllu and width == len(CONLLU_COLUMNS)
    return ColumnFile(file.name, lines, sentences, width, word_column, cell, is_conllu, names)


def _blocks(lines: list[str], cell: re.Pattern[str]) -> list[list[Row]]:
    blocks: list[list[Row]] = [[]]
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith(DOCUMENT_START):
            blocks[-1].append(Row(number, cell.findall(line)))
        elif blocks[-1]:
            blocks.append([])
    return [rows for rows in blocks if rows]


def _conllu_words(rows: list[Row], width: int, name: str) -> list[Row]:
    words: list[Row] = []
    for row in rows:
        if row.cells[0].startswith("#"):
            continue
        if not _CONLLU_ID.fullmatch(row.cells[0]):
            cause = f"'{row.cells[0][:30]}' is no word number, as CoNLL-U needs. Correct the row"
            raise InputError(f"{cause}, or set data.format=conll.", name, row.line)
        if row.cells[0].isdecimal():
            _check_width(row, width, name)
            if words and row.cells[0] == "1":
                raise InputError("a sentence starts here. Put a blank line before it.", name, row.line)
            words.append(row)
    return words


def _take_header(blocks: list[list[Row]], name: str, options: ReadOptions) -> list[str]:
    """Remove the first row that is no comment, if it names the columns, and give its names."""
    for rows in blocks:
        for at, row in enumerate(rows):
            if row.cells[0].startswith("#"):
                continue
            if not (is_tag_header(row.cells, options.column) if options.header is None else options.header):
                return []
            if options.header is None:
                logger.info("%s: line %d names the columns; --no-header reads it as a word.", name, row.line)
            return [cell.lower() for cell in rows.pop(at).cells]
    return []


def _conll_words(
    blocks: list[list[Row]], lines: list[str], name: str, has_remarks: bool
) -> tuple[int, list[list[Row]]]:
    widths = Counter(len(row.cells) for rows in blocks for row in rows if row.cells[0][0] != "#")
    widths = widths or Counter(len(rows[-1].cells) for rows in blocks if rows)
    width = max(widths, key=lambda count: (widths[count], count), default=0)
    if widths[width] < widths.total() / 2:
        cause = "its lines differ in their number of columns. Give a word a line, or sentences as word/TAG."
        raise InputError(cause, name)
    comments = []
    for rows in blocks:
        above = list(takewhile(lambda row: _is_comment(lines[row.line - 1], len(row.cells) == width), rows))
        comments += [row.line for row in above]
        del rows[: len(above)]
        for row in rows:
            if has_remarks and "\t" in lines[row.line - 1]:
                del row.cells[width:]
            _check_width(row, width, name)
    if comments:
        logger.info("%s: read %s as comments.", name, name_lines(comments))
    return width, blocks


def _is_comment(line: str, fits_columns: bool) -> bool:
    """For a line above a sentence, whose first word may well be `#` or a hashtag."""
    if _METADATA.match(line):
        return True
    if line.startswith("# ") and not fits_columns:
        return True
    return line.startswith("#\t") and "://" in line  # the source of a sentence


def _check_width(row: Row, width: int, name: str) -> None:
    found = len(row.cells)
    if found == width:
        return
    if found < width:
        remedy = "Add the missing tag or cell."
    else:
        remedy = (
            "Remove the extra cell; a word with a space needs tabs between the columns. "
            "If it is a remark after a tab, choose the tags with --column."
        )
    cause = f"{found} column{'s' if found > 1 else ''} where the file has {width}. {remedy}"
    raise InputError(cause, name, row.line)


def _are_numbered(sentences: list[list[Row]]) -> bool:
    if all(len(rows) < 2 for rows in sentences) or sentences[0][0].cells[0] not in ("0", "1"):
        return False
    first = int(sentences[0][0].cells[0])
    return all(row.cells[0] == str(number) for rows in sentences for number, row in enumerate(rows, first))
