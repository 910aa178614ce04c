"""Scores of outputs against references, on the 0 to 100 scale and with signatures."""

from seqsmith.metrics.base import CorpusMetric, Metric, Score
from seqsmith.metrics.registry import METRICS, compute, report

__all__ = ["METRICS", "CorpusMetric", "Metric", "Score", "compute", "report"]
