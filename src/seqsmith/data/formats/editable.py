"""A file's text in a form that can be edited and written back with its encoding and line ends."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate

from seqsmith.core.notices import logger
from seqsmith.data.io import decode_exactly

Edit = tuple[int, int, str]  # a start, an end, and what stands between them instead
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE_END = re.compile(r"\r\r\n|\r\n?|\n")


class EditableText:
    """`text` has `\\n` line ends and no byte-order mark.

    `declaration` finds, as its first group, the name by which a file of this format states its encoding. A
    byte-order mark and `encoding` overrule that name.
    """

    def __init__(self, content: bytes, name: str, encoding: str | None, declaration: str = "") -> None:
        self.name, self._declaration = name, declaration
        self._mark = next(filter(content.startswith, _MARKS), b"")
        encoding = encoding or _declared(content, declaration)
        self._original = "".join(decode_exactly([content], name, encoding))
        if (codec := codecs.lookup(encoding or "utf-8").name).startswith("utf-32"):
            self._mark = b""  # the codec writes its own
        self._codec = _MARKS.get(self._mark) or {"utf-16": "utf-16-le", "utf-8-sig": "utf-8"}.get(
            codec, codec
        )
        first_end = _LINE_END.search(self._original)
        self._line_end = first_end[0] if first_end else "\n"
        self.text = _LINE_END.sub("\n", self._original) if "\r" in self._original else self._original

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def line_ends(self) -> list[int]:
        """Where in `text` each line of a data file ends. In one that has `\\n`, a lone `\\r` is text."""
        ends = zip(re.finditer("\n", self.text), _LINE_END.findall(self._original), strict=True)
        has_lf = "\n" in self._original
        return [*(found.end() for found, written in ends if written != "\r" or not has_lf), len(self.text)]

    def edited(self, edits: Iterable[Edit], has_references: bool = False) -> bytes:
        """The file with these edits of `text`, which are in order and do not overlap.

        A letter that the file's encoding lacks becomes a character reference if the format has those, and
        otherwise the whole file becomes UTF-8.
        """
        breaks = [found.start() for found in re.finditer("\n", self.text)]
        shifts = [0, *accumulate(len(end) - 1 for end in _LINE_END.findall(self._original))]
        parts, done = [], 0
        for start, end, new in edits:
            parts.append(self._original[done : start + shifts[bisect_left(breaks, start)]])
            parts.append(new.replace("\n", self._line_end))
            done = end + shifts[bisect_left(breaks, end)]
        text = "".join([*parts, self._original[done:]])
        with suppress(UnicodeEncodeError):
            return self._mark + text.encode(self._codec, "xmlcharrefreplace" if has_references else "strict")
        logger.info(
            "%s: the translation is written as UTF-8, since %s lacks letters.", self.name, self._codec
        )
        if self._declaration and (found := re.search(self._declaration, text)):
            text = f"{text[: found.start(1)]}UTF-8{text[found.end(1) :]}"
        return text.encode()


def _declared(content: bytes, declaration: str) -> str | None:
    found = re.search(declaration.encode(), content) if declaration else None
    # A name that can be read as ASCII is not in UTF-16, whatever it says.
    return None if not found or found[1].lower().startswith(b"utf") else found[1].decode()
