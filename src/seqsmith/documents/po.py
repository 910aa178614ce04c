"""gettext catalogues. Empty translations are filled in and marked fuzzy, and all other entries stay."""

import re
from collections import Counter
from functools import cached_property, partial

import polib

from seqsmith.core.notices import logger
from seqsmith.data.formats.po import PO_DECLARATION, Catalogue, Message
from seqsmith.documents.document import Document, Source, Template
from seqsmith.documents.messages import MessageSyntax, is_positional, review_note
from seqsmith.documents.segment import Segment, written

_FLAGS = re.compile(r"^[ \t]*#,", re.MULTILINE)
_AFTER_FLAGS = re.compile(r"^[ \t]*(?:#\||msg)", re.MULTILINE)
_AFTER_REMARKS = re.compile(r"^[ \t]*(?:#[.:,|]|msg)", re.MULTILINE)
_TWO_FORMS = "nplurals=2; plural=(n != 1);"


def read(source: Source) -> Document:
    file = source.text(PO_DECLARATION)
    catalogue, template = Catalogue(file), Template(file.text)
    unfinished = [message for message in catalogue.messages if not all(message.translations)]
    for message in unfinished:
        _Entry(template, message, catalogue.numbers)
    if unfinished:
        _complete_header(template, catalogue, source, any(one.entry.msgid_plural for one in unfinished))
    return template.document(file)


class _Entry:
    """A message with forms to fill in."""

    def __init__(self, template: Template, message: Message, numbers: list[list[int]]) -> None:
        entry, text = message.entry, template.text
        self._syntax, self._is_plural = MessageSyntax(entry.flags), bool(entry.msgid_plural)
        self._is_checked = any(re.fullmatch("(?!no-).*-format", flag) for flag in entry.flags)
        sources = [self._source(entry, own) for own in numbers] if self._is_plural else [entry.msgid]
        given = dict(enumerate(message.translations))
        segments = {
            source: template.segment(self._syntax.pieces(source))
            for source in dict.fromkeys(source for form, source in enumerate(sources) if not given.get(form))
        }
        self._segments = list(segments.values())
        self._forms: list[str | Segment] = [
            given.get(form) or segments[one] for form, one in enumerate(sources)
        ]
        self._originals = {segment: source for source, segment in segments.items()}
        place = partial(self._offset, text, message)
        template.rewrite(place(_AFTER_REMARKS), place(_AFTER_REMARKS), self._note)
        if not entry.fuzzy and (flags := _FLAGS.search(text, message.start, message.key)):
            template.rewrite(flags.end(), flags.end(), lambda: " fuzzy," if self._is_filled else None)
        elif not entry.fuzzy:
            template.rewrite(place(_AFTER_FLAGS), place(_AFTER_FLAGS), lambda: "#, fuzzy\n" * self._is_filled)
        template.rewrite(message.opened, message.end, self._translations)

    @staticmethod
    def _offset(text: str, message: Message, pattern: re.Pattern[str]) -> int:
        found = pattern.search(text, message.start)
        return found.start() if found else message.key

    def _source(self, entry: polib.POEntry, numbers: list[int]) -> str:
        """The text to translate for the form that these numbers take.

        The singular may lack a placeholder, as "one file" does. It then serves only a form for 1 alone, and
        only if the other arguments still find their places.
        """
        singular, plural = map(self._syntax.placeholders, (entry.msgid, entry.msgid_plural))
        if 1 not in numbers or len(numbers) > 100:
            return str(entry.msgid_plural)
        if numbers == [1] and not Counter(singular) - Counter(plural):
            if not self._is_checked or not any(is_positional(one) or "$" in one[1:] for one in plural):
                return str(entry.msgid)
            if singular == plural[: len(singular)] and "c-format" in entry.flags:
                return str(entry.msgid)
        return str(entry.msgid if singular == plural else entry.msgid_plural)

    @cached_property
    def _is_filled(self) -> bool:
        """Whether all forms are translated. A placeholder that ran into a word, as `$HOMEs`, spoils one."""
        for segment, source in self._originals.items():
            before, after = (sorted(self._syntax.placeholders(one)) for one in (source, self._text(segment)))
            if self._is_checked and before != after:
                segment.output = None
        return bool(self._segments) and all(segment.is_done for segment in self._segments)

    def _note(self) -> str | None:
        note = review_note(segment.confidence for segment in self._segments)
        return f"# {note}\n" if note and self._is_filled else None

    def _translations(self) -> str | None:
        if not self._is_filled:
            return None
        texts = [form if isinstance(form, str) else self._text(form) for form in self._forms]
        entry = (
            polib.POEntry(msgstr_plural=dict(enumerate(texts)))
            if self._is_plural
            else polib.POEntry(msgstr=texts[0])
        )
        fields = str(entry).partition("\n")[2].removesuffix("\n")
        return re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", lambda found: f"\\{ord(found[0]):03o}", fields)

    def _text(self, segment: Segment) -> str:
        return (
            written(segment.result(), self._syntax.escape) if segment.is_changed else self._originals[segment]
        )


def _complete_header(template: Template, catalogue: Catalogue, source: Source, has_plurals: bool) -> None:
    """Fill in the fields without which gettext refuses translations, as a template leaves them open."""
    fields, header = {}, catalogue.header
    if not re.search(r"charset=(?!CHARSET)", catalogue.fields.get("Content-Type", "")):
        fields["Content-Type"] = f"text/plain; charset={source.encoding or 'UTF-8'}"
    if source.language and not catalogue.fields.get("Language"):
        fields["Language"] = source.language.replace("-", "_")
    if has_plurals and not catalogue.has_plural_rule:
        fields["Plural-Forms"] = _TWO_FORMS
        remedy = "If the language has others, make the file with msginit first."
        logger.warning(
            "%s: its header has no Plural-Forms, so it gets those of English. %s", source.name, remedy
        )
    lines = {name: f'"{name}: {value}\\n"' for name, value in fields.items()}
    if header is None:
        template.rewrite(0, 0, partial(str, "\n".join(['msgid ""', 'msgstr ""', *lines.values(), "", ""])))
        return
    for name, line in lines.items():
        if found := re.compile(rf'"{name}:(?:[^"\\]|"\s*"|\\[^n])*+(?:\\n)?"').search(
            template.text, header.opened, header.end
        ):
            template.rewrite(*found.span(), partial(str, line))
        else:
            template.rewrite(header.end, header.end, partial(str, f"\n{line}"))
