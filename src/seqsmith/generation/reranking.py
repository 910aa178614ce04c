"""Choosing among candidates: by minimum Bayes risk, by a language model, or by a reverse model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings, SettingsTree, suggest
from seqsmith.data.lines import Lines
from seqsmith.data.pairs import Pairs
from seqsmith.generation import Stepper
from seqsmith.generation.steppers import Fused
from seqsmith.metrics import METRICS, Metric
from seqsmith.tasks.lm.members import Mixture, same_tokens
from seqsmith.tasks.predictor import Predictor
from seqsmith.text.tokenizer import Tokenizer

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


_CHRF_ORDER, _CHRF_BETA = 6, 2


def utility_metric(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"unknown mbr_metric '{name}'. {suggest(name, list(METRICS))}")
    metric = METRICS[name]()
    if not isinstance(metric, Metric):
        raise InputError(f"mbr_metric '{name}' cannot compare one output with another. Choose chrf or bleu.")
    return metric


class MBR:
    def __init__(self, metric: str) -> None:
        self._name, self._metric = metric, utility_metric(metric)

    def ranked(self, candidates: Sequence[str]) -> list[tuple[str, float]]:
        """The distinct texts, best first, each with its mean score when every candidate is the reference."""
        counts = Counter(candidates)
        texts = list(counts)
        means = self._pairwise(texts) @ np.array(list(counts.values())) / len(candidates)
        losses = (-means if self._metric.higher_is_better else means).round(9)  # ties keep their order
        return [(texts[index], float(means[index])) for index in np.argsort(losses, kind="stable")]

    def _pairwise(self, texts: list[str]) -> NDArray[np.float64]:
        """`[output, reference]`"""
        if self._name == "chrf":
            return _pairwise_chrf(texts)
        metric = self._metric
        return np.array([[metric.total(metric.statistics(one, [other])) for other in texts] for one in texts])


def _pairwise_chrf(texts: list[str]) -> NDArray[np.float64]:
    """sacreBLEU's chrF, with each text's n-grams counted once and all pairs matched by a matrix product."""
    bare = ["".join(text.split()) for text in texts]
    precision, orders = np.zeros((2, len(texts), len(texts)))
    for order in range(1, _CHRF_ORDER + 1):
        held = _ngram_table(bare, order)
        sizes = held.sum(1)
        precision += (held @ held.T).astype(np.float64) / np.maximum(sizes, 1)[:, None]
        orders += np.outer(sizes > 0, sizes > 0)
    precision /= np.maximum(orders, 1)
    recall, weight = precision.T, _CHRF_BETA**2
    return 100 * (1 + weight) * precision * recall / np.maximum(weight * precision + recall, 1e-16)


def _ngram_table(texts: list[str], order: int) -> NDArray[np.float32]:
    """`[text, n-gram]` of 0 and 1. Each repeat of an n-gram has its own column, which clips the matches."""
    columns: dict[tuple[str, int], int] = {}
    held = []
    for text in texts:
        counts = Counter(text[start : start + order] for start in range(len(text) - order + 1))
        repeats = ((ngram, repeat) for ngram, count in counts.items() for repeat in range(count))
        held.append([columns.setdefault(key, len(columns)) for key in repeats])
    table = np.zeros((len(texts), len(columns)), np.float32)
    for row, own in enumerate(held):
        table[row, own] = 1
    return table
