"""Minimum-Bayes-risk selection: how well each candidate agrees with all of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.settings import suggest
from seqsmith.metrics import METRICS, Metric

_CHRF_ORDER, _CHRF_BETA = 6, 2


def utility_metric(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"unknown mbr_metric '{name}'. {suggest(name, list(METRICS))}")
    metric = METRICS[name]()
    if not isinstance(metric, Metric):
        raise InputError(f"mbr_metric '{name}' cannot compare one output with another. Choose chrf or bleu.")
    return metric


class Consensus:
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
