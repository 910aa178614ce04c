"""A treebank's multiword tokens: several words that are written as one, such as `don't` or Spanish `del`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

from seqsmith.text.lexicon import Sentence, distinct_sentences, fold, hashed
from seqsmith.text.scripts import is_unspaced


@dataclass(frozen=True)
class MultiwordTokens:
    """`Contractions` and the clitics of `WordSplitter` cut the tokens that their words spell."""

    expansions: dict[str, list[str]] = field(default_factory=dict)  # the words of the others, by their hash
    endings: Sequence[str] = ()  # hashes of the words that mostly end a token, such as 's
    joins_letters: bool = False  # whether any token is cut between two letters

    @classmethod
    def learn(cls, sentences: Sequence[Sentence], ranges: Iterable[tuple[str, Sentence]]) -> Self:
        """`ranges` are the form and the words of each multiword token in the sentences."""
        found = Counter((fold(form), tuple(part.lower() for part in parts)) for form, parts in ranges)
        if not found:
            return cls()
        words = Counter(map(fold, chain.from_iterable(sentences)))
        # A word that only one sentence has may be private.
        spread = Counter(chain.from_iterable(set(map(fold, own)) for own in distinct_sentences(sentences)))
        expansions, endings, joins_letters = dict[str, list[str]](), Counter[str](), False
        for (form, parts), count in found.most_common()[::-1]:
            if fold("".join(parts)) == form:
                endings[fold(parts[-1])] += count
                joins_letters |= (parts[0][-1] + parts[1][0]).isalpha()
                expansions.pop(hashed(form), None)
            elif count > words[form] and all(spread[fold(part)] > 1 for part in parts):
                expansions[hashed(form)] = list(parts)
        usual = [hashed(word) for word, count in endings.items() if 2 * count > words[word]]
        return cls(expansions, sorted(usual), joins_letters)

    def continuing(self, earlier: Self) -> Self:
        """The earlier ones, with what is new in these."""
        endings = sorted({*earlier.endings, *self.endings})
        return type(self)(
            self.expansions | earlier.expansions, endings, self.joins_letters or earlier.joins_letters
        )

    def expand(self, token: str) -> list[str]:
        """The words of a token, with its capitals."""
        if not (parts := self.expansions.get(hashed(fold(token)))):
            return [token]
        if token.isupper() and len(token) > 1:
            return [part.upper() for part in parts]
        return [parts[0].capitalize(), *parts[1:]] if token[0].isupper() else parts

    def are_one(self, word: str, following: str) -> bool:
        """Whether two words with no space between them are parts of one token."""
        if (word[-1] + following[0]).isalpha():
            return self.joins_letters and not (is_unspaced(word[-1]) or is_unspaced(following[0]))
        return any(map(str.isalnum, word)) and hashed(fold(following)) in self.endings
