"""gettext catalogues. Empty translations are filled in and marked fuzzy, and all other entries stay."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from itertools import chain, repeat

import polib

from seqsmith.core.notices import logger
from seqsmith.data.formats.po import PO_DECLARATION, Catalogue, Message
from seqsmith.documents.document import Document, Source, Template
from seqsmith.documents.messages import MessageSyntax, is_positional, review_note
from seqsmith.documents.segment import written

_FLAGS = re.compile(r"^[ \t]*#,", re.MULTILINE)
_AFTER_FLAGS = re.compile(r"^[ \t]*(?:#\||msg)", re.MULTILINE)
_AFTER_REMARKS = re.compile(r"^[ \t]*(?:#[.:,|]|msg)", re.MULTILINE)
_TWO_FORMS = "nplurals=2; plural=(n != 1);"


def read(source: Source) -> Document:
    file = source.text(PO_DECLARATION)
    catalogue, template = Catalogue(file), Template(file.text)
    unfinished = [message for message in catalogue.messages if not all(message.translations)]
    if unfinished:
        _complete_header(template, catalogue, source, any(one.entry.msgid_plural for one in unfinished))
    for message in unfinished:
        _Entry(template, message.entry, catalogue.numbers, message.translations).add_places(template, message)
    return template.document(file)


class _Entry:
    """A message with forms to fill in."""

    def __init__(
        self, template: Template, entry: polib.POEntry, numbers: list[list[int]], translations: list[str]
    ) -> None:
        self._syntax, self._is_plural = MessageSyntax(entry.flags), bool(entry.msgid_plural)
        self._is_checked = any(re.fullmatch("(?!no-).*-format", flag) for flag in entry.flags)
        sources = [self._source(entry, own) for own in numbers] if self._is_plural else [entry.msgid]
        # For each form, its source and the translation that it has, if any.
        self._forms = list(zip(sources, chain(translations, repeat("")), strict=False))
        missing = dict.fromkeys(source for source, given in self._forms if not given)
        self._segments = {source: template.segment(self._syntax.pieces(source)) for source in missing}

    def add_places(self, template: Template, message: Message) -> None:
        """The note, the flag and the translations, each where gettext's tools put them."""

        def insert(at: int, write: Callable[[], str]) -> None:
            template.rewrite(at, at, lambda: write() if self._is_filled else None)

        def before(pattern: re.Pattern[str]) -> int:
            return found.start() if (found := pattern.search(template.text, message.start)) else message.key

        insert(before(_AFTER_REMARKS), self._note)
        if not message.entry.fuzzy and (flags := _FLAGS.search(template.text, message.start, message.key)):
            insert(flags.end(), lambda: " fuzzy,")
        elif not message.entry.fuzzy:
            insert(before(_AFTER_FLAGS), lambda: "#, fuzzy\n")
        template.rewrite(message.opened, message.end, lambda: self._fields() if self._is_filled else None)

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
        for source, segment in self._segments.items():
            before, after = (sorted(self._syntax.placeholders(one)) for one in (source, self._text(source)))
            if self._is_checked and before != after:
                segment.output = None
        return bool(self._segments) and all(segment.is_done for segment in self._segments.values())

    def _note(self) -> str:
        note = review_note(segment.confidence for segment in self._segments.values())
        return f"# {note}\n" if note else ""

    def _fields(self) -> str:
        texts = [given or self._text(source) for source, given in self._forms]
        values = {"msgstr_plural": dict(enumerate(texts))} if self._is_plural else {"msgstr": texts[0]}
        _, _, fields = str(polib.POEntry(**values)).removesuffix("\n").partition("\n")  # after the msgid
        return re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", lambda found: f"\\{ord(found[0]):03o}", fields)

    def _text(self, source: str) -> str:
        segment = self._segments[source]
        return written(segment.result(), self._syntax.escape) if segment.is_changed else source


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
        field = re.compile(rf'"{name}:(?:[^"\\]|"\s*"|\\[^n])*+(?:\\n)?"')  # it may go on in further strings
        if found := field.search(template.text, header.opened, header.end):
            template.rewrite(*found.span(), partial(str, line))
        else:
            template.rewrite(header.end, header.end, partial(str, f"\n{line}"))
