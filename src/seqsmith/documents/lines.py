"""Joining the lines of a paragraph, and breaking its translation into lines again."""

import re
from collections.abc import Iterable, Iterator, Sequence

import regex
from rich.cells import cell_len

from seqsmith.text.scripts import graphemes, is_unspaced

_SENTENCE_END = regex.compile(r"""[\p{Sentence_Terminal}…:;][\p{Pe}\p{Pf}\p{Pi}"'*_\s]*$""", regex.REVERSE)
_LEADING = "(（「『“เแโใไ"  # opening marks and Thai vowels, which go with the next letter
_WIDE_MARKS = "。、，．！？：；）」』"


def ends_sentence(text: str) -> bool:
    return _SENTENCE_END.match(text) is not None


def joint(before: str, after: str) -> str:
    """What stands for the line break between two texts: a space, unless it breaks a word or Chinese."""
    last, first = before[-1:], after[:1]
    is_hyphenated = last == "-" and before[-2:-1].isalpha() and first.isalpha()
    has_no_spaces = all(letter and (is_unspaced(letter) or letter in _WIDE_MARKS) for letter in (last, first))
    return "" if is_hyphenated or has_no_spaces else " "


def unbreakable(text: str) -> Iterator[str]:
    """The parts between which a line may break, each with the spaces that follow it."""
    for word in re.findall(r"[^ ]+ *| +", text):
        part = ""
        for letter in [word] if word.isascii() else graphemes(word):
            if part and is_unspaced(letter[0]) and part[-1] not in _LEADING:
                yield part
                part = ""
            part += letter
        yield part


def wrapped(parts: Iterable[str], width: int) -> list[str]:
    """Lines of at most `width` columns, but for a part that is wider."""
    lines, used = [""], 0
    for part in parts:
        if lines[-1] and used + cell_len(part.rstrip(" ")) > width:
            lines[-1], used = lines[-1].rstrip(" "), 0
            lines.append("")
        lines[-1] += part
        used = cell_len(part.rpartition("\n")[2]) + (0 if "\n" in part else used)
    return lines


def cuts(sizes: Sequence[int], bonuses: Sequence[float], weights: Sequence[int]) -> list[int]:
    """Where to cut parts of these sizes into shares in proportion to `weights`, as offsets from 0 to all.

    Each share gets a part, as long as there are some. A cut after a part with a bonus may be so much further
    from its ideal place.
    """
    ends, offsets = [0], [0]
    for size in sizes:
        ends.append(ends[-1] + size)
    for share in range(1, len(weights)):
        ideal = ends[-1] * sum(weights[:share]) / sum(weights)
        first = min(offsets[-1] + 1, len(sizes))
        allowed = range(first, max(first, len(sizes) - len(weights) + share) + 1)
        offsets.append(min(allowed, key=lambda at: abs(ends[at] - ideal) - bonuses[at - 1]))
    return [*offsets, len(sizes)]
