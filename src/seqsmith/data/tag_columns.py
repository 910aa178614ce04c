"""Which column of a CoNLL file holds the tags, when the user has not said."""

from collections import Counter
from itertools import chain

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.formats.conll import ColumnFile
from seqsmith.data.spans import OUTSIDE, detect_scheme, split_tag, standard_tags

_NOUN_CHUNKS = {"NP", "NC"}
_CHUNKED = 0.75  # the share of words that chunks cover, and entities do not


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
        cause = f"the tags are the outer entities, in column {_name(file, chosen)}"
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
        cause = f"column {_name(file, index)} marks spans, and a later column marks others within them."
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


def _name(file: ColumnFile, index: int) -> str:
    return file.names[index] if file.names else str(index + 1)
