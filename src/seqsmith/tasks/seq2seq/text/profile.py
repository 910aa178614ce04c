"""What a seq2seq model remembers of how its training text was written."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from seqsmith.tasks.seq2seq.text.relatives import Relatives
from seqsmith.text import scripts
from seqsmith.text.normal_form import NormalForm
from seqsmith.text.scripts import Casing, CasingRules, fold_case

FILE = "text.json"
# How an input departs from the usual. One that is "uncapitalised" lacks only its first capital.
Style = Literal["upper", "title", "lower", "uncapitalised", "unfinished"]

# Stand-ins take the place of protected spans. They are signs of Linear A: letters to every tokenizer, without
# case, and in no language that anyone can translate.
WORD_STAND_INS = "\U00010600\U00010601\U00010602\U00010603"
NUMBER_STAND_INS = "\U00010604\U00010605\U00010606"
STAND_INS = WORD_STAND_INS + NUMBER_STAND_INS
# A word of a script with spaces. Naming a to z first makes it three times as fast on them.
LETTERS = regex.compile(rf"[a-zA-Z[[\p{{L}}\p{{M}}]--[{STAND_INS}]--{scripts.UNSPACED}]]+", regex.V1)


class Profile(BaseModel):
    """It holds no word that was seen only once."""

    model_config = ConfigDict(frozen=True)

    translates: bool = False
    taught: bool = False  # whether the network was trained with stand-ins

    # The sources
    casing: CasingRules = "default"
    alphabet: str = ""  # the characters that the model can be trusted with
    words: dict[str, Annotated[int, Field(ge=1)]] = {}  # with 1 more than their count inside sentences
    capitalises_sentences: bool = False
    capitalises_nouns: bool = False
    seldom_before_nouns: list[
        str
    ] = []  # where nouns have capitals: common words, but no article or adjective
    full_stop: str = ""  # what nearly all of them end in, if they do
    abbreviations: list[str] = []  # folded, without their last stop
    has_ordinals: bool = True  # whether a full stop after a small number may make it one
    openers: list[str] = []  # words that have a capital only at the start of a sentence
    sentences: int = Field(default=1, ge=1)  # in a usual line
    usual_length: int = Field(default=300, ge=1)  # in characters; most lines are shorter
    longest: int = Field(default=600, ge=1)  # the model has hardly seen a longer one

    # The targets
    target_casing: CasingRules = "default"
    target_capitals: list[str] = []  # words that have a capital inside sentences too
    normal_form: NormalForm = NormalForm()

    # From one to the other
    copies_names: bool = False
    copies_numbers: bool = True
    rewritten: list[str] = []  # spans that the targets usually write another way
    separators: dict[str, str] = {}  # in numbers; the key of one that groups thousands ends in "000"
    digits: Annotated[str, Field(pattern="^(.{10})?$")] = ""  # the targets' 0 to 9, if not the sources'
    unfollowed: list[Style] = []  # styles that the targets do not take from their sources
    lexicon: dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]] = {}  # P(target | source), folded
    glosses: dict[str, str] = {}  # common words, each with its usual translation
    confidence: dict[str, FiniteFloat] = {}  # the weight of each feature

    @classmethod
    def of_vocabulary(cls, tokens: Mapping[str, int], translates: bool) -> Self:
        """As much as the source vocabulary shows, for a model that was stored without a profile."""
        words = {word: count for word, count in tokens.items() if LETTERS.fullmatch(word)}
        capitalised = sum(word[0].isupper() for word in words) / max(1, len(words))
        return cls(
            translates=translates,
            casing=Casing.learn(words).rules,
            alphabet="".join(sorted(set("".join(tokens)) - set(STAND_INS))),
            words=words,
            capitalises_sentences=capitalised > 0.02,
            capitalises_nouns=capitalised > 0.4,
        )

    def updated(self, **changes: Any) -> Self:
        """A copy with these changes. Unlike `model_copy`, it drops what was cached from the old values."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    def files(self) -> dict[str, bytes]:
        return {FILE: self.model_dump_json(exclude_defaults=True).encode()}

    @cached_property
    def characters(self) -> frozenset[str]:
        return frozenset(f"{self.alphabet} ")

    @cached_property
    def has_unspaced_letters(self) -> bool:
        return any(map(scripts.is_unspaced, self.alphabet))

    @cached_property
    def opener_set(self) -> frozenset[str]:
        return frozenset(self.openers)

    @cached_property
    def relatives(self) -> Relatives:
        return Relatives(self.words, Casing(self.casing), self.capitalises_nouns)

    @cached_property
    def _usual_forms(self) -> dict[str, str]:
        ranked = sorted(self.words, key=lambda word: (self.words[word], word.islower()))
        return {fold_case(word): word for word in ranked} | {self._lower(word): word for word in ranked}

    def _lower(self, word: str) -> str:
        return Casing(self.casing).lower(word)

    def usual_form(self, word: str) -> str | None:
        """A known word in the case that it has inside a sentence."""
        return self._usual_forms.get(self._lower(word)) or self._usual_forms.get(fold_case(word))

    def has_unusual_capital(self, word: str) -> bool:
        """Whether the word starts with a capital that it does not have inside a sentence."""
        return word.istitle() and (self.usual_form(word) or "").islower()


@lru_cache(maxsize=2**16)
def _folded(chunk: str) -> list[str]:
    return [fold_case(word) for word in scripts.words(chunk)]


def folded_words(text: str) -> list[str]:
    """The words and punctuation marks at `scripts.word_offsets`, as the lexicon spells them."""
    return [word for chunk in text.split() for word in _folded(chunk)]
