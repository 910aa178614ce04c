"""How segmented text marks its words: by spaces, zero-width spaces or bars, and any spaces within words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from seqsmith.core.errors import InputError
from seqsmith.text.scripts import written_without_spaces

ZERO_WIDTH_SPACE = "\u200b"
_BARS = "|｜¦\u1361"  # and the Ethiopic wordspace
_JOINED = re.compile(r"(?<=[^\W_])_(?=[^\W_])")
_VISIBLE = re.compile(r"[^\s\u200b\ufeff]")
_FEWEST_JOINED = 0.05  # the share of words such as bệnh_viện that shows a convention


class Notation(NamedTuple):
    """One way to write segmented text."""

    separator: str = " "  # between words that touch
    space: str = " "  # between words that have a space between them
    joiner: str | None = None  # stands for a space within a word; None if every space parts words

    @classmethod
    def of(cls, lines: Sequence[str], given: str | None = None, origin: str | None = None) -> Self:
        """The notation of these lines. Each character of `given`, and no other, separates words."""
        if given is not None:
            mark = given.strip()[:1] or " "
            return cls(mark, " ") if " " in given else cls(mark, mark, " ")
        text = "\n".join(lines)
        filled = [line.strip() for line in lines if line.strip()]
        for bar in _BARS:
            is_throughout = 2 * sum(bar in line.strip(bar) for line in filled) > len(filled)
            if is_throughout and (notation := cls._with_bars(text, bar, origin)):
                return notation
        if text.count(ZERO_WIDTH_SPACE) > text.count(" ") / 10:
            return cls(ZERO_WIDTH_SPACE)
        return cls(joiner="_" if are_joined(text.split()) else None)

    @classmethod
    def _with_bars(cls, text: str, bar: str, origin: str | None) -> Self | None:
        """None if the bars are punctuation, as they are where they stand for the danda."""
        inner = "\n".join(line.strip().strip(bar) for line in text.replace(f"{bar} {bar}", bar).split("\n"))
        forms = Counter(re.findall(f" ?[{bar}] ?", inner))
        ((usual, count),) = forms.most_common(1) or [(bar, 0)]
        spaces = len(re.findall(rf"[^\s{bar}] +(?=[^\s{bar}])", inner))
        if usual != bar:
            return cls(usual, usual, " ") if count > spaces else None
        if f"{bar} {bar}" in text:
            return cls(bar, f"{bar} {bar}", " ")
        if spaces and not written_without_spaces(text.split("\n")):
            remedy = (
                f"Give --word-separator '{bar}' if they lie within words, or '{bar} ' if they part words too."
            )
            raise InputError(f"it has bars between its words, and spaces as well. {remedy}", origin)
        return cls(bar)

    def split(self, line: str, given: str | None = None) -> list[str]:
        """The words of a line. Those with a space within them get a plain one."""
        marks = re.escape((given or self.separator.strip() + ZERO_WIDTH_SPACE).replace(" ", ""))
        words = re.split(f"[{marks}]" if self.joiner == " " else rf"[\s{marks}]", line)
        return self.spaced(words)

    def spaced(self, words: Iterable[str]) -> list[str]:
        """The words that are not blank, with plain spaces within them."""
        if self.joiner == "_":
            words = (_JOINED.sub(" ", word) for word in words)
        return [" ".join(word.split()) for word in words if _VISIBLE.search(word)]

    def write(self, text: str, offsets: Sequence[tuple[int, int]]) -> str:
        """The words at these places of a text."""
        pieces, done = [], None
        for start, end in offsets:
            if done is not None:
                pieces.append(self.space if any(map(str.isspace, text[done:start])) else self.separator)
            pieces.append((self.joiner or " ").join(text[start:end].split()))
            done = end
        return "".join(pieces)


def are_joined(words: Sequence[str]) -> bool:
    """Whether underscores stand for the spaces within words, as is usual for Vietnamese."""
    return sum("_" in word and bool(_JOINED.search(word)) for word in words) > _FEWEST_JOINED * len(words)


def closed_up(words: Sequence[str]) -> str:
    """A line with spaces between the words and nowhere else, as the scores of words take it."""
    return " ".join("".join(word.split()) for word in words)
