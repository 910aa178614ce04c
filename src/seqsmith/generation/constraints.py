"""What the outputs of one call must obey, in terms of a target vocabulary."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Indices
from seqsmith.data.dataset import Dataset
from seqsmith.data.trees import sentence_words
from seqsmith.generation import Hypothesis, SearchSettings, Stepper
from seqsmith.generation.beam import Allocate
from seqsmith.generation.lexical import Ban, BannedPhrases, Choice, Require, phrase_cost
from seqsmith.generation.masks import ForcePrefix, MinLength, NoRepeat, Prefix, TreeActions, TreeGrammar
from seqsmith.generation.phrases import Phrase, Phrases
from seqsmith.generation.spelling import Spelling
from seqsmith.text.tokenizer import Tokenizer

_DEAD_END_BEAM, _DETOUR_BEAM = 32, 4


class Trees(NamedTuple):
    actions: TreeActions
    words: Indices  # of each input


@dataclass(frozen=True)
class Constraints:
    prefixes: list[Prefix]  # for each input
    required: list[list[Choice]]  # for each input
    room: Indices  # tokens by which each input's length limit grows
    banned: BannedPhrases | None = None
    spelling: Spelling | None = None  # only if there are phrases
    trees: Trees | None = None

    @classmethod
    def none(cls, inputs: int) -> Self:
        return cls([Prefix()] * inputs, [[]] * inputs, np.zeros(inputs, np.int64))

    @classmethod
    def from_phrases(cls, phrases: Phrases, tokenizer: Tokenizer, longest: int) -> Self:
        """Refuses what the tokenizer cannot write, or not within `longest` tokens."""
        if not (phrases.banned or any(phrases.required) or any(prefix.text for prefix in phrases.prefixes)):
            return cls.none(len(phrases.prefixes))
        if tokenizer.settings.tokens == "tree":
            raise InputError(
                "a tree's words are its input's, so prefix, require, glossary and ban cannot apply."
            )
        spelling = Spelling(tokenizer.utf8_pieces(), whole_words=tokenizer.settings.tokens == "word")
        encode = cache(partial(_prefix, tokenizer=tokenizer, spelling=spelling, longest=longest))
        measure = cache(partial(_room, tokenizer=tokenizer, spelling=spelling, longest=longest))
        prefixes = [encode(prefix) for prefix in phrases.prefixes]
        room = [
            len(prefix.tokens) + sum(map(measure, own))
            for prefix, own in zip(prefixes, phrases.required, strict=True)
        ]
        required = [
            [tuple(map(tokenizer.as_written, (one.text, *one.alternatives))) for one in own]
            for own in phrases.required
        ]
        banned = [tokenizer.as_written(phrase.text) for phrase in phrases.banned]
        if tokenizer.settings.detach:  # pieces can also spell a phrase without its joiners
            banned = list(dict.fromkeys(banned + [phrase.text for phrase in phrases.banned]))
        rules = BannedPhrases(banned, spelling) if banned else None
        return cls(prefixes, required, np.array(room, np.int64), rules, spelling)

    def with_grammar(self, tokenizer: Tokenizer, pairs: Dataset) -> Self:
        """If the tokens are tree actions, each output must be a tree over its input's words."""
        if tokenizer.settings.tokens != "tree":
            return self
        words = np.array([len(sentence_words(text)) for text in pairs["source"]], np.int64)
        return replace(self, trees=Trees(TreeActions(tokenizer.pieces), words))

    def in_force(self, index: int, settings: SearchSettings) -> list[str]:
        """The options that may leave an input with no output at all."""
        options = {
            "prefix": self.prefixes[index].tokens,
            f"require ({', '.join(repr(choice[0]) for choice in self.required[index])})": self.required[
                index
            ],
            "ban": self.banned,
            "the grammar of trees": self.trees,
            "no_repeat_ngram": settings.no_repeat_ngram,
            "min_length": settings.min_length > 1,
        }
        return [name for name, value in options.items() if value]

    def leave_free(self, settings: SearchSettings) -> NDArray[np.bool_]:
        """Whether each input's output is bound by nothing but its length."""
        if self.banned or self.trees or settings.no_repeat_ngram:
            return np.zeros(len(self.prefixes), bool)
        bound = zip(self.prefixes, self.required, strict=True)
        return np.array([not (prefix.tokens or required) for prefix, required in bound], bool)

    def beam_to_retry(self, index: int, found: list[Hypothesis], beam: int, settings: SearchSettings) -> int:
        """A wider beam for a search that the constraints led astray; otherwise `beam`."""
        if not found:
            return _DEAD_END_BEAM if self.in_force(index, settings) else beam
        # A greedy search cannot take back a banned word, and would make up a longer one from it.
        if beam == 1 and self.banned is not None and self.banned.lengthened_in(found[0].tokens):
            return _DETOUR_BEAM
        return beam

    def wrap(
        self, stepper: Stepper, batch: Indices, limits: Indices, settings: SearchSettings
    ) -> tuple[Stepper, Allocate | None]:
        """The stepper of a batch under whichever constraints it has, and how its beam must be filled."""
        prefixes, required = [self.prefixes[i] for i in batch], [self.required[i] for i in batch]
        forced = np.array([len(prefix.tokens) for prefix in prefixes])
        if self.trees is not None:
            stepper = TreeGrammar(stepper, self.trees.actions, self.trees.words[batch], limits)
        if forced.any():
            stepper = ForcePrefix(stepper, prefixes)
        if settings.min_length > 1:
            stepper = MinLength(stepper, len(batch), settings.min_length)
        if settings.no_repeat_ngram:
            stepper = NoRepeat(stepper, settings.no_repeat_ngram, exempt=forced)
        if self.banned is not None:
            stepper = Ban(stepper, self.banned, limits)
        if self.spelling is None or not any(required):
            return stepper, None
        requiring = Require(stepper, required, self.spelling)
        return requiring, requiring.allocate


def _prefix(prefix: Phrase, tokenizer: Tokenizer, spelling: Spelling, longest: int) -> Prefix:
    if not prefix.text:
        return Prefix()
    encoded, unseen = tokenizer.encode([prefix.text])
    wants_space = prefix.text.endswith(" ")
    if unseen or (wants_space and ord(" ") not in spelling.by_first_byte):
        raise _unwritable(prefix, "the prefix", unseen.get(0, " "))
    tokens = encoded[0][:-1]
    _check_fit(prefix, "the prefix", len(tokens) + wants_space, longest)
    if wants_space:
        return Prefix(tokens, spelling.unspaced)
    return Prefix(tokens, spelling.marks, tokenizer.joining(tokens[-1]) if tokens else None)


def _room(phrase: Phrase, tokenizer: Tokenizer, spelling: Spelling, longest: int) -> int:
    """Tokens for a required phrase, and for a space after it."""
    text = tokenizer.as_written(phrase.text)
    cost = phrase_cost(text, spelling)
    if cost == math.inf:
        raise _unwritable(phrase, "the required phrase", tokenizer.encode([phrase.text])[1].get(0, text))
    _check_fit(phrase, "the required phrase", int(min(cost, spelling.cost(text.encode()))), longest)
    return int(cost) + 1


def _unwritable(phrase: Phrase, role: str, symbol: str) -> Exception:
    return phrase.error(
        f"the model cannot write {role} {phrase.text!r}: it never saw {symbol!r} in a target. "
        "Reword it, or fine-tune on text that has it."
    )


def _check_fit(phrase: Phrase, role: str, tokens: int, longest: int) -> None:
    if tokens > longest:
        cause = f"{role} {phrase.text[:60]!r} takes {tokens:,} tokens, but max_length allows {longest:,}."
        raise phrase.error(f"{cause} Shorten it, or raise the limit.")
