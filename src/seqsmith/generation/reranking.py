"""Choosing among candidates: by minimum Bayes risk, by a language model, or by a reverse model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings, SettingsTree, suggest
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.lines import texts_in_memory
from seqsmith.generation import Stepper
from seqsmith.generation.steppers import Fused
from seqsmith.metrics import METRICS, Metric
from seqsmith.text.tokenizer import Tokenizer, same_tokens

RERANKING_OPTIONS = ("lm", "lm_weight", "reverse", "reverse_weight", "rerank")
_USUAL_CANDIDATES = 10
_CHRF_ORDER, _CHRF_BETA = 6, 2


class Scorer(Protocol):
    """The predictor of a language model or of a reverse model."""

    def score(self, data: Dataset, options: dict[str, Any]) -> list[dict[str, Any]]: ...


class TokenModel(Protocol):
    """The attribute `model` of a predictor that models text."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper: ...


class _Options(Settings):
    lm_weight: float = Field(0.1, gt=0, le=100)
    reverse_weight: float = Field(0.5, gt=0, le=100)
    rerank: int | None = Field(None, ge=2, le=1024)


@dataclass(frozen=True)
class ShallowFusion:
    """Adds a language model's weighted log-probabilities to those of every step of the search."""

    model: TokenModel
    weight: float

    def wrap(self, stepper: Stepper, batch: int) -> Stepper:
        language_model = self.model.stepper(np.zeros((batch, 0), np.int64))
        return Fused(stepper, language_model, len(self.model.tokenizer), self.weight)


@dataclass(frozen=True)
class Reranker:
    """Ranks whole outputs with the weighted log-probabilities of a language model and a reverse model."""

    lm: Scorer | None
    lm_weight: float
    reverse: Scorer | None
    reverse_weight: float
    candidates: int  # for each input

    def rerank(self, pairs: Dataset, found: list[list[dict[str, Any]]]) -> list[list[dict[str, Any]]]:
        """The candidates of each source by their new scores, best first, with each log-probability."""
        owners = [index for index, candidates in enumerate(found) for _ in candidates]
        flat = [dict(one) for candidates in found for one in candidates]
        if not flat:
            return found
        outputs, places = [one["output"] for one in flat], pairs.select(owners)
        divisors = np.array([one["log_probability"] / one["score"] if one["score"] else 1.0 for one in flat])
        if self.lm is not None:
            records = self.lm.score(texts_in_memory(outputs, "text"), {"stream": False})
            _add(flat, "lm", records, self.lm_weight / divisors)
        if self.reverse is not None:
            backwards = places.with_columns(source=outputs, targets=[[text] for text in places["source"]])
            # The source is the same for all of its candidates, and so is what its score is divided by.
            shared = (np.bincount(owners, divisors) / np.maximum(1, np.bincount(owners)))[owners]
            _add(flat, "reverse", self.reverse.score(backwards, {}), self.reverse_weight / shared)
        ranked: list[list[dict[str, Any]]] = [[] for _ in found]
        for owner, one in sorted(zip(owners, flat, strict=True), key=lambda entry: -entry[1]["score"]):
            ranked[owner].append(one)
        return ranked


def parse_other_models(
    options: SettingsTree, target: Tokenizer | None, beam: int | None
) -> tuple[ShallowFusion | None, Reranker | None]:
    """How the predictors under `lm` and `reverse` are used. `beam` is the one that the caller gave, if any.

    A language model alone is fused into the search if it has the tokens of `target`. Otherwise it reranks.
    """
    lm, reverse = options.get("lm"), options.get("reverse")
    for option, needs, given in (
        ("lm_weight", "lm", lm),
        ("reverse_weight", "reverse", reverse),
        ("rerank", "lm or reverse", lm or reverse),
    ):
        if option in options and given is None:
            raise InputError(f"{option} applies only with {needs}. Name that model too.")
    if lm is None and reverse is None:
        return None, None
    chosen = _Options.parse({name: options[name] for name in _Options.model_fields if name in options})
    model: TokenModel | None = getattr(lm, "model", None)
    if lm is not None and model is None:
        raise InputError("lm must be a language model of text.")
    if model is not None and reverse is None and not chosen.rerank:
        if target is not None and same_tokens(model.tokenizer, target):
            return ShallowFusion(model, chosen.lm_weight), None
        logger.info(
            "The language model has other tokens, so it reranks whole outputs. "
            "For fusion at each step, train it with --set text.like=MODEL."
        )
    candidates = chosen.rerank or beam or _USUAL_CANDIDATES
    return None, Reranker(lm, chosen.lm_weight, reverse, chosen.reverse_weight, candidates)


def _add(
    candidates: list[dict[str, Any]], name: str, records: list[dict[str, Any]], weights: np.ndarray
) -> None:
    for one, record, weight in zip(candidates, records, weights.tolist(), strict=True):
        one[f"{name}_log_probability"] = record["log_probability"]
        one["score"] += weight * record["log_probability"]


def utility_metric(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"unknown mbr_metric '{name}'. {suggest(name, list(METRICS))}")
    metric = METRICS[name]()
    if not isinstance(metric, Metric):
        raise InputError(f"mbr_metric '{name}' cannot compare one output with another. Choose chrf or bleu.")
    return metric


class MBR:
    """Minimum Bayes risk decoding: prefers the candidate that is most like the others."""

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
        metric = utility_metric(self._name)
        metric.adapt(texts)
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
