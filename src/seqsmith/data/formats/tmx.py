"""TMX translation memories, as pairs of two of their languages."""

import re
from collections.abc import Mapping
from xml.parsers import expat

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset, check_loss
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.pair_columns import stem_of
from seqsmith.data.remembered import noting, recall
from seqsmith.data.schema import Format, Schema

_SIDES = (("source", "source_column", "--source-column"), ("targets", "target_column", "--target-column"))
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*<tmx[\s>]")


def is_tmx(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    return file.suffix == ".tmx" or _OPENING.match(file.content[:4096]) is not None


def read_tmx(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    """A pair for each translation unit. Inline codes keep their text, so `<b>` stays in the sentence."""
    memory = _Memory(file, options.encoding)
    roles, units = [column.role for column in schema.columns], memory.units
    if not units:
        return Dataset.from_rows(roles, [], file.name)
    source, *target = memory.choose_languages(options, len(roles))
    logger.info(
        "%s: %s.", file.name, ", ".join([f"source {source!r}", *(f"target {one!r}" for one in target)])
    )
    if not target:
        return Dataset.from_rows(
            roles, [(line, texts.get(source, [""])[0]) for line, texts in units], file.name
        )
    rows = [
        (line, texts[source][0], texts[target[0]])
        for line, texts in units
        if texts.keys() >= {source, *target}
    ]
    if lacking := [line for line, texts in units if not texts.keys() >= {source, *target}]:
        if len(memory.languages) == 2:  # among more, a unit may well be meant for another pair
            remedy, place = "Export only the translated units.", f"{file.name}, {name_lines(lacking)}"
            check_loss(len(lacking), len(units), "the unit lacks a language", remedy, place)
        logger.info(
            "%s: skipped units that lack one of the two languages (%s).", file.name, name_lines(lacking)
        )
    names = dict(zip(roles, ([source], target), strict=True))
    return noting(Dataset.from_rows(roles, rows, file.name), table={"names": names})


TMX = Format(is_tmx, read_tmx, (".tmx",))


class _Memory:
    """The units of a file, each with its line and its segments by language."""

    def __init__(self, file: DataFile, encoding: str | None) -> None:
        self.units: list[tuple[int, dict[str, list[str]]]] = []
        self._name, self._source_language, self._language = file.name, "", ""
        self._spellings: dict[str, str] = {}  # of each language, by its code in lower case
        self._segment: list[str] | None = None
        self._parser = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._text, self._refuse_entity
        try:
            parser.Parse(file.text if encoding else file.content, True)  # XML declares its own encoding
        except InputError:
            raise
        except (expat.ExpatError, ValueError, LookupError) as error:
            cause = (
                f"not valid XML ({str(error).partition(':')[0]}). Export it again, or name its --encoding."
            )
            raise InputError(cause, file.name, parser.CurrentLineNumber) from None

    @property
    def languages(self) -> list[str]:
        return list(self._spellings.values())

    def choose_languages(self, options: ReadOptions, count: int) -> list[str]:
        """The source language and, if `count` is 2, the target language."""
        languages = self.languages
        recalled = recall(languages, options.table, lambda name: stem_of(_code(name).partition("-")[0]))
        source, target = (
            languages[recalled[role][0]] if role in recalled else self._find(options.choice(option), flag)
            for role, option, flag in _SIDES
        )
        others = [language for language in languages if language not in (source, target)]
        if source is None:
            declared = [language for language in self._matching(self._source_language) if language in others]
            candidates = declared or (others[:1] if len(languages) <= 2 else [])
            source = candidates[0] if len(candidates) == 1 else None
        if target is None and len(others := [language for language in others if language != source]) == 1:
            target = others[0]
        chosen = [language for language in (source, target)[:count] if language]
        if len(set(chosen)) < count:
            cause = f"cannot tell the source and the target among its languages ({', '.join(languages)})."
            raise InputError(f"{cause} Choose with --source-column and --target-column.", self._name)
        return chosen

    def _matching(self, choice: str) -> list[str]:
        """The language of that code, or else its regional forms: `en` finds `en-US`."""
        code = _code(choice)
        exact = [self._spellings[code]] if code in self._spellings else []
        return exact or [name for key, name in self._spellings.items() if key.startswith(f"{code}-")]

    def _find(self, choice: str | None, flag: str) -> str | None:
        if choice is None:
            return None
        if len(found := self._matching(choice)) != 1:
            cause = f"{flag} '{choice}' matches {'several' if found else 'none'} of its languages"
            raise InputError(f"{cause}. Choose from: {', '.join(self.languages)}.", self._name)
        return found[0]

    def _start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "header":
            self._source_language = attributes.get("srclang", "")
        elif tag == "tu":
            self.units.append((self._parser.CurrentLineNumber, {}))
        elif tag == "tuv":
            if not (language := attributes.get("xml:lang") or attributes.get("lang")):
                raise InputError(
                    "this <tuv> has no xml:lang. Add it.", self._name, self._parser.CurrentLineNumber
                )
            self._language = self._spellings.setdefault(_code(language), language)
        elif tag == "seg":
            self._segment = []

    def _text(self, text: str) -> None:
        if self._segment is not None:
            self._segment.append(text)

    def _end(self, tag: str) -> None:
        if tag == "seg" and self._segment is not None and self.units:
            self.units[-1][1].setdefault(self._language, []).append("".join(self._segment))
            self._segment = None

    def _refuse_entity(self, *_: object) -> None:
        cause = "it declares XML entities, which TMX does not use. Export it again without them."
        raise InputError(cause, self._name, self._parser.CurrentLineNumber)


def _code(language: str) -> str:
    return language.strip().lower().replace("_", "-")
