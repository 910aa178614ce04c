"""XLIFF 1.2 and 2, as units to translate and as pairs to train on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from seqsmith.core.errors import InputError
from seqsmith.data.formats.editable import EditableText
from seqsmith.data.formats.po import table_of_pairs
from seqsmith.data.formats.xml_tree import XML_DECLARATION, Element, parse_xml
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Schema
from seqsmith.data.table import Table

NEEDS_REVIEW = "seqsmith:needs-review"  # the subState of a new translation, since XLIFF 2 has no such state
WRAPPERS = ("g", "pc", "mrk")  # the inline elements whose content is text, not code
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*<(?:\w+:)?xliff[\s>]")
_INDENTED_BREAK = re.compile(r"[ \t]*+\n[ \t]\s*+")


@dataclass(frozen=True)
class Unit:
    """A source with its target: a `trans-unit` of XLIFF 1.2, or a `segment` of XLIFF 2."""

    element: Element
    parent: Element
    source: Element
    target: Element | None
    translates: bool
    keeps_space: bool

    @property
    def state(self) -> str:
        holder = self.element if self.element.name == "segment" else self.target
        return holder.attributes.get("state", "") if holder else ""

    @property
    def is_translated(self) -> bool:
        """Some tools fill a new unit's target with its source."""
        if self.target is None:
            return False
        if not self.target.text.strip():
            return any(one.name not in WRAPPERS for one in self.target.descendants())
        return (
            self.state not in ("new", "needs-translation", "initial") or self.target.text != self.source.text
        )

    @property
    def needs_review(self) -> bool:
        is_new = self.state == "translated" and self.element.attributes.get("subState") == NEEDS_REVIEW
        return is_new or self.state.startswith(("new", "needs-", "initial"))

    def unindented(self, text: str) -> str:
        """Without the line breaks that only lay out the XML."""
        return text if self.keeps_space else _INDENTED_BREAK.sub(" ", text)


def parse_xliff(file: EditableText) -> tuple[Element, list[Unit]]:
    """The root element, and the units in order."""
    root = parse_xml(file)
    if root.name != "xliff":
        raise InputError(
            f"this is not XLIFF: it starts with <{root.name}>, not <xliff>.", file.name, root.line
        )
    return root, list(_units(file, root, {}))


def _units(file: EditableText, parent: Element, inherited: dict[str, str]) -> Iterator[Unit]:
    for element in parent.children("file", "body", "group", "bin-unit", "unit", "trans-unit", "segment"):
        attributes = inherited | parent.attributes | element.attributes
        if element.name not in ("trans-unit", "segment"):
            yield from _units(file, element, attributes)
        elif source := element.child("source"):
            keeps_space = (attributes | source.attributes).get("space") == "preserve"
            translates = attributes.get("translate") != "no"
            yield Unit(element, parent, source, element.child("target"), translates, keeps_space)
        else:
            raise InputError(f"this <{element.name}> has no <source>. Add it.", file.name, element.line)


def is_xliff(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    return file.suffix in XLIFF.suffixes or _OPENING.match(file.content[:4096]) is not None


def read_xliff(file: DataFile, schema: Schema, options: ReadOptions) -> Table:
    """A pair for each finished unit."""
    pairs, skipped = [], []
    for unit in parse_xliff(EditableText(file.content, file.name, options.encoding, XML_DECLARATION))[1]:
        if unit.target and unit.translates and unit.is_translated and not unit.needs_review:
            numbers: dict[str, int] = {}
            source, target = (unit.unindented(_plain(side, numbers)) for side in (unit.source, unit.target))
            pairs.append((unit.element.line, source, target))
        elif unit.translates:
            skipped.append(unit.element.line)
    return table_of_pairs(file.name, pairs, skipped)


def _plain(element: Element, numbers: dict[str, int]) -> str:
    """Inline codes keep their text, as in TMX. A placeholder without any is `<x1/>` on both sides."""
    parts = []
    for one in element.content:
        if isinstance(one, str):
            parts.append(one)
        elif one.name in ("x", "ph") and not one.text:
            parts.append(f"<x{numbers.setdefault(one.attributes.get('id', ''), len(numbers) + 1)}/>")
        else:
            parts.append(_plain(one, numbers))
    return "".join(parts)


XLIFF = Format(is_xliff, read_xliff, (".xliff", ".xlf", ".sdlxliff", ".mqxliff", ".mxliff"))
