"""What the formats share: a file to read, and a text with places that are rewritten after translating."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

from seqsmith.data.formats.editable import Edit, EditableText
from seqsmith.documents.segment import Piece, Segment

ATTRIBUTE = re.compile(r"""(?<=[\s"'/])([^\s"'<>/=]++)\s*+=\s*+("[^"]*"|'[^']*'|[^\s"'>][^\s>]*)""")


@dataclass(frozen=True)
class Source:
    """A file to translate, and the user's choices for it."""

    name: str
    content: bytes
    encoding: str | None = None
    language: str | None = None  # the translation's code, such as pt-BR, for formats that state one
    most_unpacked: int | None = None  # bytes, for a format that is an archive

    def text(self, declaration: str = "") -> EditableText:
        return EditableText(self.content, self.name, self.encoding, declaration)


@dataclass(frozen=True)
class Document:
    segments: list[Segment]
    write: Callable[[], bytes]  # the file, with the translations that its segments have by then


class Template:
    """A text with places to rewrite. One place may lie within another, as a picture's `alt` in a paragraph.

    A template for a part of a document adds its segments to the list of the whole.
    """

    def __init__(self, text: str, segments: list[Segment] | None = None) -> None:
        self.text, self.segments = text, [] if segments is None else segments
        self._places: list[tuple[int, int, Callable[[], str | None]]] = []
        self._is_sorted = True

    def segment(self, pieces: Iterable[Piece], flows: bool = False) -> Segment:
        """A new segment to translate."""
        segment = Segment(pieces, flows)
        if segment.source:
            self.segments.append(segment)
        return segment

    def rewrite(self, start: int, end: int, write: Callable[[], str | None]) -> None:
        """After translating, `write` gives what stands here instead, or None to leave the place as it is."""
        self._places.append((start, end, write))
        self._is_sorted = False

    def translate(
        self, start: int, end: int, pieces: Iterable[Piece], write: Callable[[list[Piece]], str]
    ) -> None:
        """Rewrite a place with the translation of one segment, whose text flows."""
        if (segment := self.segment(pieces, flows=True)).source:
            self.rewrite(start, end, lambda: write(segment.result()) if segment.is_changed else None)

    def set_attribute(self, start: int, end: int, name: str, value: str) -> None:
        """Give the start tag at this place an attribute, in place of any that it has of that name."""
        for found in ATTRIBUTE.finditer(self.text, start, end):
            if found[1] == name:
                return self.rewrite(*found.span(2), lambda: f'"{value}"')
        close = end - 1 - self.text.endswith("/>", 0, end)
        return self.rewrite(close, close, lambda: f' {name}="{value}"')

    def later(self, start: int, end: int) -> Callable[[], str]:
        """The markup of a tag that stands here, and may hold places of its own."""
        return partial(self.written, start, end)

    def written(self, start: int = 0, end: int | None = None) -> str:
        """The text, or a part of it, with its places rewritten."""
        end, parts = len(self.text) if end is None else end, []
        for place, after, new in self._edits(start, end):
            parts += [self.text[start:place], new]
            start = after
        return "".join([*parts, self.text[start:end]])

    def document(self, file: EditableText, has_references: bool = False) -> Document:
        """For the template of a whole file."""
        return Document(self.segments, lambda: file.edited(self._edits(0, len(self.text)), has_references))

    def _edits(self, start: int, end: int) -> Iterator[Edit]:
        if not self._is_sorted:  # an insertion first, and an outer place before those within it
            self._places.sort(key=lambda place: (place[0], place[1] > place[0], -place[1]))
            self._is_sorted = True
        for at in range(bisect_left(self._places, start, key=itemgetter(0)), len(self._places)):
            place, after, write = self._places[at]
            if place > end:
                break
            if place >= start and after <= end and (new := write()) is not None:
                yield place, after, new
                start = after


def with_attributes(tag: str, values: dict[str, str]) -> str:
    """A start tag with these attributes set."""
    template = Template(tag)
    for name, value in values.items():
        template.set_attribute(0, len(tag), name, value)
    return template.written()
