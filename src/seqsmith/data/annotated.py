"""Texts with spans at character offsets: from an annotation tool's records to one set of spans a text."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.annotations import (
    BINARY,
    DOCCANO,
    LABEL_STUDIO,
    Annotation,
    annotations_in,
    as_record,
    has_annotations,
    has_predictions,
    text_key,
    tool_of,
)
from seqsmith.data.formats.conll import TEXT_NAMES, has_name
from seqsmith.data.formats.delimited import read_delimited
from seqsmith.data.formats.json import parse_values
from seqsmith.data.io import DataFile, error_at, first_lines
from seqsmith.data.normalising import encodable
from seqsmith.data.offsets import CODE_POINTS, UTF16, Mark, in_code_points, spells, trimmed
from seqsmith.data.schema import Format
from seqsmith.data.spans import Span
from seqsmith.data.table import Records, Table, is_collection

_DECODER = json.JSONDecoder(strict=False)
_WRITTEN_SPANS = ("[]", "[{", "[[", "[(")
_SPANS_CELL = re.compile(r"[\t,;]\[(?:\{|[\[(]\d)")


def _is_span_table(file: DataFile, *_: object) -> bool:
    """Whether it is a table of Label Studio's, or has a text and lists of spans in its columns."""
    header, *rows = [line.replace('"', "") for line in first_lines(file.text)] or [""]
    names = re.split("[\t,;]", header)
    return "annotation_id" in names or (has_name(names, TEXT_NAMES) and any(map(_SPANS_CELL.search, rows)))


SPAN_TABLE = Format(_is_span_table, read_delimited)


def records_in(file: DataFile) -> Records:
    """The records of a JSON file with their numbers as numbers, so that they can be written again."""
    values, lines = parse_values(file.text, file.name, _DECODER)
    if len(values) == 1:
        document = values[0]
        if isinstance(document, dict) and "classes" in document:  # as the NER Annotator wraps spaCy's pairs
            document = [item for item in document.get("annotations") or () if item]
        if isinstance(document, list) and as_record(document) is document:
            return Records.of(document, file.name)
    return Records(values, lines, file.name, "line")


def records_of(table: Table) -> Records:
    """The rows of a table with lists, as mappings. Label Studio and pandas spell those out in a CSV."""

    def value(name: str, cell: Any) -> Any:
        if isinstance(cell, str) and cell.startswith(_WRITTEN_SPANS) and name not in TEXT_NAMES:
            for parse in json.loads, ast.literal_eval:
                with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                    return parse(cell)
        return cell

    cells = chain.from_iterable(table.rows)
    has_lists = any(
        cell.startswith(_WRITTEN_SPANS) if isinstance(cell, str) else is_collection(cell) for cell in cells
    )
    rows, names = table.with_absent_as_empty().rows if has_lists else [], table.names
    items = [_nested(dict(zip(names, map(value, names, row), strict=True))) if names else row for row in rows]
    return Records(items, table.lines[: len(items)], table.origin, table.unit)


def _nested(row: dict[str, Any]) -> dict[str, Any]:
    """In a table, the fields under Label Studio's `data` have dotted names."""
    fields = {name.removeprefix("data."): row.pop(name) for name in list(row) if name.startswith("data.")}
    return row | {"data": fields} if fields else row


def read_annotated(records: Records, choice: str | None, are_outputs: bool = False) -> Dataset | None:
    """Each "text" with its "spans", or None if these are no span annotations. `choice` names a set of spans.

    Of records with both, annotations are read as data, and predictions as outputs.
    `info["tool"]` has the tool's "name", and any names by which it knows the text and the spans.
    """
    items = list(map(as_record, records.items))
    if (tool := tool_of(items)) is None:
        return None
    key = text_key(items) if tool == LABEL_STUDIO else None
    is_predicted = any(map(has_predictions, items)) and (are_outputs or not any(map(has_annotations, items)))
    if is_predicted:
        logger.info("%s: reading its predictions.", records.origin)
    rows = []
    for item, line in zip(items, records.lines, strict=True):
        try:
            rows += [(line, one, item) for one in annotations_in(item, tool, key, is_predicted)]
        except InputError as error:
            raise error_at(error.cause, records.origin, records.unit, line) from None
    data = _without_skipped(Dataset.from_rows(("annotation", "record"), rows, records.origin, records.unit))
    groups = _chosen_groups(data, choice)
    facts = {"name": tool}
    if tool == LABEL_STUDIO and data:
        targets = (one.target for one in data["annotation"] if one.target)
        facts |= {"key": key or "text", "from_name": [*groups, "label"][0], "to_name": next(targets, "text")}
    elif tool == DOCCANO and any("relations" in item for item in items):
        facts["spans"] = "entities"
    found, spans = data["annotation"], _spans(data, groups, UTF16 if tool == DOCCANO else CODE_POINTS)
    # Several records of a text are several annotators' only if they say so.
    keys = [one.text if one.annotator else row for row, one in enumerate(found)]
    voters = [one.annotator or "" for one in found]
    columns: dict[str, Any] = {"text": [encodable(one.text) for one in found], "spans": spans}
    ids = [item.get("id") if tool == DOCCANO else None for item in data["record"]]
    return _merged(replace(data, columns=columns, extra={"id": ids}, info={"tool": facts}), keys, voters)


def merged_files(data: Dataset) -> Dataset:
    """doccano writes a file for each user, in which the texts that the user never opened have no spans."""
    keys = [
        row if id_ is None else (str(id_), text)
        for row, (id_, text) in enumerate(zip(data.extra["id"], data["text"], strict=True))
    ]
    return _merged(
        data, keys, [data.file_of(row) if spans else None for row, spans in enumerate(data["spans"])]
    )


def spans_for(texts: Dataset, found: Dataset) -> list[list[Span]]:
    """The spans that were `found` for each text. They go by text, since references may leave some out."""
    by_text: dict[str, list[list[Span]]] = {}
    for text, spans in zip(found["text"], found["spans"], strict=True):
        by_text.setdefault(text, []).append(spans)
    for row in (row for row, text in enumerate(texts["text"]) if text not in by_text):
        raise texts.error(row, f"{found.origin} lacks this text. Give an output for each.")
    return [own.pop(0) if own[1:] else own[0] for own in map(by_text.__getitem__, texts["text"])]


def _without_skipped(data: Dataset) -> Dataset:
    reasons = [one.skipped or (None if one.text.strip() else "empty") for one in data["annotation"]]
    if BINARY in reasons and all(reasons):
        cause = "its binary answers judge single spans, so a tagger would learn to miss all others."
        raise InputError(f"{cause} Complete the texts with Prodigy's ner.silver-to-gold.", data.origin)
    for reason, count in Counter(filter(None, reasons)).items():
        lines = name_lines(
            [line for line, own in zip(data.lines, reasons, strict=True) if own == reason], data.unit
        )
        logger.warning(
            "%s: left out %s %s text%s (%s).", data.origin, f"{count:,}", reason, "s" * (count > 1), lines
        )
    return data.select(row for row, reason in enumerate(reasons) if not reason)


def _chosen_groups(data: Dataset, choice: str | None) -> list[str]:
    """All lists of spans are read together, unless one is chosen."""
    groups = list(dict.fromkeys(key for one in data["annotation"] for key in one.marks))
    if groups[1:] and choice is None:
        logger.info(
            "%s: reading the spans of %s together; --column chooses.", data.origin, " and ".join(groups)
        )
    elif groups[1:] and choice not in groups:
        raise InputError(f"it has no spans called '{choice}'. Choose among {', '.join(groups)}.", data.origin)
    return [group for group in groups if group == choice] or groups


def _spans(data: Dataset, groups: Sequence[str], counting: str) -> list[list[Span]]:
    """Each annotation's spans in order, with Python's offsets and without spaces at their ends."""
    found: Sequence[Annotation] = data["annotation"]
    given = [[mark for key in groups for mark in one.marks.get(key, ())] for one in found]
    marks, ways = in_code_points([(one.text, own) for one, own in zip(found, given, strict=True)], counting)
    for way in sorted(set(ways) - {CODE_POINTS}):
        lines = name_lines(
            [line for line, own in zip(data.lines, ways, strict=True) if own == way], data.unit
        )
        logger.info("%s: the offsets count %s (%s).", data.origin, way, lines)
    spans, moved, blank = [], [], []
    for row, text in enumerate(one.text for one in found):
        own = set()
        for mark, written in zip(marks[row], given[row], strict=True):
            if not (0 <= mark.start <= mark.end <= len(text) and spells(text, mark)):
                mark = _nearest(text, written) or _refuse(data, row, written)
                moved.append(row)
            start, end = trimmed(text, mark.start, mark.end)
            own |= {Span(encodable(mark.label), start, end)} if start < end else set()
            blank += [row] * (start == end)
        spans.append(in_order(own))
    data.warn(moved, "a span's offsets do not give its text, so it is moved to where that text is nearest.")
    data.warn(blank, "a span holds nothing but space, so it is left out.")
    return spans


def _nearest(text: str, mark: Mark) -> Mark | None:
    if not mark.text:
        return None
    place = max(0, mark.start)
    starts = {text.find(mark.text, place), text.rfind(mark.text, 0, place + len(mark.text))} - {-1}
    start = min(sorted(starts), key=lambda start: abs(start - place), default=None)
    return None if start is None else mark._replace(start=start, end=start + len(mark.text))


def _refuse(data: Dataset, row: int, mark: Mark) -> Any:
    span, length = f"the {mark.label} span from {mark.start} to {mark.end}", len(data["annotation"][row].text)
    fault = f"should be {mark.text!r:.60}, which is not in" if mark.text else "does not fit"
    raise data.error(row, f"{span} {fault} its text of {length:,} characters. Correct the span or the text.")


def in_order(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: (span.start, span.end, span.label))


def overlap(one: Span, other: Span) -> bool:
    return one.start < other.end and other.start < one.end


def _merged(data: Dataset, keys: Sequence[Any], voters: Sequence[str | None]) -> Dataset:
    """One row for each key. A voter's last row counts, and a row without a voter does not."""
    by_key: dict[Any, list[int]] = {}
    for row, key in enumerate(keys):
        by_key.setdefault(key, []).append(row)
    spans, disputed = [], []
    for rows in by_key.values():
        votes = list({voters[row]: data["spans"][row] for row in rows if voters[row] is not None}.values())
        spans.append(in_order(_agreed(votes)))
        disputed += rows[:1] * any(own != votes[0] for own in votes)
    data.warn(disputed, "the annotators disagree, so the spans that at least half of them marked are kept.")
    return data.select(rows[0] for rows in by_key.values()).with_columns(spans=spans)


def _agreed(votes: Sequence[Sequence[Span]]) -> Sequence[Span]:
    """Where annotators mark one place in different ways, the commoner way wins, and then the longer."""
    if len(votes) < 2:
        return votes[0] if votes else []
    voters: Mapping[Span, set[int]] = {span: set() for spans in votes for span in spans}
    for voter, spans in enumerate(votes):
        for span in spans:
            voters[span].add(voter)
    kept: list[Span] = []
    for span in sorted(voters, key=lambda span: (-len(voters[span]), span.start - span.end)):
        is_rival = any(overlap(span, other) and voters[span].isdisjoint(voters[other]) for other in kept)
        kept += [span] * (2 * len(voters[span]) >= len(votes) and not is_rival)
    return kept
