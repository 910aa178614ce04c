"""A "story" as its sentences, a "question" and its "answer": from bAbI files, JSON, tables or memory.

`extra["story"]` numbers the stories, since several questions may be about one.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import regex

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset, split_key
from seqsmith.data.formats import TABLE_SUFFIXES
from seqsmith.data.formats.delimited import DELIMITED
from seqsmith.data.formats.json import JSON
from seqsmith.data.io import DataFile, as_paths, error_at, split_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.remembered import with_label_type
from seqsmith.data.schema import Column, Format, Rows, Schema
from seqsmith.data.table import Table, is_collection

NO_STORY = "there is no story to answer from. Write one before the question."
_STORY_NAMES = ("story", "stories", "context", "passage", "facts", "sentences", "text")
_QUESTION_NAMES = ("question", "questions", "query")
_ANSWER_NAMES = ("answer", "answers", "label", "target")
MOST_QUESTIONS = 1000  # in one bAbI story, of which each question holds a copy
# Greek asks with a semicolon, and Armenian marks the word that asks.
_QUESTION = regex.compile(r"(?:[?？؟፧]|\p{Greek};)$|՞")
_NUMBERED_LINE = re.compile(r"\s*(\d{1,9})(?:\s+(.*))?", re.DOTALL)
# An editor may have turned the tabs around the answer into spaces.
_SPACED_ANSWER = re.compile(r"(.*\?) +(\S*\w)(?: +\d+)*")
_SENTENCE_END = regex.compile(
    r"""[.!?]["'”’)]*\s+|[[\p{Sentence_Terminal}។།]--[.!?．]]+[」”)]?|\n""", regex.V1
)
_TITLE = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|e\.g|i\.e)$")


def split_sentences(story: str) -> list[str]:
    """Split at line ends and after the full stops, question marks and exclamation marks of any script."""
    ends = [
        end.end()
        for end in _SENTENCE_END.finditer(story)
        if "\n" in end[0] or not _TITLE.search(story, max(0, end.start() - 4), end.start())
    ]
    sentences = (story[start:end].strip() for start, end in zip([0, *ends], [*ends, len(story)], strict=True))
    return list(filter(None, sentences))


def parse_question(text: str) -> dict[str, Any]:
    """The record of a story and a question that were typed as one text. The last sentence is the question."""
    sentences = split_sentences(text)
    if not sentences:
        raise InputError("there is no question. Write a story, and end it with the question.")
    if not sentences[1:]:
        raise InputError(NO_STORY)
    return {"story": sentences[:-1], "question": sentences[-1]}


def _is_babi(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    return not options.delimiter and (
        file.suffix not in TABLE_SUFFIXES or bool(re.match(r"\s*1 ", file.text))
    )


def _read_babi(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    origin, rows, numbers = file.name, list[tuple[int, list[str], str, str]](), list[int]()
    story: list[str] = []
    story_starts: list[int] = []
    previous = 0
    for place, line in enumerate(split_lines(file.text), 1):
        if not line.strip():
            continue
        if not (numbered := _NUMBERED_LINE.fullmatch(line)):
            cause = "the line has no number. A bAbI line reads '1 Mary went home.'; JSON Lines work too."
            raise InputError(cause, origin, place)
        number = int(numbered[1])
        if number == 1:
            story = []
            story_starts.append(place)
        elif number != previous + 1:
            expected = f"{previous + 1}, or 1 for a new story," if previous else "1"
            raise InputError(f"the line is numbered {number} where {expected} is due.", origin, place)
        previous = number
        text, answer, *_ = (field.strip() for field in f"{numbered[2] or ''}\t".split("\t"))
        if not answer and (spaced := _SPACED_ANSWER.fullmatch(text)):
            text, answer = spaced.groups()
        if not text:
            raise InputError("nothing follows the number. Add a sentence or a question.", origin, place)
        if answer or _QUESTION.search(text):
            if len(rows) >= MOST_QUESTIONS and numbers[-MOST_QUESTIONS] == len(story_starts):
                cause = f"the story has over {MOST_QUESTIONS:,} questions. Number each story's lines from 1."
                raise InputError(cause, origin, place)
            rows.append((place, list(story), text, answer))
            numbers.append(len(story_starts))
        else:
            story.append(text)
    asked = set(numbers)
    if unasked := [place for number, place in enumerate(story_starts, 1) if number not in asked]:
        logger.warning("%s: skipped stories without a question, from %s.", origin, name_lines(unasked))
    return replace(Dataset.from_rows(("story", "question", "answer"), rows, origin), extra={"story": numbers})


def _stories(table: Table, columns: Sequence[int]) -> list[list[str]]:
    return [
        [part.strip() for part in parts if part.strip()] if is_collection(value) else split_sentences(*parts)
        for value, parts in zip(table.values(columns[0]), table.text_lists(columns[0]), strict=True)
    ]


def _questions(table: Table, columns: Sequence[int]) -> list[str]:
    questions = []
    for parts, line in zip(table.text_lists(columns[0]), table.lines, strict=True):
        questions.append(" ".join(parts).strip())
        if not questions[-1]:
            raise error_at("the question is empty. Add it.", table.origin, table.unit, line)
        if sum(bool(_QUESTION.search(part)) for part in parts) > 1:
            cause = "this lists several questions. Give each a record of its own."
            raise error_at(cause, table.origin, table.unit, line)
    return questions


def _answers(table: Table, columns: Sequence[int]) -> list[str]:
    """bAbI writes an answer of several parts with commas."""
    return [",".join(map(str.strip, parts)) for parts in table.with_absent_as_empty().text_lists(columns[0])]


class Questions(Schema):
    """Questions in file order, each with the sentences told before it, oldest first."""

    columns = (
        Column("story", "story", names=_STORY_NAMES, read=_stories),
        Column("question", "question", names=_QUESTION_NAMES, read=_questions),
        Column("answer", "answer", names=_ANSWER_NAMES, read=_answers, required=False),
    )
    options = ("encoding", "header", "delimiter", "sheet")
    formats = (JSON, Format(_is_babi, _read_babi), DELIMITED)
    unit = "questions"

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        if self.is_input and isinstance(data, list) and any(isinstance(item, str) for item in data):
            raise InputError(
                "a text alone is no question. Give a list of (story, question), or a pathlib.Path."
            )
        is_record = isinstance(data, Mapping) and not all(map(is_collection, data.values()))
        return super().from_memory([data] if is_record else data, options)

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        data = super().from_table(table, options)
        data = with_label_type(data, table, "answer")
        return replace(data, extra={"story": _number(data["story"])})

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        if not self.is_input and "" in data["answer"]:
            cause = "the question has no answer. Add it: after a tab in a bAbI file, or else as 'answer'."
            raise data.error(data["answer"].index(""), cause)
        numbers, earlier = list[int](), 0
        for row, number in enumerate(data.extra["story"]):
            if row and (data.file_of(row) != data.file_of(row - 1) or data.lines[row] <= data.lines[row - 1]):
                earlier = max(numbers)  # a later file's stories are numbered on
            numbers.append(earlier + number)
        return replace(data, extra={"story": numbers})


class OpenQuestions(Questions):
    """Questions whose answers may be absent."""

    is_input = True

    def paths(self, data: Any, options: ReadOptions) -> list[str] | None:
        return (
            None if isinstance(data, list) and any(isinstance(item, str) for item in data) else as_paths(data)
        )


QUESTIONS, OPEN_QUESTIONS = Questions(), OpenQuestions()


def _number(stories: Sequence[list[str]]) -> list[int]:
    """Records share a story if they tell the same one, or if one continues the record before it."""
    number_of: dict[Hashable, int] = {}
    numbers: list[int] = []
    previous: list[str] = []
    highest = 0
    for story in stories:
        continues = bool(previous) and story[: len(previous)] == previous
        numbers.append(
            number_of.setdefault(split_key(tuple(story)), numbers[-1] if continues else highest + 1)
        )
        previous, highest = story, max(highest, numbers[-1])
    return numbers
