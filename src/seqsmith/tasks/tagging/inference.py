"""Finding and scoring tag sequences, for one tagger or several with the same tags."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise, starmap
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.windows import Spans, Windows
from seqsmith.generation.batches import in_batches, one_pass_batches
from seqsmith.generation.viterbi import TagChain
from seqsmith.tasks.tagging.columns import TagColumns
from seqsmith.text.lexicon import EncodedWords, Sentence

# In tokens: a sentence longer than the first is read in windows, each with a margin of context at both ends.
LONGEST_SENTENCE, WINDOW, _MARGIN = 512, 128, 16
_INDEPENDENT = np.zeros((1, 1), np.float32)  # in place of the transitions of a column that has none


class TagScorer(Protocol):
    """A tagger's network, in PyTorch, compiled or exported. Its `Chain`, if any, is a faster `TagChain`."""

    def tag_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        """`[tokens, tags]`, for the tags of all columns."""

    def transition_scores(self) -> NDArray[np.float32]:
        """As `TagChain` takes them."""


class EnsembleMember(NamedTuple):
    """A network, the sentences as its lexicon encodes them, and its share of the scores."""

    network: TagScorer
    words: EncodedWords
    weight: float = 1.0


class Path(NamedTuple):
    """The tags of a sentence, with their log-probabilities: marginal, and given the tags before each."""

    ids: list[int]
    marginal: NDArray[np.float32]
    conditional: NDArray[np.float32]

    @classmethod
    def empty(cls) -> "Path":
        return cls([], np.zeros(0, np.float32), np.zeros(0, np.float32))

    @classmethod
    def joined(cls, paths: Sequence["Path"]) -> "Path":
        """Of several sentences, one after the other."""
        if len(paths) < 2:
            return paths[0] if paths else cls.empty()
        ids, marginal, conditional = zip(*paths, strict=True)
        return cls(list(chain(*ids)), np.concatenate(marginal), np.concatenate(conditional))

    def confidences(self) -> list[float]:
        return np.minimum(1, np.exp(self.marginal)).tolist()

    def probability(self, start: int, end: int) -> float:
        """The probability that the tokens from `start` up to `end` have exactly these tags."""
        return min(1.0, float(np.exp(self.marginal[start] + self.conditional[start + 1 : end].sum())))


def find_paths(
    members: Sequence[EnsembleMember],
    columns: TagColumns,
    sentences: Sequence[Sentence],
    batch_size: int | None = None,
    given: Sequence[Sequences] | None = None,
    forbidden: Callable[[Indices], NDArray[np.bool_]] | None = None,
) -> list[tuple[Path, ...]]:
    """Each sentence's best path in each column. `forbidden` masks a batch's `[tokens, tags]`.

    The probabilities are those of the `given` tags of each column, wherever these are not -1.
    """

    def run(batch: Indices) -> list[tuple[Path, ...]]:
        scores = np.asarray(
            sum(_tag_scores(one.network, one.words.take(batch), columns.size) * one.weight for one in members)
        )
        if forbidden is not None:
            scores = np.where(forbidden(batch), -np.inf, scores)
        words, paths = list(chain.from_iterable(map(sentences.__getitem__, batch.tolist()))), []
        together = {} if are_linked else columns.best_together(scores)
        for index, tags in enumerate(columns):
            tag_chain = chain_of(scores[:, tags.rows], transitions[index], lengths[batch])
            best = together[tags] if tags in together else tag_chain.best()
            best = tags.fitting(best, scores[:, tags.rows], words)
            wanted = best if given is None else given[index].take(batch).ids
            parts = _by_sentence(
                lengths[batch], best, *tag_chain.log_probs(np.where(wanted < 0, best, wanted))
            )
            paths.append([Path(ids.tolist(), marginal, conditional) for ids, marginal, conditional in parts])
        return list(zip(*paths, strict=True))

    table = np.sum([member.network.transition_scores() * member.weight for member in members], 0)
    transitions = [table[tags.links] if tags in columns.chained else _INDEPENDENT for tags in columns]
    are_linked = any(
        own.any() for tags, own in zip(columns, transitions, strict=True) if tags in columns.plain
    )
    lengths = members[0].words.lengths
    networks = [member.network for member in members]
    chain_of = getattr(networks[0], "Chain", TagChain)
    return in_batches(
        networks, run, one_pass_batches(lengths, batch_size, networks[0] if len(networks) == 1 else None)
    )


def _tag_scores(network: TagScorer, words: EncodedWords, tags: int) -> NDArray[np.floating]:
    """`[tokens, tags]`. Each token of a long sentence is scored in the window whose core holds it."""
    if words.lengths.max() <= LONGEST_SENTENCE:
        return network.tag_scores(words)
    windows = Windows.over(words.lengths, LONGEST_SENTENCE, WINDOW, _MARGIN)
    # In double precision, since a path adds up all the scores of its sentence.
    scores = np.empty((words.lengths.sum(), tags), np.float64)
    for batch in one_pass_batches(windows.spans.lengths, None):
        spans, cores = windows.spans.take(batch), windows.cores.take(batch)
        within = Spans(np.cumsum(spans.lengths) - spans.lengths + cores.starts - spans.starts, cores.lengths)
        scores[cores.rows()] = network.tag_scores(words.runs(spans))[within.rows()]
    return scores


def _by_sentence(lengths: Indices, *packed: NDArray) -> list[tuple[NDArray, ...]]:
    places = list(starmap(slice, pairwise([0, *np.cumsum(lengths).tolist()])))
    return list(zip(*(map(part.__getitem__, places) for part in packed), strict=True))
