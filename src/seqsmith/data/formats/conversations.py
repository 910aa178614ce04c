"""Conversations, as pairs of a history and the reply to it."""

import json
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset, check_loss
from seqsmith.data.detokenize import detokenize
from seqsmith.data.formats import TABLE_SUFFIXES
from seqsmith.data.formats.delimited import read_delimited
from seqsmith.data.formats.json import JSON_SUFFIXES, looks_like_json, read_records
from seqsmith.data.io import DataFile, error_at, first_lines, split_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Rows, Schema
from seqsmith.data.table import Records, Table, as_text, is_collection

END_OF_TURN = "__eou__"
_COLUMN_NAMES = "conversation dialogue dialog message turn utterance chat transcript"
_TURN_SEPARATOR = " | "
_DEFAULT_HISTORY = 2
_SPEAKER_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "text")
_SYSTEM_ROLES = ("system", "developer")
# A name of a few words, and a colon that is not that of a time or an address.
_SPEAKER_LINE = re.compile(
    r"\s*((?:[^\s:?!]{1,30}\s+){0,4}[^\s:?!]{1,30})\s*:(?!//|(?<=\d:)\d)(.*)", re.DOTALL
)
_LIST_OPENING = re.compile(r"""\s*\[\s*(\[\s*)?["'{]""")


class Message(NamedTuple):
    speaker: str | None
    text: str
    from_system: bool = False


def holds_conversations(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """Whether the options say so, or the first line and most others hold `__eou__` and no tab."""
    if options.format is not None or file.suffix in TABLE_SUFFIXES or options.delimiter:
        return options.format == "conversations"
    lines = first_lines(file.text)
    marked, delimited = (
        [END_OF_TURN in line for line in lines],
        ["\t" in line or " ||| " in line for line in lines],
    )
    return any(marked[:1]) and sum(marked) >= len(lines) / 2 > sum(delimited) and not _is_json(file.text)


def read_conversations(file: DataFile, schema: Schema, options: ReadOptions) -> Rows:
    """JSON, a table, lines with `__eou__`, or blocks of lines."""
    if file.suffix in JSON_SUFFIXES or _is_json(file.text):
        return read_records(file)
    cells = re.split(r'"?[\t,;]"?', "".join(first_lines(file.text, 1)).strip('"'))
    has_header = options.format and len(cells) > 1 and schema.is_header(cells, options)
    if file.suffix in TABLE_SUFFIXES or options.delimiter or has_header:
        return read_delimited(file, schema, options)
    return _to_pairs(_from_plain_text(file.text, file.name), options)


CONVERSATIONS = Format(holds_conversations, read_conversations)


def conversations_in_records(records: Records, options: ReadOptions) -> Table | Dataset:
    """Each item is a conversation, or a record that holds one; or all are the messages of a single one."""
    if not records.are_mappings:
        return _to_pairs(records, options)
    if _is_message(records.items[0]):
        return _to_pairs(Records([records.items], records.lines[:1], records.origin, records.unit), options)
    return records.table()


def conversations_in_table(table: Table, options: ReadOptions) -> Dataset:
    if not table.rows:
        return _to_pairs(Records([], [], table.origin, table.unit), options)
    if choice := options.choice("source_column"):
        columns = [table.find_column(choice, "--source-column")]
    else:
        columns = [0] if table.width == 1 else conversation_columns(table.names or [])
    if len(columns) != 1:
        cause = f"cannot tell which column holds the conversations. Found {table.describe_columns()}."
        raise InputError(f"{cause} Choose with --source-column.", table.origin)
    if table.names and table.width > 1 and not choice:
        logger.info("%s: conversations from %r.", table.origin, table.names[columns[0]])
    return _to_pairs(Records(table.values(columns[0]), table.lines, table.origin, table.unit), options)


def conversation_columns(names: Sequence[str]) -> list[int]:
    """The columns that are named as conversations usually are."""
    stems = [name.strip().lower().rpartition(".")[2].removesuffix("s") for name in names]
    usual = [column for column, stem in enumerate(stems) if stem in _COLUMN_NAMES.split()]
    return usual or [column for column, stem in enumerate(stems) if stem == "text"]


def _is_json(text: str) -> bool:
    return looks_like_json(text) or _LIST_OPENING.match(text) is not None


def _from_plain_text(text: str, origin: str) -> Records:
    found = Records([], [], origin, "line")
    one_a_line = END_OF_TURN in text
    for filled, group in groupby(enumerate(split_lines(text), 1), lambda item: bool(item[1].strip())):
        block = list(group) if filled else []
        if block and not one_a_line:
            block = [(block[0][0], "\n".join(line for _, line in block))]
        found.lines.extend(number for number, _ in block)
        found.items.extend(value for _, value in block)
    return found


def _to_pairs(found: Records, options: ReadOptions) -> Dataset:
    origin, unit = found.origin, found.unit
    named = _names_speakers(found.items)
    if named:
        logger.info("%s: lines are read as 'Speaker: text', and the names are left out.", origin)
    earlier = _DEFAULT_HISTORY if options.history is None else options.history
    rows, with_system, with_empty, too_short = [], [], [], []
    for value, line in zip(found.items, found.lines, strict=True):
        try:
            messages = _messages_of(value, named)
        except InputError as error:
            raise error_at(error.cause, origin, unit, line) from None
        if any(message.from_system for message in messages):
            messages = [message for message in messages if not message.from_system]
            with_system.append(line)
        if not all(message.text.strip() for message in messages):
            with_empty.append(line)
        turns = _turns_of(messages)
        if options.detokenize:
            turns = [detokenize(turn) for turn in turns]
        if len(turns) < 2:
            too_short.append(line)
        for answered, reply in enumerate(turns[1:], 1):
            history = turns[max(0, answered - earlier - 1) : answered]
            rows.append((line, _TURN_SEPARATOR.join(history), [reply]))
    if found.items and not rows:
        cause = "no conversation has two turns. Each row, item or block of lines must hold a whole one."
        raise InputError(cause, origin)
    for lines, what in ((with_system, "system messages"), (with_empty, "empty messages")):
        if lines:
            logger.info("%s: left out %s (%s).", origin, what, name_lines(lines, unit))
    if too_short:
        place = name_lines(too_short, unit)
        remedy = "Give a whole conversation in each row, item or block of lines, or remove these."
        check_loss(
            len(too_short), len(rows) + len(too_short), "there is no reply", remedy, f"{origin}, {place}"
        )
        logger.warning("%s: skipped conversations that are empty or have one turn (%s).", origin, place)
    return Dataset.from_rows(("source", "targets"), rows, origin, unit, format="conversations")


def _is_message(record: Mapping[Any, Any]) -> bool:
    """Whether a record is nothing but a speaker and a text."""
    return len(record) == 2 and all(_keys_among(record, keys) for keys in (_SPEAKER_KEYS, _TEXT_KEYS))


def _names_speakers(values: list[Any]) -> bool:
    """Judged on all the data, since a short conversation may hold colons by chance."""
    texts = [value for value in values if isinstance(value, str) and END_OF_TURN not in value]
    lines = [line for text in texts if not _LIST_OPENING.match(text) for line in _filled_lines(text)]
    return sum(_SPEAKER_LINE.match(line) is not None for line in lines) > len(lines) / 2


def _messages_of(value: Any, named: bool) -> list[Message]:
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
        return [Message(None, turn) for turn in text.rstrip().removesuffix(END_OF_TURN).split(END_OF_TURN)]
    messages: list[Message] = []
    for line in _filled_lines(text):
        if named and (match := _SPEAKER_LINE.match(line)):
            messages.append(Message(match[1], match[2]))
        else:  # among named lines, one without a name goes on with the message before it
            messages.append(Message(messages[-1].speaker if messages else None, line))
    return messages


def _message(turn: Any) -> Message:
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
    return Message(speaker or None, " ".join(filter(None, texts)), str(speaker).lower() in _SYSTEM_ROLES)


def _turns_of(messages: Iterable[Message]) -> list[str]:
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
