"""Lines that carry their own labels, `label text` or fastText's, and how to tell them from a table."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats import TABLE_SUFFIXES
from seqsmith.data.formats.delimited import read_delimited
from seqsmith.data.io import DataFile, clean, first_lines, split_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Rows, Schema, always

LineParser = Callable[[str], tuple[str, list[str]]]
_MARK = "__label__"
_LEADING_LABELS = re.compile(rf"(?:{_MARK}\S*(?:\s+|$))*")
_FEWEST_LINES_TO_JUDGE = 50
_MOST_TITLE_LINES = 5
_COMMAS = ",;，、،"
_SPACE = ("space", " ")


def _is_fasttext(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """Whether many lines carry marked labels, which are not cells of a CSV file."""
    sample = first_lines(file.text)
    if _asks_for_table(options) or _has_header_row(sample, schema, options):
        return False
    labels = ["".join(parse_fasttext(line)[1]) for line in sample]
    marked = [
        label for label in labels if label and not (file.suffix == ".csv" and re.search('[,;"]', label))
    ]
    return bool(marked) and len(marked) >= len(sample) / 4


def _read_table_or_first_words(file: DataFile, schema: Schema, options: ReadOptions) -> Rows:
    sample = first_lines(file.text)
    if options.delimiter in _SPACE and not _asks_for_table(options):
        return _read_lines(file, _parse_first_word, schema, options)
    if (
        not sample
        or _asks_for_table(options)
        or file.suffix in TABLE_SUFFIXES
        or _has_header_row(sample, schema, options)
    ):
        return read_delimited(file, schema, options)
    if delimiter := _find_delimiter(sample, options.label_separator):
        return read_delimited(file, schema, options.model_copy(update={"delimiter": delimiter}))
    data = _read_lines(file, _parse_first_word, schema, options)
    _check_first_words_are_labels(with_final_labels(data, options))
    return data


FASTTEXT = Format(
    _is_fasttext, lambda file, schema, options: _read_lines(file, parse_fasttext, schema, options)
)
TABLE_OR_LABELLED_LINES = Format(always, _read_table_or_first_words)


def with_final_labels(data: Dataset, options: ReadOptions) -> Dataset:
    """Each example's distinct labels, split and shortened as the options say."""
    separator, end = options.label_separator, options.label_prefix_end

    def final(cells: list[str]) -> list[str]:
        labels = [label for cell in cells for label in cell.split(separator)] if separator else cells
        labels = [(label.partition(end)[0] if end else label).strip() for label in labels]
        if not options.exact_labels:  # a comma that ends a label was meant to part it from the next
            labels = [label.rstrip(_COMMAS).rstrip() or label for label in labels]
        return list({clean(label): label for label in labels if clean(label)}.values())

    return data.mapped("labels", final)


def repeats(values: Sequence[str]) -> bool:
    """Whether values are as few as labels are: each is there twice, on average."""
    return len(set(values)) <= len(values) / 2


def parse_fasttext(line: str) -> tuple[str, list[str]]:
    """The text and the labels of a line with `__label__x` at its start, its end or both."""
    line = line.strip()
    text = _LEADING_LABELS.sub("", line, count=1)
    leading, trailing = line[: len(line) - len(text)].split(), list[str]()
    if _MARK in text:
        trailing = list(takewhile(lambda word: word.startswith(_MARK), reversed(text.split())))[::-1]
        text = text.rsplit(None, len(trailing))[0]
    return text, [label for word in leading + trailing for label in word.split(_MARK)[1:]]


def _parse_first_word(line: str) -> tuple[str, list[str]]:
    """The text and the label of a `label text` line."""
    label, *text = line.split(None, 1)
    return "".join(text).strip(), [label]


def _asks_for_table(options: ReadOptions) -> bool:
    return bool(options.source_column or options.target_column or options.delimiter not in (None, *_SPACE))


def _has_header_row(sample: Sequence[str], schema: Schema, options: ReadOptions) -> bool:
    """Whether one of the first lines names delimited columns, or declares the delimiter as Excel does."""
    rows = (re.split(r"[\t,;|]+", line) for line in sample[:_MOST_TITLE_LINES])
    declared = bool(sample) and re.match(r'"?sep=.', sample[0]) is not None
    return declared or any(
        len(row) > 1 and schema.is_header([cell.strip() for cell in row], options) for row in rows
    )


def _find_delimiter(sample: Sequence[str], label_separator: str | None) -> str | None:
    """What separates the columns of lines without a header, or None if they are `label text` lines."""
    first_words = [line.split(None, 1)[0] for line in sample]
    for delimiter in ("\t", " ||| "):
        rows = [line.split(delimiter) for line in sample]
        delimited = [row for row in rows if len(row) > 1]
        if len(delimited) <= len(rows) / 2:
            continue
        if len(set(map(len, delimited))) > 1 and not any(" " in row[0].strip() for row in rows):
            return None  # `label<tab>text`, with more tabs in some texts
        has_labels = any(repeats(cells) and len(set(cells)) > 1 for cells in zip(*delimited, strict=False))
        if has_labels or not repeats(first_words) or not any(" " in row[0] for row in rows):
            return delimiter
    for delimiter in ",;|":
        if delimiter != label_separator and _separates_labels(sample, first_words, delimiter):
            return delimiter
    return None


def _separates_labels(sample: Sequence[str], first_words: Sequence[str], delimiter: str) -> bool:
    """Prose has a space after its commas, and none in its first word on every line."""
    try:
        rows = list(csv.reader((line.replace("\r", " ") for line in sample), delimiter=delimiter))
    except csv.Error:
        return False
    rows = [row for row in rows if len(row) > 1]
    if len(rows) < 0.9 * len(sample):
        return False
    if sum(delimiter in word for word in first_words) >= 0.9 * len(sample):
        return True
    last_cells = [row[-1] for row in rows]
    spaced = any(cell.startswith(" ") for cell in last_cells)
    return repeats(last_cells) and len(set(last_cells)) > 1 and not (spaced and repeats(first_words))


def _read_lines(file: DataFile, parse: LineParser, schema: Schema, options: ReadOptions) -> Dataset:
    """One example for each line that is not blank."""
    numbered = list(enumerate(split_lines(file.text), 1))
    if blank := [number for number, line in numbered if not line.strip()]:
        logger.info("%s: skipped empty %s.", file.name, name_lines(blank))
    numbered = [(number, line) for number, line in numbered if line.strip()]
    if numbered and options.header is not False:
        number, words = numbered[0][0], numbered[0][1].split()
        if options.header or (len(words) == 2 and schema.is_header(words, options)):
            logger.info("%s: line %d is the header; --no-header keeps it.", file.name, number)
            del numbered[0]
    return Dataset.from_rows(
        ("text", "labels"), ((number, *parse(line)) for number, line in numbered), file.name
    )


def _check_first_words_are_labels(data: Dataset) -> None:
    """Any text has first words: refuse those that seldom repeat."""
    if not any(data["text"]):
        cause = "found one column, but each example needs a text and a label."
        raise InputError(f"{cause} Give the file of labels too, or name the --delimiter.", data.origin)
    labels = [label for own in data["labels"] for label in own]
    if all(text.endswith(")") for text in data["text"]) and all(label[0] == "(" for label in labels):
        raise InputError("these are trees. Give each sentence as a `label text` line.", data.origin)
    if len(data) < _FEWEST_LINES_TO_JUDGE:
        return
    counts = Counter(labels)
    single = [label for label, count in counts.items() if count == 1]
    if len(single) <= counts.total() / 10:
        return
    cause = (
        f"the first word of each line is read as its label, but {len(single):,} such labels occur only "
        f"once, as {single[0]!r} does. If they are no labels, give the file of labels too or name the "
        "--delimiter; if they are, add --delimiter space."
    )
    raise InputError(cause, data.origin)
