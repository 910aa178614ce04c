"""Scoring language models in units that do not depend on their tokens."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seqsmith.api.model import Model
from seqsmith.comparison.scorer import Measures, Scorer, origin_of
from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.core.symbols import UNKNOWN
from seqsmith.data.formats.frames import Frames, FrameSource
from seqsmith.data.formats.lines import require_text
from seqsmith.data.lines import read_text_lines
from seqsmith.metrics.base import format_signature, perplexity
from seqsmith.metrics.measures import Measure

_SPELLED = "spelled_bits_per_character"


def _per_unit(
    nats: ArrayLike, units: ArrayLike, convert: Callable[[float], float], signature: str
) -> Measure:
    statistics = np.stack([nats, units], 1).astype(np.float64)
    return Measure(statistics, lambda sums: convert(sums[0] / sums[1]), signature, False, math.inf)


def _bits(nats: float) -> float:
    return nats / math.log(2)


def _letters(text: str) -> Counter[str]:
    return Counter(unicodedata.normalize("NFD", text).replace(" ", ""))


class _LikelihoodScorer(Scorer):
    def read_outputs(self, given: Any) -> list[Any]:
        cause = (
            "language models are compared by their probabilities, not by outputs. Give models with --model."
        )
        raise InputError(f"{cause} `seqsmith train lm --arch ngram` imports an ARPA file.", origin_of(given))

    def shown(self, index: int, output: Any) -> str:
        return ""


class TextScorer(_LikelihoodScorer):
    """The output for a line: its nats, its number of tokens, and the nats to spell its unknown tokens."""

    unit = "lines"

    def read(self, test: Any) -> None:
        self.examples = require_text(read_text_lines(test, self.context.data.get("encoding")))
        self.inputs = self.examples.texts
        self.references = [[] for _ in self.inputs]
        self._characters = [len(text) + 1 for text in self.inputs]
        self._words = [len(list(filter(None, text.split(" ")))) + 1 for text in self.inputs]
        self.lengths = [count - 1 for count in self._words]
        if sum(self.lengths) < 1.5 * len(self.inputs):
            self.lengths, self.length_unit = list(map(len, self.inputs)), "characters"
        counts = _letters("".join(self.inputs)) + Counter({" ": sum(self._words)})
        self._costs = {letter: math.log(counts.total() / count) for letter, count in counts.items()}

    def predict(self, model: Model, count: int | None) -> list[Any]:
        records = model.score(self.examples.select(range(len(self.inputs[:count]))))
        return [
            [
                -one["log_probability"],
                len(one["tokens"]),
                self._spelling(model, one) if None in one["tokens"] else 0,
            ]
            for one in records
        ]

    def _spelling(self, model: Model, record: dict[str, Any]) -> float:
        """What the model left unsaid, at the frequency of each character in the test text."""
        tokenizer = model._task.tokenizer  # type: ignore[attr-defined]
        ids = tokenizer.encode([record["text"]])[0].ids
        unsaid = _letters(record["text"]) - _letters(tokenizer.decode(ids.tolist()))
        unsaid[" "] = int((ids == UNKNOWN).sum()) if tokenizer.settings.whole_pieces else 0
        return sum(self._costs[letter] * count for letter, count in unsaid.items())

    def rankable(self) -> list[str]:
        return [_SPELLED, "bits_per_character", "word_perplexity", "perplexity", "nll"]

    def measures(self, outputs: list[Any]) -> Measures:
        nats, tokens, spelling = np.array(outputs, np.float64).T

        def signature(unit: str, unknown: str = "token") -> str:
            return format_signature(None, unit=unit, ends="counted", unknown=unknown)

        return {
            _SPELLED: _per_unit(nats + spelling, self._characters, _bits, signature("character", "spelled")),
            "bits_per_character": _per_unit(nats, self._characters, _bits, signature("character")),
            "word_perplexity": _per_unit(nats, self._words, perplexity, signature("word")),
            "perplexity": _per_unit(nats, tokens, perplexity, signature("token")),
            "nll": _per_unit(nats, tokens, float, signature("token")),
        }

    def choose(
        self, runs: Sequence[Measures], settings: Sequence[SettingsTree]
    ) -> tuple[list[str], list[str]]:
        def column(name: str, index: int) -> np.ndarray:
            return np.array(
                [one.statistics[:, index] for run in runs if isinstance(one := run[name], Measure)]
            )

        names, notes = ["bits_per_character", "word_perplexity"], []
        if np.ptp(column("nll", 1), 0).any():
            notes.append("The models have different tokens, so perplexity per token is left out.")
        else:
            names += ["perplexity", "nll"]
        if np.ptp(column(_SPELLED, 0) - column("nll", 0), 0).max() > 1e-6:
            names.insert(0, _SPELLED)
            notes.append(
                "The models do not know the same words or characters, and one that knows fewer has less to "
                f"predict. {_SPELLED} makes each pay for spelling its unknown tokens, at the frequency of "
                "each character in the test text; the other scores do not. A trained speller would pay less, "
                "so the fair score lies between it and bits_per_character."
            )
        if len({one.get("mode") == "stream" for one in settings}) > 1:
            notes.append("Some models read each line after the one before, and others each line alone.")
        return names, notes

    def validation(self, scores: dict[str, Any], outputs: list[Any]) -> dict[str, float]:
        """The log is in nats per token. The test text tells how many characters a token stands for."""
        rate = sum(tokens for _, tokens, _ in outputs) / sum(self._characters)
        return {"bits_per_character": _bits(scores["loss"]) * rate} if "loss" in scores else {}


class FrameScorer(_LikelihoodScorer):
    unit, length_unit = "sequences", "frames"

    def read(self, test: Any) -> None:
        part = self.context.data.get("part") if self.context.train is None else None
        self.examples = FrameSource(test).read("test", part)
        self.lengths = list(map(len, self.examples.sequences))
        self.inputs = [f"Sequence {at}, of {count:,} frames" for at, count in enumerate(self.lengths, 1)]
        self.references = [[] for _ in self.inputs]

    def predict(self, model: Model, count: int | None) -> list[Any]:
        return [-record["log_probability"] for record in model.score(self.examples.sequences[:count])]

    def rankable(self) -> list[str]:
        return ["nll", "perplexity"]

    def measures(self, outputs: list[Any]) -> Measures:
        signature = format_signature(
            None, unit="frame", channels=str(self.examples.channels), first="counted"
        )
        return {
            "nll": _per_unit(outputs, self.lengths, float, signature),
            "perplexity": _per_unit(outputs, self.lengths, perplexity, signature),
        }

    def validation(self, scores: dict[str, Any], outputs: list[Any]) -> dict[str, float]:
        return {"nll": scores["loss"]} if "loss" in scores else {}

    @staticmethod
    def trainable(examples: Frames) -> Any:
        return examples.sequences
