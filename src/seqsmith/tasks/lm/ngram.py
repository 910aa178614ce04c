"""The `lm` task with an n-gram model, counted from text or read from an ARPA file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.core.symbols import UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.data.formats.frames import holds_frames
from seqsmith.data.formats.lines import require_text
from seqsmith.data.io import DataFile
from seqsmith.data.lines import Lines, read_text_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.tag_formats import paths_in
from seqsmith.data.text import wide_encoding
from seqsmith.generation import Scores, Stepper
from seqsmith.metrics.base import perplexity
from seqsmith.statistical.ngram import (
    NgramModel,
    NgramSettings,
    estimate,
    looks_like_arpa,
    read_arpa,
    write_arpa,
)
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.lm import text
from seqsmith.tasks.lm.predictor import TextPredictor
from seqsmith.tasks.lm.settings import TextSettings
from seqsmith.tasks.method import Resources, StatisticalSettings
from seqsmith.tasks.statistical import StatisticalTask
from seqsmith.text.choice import is_spaced
from seqsmith.text.splitters import SPACE_MARK
from seqsmith.text.tokenizer import ReadFile, Tokenizer

_HEADER_BYTES = 2**16
_MOST_MARKED = 0.1  # share of a vocabulary of words that may start like subwords


class NgramModellingSettings(StatisticalSettings):
    arch: Literal["ngram"] = Field("ngram", description="The architecture.")
    data: ReadOptions = ReadOptions()
    text: TextSettings = TextSettings()
    ngram: NgramSettings = NgramSettings()


@dataclass(frozen=True)
class ArpaFile:
    path: str
    content_digest: str

    def digest(self) -> str:
        return self.content_digest


class NgramStepper:
    def __init__(self, model: NgramModel, prompts: NDArray[np.int64]) -> None:
        self._model, self._states = model, np.full((len(prompts), 1), model.start)
        for tokens in prompts.T:
            self._states = model.advance_all(self._states, tokens[:, None])

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        if position:
            self._states = self._model.advance_all(self._states, tokens)
        return self._model.distributions(self._states).reshape(*tokens.shape, -1)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._states = self._states[sequences[:, None], beams]


class NgramModelling(StatisticalTask):
    Settings = NgramModellingSettings
    settings: NgramModellingSettings
    stream = False

    def __init__(self, settings: NgramModellingSettings, tokenizer: Tokenizer, model: NgramModel) -> None:
        if model.symbols != len(tokenizer):
            raise ValueError("the n-grams do not fit the vocabulary")
        self.settings, self.tokenizer, self._model = settings, tokenizer, model

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        text.check_text_settings(request.get("text", {}))

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Lines | ArpaFile, Lines]:
        """Counting has nothing to tune, so no text is held out."""
        if holds_frames(train):
            raise InputError("an n-gram model needs text, not frames. Choose another --arch.")
        encoding = request.get("data", {}).get("encoding")
        files = [DataFile(path, encoding) for path in paths_in(train)]
        checked = Lines.of_texts([]) if valid is None else require_text(read_text_lines(valid, encoding))
        for file in filter(_is_arpa, files):
            if len(files) > 1 or not Path(file.name).is_file():  # it is read again, which a pipe cannot be
                raise InputError(
                    "this is an ARPA file. Give it by name, as the only --train file.", file.name
                )
            return ArpaFile(file.name, hashlib.sha256(file.content).hexdigest()), checked
        return require_text(Lines.of_files(files) if files else read_text_lines(train)), checked

    @classmethod
    def fit(
        cls, request: SettingsTree, train: Lines | ArpaFile, valid: Lines, resources: Resources
    ) -> tuple[Self, dict[str, float]]:
        given, asked = NgramModellingSettings.parse(request), request.get("text", {})
        if isinstance(train, ArpaFile):
            tokenizer, model = _imported(train, given)
        else:
            if "like" not in asked:
                asked = {"tokens": "word" if is_spaced(train.texts) else "character"} | asked
            tokenizer = text.learn_tokenizer(asked, train.texts, np.inf, every_word=True)
            encoded, _ = tokenizer.encode(train.texts)
            logger.info("Data:     %s tokens to count", f"{len(encoded.ids):,}")
            logger.info("%s", text.describe_tokens(tokenizer, float((encoded.ids == UNKNOWN).mean())))
            model = estimate(encoded, len(tokenizer), given.ngram, resources.threads)
        logger.info(
            "Model:    order %d, with %s n-grams",
            model.order,
            " + ".join(f"{count:,}" for count in model.counts),
        )
        found = {"text": tokenizer.settings.model_dump(), "ngram.order": model.order}
        task = cls(NgramModellingSettings.parse(merge(request, found)), tokenizer, model)
        if not valid.texts:
            return task, {}
        loss = -float(
            task.token_log_probs(tokenizer.encode(valid.texts)[0], False, None).mean(dtype=np.float64)
        )
        logger.info("valid: loss %.3f  perplexity %.2f", loss, perplexity(loss))
        return task, {"loss": loss, "perplexity": perplexity(loss)}

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile, arrays: Arrays) -> Self:
        parsed = NgramModellingSettings.parse(settings)
        return cls(parsed, Tokenizer.from_files("text", read, parsed.text), NgramModel.from_arrays(arrays))

    def files(self) -> dict[str, bytes]:
        return self.tokenizer.files("text")

    def arrays(self) -> Arrays:
        return self._model.arrays()

    def export(self, format: str, path: Path) -> None:
        if format != "arpa":
            raise InputError(f"an n-gram model is exported as arpa, not {format}.")
        write_arpa(self._model, self.tokenizer.pieces, path)

    def token_log_probs(self, lines: Sequences, joined: bool, batch_size: int | None) -> NDArray[np.float32]:
        return self._model.token_log_probs(lines, torch.get_num_threads())

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper:
        return NgramStepper(self._model, prompts)

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> TextPredictor:
        return TextPredictor(tasks, weights)


def _is_arpa(file: DataFile) -> bool:
    """By its name too: one with a faulty header would otherwise be counted as text."""
    start = file.content[:_HEADER_BYTES].decode(wide_encoding(file.content) or "utf-8", "replace")
    return file.suffix == ".arpa" or looks_like_arpa(start)


def _imported(file: ArpaFile, given: NgramModellingSettings) -> tuple[Tokenizer, NgramModel]:
    is_chosen = "tokens" in given.text.model_fields_set
    settings = given.text if is_chosen else given.text.model_copy(update={"tokens": "word"})
    if settings.tokens == "subword" or settings.like or settings.vocabulary:
        raise InputError("an ARPA file brings its own words or characters. Set only text.tokens.", file.path)
    model, words = read_arpa(file.path, given.data.encoding)
    if given.ngram.model_fields_set and given.ngram != NgramSettings(order=model.order):
        raise InputError(
            f"this model of order {model.order} is taken as it is. Leave [ngram] out.", file.path
        )
    if not is_chosen:
        _check_are_words(words, file.path)
    return Tokenizer.of_pieces(words, settings), model


def _check_are_words(tokens: list[str], path: str) -> None:
    """ARPA does not say how its text was cut, and the wrong cut makes nearly every token unknown."""
    if " " in tokens:
        raise InputError("the space is one of its tokens. Set text.tokens=character, or byte.", path)
    if all(len(token) == 1 for token in tokens):
        kind, remedy = "characters", "Unless your text has spaces between them, set text.tokens=character."
    elif sum(token.startswith(SPACE_MARK) for token in tokens) > _MOST_MARKED * len(tokens):
        kind, remedy = "subwords", "Give it text that is cut alike, with spaces between the pieces."
    else:
        return
    logger.warning("%s: its tokens are %s, but are read as words. %s", path, kind, remedy)
