"""The text of a language model: reading it, holding some out, and choosing its tokens."""

from dataclasses import replace
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.dataset import hold_out
from seqsmith.data.formats.lines import require_text
from seqsmith.data.lines import Lines, read_text_lines
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.lm.settings import TextSettings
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


def read_training_text(
    train: Any, valid: Any, encoding: str | None, seed: int, stream: bool
) -> tuple[Lines, Lines]:
    lines = require_text(read_text_lines(train, encoding))
    if valid is not None:
        return lines, require_text(read_text_lines(valid, encoding))
    if len(lines) < _FEWEST_LINES and max(map(len, lines.texts)) > _LONG_TEXT:
        return _hold_out_an_end(replace(Lines.of_texts([*lines.texts]), origin=lines.origin))
    if not stream or len(lines) < _FEWEST_LINES:
        filled = lines.select(at for at, text in enumerate(lines.texts) if text.strip())
        _, held = hold_out(filled, filled.texts, seed, "line", "lines")
        chosen = set(held.texts)
        return lines.select(at for at, text in enumerate(lines.texts) if text not in chosen), held
    blocks = min(_BLOCKS, len(lines))
    held_blocks = np.random.default_rng(seed).choice(
        blocks, blocks * _BLOCKS_HELD_OUT // _BLOCKS, replace=False
    )
    is_held = np.isin(np.arange(len(lines)) * blocks // len(lines), held_blocks)
    logger.info(
        "No validation data given: holding out %s of %s lines, in runs.",
        f"{is_held.sum():,}",
        f"{len(lines):,}",
    )
    return lines.select(np.flatnonzero(~is_held)), lines.select(np.flatnonzero(is_held))


def _hold_out_an_end(lines: Lines) -> tuple[Lines, Lines]:
    """For text with hardly any line ends."""
    at = max(range(len(lines)), key=lambda index: len(lines.texts[index]))
    text = lines.texts[at]
    kept = len(text) * 19 // 20
    kept = max(kept, text.find(" ", kept, kept + 50))
    logger.info("No validation data given: holding out the last twentieth of the longest line.")
    texts = [*lines.texts[:at], text[:kept], *lines.texts[at + 1 :]]
    return replace(lines, texts=texts), replace(lines.select([at]), texts=[text[kept:]])


def check_text_settings(given: SettingsTree) -> None:
    if "like" in given:
        _borrowed(given)


def learn_tokenizer(
    given: SettingsTree, texts: list[str], readable: float, every_word: bool = False
) -> Tokenizer:
    """`given` is the request's `[text]`, and `readable` how many characters the budget covers."""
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


def _stretches(texts: list[str]) -> list[str]:
    """Subwords are learned from the start of each line, so a few very long ones are cut up. Else none."""
    if len(texts) >= _MOST_STRETCHES:
        return []
    total = sum(map(len, texts))
    if total <= 2 * sum(min(len(text), _STRETCH) for text in texts):
        return []
    step = max(_STRETCH, total // _MOST_STRETCHES)
    return [text[at : at + _STRETCH] for text in texts for at in range(0, len(text), step)]


def _borrowed(given: SettingsTree) -> Tokenizer:
    folder = ModelFolder(given["like"])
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
