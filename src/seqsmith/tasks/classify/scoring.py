"""From a classifier's scores to probabilities and labels, for one label a text or for several."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices
from seqsmith.data.windows import Windows
from seqsmith.generation.batches import in_batches, one_pass_batches
from seqsmith.tasks.classify.probe import Probe, text_vectors
from seqsmith.tasks.words import Labels
from seqsmith.text.lexicon import EncodedWords
from seqsmith.text.ngrams import SparseRows, split_any_script, split_words

# In words: a text longer than the first is read in windows, each with a margin of context at both ends.
_LONGEST_TEXT, _WINDOW, _MARGIN = 2048, 512, 16


class LabelScorer(Protocol):
    """A classifier's network, in PyTorch or exported."""

    def label_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        """`[texts, labels]`."""

    def margins(self, ngrams: SparseRows) -> NDArray[np.float32]:
        """`[texts, labels]`, from the linear model."""

    def blend_weights(self) -> NDArray[np.float32]:
        """`[2]`: the weights of the scores and of the margins."""


class LabelSet:
    """A model's labels by id, and whether a text has any number of them or exactly one."""

    def __init__(self, stored: Labels) -> None:
        self.names: list[str] = stored["names"]
        self.multiple: bool = stored["multiple"]
        self.ids = {name: id_ for id_, name in enumerate(self.names)}

    def encode(self, labels: Sequence[Sequence[str]]) -> NDArray[np.bool_]:
        """`[texts, labels]`. A label that the model lacks has no column."""
        belongs = np.zeros((len(labels), len(self.names)), np.bool_)
        for row, own in zip(belongs, labels, strict=True):
            row[[self.ids[label] for label in own if label in self.ids]] = True
        return belongs

    def probabilities(self, scores: NDArray) -> NDArray[np.float64]:
        scores = scores.astype(np.float64)
        if not self.multiple:
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            return weights / weights.sum(-1, keepdims=True)
        return np.exp(-np.logaddexp(0, -scores))

    def choose(self, probabilities: NDArray[np.floating], threshold: float) -> list[list[str]]:
        """The likeliest label; of several, all that reach the threshold, likeliest first."""
        if not self.multiple:
            return [[self.names[id_]] for id_ in probabilities.argmax(1)]
        ranked = np.argsort(-probabilities, 1, kind="stable")
        counts = (probabilities >= threshold).sum(1)
        return [[self.names[id_] for id_ in ids[:count]] for ids, count in zip(ranked, counts, strict=True)]


def split_texts(texts: Iterable[str], stored: Labels) -> list[list[str]]:
    """The words of each text, as the model with these labels was trained to read them."""
    if "capitals" not in stored:
        return list(map(split_words, texts))
    return [split_any_script(text, stored["capitals"]) for text in texts]


def text_windows(words: EncodedWords) -> Windows:
    return Windows.over(words.lengths, _LONGEST_TEXT, _WINDOW, _MARGIN)


def both_scores(
    network: LabelScorer,
    labels: LabelSet,
    words: EncodedWords,
    ngrams: SparseRows | None,
    batch_size: int | None,
    probe: Probe | None = None,
) -> NDArray[np.float32]:
    """`[texts, labels, 2]`: the networks' mean scores, and the n-grams' margins or zeros.

    Any `probe` adds its scores as a third kind. A long text gets the mean of its windows' scores; with
    several labels, each label's highest.
    """
    spans, _, owners = text_windows(words)

    def run(batch: Indices) -> list[NDArray[np.float32]]:
        part = words.runs(spans.take(batch))
        return list(
            np.stack([network.label_scores(part), *([probe.scores(text_vectors(part))] if probe else [])], 2)
        )

    scores = np.stack(in_batches([network], run, one_pass_batches(spans.lengths, batch_size, network)))
    _, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    if labels.multiple:
        scores = np.maximum.reduceat(scores, firsts)
    else:
        scores = (np.add.reduceat(scores, firsts) / counts[:, None, None]).astype(np.float32)
    return np.insert(scores, 1, 0 if ngrams is None else network.margins(ngrams), 2)
