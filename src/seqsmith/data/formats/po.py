"""gettext's PO and POT catalogues, as messages to translate and as pairs to train on."""

import gettext
import re
from dataclasses import dataclass
from itertools import accumulate

import polib

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.formats.editable import EditableText
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Schema
from seqsmith.data.table import Table

PO_DECLARATION = r'(?m)^(?:msgstr )?"Content-Type:[^\n]*?charset=(?!CHARSET)([\w.:-]+)'
_MOST_PLURAL_FORMS = 10
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_LINE = re.compile(rf"\s*+(?:#.*|(?:(?:msg\w+|msgstr\[\d\])[ \t]++)?{_STRING})?\s*")
_KEY = re.compile(r"^[ \t]*msg(?:ctxt|id)\s", re.MULTILINE)
_TRANSLATIONS = re.compile(rf"^[ \t]*msgstr(?:\s*+(?:msgstr)?(?:\[\d\])?\s*+{_STRING})++", re.MULTILINE)
_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?(?:\s*#[^\n]*\n)*+\s*msg(?:id|ctxt) "')
_ESCAPE = re.compile(r"\\(?:([01][0-7]{2}|[0-7]{1,2}(?![0-7]))|x([0-7]?[0-9a-fA-F])\b|(a)|.)")


@dataclass(frozen=True)
class Message:
    """An entry in use. Its comments are `text[start:key]`, and its msgstr is `text[opened:end]`."""

    entry: polib.POEntry
    line: int
    start: int
    key: int
    opened: int
    end: int

    @property
    def translations(self) -> list[str]:
        """One for each plural form."""
        forms = self.entry.msgstr_plural
        return [forms.get(form, "") for form in range(max(forms) + 1)] if forms else [self.entry.msgstr]


class Catalogue:
    """The messages of a file. `header` is the entry with an empty msgid."""

    def __init__(self, file: EditableText) -> None:
        lines = file.text.split("\n")
        for number, line in enumerate(lines, 1):
            if not _LINE.fullmatch(line):  # polib would read an unclosed string as a shorter one
                raise _damaged(file, number)
        try:
            parsed = polib.pofile(_Lines(f"{file.text}\n"), encoding="utf-8")
        except OSError as error:
            found = re.search(r"line (\d+)", str(error))
            raise _damaged(file, int(found[1]) if found else None) from None
        self.fields: dict[str, str] = parsed.metadata
        self.header: Message | None = None
        self.messages = self._locate(
            file, list(accumulate((len(line) + 1 for line in lines), initial=0)), parsed
        )
        self.has_plural_rule, self.numbers = self._plural_forms(file)

    def _locate(self, file: EditableText, line_starts: list[int], parsed: polib.POFile) -> list[Message]:
        """polib keeps no places, so the entries are matched with the text in order."""
        text, entries = file.text, (entry for entry in parsed if not entry.obsolete)
        messages, done, line = [], 0, 1
        while key := _KEY.search(text, done):
            line += text.count("\n", done, key.start())
            if not (found := _TRANSLATIONS.search(text, key.start())):
                raise _damaged(file, line)
            if not self.header and re.fullmatch(r'\s*msgid(?:\s*"")+\s*', text[key.start() : found.start()]):
                self.header = Message(polib.POEntry(), line, done, key.start(), *found.span())
            elif entry := next(entries, None):
                start = max(done, line_starts[max(entry.linenum, 1) - 1])
                messages.append(Message(entry, line, start, key.start(), *found.span()))
            else:
                raise _damaged(file, line)
            line, done = line + text.count("\n", key.start(), found.end()), found.end()
        return messages

    def _plural_forms(self, file: EditableText) -> tuple[bool, list[list[int]]]:
        """Whether the header has a rule, and the numbers up to 200 that take each form."""
        rule = re.match(
            r"\s*nplurals\s*=\s*(\d+)\s*;\s*plural\s*=([^;]+)", self.fields.get("Plural-Forms", "")
        )
        count, expression = (rule[1], rule[2]) if rule else ("2", "n != 1")
        try:
            forms = list(map(gettext.c2py(expression.strip()), range(201)))
            if not 0 <= min(forms) <= max(forms) < int(count) <= _MOST_PLURAL_FORMS:
                raise ValueError
        except (ValueError, ZeroDivisionError):
            cause = "the header's Plural-Forms is no valid rule. Mend it; msgfmt --check says more."
            raise InputError(cause, file.name, self.header.line if self.header else None) from None
        return bool(rule), [[n for n, own in enumerate(forms) if own == form] for form in range(int(count))]


class _Lines(str):
    """For polib, which would also split lines at U+2028, and knows no escapes by number."""

    def splitlines(self, keepends: object = False) -> list[str]:
        return [_ESCAPE.sub(_by_number, line) for line in self.split("\n")]


def _by_number(escape: re.Match[str]) -> str:
    if not escape.lastindex:
        return escape[0]
    return polib.escape(chr(7 if escape[3] else int(escape[1], 8) if escape[1] else int(escape[2], 16)))


def _damaged(file: EditableText, line: int | None) -> InputError:
    return InputError("not a valid PO entry. Check its keywords and quotes.", file.name, line)


def is_po(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    return file.suffix in PO.suffixes or _OPENING.match(file.content[:65536]) is not None


def read_po(file: DataFile, schema: Schema, options: ReadOptions) -> Table:
    """A pair for each finished message, and for the singular and the usual plural of one that has forms."""
    catalogue = Catalogue(EditableText(file.content, file.name, options.encoding, PO_DECLARATION))
    numbers = catalogue.numbers
    singular = next(form for form, own in enumerate(numbers) if 1 in own)
    plural = max(range(len(numbers)), key=lambda form: len(numbers[form]))
    pairs, skipped = [], []
    for message in catalogue.messages:
        entry = message.entry
        sources = (
            {singular: entry.msgid, plural: entry.msgid_plural} if entry.msgid_plural else {0: entry.msgid}
        )
        found = [
            (sources[form], text)
            for form, text in enumerate(message.translations)
            if form in sources and text
        ]
        if entry.fuzzy or not found:
            skipped.append(message.line)
        else:
            pairs += [(message.line, *pair) for pair in found]
    return table_of_pairs(file.name, pairs, skipped)


def table_of_pairs(name: str, pairs: list[tuple[int, str, str]], skipped: list[int]) -> Table:
    """From a line, a source and a target for each pair, and the lines of the unfinished messages."""
    if skipped:
        logger.info(
            "%s: skipped messages that are untranslated or need review (%s).", name, name_lines(skipped)
        )
    rows = [[source.strip(), target.strip()] for _, source, target in pairs]
    return Table(name, ["source", "target"], rows, [line for line, _, _ in pairs])


PO = Format(is_po, read_po, (".po", ".pot"))
