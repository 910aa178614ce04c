"""XLIFF 1.2 and 2. Units without a translation get one that is marked for review, and all others stay."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from xml.sax.saxutils import escape

from seqsmith.core.notices import logger
from seqsmith.data.formats.xliff import NEEDS_REVIEW, WRAPPERS, Unit, parse_xliff
from seqsmith.data.formats.xml_tree import XML_DECLARATION, Element
from seqsmith.documents.document import Document, Source, Template, with_attributes
from seqsmith.documents.messages import MessageSyntax, review_note
from seqsmith.documents.segment import Piece, Segment, Tag, written

_OPENERS, _CLOSERS = ("bx", "bpt", "sc", "sm"), ("ex", "ept", "ec", "em")
_TARGET_STATE = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}  # XLIFF 1.2
_SEGMENT_STATE = {"state": "translated", "subState": NEEDS_REVIEW}  # XLIFF 2
_SENTENCE = "sentence"  # the name of the tags around a segment of XLIFF 1.2
_escape = partial(escape, entities={"\r": "&#13;"})


def read(source: Source) -> Document:
    file = source.text(XML_DECLARATION)
    template, (root, units) = Template(file.text), parse_xliff(file)
    unfinished = [
        unit
        for unit in units
        if unit.translates and not unit.is_translated and (unit.source.text or unit.source.children())
    ]
    for holder, group in groupby(unfinished, lambda one: one.parent if _is_version_2(one) else one.element):
        _add_note(template, holder, [segment for unit in group for segment in _add_target(template, unit)])
    language = source.language
    if unfinished and _is_version_2(unfinished[0]) and "trgLang" not in root.attributes:
        if not language:
            logger.warning('%s: its target language is written as "und". Name it with --language.', file.name)
        template.set_attribute(root.start, root.opened, "trgLang", language or "und")
    for part in root.children("file") if language else ():
        if "source-language" in part.attributes and "target-language" not in part.attributes:
            template.set_attribute(part.start, part.opened, "target-language", str(language))
    return template.document(file, has_references=True)


def _escape_text(text: str) -> str:
    return _escape(MessageSyntax().escape(text))


def _is_version_2(unit: Unit) -> bool:
    return unit.element.name == "segment"


def _add_target(template: Template, unit: Unit) -> list[Segment]:
    text, element, target = template.text, unit.element, unit.target
    source = element.child("seg-source") or unit.source
    stretches: list[list[Piece]] = [[]]
    for piece in _pieces(text, unit, source):
        if isinstance(piece, Tag) and piece.name == _SENTENCE and piece.side == "open":
            stretches.append([])
        stretches[-1].append(piece)
    segments = [template.segment(stretch) for stretch in stretches]

    def write() -> str | None:
        if not all(segment.is_done for segment in segments):
            return None
        tag = text[target.start : target.opened] if target else f"<{source.prefix}target>"
        attributes = {} if _is_version_2(unit) else dict(_TARGET_STATE)
        if "space" in unit.source.attributes and not target:
            attributes["xml:space"] = unit.source.attributes["space"]
        content = "".join(written(segment.result(), _escape_text) for segment in segments)
        opening = with_attributes(re.sub(r"\s*/>$", ">", tag), attributes)
        indent = "" if target else _indent(text, source)
        return f"{indent}{opening}{content}</{(target or source).prefix}target>"

    def mark() -> str | None:
        is_done = all(segment.is_done for segment in segments)
        state = _SEGMENT_STATE if _is_version_2(unit) else {"approved": "no"}
        return with_attributes(text[element.start : element.opened], state) if is_done else None

    start, end = (target.start, target.end) if target else (source.end, source.end)
    template.rewrite(start, end, write)
    if _is_version_2(unit) or "approved" in element.attributes:
        template.rewrite(element.start, element.opened, mark)
    return segments


def _pieces(text: str, unit: Unit, element: Element) -> Iterator[Piece]:
    for one in element.content:
        if isinstance(one, Element):
            yield from _inline(text, unit, one)
        else:
            for piece in MessageSyntax().pieces(unit.unindented(one)):
                yield piece if isinstance(piece, str) else replace(piece, markup=_escape(piece.written()))


def _inline(text: str, unit: Unit, element: Element) -> Iterator[Piece]:
    given, name = element.attributes, element.name
    is_protected = given.get("translate") == "no" or given.get("mtype") == "protected"
    markup, ordered = text[element.start : element.end], given.get("canReorder", "yes") != "yes"
    if name in WRAPPERS and element.content and not is_protected:
        name = _SENTENCE if given.get("mtype") == "seg" else name
        yield Tag(text[element.start : element.opened], "open", name, ordered=ordered)
        yield from _pieces(text, unit, element)
        yield Tag(text[element.closed : element.end], "close", name)
    elif name in _OPENERS + _CLOSERS:
        link = given.get("startRef") or given.get("rid") or given.get("id", "")
        yield Tag(markup, "open" if name in _OPENERS else "close", f"#{link}", ordered=ordered)
    else:
        yield Tag(markup, is_word=name not in ("it", "cp") and given.get("ctype") != "lb", ordered=ordered)


def _add_note(template: Template, unit: Element, segments: list[Segment]) -> None:
    """The confidence, where the schema of each version wants a unit's notes."""
    prefix, notes = unit.prefix, unit.child("notes")
    author = "from" if unit.name == "trans-unit" else "category"
    note = f'<{prefix}note {author}="seqsmith">{{}}</{prefix}note>'
    if unit.name == "trans-unit":
        neighbour = unit.children("source", "seg-source", "target")[-1]
        place, form = neighbour.end, "{indent}" + note
    elif notes and notes.children():
        neighbour = notes.children()[-1]
        place, form = neighbour.end, "{indent}" + note
    else:
        neighbour = unit.children("originalData", "segment", "ignorable")[0]
        form = f"<{prefix}notes>{note}</{prefix}notes>{{indent}}"
        place = neighbour.start

    def write() -> str | None:
        text = review_note(segment.confidence for segment in segments)
        return text and form.format(text, indent=_indent(template.text, neighbour))

    template.rewrite(place, place, write)


def _indent(text: str, element: Element) -> str:
    """The line break and indentation before an element that starts its line."""
    start = element.start
    while start and text[start - 1] in " \t":
        start -= 1
    return text[start - 1 : element.start] if text[start - 1] == "\n" else ""
