"""The prefixes, required phrases and banned phrases that a caller asks for, as text."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.delimited import DELIMITED
from seqsmith.data.formats.json import JSON
from seqsmith.data.io import clean, display_name, read_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.pair_columns import is_pair_header
from seqsmith.data.reader import read
from seqsmith.data.schema import Column, Found, Schema
from seqsmith.data.table import Table
from seqsmith.generation.spelling import PhraseMatcher, is_boundary, single_spaced

PHRASE_OPTIONS = ("prefix", "require", "glossary", "ban")
_REMEMBERED_SOURCES = 2**16


@dataclass(frozen=True)
class Phrase:
    text: str
    place: str | None = None  # for messages: its file and line, or its item
    term: str | None = None  # what it translates, if it is required by a glossary
    alternatives: tuple[str, ...] = ()  # other texts that serve as well

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.place)


@dataclass(frozen=True)
class Phrases:
    prefixes: list[Phrase]  # for each input; may be empty texts
    required: list[list[Phrase]]  # for each input
    banned: list[Phrase]

    @classmethod
    def read(cls, pairs: Dataset, options: Mapping[str, Any]) -> Self:
        """Take PHRASE_OPTIONS from a predictor's options. Files are decoded as `pairs.info["encoding"]`.

        The option "phrases" holds those that were read already.
        """
        prefix, require, glossary, ban = map(options.get, PHRASE_OPTIONS)
        encoding = pairs.info.get("encoding")
        own = options.get("phrases") or cls(
            _prefixes(prefix, len(pairs), encoding), _required(require, len(pairs), encoding), []
        )
        required = own.required
        if glossary is not None:
            terms = Glossary.of(glossary, pairs)
            matches = [terms.targets_for(source) for source in pairs["source"]]
            required = [given + matched for given, matched in zip(required, matches, strict=True)]
        phrases = cls(own.prefixes, required, own.banned + _banned(ban, encoding))
        phrases._refuse_contradictions()
        return phrases

    def select(self, indices: Sequence[int]) -> Self:
        prefixes, required = [self.prefixes[i] for i in indices], [self.required[i] for i in indices]
        return replace(self, prefixes=prefixes, required=required)

    def demands(self, index: int) -> tuple[str, ...]:
        """The prefix and the required phrases of one input."""
        return (self.prefixes[index].text, *(phrase.text for phrase in self.required[index]))

    def _refuse_contradictions(self) -> None:
        if not self.banned:
            return
        places = {phrase.text: f" ({phrase.place})" if phrase.place else "" for phrase in self.banned}
        matcher = PhraseMatcher(places)
        required = (phrase for own in self.required for phrase in own)
        for role, wanted in (("the prefix", self.prefixes), ("the required phrase", required)):
            for phrase in dict.fromkeys(wanted):
                for banned in matcher.find(phrase.text):
                    cause = f"{role} {phrase.text!r} holds {banned!r}, which is banned{places[banned]}."
                    raise phrase.error(f"{cause} Drop one of them.")


class Glossary:
    """Source terms with the target phrases that they call for, from a mapping or a two-column table.

    A term with a list of targets, or with several rows, calls for any one of them.
    """

    def __init__(self, entries: Any, encoding: str | None = None) -> None:
        self._targets: dict[str, Phrase] = {}
        for term, target, place in _glossary_rows(entries, encoding):
            source, phrase = _phrase(term, "glossary", place).text, _phrase(target, "glossary", place)
            first = self._targets.setdefault(source, phrase)
            if phrase.text not in (first.text, *first.alternatives):
                self._targets[source] = replace(first, alternatives=(*first.alternatives, phrase.text))
        self._lengths = sorted(set(map(len, self._targets)), reverse=True)
        self.targets_for = lru_cache(_REMEMBERED_SOURCES)(
            self._targets_for
        )  # each is asked for several times

    @classmethod
    def of(cls, entries: Any, pairs: Dataset) -> "Glossary":
        """The glossary that an option gives, read as these inputs were. It says how many it applies to."""
        if isinstance(entries, Glossary):
            return entries
        glossary = cls(entries, pairs.info.get("encoding"))
        count = sum(bool(glossary.targets_for(source)) for source in pairs["source"])
        logger.info("The glossary applies to %d of %d inputs.", count, len(pairs))
        return glossary

    def _targets_for(self, source: str) -> list[Phrase]:
        """Of terms that overlap in `source`, the longest counts; of equally long ones, the first."""
        text = f" {single_spaced(source)} "
        edges = {index for index in range(1, len(text)) if is_boundary(text[index - 1], text[index])}
        starts, taken, found = sorted(edges), set[int](), []
        for length in self._lengths:
            for start in starts:
                end = start + length
                if end in edges and text[start:end] in self._targets and taken.isdisjoint(range(start, end)):
                    taken.update(range(start, end))
                    found.append(replace(self._targets[text[start:end]], term=text[start:end]))
        return found


class _GlossaryTable(Schema):
    """Exactly two columns, in this order."""

    columns = (Column("term", "source term"), Column("phrase", "target phrase"))
    options = ("encoding",)
    formats = (JSON, DELIMITED)
    unit = ""  # it may be empty

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        return is_pair_header(cells)

    def find_columns(self, table: Table, options: ReadOptions) -> Found:
        if table.width != 2:
            cause = "a glossary has two columns, source term and target phrase."
            raise InputError(f"{cause} Found {table.describe_columns()}.", table.origin)
        return {"term": [0], "phrase": [1]}


def _glossary_rows(entries: Any, encoding: str | None) -> Iterable[tuple[Any, Any, str]]:
    if isinstance(entries, Mapping):
        return [
            (term, target, f"glossary entry {term!r}")
            for term, targets in entries.items()
            for target in (targets if isinstance(targets, list | tuple) and targets else [targets])
        ]
    if not isinstance(entries, str | os.PathLike):
        raise InputError(f"glossary must be a mapping or a file, not {type(entries).__name__}.")
    table = read(entries, _GlossaryTable(), ReadOptions(encoding=encoding))
    places = [f"{table.origin}, {table.unit} {line}" for line in table.lines]
    return zip(table["term"], table["phrase"], places, strict=True)


def _text(value: Any, option: str, place: str | None) -> str:
    if not isinstance(value, str):
        raise InputError(f"{option} takes texts, not {type(value).__name__}.", place)
    return clean(value)


def _phrase(value: Any, option: str, place: str | None = None) -> Phrase:
    text = single_spaced(_text(value, option, place).strip())
    if not text:
        raise InputError(f"{option} cannot take an empty phrase.", place)
    return Phrase(text, place)


def _items(value: Any, option: str) -> list[Any]:
    if isinstance(value, str):
        return [value]
    if not isinstance(value, Iterable) or isinstance(value, bytes | Mapping):
        raise InputError(f"{option} takes a text, a list or a pathlib.Path, not {type(value).__name__}.")
    return list(value)


def _lines(path: os.PathLike[str], encoding: str | None) -> list[tuple[str, str]]:
    """Each line with its place."""
    lines = enumerate(read_lines(path, encoding), 1)
    return [(line, f"{display_name(path)}, line {number}") for number, line in lines]


def _for_each_input(value: Any, option: str, count: int, encoding: str | None) -> list[tuple[Any, str]]:
    """The lines of a file or the items of a list, with their places."""
    if isinstance(value, os.PathLike):
        entries, origin = _lines(value, encoding), os.fspath(value)
    else:
        entries = [(item, f"{option}, item {number}") for number, item in enumerate(_items(value, option), 1)]
        origin = option
    if len(entries) != count:
        cause = f"{len(entries):,} entries for {count:,} inputs. Give one for each input; it may be empty."
        raise InputError(cause, origin)
    return entries


def _prefixes(value: Any, count: int, encoding: str | None) -> list[Phrase]:
    if value is None or isinstance(value, str):
        return [Phrase(clean(value or "").lstrip(" "))] * count
    return [
        Phrase("" if item is None else _text(item, "prefix", place).lstrip(" "), place)
        for item, place in _for_each_input(value, "prefix", count, encoding)
    ]


def _required(value: Any, count: int, encoding: str | None) -> list[list[Phrase]]:
    """Texts are for all inputs. A file has a line for each input, and other lists an item for each."""
    items = [] if value is None else [value] if isinstance(value, os.PathLike) else _items(value, "require")
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return [
            [] if own is None else [_phrase(text, "require", place) for text in _items(own, "require")]
            for own, place in _for_each_input(items, "require", count, encoding)
        ]
    shared = [_phrase(item, "require") for item in items if isinstance(item, str)]
    required = [shared.copy() for _ in range(count)]
    for path in (item for item in items if isinstance(item, os.PathLike)):
        for own, (line, place) in zip(
            required, _for_each_input(path, "require", count, encoding), strict=True
        ):
            own += [_phrase(text, "require", place) for text in line.split("\t") if text.strip()]
    return required


def _banned(value: Any, encoding: str | None) -> list[Phrase]:
    banned = []
    for item in [] if value is None else [value] if isinstance(value, os.PathLike) else _items(value, "ban"):
        if isinstance(item, os.PathLike):
            banned += [_phrase(line, "ban", place) for line, place in _lines(item, encoding) if line.strip()]
        else:
            banned.append(_phrase(item, "ban"))
    return banned
