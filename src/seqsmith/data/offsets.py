"""The offsets of annotation tools, as Python's.

A tool in a browser may count an emoji as two characters (UTF-16), a Windows line end as one, or whole
graphemes. No export says which, so the spans decide: they should give their own texts, or whole words.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import regex

from seqsmith.data.normalising import clean
from seqsmith.text.scripts import is_unspaced

CODE_POINTS, UTF16 = "code points", "UTF-16 units"
_BASIC = re.compile("[\x00-\uffff]")
# What each way of counting takes as one character, and whether one beyond U+FFFF counts twice.
_COUNTINGS = {
    CODE_POINTS: (regex.compile(r"(?s)."), False),
    UTF16: (regex.compile(r"(?s)."), True),
    "code points, and CRLF as one": (regex.compile(r"(?s)\r\n|."), False),
    "UTF-16 units, and CRLF as one": (regex.compile(r"(?s)\r\n|."), True),
    "graphemes": (regex.compile(r"\X"), False),
}
_COUNTED_VARIOUSLY = regex.compile(r"[\r\p{M}\u1100-\u11ff\u200d\U00010000-\U0010ffff]")
_IN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]{2}")
_EDGE = r"[\s\u200b\ufeff]*"
_LEADING, _TRAILING = regex.compile(_EDGE), regex.compile(f"(?r){_EDGE}")
_SPACING = re.compile(r"\s|\\[rn]")  # Label Studio escapes the line breaks in a span's text


class Mark(NamedTuple):
    """A span as an export has it, maybe with its text."""

    label: str
    start: int
    end: int
    text: str | None = None


def to_utf16(text: str) -> Callable[[int], int]:
    """From an offset in the text to the same place as JavaScript counts."""
    return lambda offset: len(text[:offset].encode("utf-16-le", "surrogatepass")) // 2


def trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """Without the spaces at both ends."""
    start = _LEADING.match(text, start, end).end()
    return start, _TRAILING.match(text, start, end).start()


def spells(text: str, mark: Mark) -> bool:
    """Whether the offsets give the span's own text, if it has one."""
    found, wanted = (_SPACING.sub("", clean(one or "")) for one in (text[mark.start : mark.end], mark.text))
    return not wanted or found == wanted


def in_code_points(
    marked: Sequence[tuple[str, Sequence[Mark]]], usual: str
) -> tuple[list[Sequence[Mark]], list[str]]:
    """Each text's spans with Python's offsets, and how they were counted.

    A text that fits several ways follows the other texts, and failing that the tool's `usual` way.
    """
    readings = [_readings(text, marks) for text, marks in marked]
    fits = [
        {way: sum(_fit(text, mark) for mark in marks) for way, marks in own.items()}
        for (text, _), own in zip(marked, readings, strict=True)
    ]
    totals: Counter[str] = Counter()
    for own in (own for own in fits if len(own) > 1):
        totals.update(own)
    ways = [max(own, key=lambda way: (own[way], totals[way], way == usual)) for own in fits]
    found = [own[way] for own, way in zip(readings, ways, strict=True)]
    return found, [
        way if own[way] != own[CODE_POINTS] else CODE_POINTS for own, way in zip(readings, ways, strict=True)
    ]


def _readings(text: str, marks: Sequence[Mark]) -> dict[str, Sequence[Mark]]:
    if not marks or not _COUNTED_VARIOUSLY.search(text):
        return {CODE_POINTS: marks}
    readings: dict[str, Sequence[Mark]] = {}
    for way in _COUNTINGS:
        places = dict(enumerate(_places(text, way)))
        beyond = len(text) + 1
        readings[way] = [
            mark._replace(start=places.get(mark.start, beyond), end=places.get(mark.end, beyond))
            for mark in marks
        ]
    return readings


def _places(text: str, way: str) -> Iterable[int]:
    """Python's offset for each of the tool's. The middle of a character is a place beyond the text."""
    unit, in_halves = _COUNTINGS[way]
    for found in unit.finditer(text):
        yield found.start()
        if in_halves and not _BASIC.match(found[0]):
            yield len(text) + 1
    yield len(text)


def _fit(text: str, mark: Mark) -> int:
    if not mark.start <= mark.end <= len(text) or not spells(text, mark):
        return -10
    return -sum(cuts_word(text, at) for at in trimmed(text, mark.start, mark.end))


def cuts_word(text: str, offset: int) -> bool:
    """Whether a place lies between two letters or digits of a script with spaces."""
    is_inner = offset > 0 and _IN_WORD.match(text, offset - 1)
    return bool(is_inner) and not (is_unspaced(text[offset - 1]) or is_unspaced(text[offset]))
