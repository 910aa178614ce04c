"""The text of a language model: holding some out, choosing its tokens, and counting it in other units."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.core.symbols import UNKNOWN
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.formats.lines import TEXT, require_text
from seqsmith.data.large import read_training_text
from seqsmith.data.reader import read
from seqsmith.data.remembered import as_trained
from seqsmith.storage.folder import MEMBERS, NETWORK, ModelFolder
from seqsmith.tasks.lm.settings import TextModellingSettings, TextSettings
from seqsmith.text.choice import (
    choose_subword_count,
    choose_token_kind,
    count_recurring_words,
    has_closed_vocabulary,
    should_decompose,
)
from seqsmith.text.tokenizer import Tokenizer

_BLOCKS, _BLOCKS_HELD_OUT = 200, 10
_FEWEST_LINES, _LONG_TEXT = 20, 2000
_STRETCH, _MOST_STRETCHES = 4000, 5000  # characters in each, and how many subwords are learned from


def split_text(train: Any, valid: Any, given: TextModellingSettings) -> tuple[Dataset, Dataset]:
    """Training and validation lines. Without `valid`, single lines are held out, or runs from a stream."""
    data = require_text(read_training_text(train, given.data))
    if valid is not None:
        return data, require_text(read(valid, TEXT, as_trained(given.data, data)))
    texts, count = data["text"], len(data)
    if count < _FEWEST_LINES and max(map(len, texts)) > _LONG_TEXT:
        return _hold_out_an_end(data)
    if given.mode != "stream" or count < _FEWEST_LINES:
        filled = data.select(row for row, text in enumerate(texts) if text.strip())
        _, held = hold_out(filled, filled["text"], given.seed, "line", "lines")
        chosen = set(held["text"])
        return data.select(row for row, text in enumerate(texts) if text not in chosen), held
    blocks, random = min(_BLOCKS, count), np.random.default_rng(given.seed)
    held_blocks = random.choice(blocks, blocks * _BLOCKS_HELD_OUT // _BLOCKS, replace=False)
    is_held = np.isin(np.arange(count) * blocks // count, held_blocks)
    logger.info(
        "No validation data given: holding out %s of %s lines, in runs.", f"{is_held.sum():,}", f"{count:,}"
    )
    return data.select(np.flatnonzero(~is_held)), data.select(np.flatnonzero(is_held))


def _hold_out_an_end(data: Dataset) -> tuple[Dataset, Dataset]:
    """Split text that has hardly any line ends within its longest line."""
    texts = list(data["text"])
    row = max(range(len(texts)), key=lambda index: len(texts[index]))
    kept = len(texts[row]) * 19 // 20
    kept = max(kept, texts[row].find(" ", kept, kept + 50))
    logger.info("No validation data given: holding out the last twentieth of the longest line.")
    texts[row], end = texts[row][:kept], texts[row][kept:]
    return data.with_columns(text=texts), data.select([row]).with_columns(text=[end])


def check_text_settings(given: SettingsTree) -> None:
    """Refuse a `[text]` section whose `like` names no usable model, or contradicts it."""
    if "like" in given:
        _borrowed(given)


def learn_tokenizer(
    given: SettingsTree, texts: Sequence[str], readable: float, every_word: bool = False
) -> Tokenizer:
    """The tokenizer for the request's `[text]`. `readable` is how many characters the budget covers."""
    if "like" in given:
        return _borrowed(given)
    closed = given.get("tokens", "word") == "word" and (every_word or has_closed_vocabulary(texts))
    kind = given.get("tokens") or ("word" if closed else choose_token_kind(texts))
    chosen: SettingsTree = {"tokens": kind}
    if kind == "character":
        chosen["decompose"] = should_decompose(texts)
    elif kind == "subword":
        chosen["vocabulary"] = choose_subword_count(texts, readable)
    elif kind == "word" and not closed:  # words seen once teach the model how often to expect a new one
        chosen["vocabulary"] = count_recurring_words(texts) or None
    settings = TextSettings.parse(chosen | given, "text")
    if kind == "subword" and (stretches := _stretches(texts)):
        return Tokenizer.learn(stretches, settings).grown(texts)
    return Tokenizer.learn(texts, settings)


def _stretches(texts: Sequence[str]) -> list[str]:
    """A few very long lines in pieces, since subwords are learned from the start of each; otherwise []."""
    if len(texts) >= _MOST_STRETCHES:
        return []
    total = sum(map(len, texts))
    if total <= 2 * sum(min(len(text), _STRETCH) for text in texts):
        return []
    step = max(_STRETCH, total // _MOST_STRETCHES)
    return [text[at : at + _STRETCH] for text in texts for at in range(0, len(text), step)]


def _borrowed(given: SettingsTree) -> Tokenizer:
    """The tokenizer of the model that `like` names."""
    folder = ModelFolder(given["like"])
    folder = folder.member(NETWORK) if folder.has(MEMBERS) else folder
    folder.verify()
    stored = folder.settings()
    side = next((side for side in ("target", "text") if folder.has(f"{side}.vocabulary.json")), None)
    if side is None or stored.get(side, {}).get("tokens") in (None, "tree"):
        raise InputError(
            "text.like must name a neural seq2seq model that writes text, or an lm model.", folder.path
        )
    theirs = stored[side] | {"like": given["like"]}
    for key in given:
        if given[key] != theirs.get(key):
            raise InputError(f"text.like settles text.{key}, as {theirs.get(key)!r}. Leave one of them out.")
    return Tokenizer.from_files(side, folder.read, TextSettings.parse(theirs, "text"))


def describe_tokens(tokenizer: Tokenizer, unknown: float) -> str:
    rest = f"; {100 * unknown:.2g}% of the training tokens count as unknown" if unknown else ""
    return f"Tokens:   {len(tokenizer):,} {tokenizer.settings.tokens}s{rest}"


def count_characters(texts: Iterable[str]) -> list[int]:
    """The characters of each line, counting its end as one."""
    return [len(text) + 1 for text in texts]


def count_words(texts: Iterable[str]) -> list[int]:
    """The words of each line, counting its end as one."""
    return [len(words) - words.count("") + 1 for words in (text.split(" ") for text in texts)]


def spelling_costs(
    tokenizer: Tokenizer, texts: Sequence[str], encoded: Sequences, rows: Indices
) -> NDArray[np.float64]:
    """The nats to spell the unknown tokens in these `rows`, by the character counts of all `texts`."""
    nats = np.zeros(len(texts))
    if not len(rows):
        return nats
    counts = _letters("".join(texts)) + Counter({" ": sum(count_words(texts))})
    total = counts.total()
    costs = {letter: math.log(total / count) for letter, count in counts.items()}
    for row in rows.tolist():
        ids = encoded[row]
        missing = _letters(texts[row]) - _letters(tokenizer.decode(ids))
        missing[" "] = ids.count(UNKNOWN) if tokenizer.settings.whole_pieces else 0
        nats[row] = sum(costs[letter] * count for letter, count in missing.items())
    return nats


def _letters(text: str) -> Counter[str]:
    return Counter(unicodedata.normalize("NFD", text).replace(" ", ""))
