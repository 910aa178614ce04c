"""Overlapping windows over long sentences, so that a network's memory does not grow with its input."""

from typing import NamedTuple, Self

import numpy as np

from seqsmith.data.batching import Indices
from seqsmith.data.windows import Spans


class Windows(NamedTuple):
    """Runs of packed tokens. Each token lies in the core of exactly one."""

    spans: Spans
    cores: Spans  # the spans without their margins
    owners: Indices  # the sentence of each

    @classmethod
    def over(cls, lengths: Indices, longest: int, size: int, margin: int) -> Self:
        """A sentence of up to `longest` tokens is one window. A longer one gets several of at most `size`."""
        counts = np.where(lengths > longest, -(-lengths // (size - 2 * margin)), 1)
        owners = np.repeat(np.arange(len(lengths)), counts)
        places = Spans(np.zeros_like(counts), counts).rows()
        offsets, length, count = (np.cumsum(lengths) - lengths)[owners], lengths[owners], counts[owners]
        first, after = length * places // count, length * (places + 1) // count
        start, end = np.maximum(0, first - margin), np.minimum(length, after + margin)
        return cls(Spans(offsets + start, end - start), Spans(offsets + first, after - first), owners)
