"""The log-probability of every token or frame of sequences of any length."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from seqsmith.core.packed import Layout
from seqsmith.data.batching import Indices
from seqsmith.data.windows import Corpus, Spans, cut, window_stride
from seqsmith.models.language_model import LanguageModel
from seqsmith.tasks.batches import in_batches, one_pass_batches

_RECURRENT_STEPS = 1024  # at once, which bounds the memory that a long stream takes


def corpus_log_probs(
    network: LanguageModel, corpus: Corpus, batch_size: int | None = None
) -> NDArray[np.float32]:
    """One for each target. A recurrent model sees all before it, and any other at least half a window."""
    spans, seen = corpus.spans, np.zeros_like(corpus.lengths)
    if network.zero_state(1) is None:
        spans, seen = cut(spans, network.window, window_stride(network.window))
    steps = max(_RECURRENT_STEPS, network.window)

    def read(part: Spans, state: Tensor | None) -> tuple[list[NDArray[np.float32]], Tensor | None]:
        layout, rows = Layout(part.lengths, network.device), part.rows()
        hidden, state = network(network.tensor(corpus.inputs[rows]), layout, state)
        log_probs = network.symbols.log_probs_of(hidden, network.tensor(corpus.targets[rows]))
        return np.split(log_probs.cpu().numpy(), layout.offsets[1:-1]), state

    def score(batch: Indices) -> list[NDArray[np.float32]]:
        (starts, lengths), state = spans.take(batch), network.zero_state(len(batch))
        parts: list[list[NDArray[np.float32]]] = [[] for _ in batch]
        for done in range(0, int(lengths[0]), steps):
            running = int((lengths > done).sum())  # the longest come first
            part = Spans(starts[:running] + done, np.minimum(steps, lengths[:running] - done))
            found, state = read(part, None if state is None else state[:running])
            for own, values in zip(parts, found, strict=False):
                own.append(values)
        return [np.concatenate(own)[skipped:] for own, skipped in zip(parts, seen[batch], strict=True)]

    batches = one_pass_batches(spans.lengths, batch_size)
    return np.concatenate(in_batches([network], score, batches))
