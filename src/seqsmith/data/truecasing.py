"""Taking away the capital that a word has only because it comes first, and giving it back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self


def _first_word(tokens: Sequence[str]) -> int | None:
    """Quotes and brackets may come before it. The name in `<b>`, `#tag` or `@user` keeps its case."""
    first = next((index for index, token in enumerate(tokens) if token[0].isalnum()), None)
    return None if first and set(tokens[first - 1]) & set("</#@") else first


def _lowered(word: str) -> str:
    return word[0].lower() + word[1:]


class Truecaser:
    """`names` are the words that keep their capital inside a sentence. Without them, nothing changes."""

    def __init__(self, names: Iterable[str] | None) -> None:
        self.names = None if names is None else frozenset(names)

    @classmethod
    def learn(cls, sentences: Iterable[Sequence[str]]) -> Self:
        """Text whose sentences do not usually start with a capital is left as it is."""
        inside: Counter[str] = Counter()
        capitals = 0
        for tokens in sentences:
            if (first := _first_word(tokens)) is not None:
                capitals += 1 if tokens[first][0].istitle() else -2 if tokens[first][0].islower() else 0
                inside.update(tokens[first + 1 :])
        if capitals <= 0:
            return cls(None)
        return cls(
            word for word, count in inside.items() if word[0].istitle() and count > inside[_lowered(word)]
        )

    def lower(self, tokens: list[str]) -> list[str]:
        first = None if self.names is None else _first_word(tokens)
        if first is None or tokens[first] in (self.names or ()):
            return tokens
        word = tokens[first]
        if word[1:] != word[1:].lower() or _lowered(word)[0].title() + _lowered(word)[1:] != word:
            return tokens  # an acronym, or a capital that could not be restored
        return [*tokens[:first], _lowered(word), *tokens[first + 1 :]]

    def restore(self, tokens: list[str]) -> list[str]:
        first = None if self.names is None else _first_word(tokens)
        if first is None or tokens[first][1:] != tokens[first][1:].lower():  # such as iPhone
            return tokens
        word = tokens[first]
        return [*tokens[:first], word[0].title() + word[1:], *tokens[first + 1 :]]
