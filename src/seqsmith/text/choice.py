"""Choosing what a token is from the look of the text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.text.columns import column_kinds, without_tags
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings, TokenKind, sample

_SAMPLE = 20_000
_MOST_CLOSED_WORDS = 100_000
_WORD = re.compile(r"[^\s!-&(-/:-@\[-^`{-~]+")  # between spaces and ASCII punctuation, but for ' and _
_LEAST_READ = 500_000  # characters; a trial run still gets a vocabulary that is worth fine-tuning


def _novelty(counts: Counter[str]) -> float:
    """The Good-Turing estimate of how often new text will hold a symbol not seen yet."""
    return sum(count == 1 for count in counts.values()) / max(1, counts.total())


def _words(texts: Sequence[str]) -> Counter[str]:
    return Counter(word for text in texts for word in text.split(" ") if word)


def has_closed_vocabulary(texts: Sequence[str]) -> bool:
    """Whether new text will hardly hold a new word, as in a corpus whose rare words were replaced."""
    words: Counter[str] = Counter()
    for text in texts:
        words.update(filter(None, text.split(" ")))
        if len(words) > _MOST_CLOSED_WORDS:
            return False
    return words.total() >= 1.5 * len(texts) and _novelty(words) < 0.001


def is_spaced(texts: Sequence[str]) -> bool:
    """Whether the texts are made of words with spaces between them."""
    texts = [text for text in sample(texts, _SAMPLE) if text.strip()]
    words = _words(texts).total()
    return words >= 1.5 * len(texts) and sum(map(len, texts)) <= 16 * words


def count_recurring_words(texts: Sequence[str]) -> int:
    return sum(count > 1 for count in _words(texts).values())


def should_decompose(texts: Sequence[str]) -> bool:
    """Whether decomposing halves the alphabet, as it does for Korean and Vietnamese."""
    alphabet = set("".join(sample(texts, _SAMPLE)))
    return 2 * len(set(unicodedata.normalize("NFD", "".join(alphabet)))) <= len(alphabet)


def choose_token_kind(texts: Sequence[str]) -> TokenKind:
    """Words for a closed set of symbols, characters for single words, and subwords for running text.

    Bytes are for text whose large alphabet the examples do not cover.
    """
    texts = sample(texts, _SAMPLE)
    words, characters = _words(texts), Counter("".join(texts))
    letters_per_word = sum(len(word) * count for word, count in words.items()) / max(1, words.total())
    spaced = words.total() >= 1.5 * len(texts)
    closed = len(words) <= 2000 and _novelty(words) < 0.001
    if spaced and (closed or (letters_per_word <= 2.2 and _novelty(words) < 0.2 and len(words) <= 1000)):
        return "word"
    if len(characters) > 256 and _novelty(characters) > 0.02 and not should_decompose(texts):
        return "byte"
    short = characters.total() <= 32 * len(texts)
    return "character" if short and words.total() < 2.5 * len(texts) else "subword"


def choose_columns(sources: Sequence[str]) -> tuple[str, ...]:
    """The kind of each of the sources' columns, if some hold tags."""
    return column_kinds(sample(sources, _SAMPLE // 4))


def choose_subword_count(texts: Sequence[str], readable: float) -> int:
    """More text supports more subwords, up to half of what the budget lets the model read."""
    characters = min(sum(map(len, texts)), max(readable / 2, _LEAST_READ))
    alphabet = len(set("".join(sample(texts, _SAMPLE))))
    return int(round(min(32_000, max(12 * characters**0.4, 1.5 * alphabet, 100)), -2))


def share_words(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """Whether targets mostly reuse their own source's words, as in summarising or correcting."""
    step = max(1, len(sources) // 2000)
    reused = total = 0
    for source, target in zip(sources[::step], targets[::step], strict=True):
        known = set(_WORD.findall(source.lower()))
        words = [word for word in _WORD.findall(target.lower()) if any(map(str.isalpha, word))]
        reused, total = reused + sum(word in known for word in words), total + len(words)
    return reused > 0.3 * total


def learn_tokenizer(
    side: str, given: SettingsTree, texts: Sequence[str], readable: float, detach: bool = False
) -> Tokenizer:
    """Learn a tokenizer with the settings `given` in the section `side`, choosing the others from `texts`.

    `readable` is about how many characters the budget lets the model read.
    """
    words = without_tags(sample(texts, _SAMPLE), given["columns"]) if given.get("columns") else texts
    kind = given.get("tokens") or choose_token_kind(words)
    chosen: SettingsTree = {"tokens": kind}
    if kind == "character":
        chosen["decompose"] = should_decompose(words)
    elif kind == "subword":
        chosen |= {"detach": detach, "vocabulary": choose_subword_count(texts, readable)}
    tokenizer = Tokenizer.learn(texts, TokenizerSettings.parse(chosen | given, side))
    asked = given.get("vocabulary")
    if asked and not asked / 2 <= len(tokenizer.pieces) <= asked:
        needed = f"{len(tokenizer.pieces):,} {kind}s"
        logger.warning("%s.vocabulary is %s, but the text needs %s.", side, f"{asked:,}", needed)
    return tokenizer
