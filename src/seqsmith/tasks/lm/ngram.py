"""The n-gram method of the `lm` task: a model that is counted from text, or imported from an ARPA file."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.core.symbols import UNKNOWN
from seqsmith.core.threads import threads_in_use
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.frames import holds_frames
from seqsmith.data.formats.lines import TEXT, Text, require_text
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import read
from seqsmith.data.remembered import as_trained
from seqsmith.data.schema import Format, Schema
from seqsmith.generation import Scores, Stepper
from seqsmith.metrics.base import perplexity
from seqsmith.statistical.ngram import (
    NgramModel,
    NgramSettings,
    arpa_text,
    estimate,
    looks_like_arpa,
    read_arpa,
)
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.lm.predictor import TextPredictor
from seqsmith.tasks.lm.settings import TextSettings
from seqsmith.tasks.lm.text import check_text_settings, describe_tokens, learn_tokenizer
from seqsmith.tasks.method import Resources, StatisticalMethod, StatisticalSettings
from seqsmith.text.choice import is_spaced
from seqsmith.text.normal_form import noting_form
from seqsmith.text.splitters import SPACE_MARK
from seqsmith.text.tokenizer import ReadFile, Tokenizer

_HEADER_CHARACTERS = 2**16
_MOST_MARKED = 0.1  # share of a vocabulary of words that may start like subwords


class NgramModellingSettings(StatisticalSettings):
    arch: Literal["ngram"] = Field("ngram", description="The architecture.")
    text: TextSettings = TextSettings()
    ngram: NgramSettings = NgramSettings()


def _is_arpa(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """The extension counts too, or a file with a faulty header would be counted as text."""
    return file.suffix == ".arpa" or looks_like_arpa(file.text[:_HEADER_CHARACTERS])


def _note_arpa(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    digest = hashlib.sha256(file.content).hexdigest()
    return Dataset.of(file.name, text=[]).with_info(arpa=file.name, arpa_digest=digest)


class _TextOrArpa(Text):
    """An ARPA file gives no lines, only its name and hash in `info`. It is parsed to make the model."""

    formats = (Format(_is_arpa, _note_arpa), *Text.formats)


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


class NgramPredictor(TextPredictor):
    settings: NgramModellingSettings

    def __init__(self, settings: NgramModellingSettings, tokenizer: Tokenizer, ngrams: NgramModel) -> None:
        if ngrams.symbols != len(tokenizer):
            raise ValueError("the n-grams do not fit the vocabulary")
        self.settings, self.tokenizer, self.ngrams = settings, tokenizer, ngrams

    @property
    def kept_text(self) -> list[str]:
        return [*super().kept_text, "The n-grams, from which whole lines can be rebuilt."]

    def exported_files(self, format: str, out: Path) -> dict[Path, Iterator[bytes]]:
        if format != "arpa":
            raise InputError(f"an n-gram model is exported as arpa, not {format}.")
        return {out: arpa_text(self.ngrams, self.tokenizer.pieces)}

    def token_log_probs(self, lines: Sequences, joined: bool, batch_size: int | None) -> NDArray[np.float32]:
        return self.ngrams.token_log_probs(lines, self.threads or threads_in_use())

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper:
        return NgramStepper(self.ngrams, prompts)


class NgramMethod(StatisticalMethod):
    Settings = NgramModellingSettings

    def check(self, request: SettingsTree, initial: None) -> None:
        check_text_settings(request.get("text", {}))

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        """Counting has nothing to tune, so no text is held out."""
        if holds_frames(train):
            raise InputError("an n-gram model needs text, not frames. Choose another --arch.")
        options = NgramModellingSettings.parse(request).data
        data = read(train, _TextOrArpa(), options)
        if "arpa" not in data.info:
            data = noting_form(require_text(data), "text")
        elif data.files is not None or not Path(data.origin).is_file():  # a pipe cannot be read again
            raise InputError(
                "this is an ARPA file. Give it by name, as the only --train file.", data.info["arpa"]
            )
        options = as_trained(options, data)
        return data, Dataset.of(text=[]) if valid is None else require_text(read(valid, TEXT, options))

    def digest(self, train: Dataset, request: SettingsTree) -> str:
        return train.info.get("arpa_digest") or super().digest(train, request)

    def estimate(
        self, train: Dataset, valid: Dataset, request: SettingsTree, resources: Resources
    ) -> tuple[NgramPredictor, dict[str, float]]:
        given = NgramModellingSettings.parse(request)
        if "arpa" in train.info:
            tokenizer, model = _imported(train.origin, given)
        else:
            tokenizer, model = _counted(
                train["text"], request.get("text", {}), given.ngram, resources.threads
            )
        counts = " + ".join(f"{count:,}" for count in model.counts)
        logger.info("Model:    order %d, with %s n-grams", model.order, counts)
        found = {"text": tokenizer.settings.model_dump(), "ngram.order": model.order}
        predictor = NgramPredictor(NgramModellingSettings.parse(merge(request, found)), tokenizer, model)
        if not valid:
            return predictor, {}
        loss = -float(predictor.score_tokens(valid, {})[1].mean(dtype=np.float64))
        logger.info("valid: loss %.3f  perplexity %.2f", loss, perplexity(loss))
        return predictor, {"loss": loss, "perplexity": perplexity(loss)}

    def arrays(self, predictor: NgramPredictor) -> Arrays:
        return predictor.ngrams.arrays()

    def restore(self, settings: SettingsTree, read: ReadFile, arrays: Arrays) -> NgramPredictor:
        parsed = NgramModellingSettings.parse(settings)
        tokenizer = Tokenizer.from_files("text", read, parsed.text)
        return NgramPredictor(parsed, tokenizer, NgramModel.from_arrays(arrays))


def _counted(
    texts: Sequence[str], asked: SettingsTree, settings: NgramSettings, threads: int
) -> tuple[Tokenizer, NgramModel]:
    """The model of `texts`, with the tokens that the request's `[text]` asks for."""
    if "like" not in asked:
        asked = {"tokens": "word" if is_spaced(texts) else "character"} | asked
    tokenizer = learn_tokenizer(asked, texts, np.inf, every_word=True)
    encoded, _ = tokenizer.encode(texts)
    logger.info("Data:     %s tokens to count", f"{len(encoded.ids):,}")
    logger.info("%s", describe_tokens(tokenizer, float((encoded.ids == UNKNOWN).mean())))
    return tokenizer, estimate(encoded, len(tokenizer), settings, threads)


def _imported(path: str, given: NgramModellingSettings) -> tuple[Tokenizer, NgramModel]:
    is_chosen = "tokens" in given.text.model_fields_set
    settings = given.text if is_chosen else given.text.model_copy(update={"tokens": "word"})
    if settings.tokens == "subword" or settings.like or settings.vocabulary:
        raise InputError("an ARPA file brings its own words or characters. Set only text.tokens.", path)
    model, words = read_arpa(path, given.data.encoding)
    if given.ngram.model_fields_set and given.ngram != NgramSettings(order=model.order):
        raise InputError(f"this model of order {model.order} is taken as it is. Leave [ngram] out.", path)
    if not is_chosen:
        _check_are_words(words, path)
    return Tokenizer.of_pieces(words, settings), model


def _check_are_words(tokens: list[str], path: str) -> None:
    """ARPA does not say how its text was cut, and the wrong cut makes nearly every token unknown."""
    if " " in tokens:
        raise InputError("the space is one of its tokens. Set text.tokens=character, or byte.", path)
    if all(len(token) == 1 for token in tokens):
        kind, remedy = (
            "characters",
            "Set text.tokens=character, or word if your text has spaces between them.",
        )
    elif sum(token.startswith(SPACE_MARK) for token in tokens) > _MOST_MARKED * len(tokens):
        kind, remedy = (
            "subwords",
            "Set text.tokens=word, and give it text with spaces between the same pieces.",
        )
    else:
        return
    raise InputError(f"its tokens are {kind}, so ordinary words would be unknown. {remedy}", path)
