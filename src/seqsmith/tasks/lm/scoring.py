"""The log-probability of every token or frame of sequences of any length."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices
from seqsmith.data.windows import Corpus, Spans, cut, window_stride
from seqsmith.generation import Stepper
from seqsmith.generation.batches import in_batches, one_pass_batches

_RECURRENT_STEPS = 1024  # at once, which bounds the memory that a long stream takes


class LanguageNetwork(Protocol):
    """A neural language model, in PyTorch or exported."""

    window: int

    @property
    def recurrent(self) -> bool: ...

    def read(
        self, inputs: NDArray, targets: NDArray, lengths: Indices, state: Any
    ) -> tuple[NDArray[np.float32], Any]:
        """The log-probability of each target in packed sequences, longest first; and the state after them.

        `state` is None, or the result of an earlier call whose first sequences these continue.
        """

    def stepper(self, prompts: NDArray) -> Stepper:
        """A stepper that has read `prompts`, `[batch, length]` ids or `[batch, length, channels]` frames."""


def corpus_log_probs(
    network: LanguageNetwork, corpus: Corpus, batch_size: int | None = None
) -> NDArray[np.float32]:
    """The log-probability of each target, given all before it if recurrent, else at least half a window."""
    spans, seen = corpus.spans, np.zeros_like(corpus.lengths)
    if not network.recurrent:
        spans, seen = cut(spans, network.window, window_stride(network.window))
    steps = max(_RECURRENT_STEPS, network.window)

    def score(batch: Indices) -> list[NDArray[np.float32]]:
        (starts, lengths), state = spans.take(batch), None
        parts: list[list[NDArray[np.float32]]] = [[] for _ in batch]
        for done in range(0, int(lengths[0]), steps):
            running = int((lengths > done).sum())  # the longest come first
            part = Spans(starts[:running] + done, np.minimum(steps, lengths[:running] - done))
            rows = part.rows()
            found, state = network.read(corpus.inputs[rows], corpus.targets[rows], part.lengths, state)
            for own, values in zip(parts, np.split(found, np.cumsum(part.lengths)[:-1]), strict=False):
                own.append(values)
        return [np.concatenate(own)[skipped:] for own, skipped in zip(parts, seen[batch], strict=True)]

    batches = one_pass_batches(spans.lengths, batch_size)
    return np.concatenate(in_batches([network], score, batches))
