"""XML as a tree whose elements know their place in the text, so that a file can be edited in place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from seqsmith.core.errors import InputError
from seqsmith.data.formats.editable import EditableText

XML_DECLARATION = r"""\A<\?xml[^>]*?\sencoding\s*=\s*["']([\w.:-]+)"""
DEEPEST_NESTING = 200
_START_TAG = re.compile(r"""<([^\s/>]+)(?:"[^"]*"|'[^']*'|[^>"']+)*+>""")


@dataclass(slots=True, eq=False)
class Element:
    """Its start tag is `text[start:opened]`, and its end tag, if it has one, `text[closed:end]`."""

    name: str  # without a prefix, as are the names of the attributes
    prefix: str  # with its colon, or empty
    namespace: str
    attributes: dict[str, str]
    line: int
    start: int
    opened: int
    closed: int
    end: int
    content: list["Element | str"] = field(default_factory=list)

    def children(self, *names: str) -> list["Element"]:
        """All child elements, or those of its own namespace that have one of these names."""
        elements = (one for one in self.content if isinstance(one, Element))
        return [
            one for one in elements if not names or (one.name in names and one.namespace == self.namespace)
        ]

    def child(self, name: str) -> "Element | None":
        return next(iter(self.children(name)), None)

    def descendants(self) -> Iterator["Element"]:
        for child in self.children():
            yield child
            yield from child.descendants()

    @property
    def text(self) -> str:
        """All the text inside it."""
        return "".join(one if isinstance(one, str) else one.text for one in self.content)


def parse_xml(file: EditableText) -> Element:
    """The root element. Entity declarations are refused, since they can fill the memory or name files."""
    return _Builder(file).root


class _Builder:
    def __init__(self, file: EditableText) -> None:
        self._file, self._bytes = file, file.text.encode()
        self._byte = self._character = 0  # the same place, counted in both ways
        self._open = [Element("", "", "", {}, 0, 0, 0, 0, 0)]
        self._parser = parser = expat.ParserCreate("utf-8", " ")
        parser.specified_attributes = parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = lambda text: self._open[-1].content.append(text)
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        try:
            parser.Parse(self._bytes, True)
        except expat.ExpatError as error:
            cause = f"not valid XML ({expat.ErrorString(error.code)}). Mend it, or export it again."
            raise InputError(cause, file.name, error.lineno) from None
        self.root = self._open[0].children()[0]

    def _offset(self) -> int:
        byte = self._parser.CurrentByteIndex
        self._character += len(self._bytes[self._byte : byte].decode())
        self._byte = byte
        return self._character

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        line = self._parser.CurrentLineNumber
        if len(self._open) > DEEPEST_NESTING:
            cause = f"its elements are nested over {DEEPEST_NESTING} deep, as no real document's are."
            raise InputError(cause, self._file.name, line)
        tag = _START_TAG.match(self._file.text, self._offset())
        assert tag is not None
        namespace, _, name = name.rpartition(" ")
        # An attribute without a prefix wins over one of the same name from an extension.
        ranked = sorted(attributes, key=lambda key: " " not in key)
        plain = {key.rpartition(" ")[2]: attributes[key] for key in ranked}
        start, end = tag.span()
        element = Element(name, tag[1].removesuffix(name), namespace, plain, line, start, end, end, end)
        self._open[-1].content.append(element)
        self._open.append(element)

    def _end(self, name: str) -> None:
        element, text = self._open.pop(), self._file.text
        if not text.endswith("/>", 0, element.opened):
            element.closed = self._offset()
            element.end = text.index(">", element.closed) + 1

    def _refuse_entity(self, *_: object) -> None:
        cause = "it has XML entities of its own, which are never expanded. Export it again without them."
        raise InputError(cause, self._file.name, self._parser.CurrentLineNumber)
