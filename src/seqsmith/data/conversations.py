"""Conversations, as pairs of a history and the reply to it."""

import json
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.detokenize import detokenize
from seqsmith.data.json_records import JSON_SUFFIXES, looks_like_json, parse_records
from seqsmith.data.pair_types import Pairs, ReadSettings
from seqsmith.data.tables import (
    TABLE_SUFFIXES,
    Table,
    as_text,
    error_at,
    is_collection,
    is_workbook,
    matching_columns,
    table_from_file,
    table_from_memory,
    table_from_records,
)
from seqsmith.data.text import DataFile, first_lines, split_lines

END_OF_TURN = "__eou__"
TURN_SEPARATOR = " | "
DEFAULT_HISTORY = 2

_COLUMN_NAMES = "conversation dialogue dialog message turn utterance chat transcript"
_SPEAKER_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "text")
_SYSTEM_ROLES = ("system", "developer")
# A name of a few words, and a colon that is not that of a time or an address.
_SPEAKER_LINE = re.compile(
    r"\s*((?:[^\s:?!]{1,30}\s+){0,4}[^\s:?!]{1,30})\s*:(?!//|(?<=\d:)\d)(.*)", re.DOTALL
)
_LIST_OPENING = re.compile(r"""\s*\[\s*(\[\s*)?["'{]""")


class _Message(NamedTuple):
    speaker: str | None
    text: str
    from_system: bool = False


class _Conversations(NamedTuple):
    """Each is a text or a list of turns, as it came."""

    values: list[Any]
    lines: list[int]
    origin: str
    unit: str


def join_turns(turns: Sequence[str], history: int | None = None) -> str:
    """The source that asks for a reply to the last of these turns."""
    earlier = DEFAULT_HISTORY if history is None else history
    return TURN_SEPARATOR.join(" ".join(turn.split()) for turn in turns[-earlier - 1 :])


def has_turn_marks(text: str) -> bool:
    """Whether the first line and most others hold `__eou__`."""
    marked = [END_OF_TURN in line for line in first_lines(text)]
    return any(marked[:1]) and sum(marked) >= len(marked) / 2 and not _is_json(text)


def read_conversations(file: DataFile, settings: ReadSettings) -> Pairs:
    """Pairs from JSON, a table, lines with `__eou__`, or blocks of lines."""
    if not is_workbook(file) and (file.suffix in JSON_SUFFIXES or _is_json(file.text)):
        records, lines, unit = parse_records(file.text, file.name, file.suffix)
        found = _from_records(records, lines, file.name, unit, settings.source_column)
    elif _is_table(file, settings):
        table = table_from_file(
            file,
            lambda cells: bool(_candidate_columns(cells, settings.source_column)),
            header=settings.header,
            delimiter=settings.delimiter,
        )
        found = _from_table(table, settings.source_column)
    else:
        found = _from_plain_text(file.normal_text, file.name)
    return _to_pairs(found, settings)


def conversations_from_memory(data: Any, settings: ReadSettings) -> Pairs:
    """Pairs from a list of conversations or of records, a mapping of columns, or a data frame."""
    if hasattr(data, "columns") or isinstance(data, Mapping) or not is_collection(data):
        return _to_pairs(_from_table(table_from_memory(data), settings.source_column), settings)
    records = list(data)
    numbers = list(range(1, len(records) + 1))
    return _to_pairs(_from_records(records, numbers, "the data", "item", settings.source_column), settings)


def _is_json(text: str) -> bool:
    return looks_like_json(text) or _LIST_OPENING.match(text) is not None


def _is_table(file: DataFile, settings: ReadSettings) -> bool:
    if is_workbook(file) or file.suffix in TABLE_SUFFIXES or settings.delimiter:
        return True
    cells = re.split(r'"?[\t,;]"?', "".join(first_lines(file.text, 1)).strip('"'))
    return len(cells) > 1 and bool(_candidate_columns(cells, settings.source_column))


def _from_plain_text(text: str, origin: str) -> _Conversations:
    found = _Conversations([], [], origin, "line")
    one_a_line = END_OF_TURN in text
    for filled, group in groupby(enumerate(split_lines(text), 1), lambda item: bool(item[1].strip())):
        block = list(group) if filled else []
        if block and not one_a_line:
            block = [(block[0][0], "\n".join(line for _, line in block))]
        found.lines.extend(number for number, _ in block)
        found.values.extend(value for _, value in block)
    return found


def _from_records(
    records: list[Any], lines: list[int], origin: str, unit: str, column: str | None
) -> _Conversations:
    if not records or not isinstance(records[0], Mapping):
        return _Conversations(records, lines, origin, unit)
    if len(records[0]) == 2 and all(_keys_among(records[0], keys) for keys in (_SPEAKER_KEYS, _TEXT_KEYS)):
        return _Conversations([records], lines[:1], origin, unit)  # the turns of a single conversation
    return _from_table(table_from_records(records, lines, origin, unit), column)


def _from_table(table: Table, choice: str | None) -> _Conversations:
    if not table.rows:
        return _Conversations([], [], table.origin, table.unit)
    if choice:
        columns = [table.find_column(choice, "--source-column")]
    else:
        columns = [0] if table.width == 1 else _candidate_columns(table.names or [], None)
    if len(columns) != 1:
        cause = f"cannot tell which column holds the conversations. Found {table.describe_columns()}."
        raise InputError(f"{cause} Choose with --source-column.", table.origin)
    if table.names and table.width > 1 and not choice:
        logger.info("%s: conversations from %r.", table.origin, table.names[columns[0]])
    return _Conversations(table.values(columns[0]), table.lines, table.origin, table.unit)


def _candidate_columns(names: Sequence[str], choice: str | None) -> list[int]:
    if choice and not choice.isdecimal():
        return matching_columns(names, choice)
    stems = [name.strip().lower().rpartition(".")[2].removesuffix("s") for name in names]
    usual = [column for column, stem in enumerate(stems) if stem in _COLUMN_NAMES.split()]
    return usual or [column for column, stem in enumerate(stems) if stem == "text"]


def _to_pairs(found: _Conversations, settings: ReadSettings) -> Pairs:
    origin, unit = found.origin, found.unit
    pairs = Pairs([], [], [], origin, unit, "conversations")
    named = _names_speakers(found.values)
    if named:
        logger.info("%s: lines are read as 'Speaker: text', and the names are left out.", origin)
    earlier = DEFAULT_HISTORY if settings.history is None else settings.history
    with_system, with_empty, too_short = [], [], []
    for value, line in zip(found.values, found.lines, strict=True):
        try:
            messages = _messages(value, named)
        except InputError as error:
            raise error_at(error.cause, origin, unit, line) from None
        if any(message.from_system for message in messages):
            messages = [message for message in messages if not message.from_system]
            with_system.append(line)
        if not all(message.text.strip() for message in messages):
            with_empty.append(line)
        turns = _turns(messages)
        if settings.detokenize:
            turns = [detokenize(turn) for turn in turns]
        if len(turns) < 2:
            too_short.append(line)
        for answered, reply in enumerate(turns[1:], 1):
            pairs.sources.append(join_turns(turns[max(0, answered - earlier - 1) : answered], earlier))
            pairs.targets.append([reply])
            pairs.lines.append(line)
    if found.values and not pairs:
        cause = "no conversation has two turns. Each row, item or block of lines must hold a whole one."
        raise InputError(cause, origin)
    for lines, what in ((with_system, "system messages"), (with_empty, "empty messages")):
        if lines:
            logger.info("%s: left out %s (%s).", origin, what, name_lines(lines, unit))
    if too_short:
        place = name_lines(too_short, unit)
        logger.warning("%s: skipped conversations that are empty or have one turn (%s).", origin, place)
    return pairs


def _names_speakers(values: list[Any]) -> bool:
    """Judged on all the data, since a short conversation may hold colons by chance."""
    texts = [value for value in values if isinstance(value, str) and END_OF_TURN not in value]
    lines = [line for text in texts if not _LIST_OPENING.match(text) for line in _filled_lines(text)]
    return sum(_SPEAKER_LINE.match(line) is not None for line in lines) > len(lines) / 2


def _messages(value: Any, named: bool) -> list[_Message]:
    if is_collection(value) and not isinstance(value, Mapping):
        return [_message(turn) for turn in value]
    text = as_text(value)
    if text is None:
        raise InputError(f"{reprlib.repr(value)} is no conversation. Give a text or a list of turns.")
    if _LIST_OPENING.match(text) and text.rstrip().endswith("]"):
        try:
            turns = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            raise InputError("the list of turns is not valid JSON. Export the data as JSON Lines.") from None
        return [_message(turn) for turn in turns]
    if END_OF_TURN in text:
        return [_Message(None, turn) for turn in text.rstrip().removesuffix(END_OF_TURN).split(END_OF_TURN)]
    messages: list[_Message] = []
    for line in _filled_lines(text):
        if named and (match := _SPEAKER_LINE.match(line)):
            messages.append(_Message(match[1], match[2]))
        else:  # among named lines, one without a name goes on with the message before it
            messages.append(_Message(messages[-1].speaker if messages else None, line))
    return messages


def _message(turn: Any) -> _Message:
    speaker, content = None, turn
    if isinstance(turn, Mapping) and (text_keys := _keys_among(turn, _TEXT_KEYS)):
        content = turn[text_keys[0]]
        speaker = next((as_text(turn[key]) for key in _keys_among(turn, _SPEAKER_KEYS)), None)
    # Chat APIs also give the content as a list of parts.
    parts = content if speaker and isinstance(content, list) else [content]
    texts = [as_text(part.get("text", part) if isinstance(part, Mapping) else part) for part in parts]
    if None in texts:
        raise InputError(
            f"{reprlib.repr(turn)} is no turn. Give a text, or an object with role and content, "
            "from and value, or speaker and text."
        )
    return _Message(speaker or None, " ".join(filter(None, texts)), str(speaker).lower() in _SYSTEM_ROLES)


def _turns(messages: Iterable[_Message]) -> list[str]:
    """One text for each run of messages by the same speaker."""
    turns: list[list[str]] = []
    previous = None
    for speaker, text, _ in messages:
        if words := text.split():
            if speaker is None or speaker != previous:
                turns.append([])
            turns[-1] += words
            previous = speaker
    return [" ".join(words) for words in turns]


def _keys_among(record: Mapping[Any, Any], names: Sequence[str]) -> list[Any]:
    return [key for name in names for key in record if str(key).lower() == name]


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n" if "\n" in text else "\r") if line.strip()]
