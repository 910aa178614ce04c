"""JSON and JSON Lines text to numbered records."""

import json
import re
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.nesting import DEEPEST, check_depth, too_deep

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

# Numbers keep their spelling: 1.50 stays "1.50".
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_WHITESPACE = re.compile(r"\s*")


def looks_like_json(text: str) -> bool:
    """Whether text with no telling extension opens with a JSON object or an array of them."""
    return re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', text) is not None and "}\t" not in text[:4096]


def parse_records(text: str, origin: str, suffix: str) -> tuple[list[Any], list[int], str]:
    """The records, their numbers, and what those count: lines of JSON Lines, or items of an array."""
    values, lines = _parse_values(text, origin)
    if len(values) == 1 and (items := _items_of(values[0], suffix)) is not None:
        return items, list(range(1, len(items) + 1)), "item"
    return values, lines, "line"


def _parse_values(text: str, origin: str) -> tuple[list[Any], list[int]]:
    values: list[Any] = []
    lines: list[int] = []
    line, previous = 1, 0
    start = _skip_whitespace(text, 0)
    while start < len(text):
        line += text.count("\n", previous, start)
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # In JSON Lines the parser notices a cut-off record only in the next one.
            place = line if lines and "\n" not in text[previous:start].strip() else error.lineno
            cause = f"not valid JSON ({error.msg.removesuffix(' at')}). Correct it or export it again."
            raise InputError(cause, origin, place) from None
        except RecursionError:
            raise too_deep("JSON", origin, line) from None
        if end - start > 2 * DEEPEST:
            check_depth(value, "JSON", origin, line)
        values.append(value)
        lines.append(line)
        previous, start = start, _skip_whitespace(text, end)
    return values, lines


def _skip_whitespace(text: str, position: int) -> int:
    match = _WHITESPACE.match(text, position)
    return match.end() if match else position


def _items_of(document: Any, suffix: str) -> list[Any] | None:
    """The records inside a file's only value, or None if that value is itself a record."""
    if suffix in (".jsonl", ".ndjson"):
        return document if _is_list_of_objects(document) else None
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return None
    wrapped = [value for value in document.values() if _is_list_of_objects(value)]
    if len(wrapped) == 1:  # {"data": [{...}, ...]}
        return wrapped[0]
    columns = list(document.values())
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return None


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)
