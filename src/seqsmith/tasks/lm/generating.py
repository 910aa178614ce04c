"""Writing text with a language model: completing many prompts at once, or drawing one text piece by piece."""

import codecs
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings
from seqsmith.core.symbols import END, PAD, START, UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.generation import Hypothesis, Scores, SearchSettings, Stepper, beam_search
from seqsmith.generation.masks import MinLength, NoRepeat
from seqsmith.generation.options import Decoding
from seqsmith.generation.outputs import candidate
from seqsmith.generation.sampling import draw_symbols, random_streams, sample
from seqsmith.generation.spelling import is_boundary, joins
from seqsmith.generation.stepper import Constraint, on_host
from seqsmith.text.splitters import JOINER
from seqsmith.text.tokenizer import Tokenizer

_HYPOTHESES_AT_ONCE = 256


class TextModel(Protocol):
    """A language model of text: a network, an n-gram model, or a mixture of them."""

    tokenizer: Tokenizer
    stream: bool  # it was trained to read on from one line into the next

    def token_log_probs(self, lines: Sequences, joined: bool, batch_size: int | None) -> NDArray[np.float32]:
        """The log-probability of each id. Each line stands alone unless they are `joined`."""

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper:
        """A stepper that continues `[batch, length]` tokens at the start of a line."""


class Generation(Settings):
    """The options of `generate`."""

    temperature: float = Field(1.0, ge=0)  # 0 always takes the likeliest
    top_k: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, gt=0, le=1)
    seed: int | None = Field(None, ge=0)
    max_length: int | None = Field(None, ge=1)
    lines: int | None = Field(None, ge=1)

    @property
    def sampling(self) -> SearchSettings:
        top_k = self.top_k if self.temperature else 1
        return SearchSettings(temperature=self.temperature or 1.0, top_k=top_k, top_p=self.top_p)


class PromptTokenizer:
    """Turns a prompt into tokens, and the tokens that follow it back into text."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self.pieces = tokenizer, tokenizer.utf8_pieces()
        self.spaced = tokenizer.settings.tokens in ("word", "subword")  # each word brings its space along
        self.detached = tokenizer.settings.detach

    def encode(self, prompt: str) -> tuple[list[int], str | None]:
        """A prompt's tokens, with END for each line break, and its first symbol that the model never saw."""
        encoded, unseen = self._tokenizer.encode(prompt.split("\n"), approximate=True)
        return encoded.ids[:-1].tolist(), next(iter(unseen.values()), None)

    @cached_property
    def _barred(self) -> dict[str, NDArray[np.int64]]:
        """The result of `barred_after` for a space, a letter, and any other character."""
        starts = self._tokenizer.word_starts()
        firsts = {
            at: self.pieces[at].decode()[:1] for at, new in enumerate(starts) if self.spaced and not new
        }
        barred = {
            last: [
                at for at, first in firsts.items() if last == " " or not (first and is_boundary(last, first))
            ]
            for last in " a."
        }
        return {last: np.array(ids, np.int64) for last, ids in barred.items()}

    def barred_after(self, prompt: str) -> NDArray[np.int64]:
        """The symbols that would lengthen the prompt's last word. Punctuation and Chinese words do not."""
        last = prompt[-1:]
        return self._barred[" " if last in " \n" else "a" if joins(last) else "."]

    def text(self, ids: Iterable[int]) -> str:
        detokenizer = Detokenizer(self, "")
        return unicodedata.normalize("NFC", "".join(map(detokenizer.add, ids)) + detokenizer.finish())


class Detokenizer:
    """Turns tokens into text one at a time, after `prompt`. A character may take several bytes' tokens."""

    def __init__(self, tokens: PromptTokenizer, prompt: str) -> None:
        self._tokens, self._decoder = tokens, codecs.getincrementaldecoder("utf-8")("replace")
        self._wants_space = bool(prompt) and not prompt.endswith((" ", "\n"))

    def add(self, id_: int) -> str:
        text = self.finish() + "\n" if id_ == END else self._decoder.decode(self._tokens.pieces[id_])
        if self._tokens.spaced and not self._wants_space:
            text = text.removeprefix(" ")
        attaches = self._tokens.detached and text.endswith(JOINER)
        self._wants_space = id_ != END and not attaches
        return text.replace(JOINER, "") if self._tokens.detached else text

    def finish(self) -> str:
        return self._decoder.decode(b"", final=True)


class NewWord(Constraint):
    """Keeps the first token from lengthening the prompt's last word."""

    def __init__(self, inner: Stepper, barred: Sequence[NDArray[np.int64]]) -> None:
        super().__init__(inner, len(barred))
        self._barred = barred

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        for row, barred in enumerate(self._barred if position == 0 else ()):
            scores[row, :, barred] = -np.inf


def _usual_length(model: TextModel) -> int:
    """The most tokens that are written when no limit is given."""
    return 500 if model.tokenizer.settings.tokens in ("character", "byte") else 100


def continue_prompts(model: TextModel, prompts: Dataset, decoding: Decoding) -> list[list[dict[str, Any]]]:
    """Up to `nbest` ways to finish each prompt's line. A blank prompt gets a blank one."""
    search, tokens, texts = decoding.search, PromptTokenizer(model.tokenizer), prompts["text"]
    streams = random_streams(texts, decoding.seed) if search.samples else None
    encoded = {row: tokens.encode(text) for row, text in enumerate(texts) if text.strip()}
    unseen = [row for row, (_, symbol) in encoded.items() if symbol is not None]
    prompts.warn(unseen, "symbols never seen in training are read as a similar one, or as unknown.")
    by_length: dict[int, list[int]] = {}
    for row, (prompt, _) in encoded.items():
        by_length.setdefault(len(prompt), []).append(row)

    results = [[candidate("", 0.0, 0.0, capped=False)] for _ in texts]
    hypotheses = decoding.nbest if search.samples else search.beam
    size = decoding.batch_size or max(1, _HYPOTHESES_AT_ONCE // hypotheses)
    for alike in by_length.values():
        for batch in (alike[start : start + size] for start in range(0, len(alike), size)):
            ids = np.array([encoded[row][0] for row in batch], np.int64)
            own_streams = streams and [streams[row] for row in batch]
            barred = [tokens.barred_after(texts[row]) for row in batch]
            for row, found in zip(batch, _search(model, barred, ids, decoding, own_streams), strict=True):
                if not found:
                    raise prompts.error(row, "found no continuation. Loosen min_length or no_repeat_ngram.")
                results[row] = [
                    candidate(tokens.text(one.tokens), one.score, one.log_probability, one.capped)
                    for one in found
                ]
    capped = [row for row, found in enumerate(results) if found[0]["capped"]]
    prompts.warn(capped, "the output reached its length cap (max_length).")
    return results


def _search(
    model: TextModel,
    barred: list[np.ndarray],
    prompts: np.ndarray,
    decoding: Decoding,
    streams: list[np.random.Generator] | None,
) -> list[list[Hypothesis]]:
    search, batch = decoding.search, len(prompts)
    limits = np.full(batch, search.max_length or max(_usual_length(model), search.min_length))
    stepper: Stepper = NewWord(model.stepper(prompts), barred)
    if search.min_length > 1:
        stepper = MinLength(stepper, batch, search.min_length)
    if search.no_repeat_ngram:
        stepper = NoRepeat(stepper, search.no_repeat_ngram, exempt=np.zeros(batch, np.int64))
    if streams:
        return sample(stepper, limits, streams, search, decoding.nbest)
    return beam_search(stepper, limits, search.beam, search.length_penalty, decoding.nbest)


def generate_text(model: TextModel, prompt: str, settings: Generation) -> Iterator[str]:
    """The prompt and what follows, in pieces. Every line ends in a line break.

    A model of single lines starts each line from the prompt. A model of a stream writes on, to the number of
    lines or of tokens asked for.
    """
    if "\n" in prompt and not model.stream:
        raise InputError("this model was trained on single lines, so the prompt cannot hold a line break.")
    tokens = PromptTokenizer(model.tokenizer)
    ids, unseen = tokens.encode(prompt)
    if unseen is not None:
        logger.warning(
            "The prompt's %r was never seen in training: it is read as a similar symbol, or as unknown.",
            unseen,
        )
    random, usual = np.random.default_rng(settings.seed), _usual_length(model)
    # The prompt's last word stays as it is, and a line that stands alone is never empty.
    barred = [*tokens.barred_after(prompt), *([] if model.stream or ids else [END])]

    def text(lines: int | None, limit: int) -> Iterator[str]:
        detokenizer, ended, token = Detokenizer(tokens, prompt), 0, START
        yield prompt
        stepper = model.stepper(np.array([ids], np.int64))
        for position in range(limit):
            token = _draw(stepper, token, position, [] if position else barred, settings.sampling, random)
            yield detokenizer.add(token)
            ended += token == END
            if ended == lines:
                return
        if lines is not None and settings.max_length is None:
            logger.warning("The text was cut after %s tokens. max_length allows more.", f"{limit:,}")
        if token != END:
            yield detokenizer.finish() + "\n"

    def pieces() -> Iterator[str]:
        if model.stream:
            yield from text(settings.lines, settings.max_length or usual * 2 * (settings.lines or 1))
        for _ in range(0 if model.stream else settings.lines or 1):
            yield from text(1, settings.max_length or 2 * usual)

    return filter(None, pieces())


def _draw(
    stepper: Stepper,
    last: int,
    position: int,
    barred: list[int],
    sampling: SearchSettings,
    random: np.random.Generator,
) -> int:
    log_probs = on_host(stepper.step(np.array([[last]]), position))[0]
    log_probs[:, [PAD, START, UNKNOWN, *barred]] = -np.inf
    return int(draw_symbols(log_probs, random.random(1), sampling)[0])
