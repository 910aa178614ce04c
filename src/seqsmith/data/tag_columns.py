"""Which columns of a CoNLL file hold the tags, and data with several columns of tags.

The first column has the role "tags", and further ones "tags 2" and so on. `info["tag_columns"]` holds the
`info` of each, with its "name".
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.conll import BLANK, ColumnFile
from seqsmith.data.spans import OUTSIDE, detect_scheme, split_tag, standard_tags

ALL = "all"
_MORPHOLOGY = ("upos", "xpos", "feats", "lemma")  # what `all` means in CoNLL-U
_NOUN_CHUNKS = {"NP", "NC"}
_CHUNKED = 0.75  # the share of words that chunks cover, and entities do not


def asks_for_several(option: str | None) -> bool:
    return option is not None and ("," in option or option.lower() == ALL)


def listed_choices(option: str) -> list[str]:
    if not all(choices := [choice.strip() for choice in option.split(",")]):
        raise InputError(f"--column '{option}' has an empty name. Write several as in upos,feats,lemma.")
    return choices


def chosen_tag_columns(file: ColumnFile, option: str) -> list[int]:
    """The indices of the columns that the user chose. `all` leaves out those without any value."""
    if option.lower() != ALL:
        return list(map(file.tag_column, listed_choices(option)))
    usual = file.tag_column(None)
    every = map(file.tag_column, _MORPHOLOGY) if file.is_conllu else range(file.word_column + 1, file.width)
    return [index for index in every if set(chain(*file.column(index))) != {BLANK}] or [usual]


def _role(index: int) -> str:
    return f"tags {index + 1}" if index else "tags"


def side_by_side(columns: Sequence[Dataset]) -> Dataset:
    """The tags of data sets with the same words, as the columns of one."""
    first, *further = columns
    if not further:
        return first
    if len({one.info.get("name") for one in columns}) < len(columns):
        raise InputError("--column names one column twice.", first.origin)
    roles = {_role(index): one for index, one in enumerate(columns)}
    return replace(
        first,
        columns={**first.columns, **{role: one["tags"] for role, one in roles.items()}},
        originals={**first.originals}
        | {role: one.originals["tags"] for role, one in roles.items() if "tags" in one.originals},
        info={**first.info, "tag_columns": [one.info for one in columns]},
    )


def each_column(data: Dataset) -> list[Dataset]:
    """The inverse of `side_by_side`."""
    if "tag_columns" not in data.info:
        return [data]

    def own(cells: Mapping[str, Any], index: int) -> dict[str, Any]:
        roles = {"words": "words", "tags": _role(index)}
        return {new: cells[old] for new, old in roles.items() if old in cells}

    return [
        replace(data, columns=own(data.columns, index), originals=own(data.originals, index), info=info)
        for index, info in enumerate(data.info["tag_columns"])
    ]


def column_names(data: Dataset) -> list[str]:
    """An only column that was not chosen may have an empty name."""
    return [info.get("name", "") for info in data.info.get("tag_columns", [data.info])]


def usual_tag_column(file: ColumnFile) -> int:
    """The last column, unless it holds remarks or the inner ones of nested entities."""
    last = file.tag_column(None)
    if file.is_conllu or last == file.word_column + 1:
        return last
    labels = {index: _span_labels(file, index) for index in range(file.word_column + 1, last + 1)}
    if labels[last] is None:
        _refuse_remarks(file, any(labels.values()))
    chosen = last
    for index in range(last - 1, file.word_column, -1):
        inner, outer = labels[chosen], labels[index]
        if inner is None or outer is None or _are_chunks(outer, file):
            break
        if _are_nested(inner, outer, file, index):
            chosen = index
    if chosen != last:
        cause = f"the tags are the outer entities, in column {file.name_of(chosen)}"
        logger.info("%s: %s; --column chooses.", file.name, cause)
    elif file.names:
        logger.info("%s: the tags are the last column, %s; --column chooses.", file.name, file.names[last])
    return chosen


def _span_labels(file: ColumnFile, index: int) -> dict[int, str] | None:
    """The label of each word that lies in a span, by its place in the file. None for plain tags."""
    tags = standard_tags(file.column(index))
    if not detect_scheme(tags) and set(map(str.upper, chain(*tags))) != {OUTSIDE}:
        return None
    return {at: split_tag(tag)[1] for at, tag in enumerate(chain(*tags)) if tag.upper() != OUTSIDE}


def _are_chunks(labels: dict[int, str], file: ColumnFile) -> bool:
    words = sum(map(len, file.sentences))
    return not _NOUN_CHUNKS.isdisjoint(labels.values()) or len(labels) > _CHUNKED * words


def _are_nested(inner: dict[int, str], outer: dict[int, str], file: ColumnFile, index: int) -> bool:
    """Whether the spans of a later column lie within those of the column `index`, and are of their kinds."""
    if len(inner) >= len(outer) or len(inner.keys() & outer.keys()) < 0.9 * len(inner):
        return False
    if inner and set(inner.values()).isdisjoint(outer.values()):
        if 2 * len(inner) > len(outer):  # finer kinds of the same entities
            return False
        cause = f"column {file.name_of(index)} marks spans, and a later column marks others within them."
        raise InputError(f"{cause} Choose the tags with --column.", file.name)
    return True


def _refuse_remarks(file: ColumnFile, has_spans_before: bool) -> None:
    """Stop if the last column is nearly always the same, or holds running text."""
    counts = Counter(chain(*file.column(-1)))
    ((usual, count),) = counts.most_common(1)
    is_filler = not any(map(str.isalnum, usual))
    is_dull = count > counts.total() / 2 and (
        is_filler or has_spans_before or count >= 0.9 * counts.total() > 20
    )
    if is_dull or 2 * sum(" " in cell for cell in counts) >= len(counts):
        found = f"is mostly {usual!r}" if is_dull else "holds phrases"
        cause = f"the last column {found}, as a column of remarks would."
        raise InputError(f"{cause} Choose the tags with --column; {file.width} is the last.", file.name)
