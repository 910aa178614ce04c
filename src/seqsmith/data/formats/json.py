"""JSON and JSON Lines: as records, or as one document."""

import json
import re
from collections import Counter
from functools import partial
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.nesting import DEEPEST, check_depth, too_deep
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Schema
from seqsmith.data.table import Records, WrittenInteger, WrittenNumber, records_of_columns

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# Numbers keep their spelling: 1.50 stays "1.50".
_DECODER = json.JSONDecoder(parse_int=WrittenInteger, parse_float=WrittenNumber, strict=False)
_WHITESPACE = re.compile(r"\s*")


def holds_json(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    return file.suffix in JSON_SUFFIXES or (not options.delimiter and looks_like_json(file.text))


def read_records(file: DataFile, *_: object) -> Records:
    """The lines of JSON Lines, or the items of an array."""
    values, lines = parse_values(file.text, file.name)
    if len(values) == 1 and (items := _items_of(values[0], file.suffix)) is not None:
        return Records.of(items, file.name)
    return Records(values, lines, file.name, "line")


JSON = Format(holds_json, read_records, JSON_SUFFIXES)


def looks_like_json(text: str) -> bool:
    """Whether text with no telling extension opens with a JSON object or an array of them."""
    return re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', text) is not None and "}\t" not in text[:4096]


def parse_document(file: DataFile) -> Any:
    """Whole numbers come as text. A key that occurs twice is refused, since a value would be lost."""
    unique = partial(unique_members, file.name)
    try:
        document = json.loads(file.normal_text, object_pairs_hook=unique, parse_int=str, strict=False)
    except json.JSONDecodeError as error:
        raise invalid_json(error, file.name, error.lineno) from None
    except RecursionError:
        raise too_deep("JSON", file.name) from None
    check_depth(document, "JSON", file.name)
    return document


def unique_members(origin: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"'{key}' occurs twice in one object. Merge or rename the two.", origin)
    return members


def invalid_json(error: json.JSONDecodeError, origin: str, line: int) -> InputError:
    cause = f"not valid JSON ({error.msg.removesuffix(' at')}). Correct it or export it again."
    return InputError(cause, origin, line)


def parse_values(text: str, origin: str, decoder: json.JSONDecoder = _DECODER) -> tuple[list[Any], list[int]]:
    """The values that follow each other in a text, and the line of each."""
    values: list[Any] = []
    lines: list[int] = []
    line, previous = 1, 0
    start = _skip_whitespace(text, 0)
    while start < len(text):
        line += text.count("\n", previous, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # In JSON Lines the parser notices a cut-off record only in the next one.
            place = line if lines and "\n" not in text[previous:start].strip() else error.lineno
            raise invalid_json(error, origin, place) from None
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
    return records_of_columns(document)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)
