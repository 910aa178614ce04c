"""The form in which models see text, and the way back from it to the text as the user wrote it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

BOM = "\ufeff"
CR_BEFORE_LF = re.compile(r"(?<!\r)\r++(?=\n|\Z)")  # a file converted twice has two
_SURROGATE = re.compile("[\ud800-\udfff]")

Span = tuple[int, int]


def clean(text: str) -> str:
    """In NFC, with `\\n` line ends, and without a byte-order mark or final line ends."""
    if "\r" in text:
        text = CR_BEFORE_LF.sub("", text)
    text = text.rstrip("\n")
    return text if text.isascii() else unicodedata.normalize("NFC", encodable(text.lstrip(BOM)))


def encodable(text: str) -> str:
    """With U+FFFD for each lone surrogate, which no output could hold."""
    return _SURROGATE.sub("\ufffd", text)


def written_forms(texts: Iterable[str], originals: Iterable[str]) -> dict[str, str]:
    """From normalised texts to their originals, where these differ."""
    pairs = zip(texts, originals, strict=True)
    return {text: original for text, original in pairs if original != text and clean(original) == text}


def map_texts(function: Any, cell: Any) -> Any:
    """Apply `function` to a text, or to each text of a list. Other values stay."""
    if isinstance(cell, str):
        return function(cell)
    return [map_texts(function, item) for item in cell] if type(cell) is list else cell


def clean_texts(cell: Any) -> Any:
    """As `map_texts` with `clean`. A list of plain words is checked all at once."""
    if type(cell) is list and set(map(type, cell)) == {str}:
        joined = "".join(cell)
        if joined.isascii() and "\n" not in joined and "\r" not in joined:
            return cell
    return map_texts(clean, cell)


def original_spans(original: str, spans: Iterable[Iterable[int]]) -> list[Span]:
    """Where these `(start, end)` spans of `clean(original)` lie in `original`.

    Spans that do not overlap stay so: a character that normalising splits goes to the span of its first part.
    """
    if clean(original) == original:
        return [(start, end) for start, end in spans]
    places = list(_places(encodable(original)))
    starts = [start for start, _ in places] + [places[-1][1] if places else 0]
    return [(starts[start], places[end - 1][1] if end > start else starts[start]) for start, end in spans]


def _places(text: str) -> Iterator[Span]:
    """For each character of `clean(text)`, the part of `text` that it stands for."""
    dropped = {at for run in CR_BEFORE_LF.finditer(text) for at in range(*run.span())}
    first, last = len(text) - len(text.lstrip(BOM)), len(text.rstrip("\r\n"))
    start = first
    for at in range(first, last + 1):
        if start < at and (at == last or _stands_apart(text, start, at)):
            if start not in dropped:
                yield from _places_in_piece(text[start:at], start)
            start = at


def _stands_apart(text: str, start: int, at: int) -> bool:
    """Whether the character `at` is normalised without regard to those from `start` up to it."""
    if text[at].isascii():
        return True
    if unicodedata.combining(unicodedata.normalize("NFD", text[at])[0]):
        return False
    before, own, both = (
        unicodedata.normalize("NFC", part) for part in (text[start:at], text[at], text[start : at + 1])
    )
    return both == before + own


def _places_in_piece(piece: str, offset: int) -> Iterator[Span]:
    normal, end = unicodedata.normalize("NFC", piece), offset + len(piece)
    for at, character in enumerate(normal):
        if piece[at : at + 1] != character:
            yield offset + at, end
            yield from [(end, end)] * (len(normal) - at - 1)
            return
        yield offset + at, offset + at + 1
