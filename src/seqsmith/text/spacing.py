"""Tokenising and truecasing for word-based models, and undoing both as the training text would."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Self

import regex

from seqsmith.text.scripts import UNSPACED, Casing

# A mark's two sides, as in "￭␣" for a comma. No other token both starts and ends with one of these.
GLUED, SPACED = "￭", "␣"
_FREE = SPACED + SPACED
_ENTITY = re.compile(r"&#?\w+;")
_REMEMBERED_TOKENS = 2**16


@cache
def _ranges(pattern: str) -> str:
    """The characters that a `regex` class matches, for a class of `re`, which is several times faster."""
    runs = regex.findall(f"(?:{pattern})+", "".join(map(chr, range(0x40000))), regex.V1)
    return "".join(f"{run[0]}-{run[-1]}" for run in runs)


@cache
def _token_pattern(letters: str) -> re.Pattern[str]:
    """Spaces, then a word or a mark. A mark is any other character, or one of these `letters`."""
    combining = "[" + _ranges(r"\p{M}") + "\u200c\u200d]"
    letter = rf"[^\W{letters}]"
    word = rf"{letter}+(?:{combining}+{letter}*|(?<=\d)[.,:]\d{letter}*)*"
    return re.compile(f"(?<! )( *+)(?:({word})|([^ ]{combining}*))")


def looks_tokenized(texts: Iterable[str]) -> bool:
    """Whether closing punctuation mostly stands alone. Moses' escapes, such as `&apos;`, count as letters."""
    alone = Counter(
        not any(map(str.isalnum, word))
        for text in texts
        for word in _ENTITY.sub("x", text).split()
        if unicodedata.category(word[-1]) in ("Po", "Pe", "Pf")
    )
    return alone[True] > 2 * alone[False]


class Spacing:
    """A reversible tokenizer: `join(split(text))` is the text, with single spaces between its words.

    Each mark has a habit of touching its neighbours or not. Where it keeps the habit, its token is the bare
    mark; elsewhere the token spells both sides out, as in `␣"￭`. Without `habits`, only spaces separate.

    Each letter of an unspaced script is a mark too; but Tibetan marks its syllables, which serve better.
    `letters` are their ranges. A model stores them, since its tokens must not change with Unicode's version.
    """

    def __init__(self, habits: Mapping[str, str] | None, letters: str | None = None) -> None:
        self.habits, self.letters = habits, letters or _ranges(rf"[{UNSPACED}--\p{{Tibetan}}]")
        self._read = lru_cache(_REMEMBERED_TOKENS)(self._parse)

    @classmethod
    def learn(cls, texts: Iterable[str]) -> Self:
        before: Counter[str] = Counter()  # how much more often glued than spaced
        after: Counter[str] = Counter()
        letters = cls(None).letters
        for text in texts:
            previous = None
            for spaces, _, mark in _token_pattern(letters).findall(text):
                if previous is not None:
                    after[previous] += -1 if spaces else 1 if not mark else 0
                    before[mark] += -1 if spaces else 1
                previous = mark
            after[previous or ""] -= 1  # a text's last mark would have a space before the next text
        habits = {
            mark: "".join(GLUED if side[mark] > 0 else SPACED for side in (before, after))
            for mark in sorted({*before, *after} - {""})
        }
        for mark in habits:
            if re.match(f"[{letters}]", mark) and before[mark] >= 0:
                habits[mark] = GLUED + GLUED
        return cls({mark: habit for mark, habit in habits.items() if habit != _FREE})

    def split(self, text: str) -> list[str]:
        if self.habits is None:
            return [word for word in text.split(" ") if word]
        found = _token_pattern(self.letters).findall(text)
        tokens = [word for _, word, _ in found]
        held = -1  # the last token that the mark before it already holds on to
        for index, (spaces, _, mark) in enumerate(found):
            if not mark:
                continue
            habit = self.habits.get(mark, _FREE)
            before, after = habit[0], habit[1]
            if index and held != index:
                before = SPACED if spaces else GLUED
            if index + 1 < len(found):
                next_spaces, next_word, _ = found[index + 1]
                if next_spaces or next_word:
                    after = SPACED if next_spaces else GLUED
                elif before != habit[0]:
                    after = SPACED  # as a closing quote is elsewhere; the next mark holds on to it
            if after == GLUED:
                held = index + 1
            tokens[index] = mark if before + after == habit else before + mark + after
        return tokens

    def join(self, tokens: Iterable[str]) -> str:
        pieces = []
        held = True
        for token in tokens:
            text, (before, after) = self._read(token)
            pieces.append(text if held or before == GLUED else " " + text)
            held = after == GLUED
        return "".join(pieces)

    def bare(self, token: str) -> str:
        """Without any spacing spelled out."""
        return self._read(token)[0]

    def adopt(self, token: str, other: "Spacing") -> str:
        """A token of `other` as one of this tokenizer. A mark that has no habit here keeps its spacing."""
        text, sides = other._read(token)
        if self.habits is None or sides == _FREE or (text == token and text in self.habits):
            return text
        return text if self.habits.get(text) == sides else sides[0] + text + sides[1]

    def _parse(self, token: str) -> tuple[str, Sequence[str]]:
        if self.habits is None:
            return token, _FREE
        if len(token) > 2 and token[0] in (GLUED, SPACED) and token[-1] in (GLUED, SPACED):
            return token[1:-1], token[0] + token[-1]
        return token, self.habits.get(token, _FREE)


def _first_word(tokens: Sequence[str]) -> int | None:
    """Quotes and brackets may come before it. The name in `<b>`, `#tag` or `@user` keeps its case."""
    first = next((index for index, token in enumerate(tokens) if token[0].isalnum()), None)
    return None if first and set(tokens[first - 1]) & set("</#@") else first


class Truecaser:
    """`names` are the words that keep their capital inside a sentence. Without them, nothing changes."""

    def __init__(self, names: Iterable[str] | None, casing: Casing) -> None:
        self.names = None if names is None else frozenset(names)
        self.casing = casing

    @classmethod
    def learn(cls, sentences: Iterable[Sequence[str]], casing: Casing) -> Self:
        """Text whose sentences do not usually start with a capital is left as it is."""
        inside: Counter[str] = Counter()
        capitals = 0
        for tokens in sentences:
            if (first := _first_word(tokens)) is not None:
                capitals += 1 if tokens[first][0].istitle() else -2 if tokens[first][0].islower() else 0
                inside.update(tokens[first + 1 :])
        if capitals <= 0:
            return cls(None, casing)
        capitalised = (word for word in inside if word[0].istitle())
        return cls((word for word in capitalised if inside[word] > inside[casing.decapitalise(word)]), casing)

    def lower(self, tokens: list[str]) -> list[str]:
        first = None if self.names is None else _first_word(tokens)
        if first is None or tokens[first] in (self.names or ()):
            return tokens
        lowered = self.casing.decapitalise(tokens[first])
        if lowered[1:] != lowered[1:].lower() or self.casing.capitalise(lowered) != tokens[first]:
            return tokens  # an acronym, or a capital that could not be restored
        return [*tokens[:first], lowered, *tokens[first + 1 :]]

    def restore(self, tokens: list[str]) -> list[str]:
        first = None if self.names is None else _first_word(tokens)
        if first is None or tokens[first][1:] != tokens[first][1:].lower():  # such as iPhone
            return tokens
        return [*tokens[:first], self.casing.capitalise(tokens[first]), *tokens[first + 1 :]]
