"""Other models' say in an output: a language model, and a model of the reverse direction."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings, SettingsTree
from seqsmith.data.lines import Lines
from seqsmith.data.pairs import Pairs
from seqsmith.data.tokenizer import Tokenizer
from seqsmith.search import Stepper
from seqsmith.search.fusion import Fused
from seqsmith.tasks.base import Predictor
from seqsmith.tasks.lm.members import Mixture, same_tokens

ADVICE_OPTIONS = ("lm", "lm_weight", "reverse", "reverse_weight", "rerank")
_USUAL_CANDIDATES = 10


class _Weights(Settings):
    lm_weight: float = Field(0.1, gt=0, le=100)
    reverse_weight: float = Field(0.5, gt=0, le=100)
    rerank: int | None = Field(None, ge=2, le=1024)


@dataclass(frozen=True)
class Fusion:
    model: Mixture
    weight: float

    def wrap(self, stepper: Stepper, batch: int) -> Stepper:
        advising = self.model.stepper(np.zeros((batch, 0), np.int64))
        return Fused(stepper, advising, len(self.model.tokenizer), self.weight)


@dataclass(frozen=True)
class Advice:
    """A language model alone, with the target's tokens, is fused into the search. Otherwise it reranks."""

    weights: _Weights
    fusion: Fusion | None = None
    lm: Predictor | None = None
    reverse: Predictor | None = None

    @classmethod
    def parse(cls, options: SettingsTree, target: Tokenizer | None) -> Self:
        """`lm` and `reverse` are predictors. `target` is None if outputs are not searched token by token."""
        lm, reverse = options.pop("lm", None), options.pop("reverse", None)
        for option, needs, given in (
            ("lm_weight", "lm", lm),
            ("reverse_weight", "reverse", reverse),
            ("rerank", "lm or reverse", lm or reverse),
        ):
            if option in options and given is None:
                raise InputError(f"{option} applies only with {needs}. Name that model too.")
        weights, model = _Weights.parse(options), getattr(lm, "model", None)
        if lm is not None and not isinstance(model, Mixture):
            raise InputError("lm must be a language model of text.")
        if model is None or reverse is not None or weights.rerank:
            return cls(weights, None, lm, reverse)
        if target is not None and same_tokens(model.tokenizer, target):
            return cls(weights, Fusion(model, weights.lm_weight))
        logger.info(
            "The language model has other tokens, so it reranks whole outputs. "
            "For fusion at each step, train it with --set text.like=MODEL."
        )
        return cls(weights, None, lm)

    @property
    def candidates(self) -> int:
        """How many outputs to rerank; 0 if none are."""
        return (self.weights.rerank or _USUAL_CANDIDATES) if self.lm or self.reverse else 0

    def within(self, beam: int) -> Self:
        """Unless told how many, rerank all that a given beam holds."""
        return replace(self, weights=self.weights.model_copy(update={"rerank": self.weights.rerank or beam}))

    def rerank(self, pairs: Pairs, found: list[list[dict[str, Any]]]) -> list[list[dict[str, Any]]]:
        """Best first by the noisy channel's sum (docs/decoding.md), with each model's log-probability."""
        owners = [index for index, candidates in enumerate(found) for _ in candidates]
        flat = [dict(one) for candidates in found for one in candidates]
        if not flat:
            return found
        outputs, places = [one["output"] for one in flat], pairs.select(owners)
        divisors = np.array([one["log_probability"] / one["score"] if one["score"] else 1.0 for one in flat])
        if self.lm is not None:
            records = self.lm.score(Lines.of_texts(outputs), stream=False)
            _add(flat, "lm", records, self.weights.lm_weight / divisors)
        if self.reverse is not None:
            backwards = Pairs(
                outputs, [[source] for source in places.sources], places.lines, places.origin, places.unit
            )
            # The source is the same for all of its candidates, and so is what its score is divided by.
            shared = (np.bincount(owners, divisors) / np.maximum(1, np.bincount(owners)))[owners]
            _add(flat, "reverse", self.reverse.score(backwards), self.weights.reverse_weight / shared)
        ranked: list[list[dict[str, Any]]] = [[] for _ in found]
        for owner, one in sorted(zip(owners, flat, strict=True), key=lambda entry: -entry[1]["score"]):
            ranked[owner].append(one)
        return ranked


def _add(
    candidates: list[dict[str, Any]], name: str, records: list[dict[str, Any]], weights: np.ndarray
) -> None:
    for one, record, weight in zip(candidates, records, weights.tolist(), strict=True):
        one[f"{name}_log_probability"] = record["log_probability"]
        one["score"] += weight * record["log_probability"]
