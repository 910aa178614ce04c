"""Drawing text from a language model, a piece at a time."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings
from seqsmith.core.symbols import END, PAD, START, UNKNOWN
from seqsmith.generation import SearchSettings, Stepper
from seqsmith.generation.sampling import draw_symbols
from seqsmith.generation.stepper import on_host
from seqsmith.tasks.lm.continuing import usual_length
from seqsmith.tasks.lm.members import TextModel
from seqsmith.tasks.lm.prompts import Spelling, Writer


class Generation(Settings):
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


GENERATING_OPTIONS = tuple(Generation.model_fields)


def generate_text(model: TextModel, prompt: str, settings: Generation) -> Iterator[str]:
    """The prompt and what follows, in pieces. Every line ends in a line break.

    A model of single lines starts each line from the prompt. A model of a stream writes on, to the number of
    lines or of tokens asked for.
    """
    if "\n" in prompt and not model.stream:
        raise InputError("this model was trained on single lines, so the prompt cannot hold a line break.")
    spelling = Spelling(model.tokenizer)
    tokens, unseen = spelling.encode(prompt)
    if unseen is not None:
        logger.warning(
            "The prompt's %r was never seen in training: it is read as a similar symbol, or as unknown.",
            unseen,
        )
    random, usual = np.random.default_rng(settings.seed), usual_length(model)
    # The prompt's last word stays as it is, and a line that stands alone is never empty.
    barred = [*spelling.barred_after(prompt), *([] if model.stream or tokens else [END])]

    def text(lines: int | None, limit: int) -> Iterator[str]:
        writer, ended, token = Writer(spelling, prompt), 0, START
        yield prompt
        stepper = model.stepper(np.array([tokens], np.int64))
        for position in range(limit):
            token = _draw(stepper, token, position, [] if position else barred, settings.sampling, random)
            yield writer.add(token)
            ended += token == END
            if ended == lines:
                return
        if lines is not None and settings.max_length is None:
            logger.warning("The text was cut after %s tokens. max_length allows more.", f"{limit:,}")
        if token != END:
            yield writer.finish() + "\n"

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
