"""`predict`, `evaluate`, `score` and `generate` for language models of text."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.symbols import UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.data.formats.lines import require_text
from seqsmith.data.lines import Lines, read_text_lines
from seqsmith.metrics.base import format_signature, perplexity
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.lm.continuing import CONTINUING_OPTIONS, continue_prompts
from seqsmith.tasks.lm.generating import GENERATING_OPTIONS, Generation, generate_text
from seqsmith.tasks.lm.members import Mixture
from seqsmith.tasks.options import pop_count, split_options

_SCORING = ("encoding", "stream")


class TextPredictor:
    input_kind: ClassVar[InputKind] = "text"

    def __init__(self, members: Sequence[object], weights: Sequence[float]) -> None:
        self.model = Mixture(members, weights)

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        nbest, batch_size = pop_count(options, "nbest"), pop_count(options, "batch_size")
        reading, search = split_options(options, ("encoding",), CONTINUING_OPTIONS)
        prompts = (
            read_text_lines(inputs, **reading) if isinstance(inputs, os.PathLike) else Lines.of_texts(inputs)
        )
        found = continue_prompts(self.model, prompts, search, nbest or 1, batch_size)
        return [
            {"input": text, **candidates[0], **({"nbest": candidates} if nbest else {})}
            for text, candidates in zip(prompts.texts, found, strict=True)
        ]

    def generate(self, prompt: str, **options: Any) -> Iterator[str]:
        (given,) = split_options(options, GENERATING_OPTIONS)
        return generate_text(self.model, prompt, Generation.parse(given))

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        lines, encoded, log_probs, joined = self._read_and_score(data, options)
        require_text(lines)
        nats, kind = -float(log_probs.sum(dtype=np.float64)), self.model.tokenizer.settings.tokens
        unknown = 100 * float((encoded.ids == UNKNOWN).mean())
        units = {
            kind: len(encoded.ids),
            "character": sum(map(len, lines.texts)) + len(lines),
            "word": sum(len(list(filter(None, text.split(" ")))) + 1 for text in lines.texts),
        }
        scores = {
            "perplexity": (perplexity(nats / len(encoded.ids)), kind),
            **({} if kind == "word" else {"word_perplexity": (perplexity(nats / units["word"]), "word")}),
            "bits_per_character": (nats / units["character"] / math.log(2), "character"),
            "nll": (nats / len(encoded.ids), kind),
        }
        how = {
            "ends": "counted",
            "vocabulary": str(len(self.model.tokenizer.pieces)),
            "unknown": f"{unknown:.2f}%",
            "mode": "stream" if joined else "sentence",
        }
        return {name: value for name, (value, _) in scores.items()} | {
            "unit": kind,
            "unknown_rate": unknown,
            "tokens": len(encoded.ids),
            "signatures": {
                name: format_signature(None, unit=unit, **how) for name, (_, unit) in scores.items()
            },
            "examples": len(lines),
        }

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        lines, encoded, log_probs, _ = self._read_and_score(data, options)
        by_line = np.split(log_probs, np.cumsum(encoded.lengths))
        return [
            {
                "text": text,
                "log_probability": float(values.sum(dtype=np.float64)),
                "tokens": self.model.tokenizer.spell(encoded[index]),
                "token_log_probabilities": values.tolist(),
            }
            for index, (text, values) in enumerate(zip(lines.texts, by_line, strict=False))
        ]

    def _read_and_score(
        self, data: Any, options: dict[str, Any]
    ) -> tuple[Lines, Sequences, NDArray[np.float32], bool]:
        batch_size = pop_count(options, "batch_size")
        (given,) = split_options(options, _SCORING)
        joined = bool(given.get("stream", self.model.stream))
        if joined and not self.model.stream:
            raise InputError(
                "this model was trained on single lines, so it cannot read a stream. Leave stream out."
            )
        lines = read_text_lines(data, given.get("encoding"))
        encoded, _ = self.model.tokenizer.encode(lines.texts)
        log_probs = (
            self.model.token_log_probs(encoded, joined, batch_size)
            if lines.texts
            else np.zeros(0, np.float32)
        )
        return lines, encoded, log_probs, joined
