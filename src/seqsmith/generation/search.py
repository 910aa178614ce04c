"""Searching and scoring over token ids, in batches of similar lengths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences, sorted_batches
from seqsmith.data.dataset import Dataset
from seqsmith.generation import Hypothesis, SearchSettings, Stepper, beam_search
from seqsmith.generation.batches import in_batches
from seqsmith.generation.constraints import Constraints
from seqsmith.generation.drafts import Drafts, Following
from seqsmith.generation.encoding import Encoding, Vectors
from seqsmith.generation.masks import length_limits, smallest_trees
from seqsmith.generation.reranking import ShallowFusion
from seqsmith.generation.sampling import sample
from seqsmith.generation.steppers import Average, ShortlistStepper

_TOKENS_PER_HYPOTHESIS = 32  # batches of longer inputs hold fewer of them
_USUAL_UNFINISHED = 32  # hypotheses that a search for required phrases keeps besides its beam


class Translator(Protocol):
    """An encoder-decoder, in PyTorch, compiled or exported.

    One that `has_shortlist` also has `short_stepper(sources, batch)`, for a `ShortlistStepper`.
    One that `has_search` takes over plain searches, as `CompiledTranslator` does.
    """

    @property
    def hypotheses_at_once(self) -> int: ...

    def stepper(self, sources: Any, batch: Indices, symbols: int | None) -> Stepper:
        """Encode these of the sources. `symbols` exceeds the vocabulary's size if copying added some."""

    def target_log_probs(self, sources: Any, targets: Sequences, batch: Indices) -> NDArray[np.float32]:
        """`[target tokens]`, for these of the pairs."""


@dataclass(frozen=True)
class EnsembleMember:
    """A network with its tokenizers and its weight. A single model is an ensemble of one."""

    network: Translator
    encoding: Encoding
    weight: float = 1.0

    def able_to_copy(self, pairs: Dataset) -> Self:
        return replace(self, encoding=self.encoding.able_to_copy(pairs))


def _batches(network: Translator, lengths: Indices, beam: int, batch_size: int | None) -> list[Indices]:
    usual = max(1, network.hypotheses_at_once // beam)
    return sorted_batches(lengths, batch_size or usual, max(usual, batch_size or 0) * _TOKENS_PER_HYPOTHESIS)


def search_batches(
    members: Sequence[EnsembleMember],
    sources: Sequence[Sequences | Vectors],
    settings: SearchSettings,
    constraints: Constraints,
    count: int = 1,
    batch_size: int | None = None,
    streams: Sequence[np.random.Generator] | None = None,
    fusion: ShallowFusion | None = None,
    drafts: Sequence[Mapping[str, float]] | None = None,
    scored: bool = True,
) -> list[list[Hypothesis]]:
    """Up to `count` hypotheses for each source: the best, or samples if each source has a random stream.

    `sources` has an entry for each member: the same sources, in that member's own tokens.
    Unless they are to be `scored`, the hypotheses of a greedy search may have any scores.
    """
    lengths, max_length = sources[0].lengths, min(member.encoding.max_length for member in members)
    limits = length_limits(settings, lengths - 1, constraints.room, max_length - 1)
    if constraints.trees is not None and settings.max_length is None:
        limits = np.maximum(limits, smallest_trees(constraints.trees.words))

    # Phrases, other models and sampling all need the whole vocabulary.
    first: Any = members[0].network
    is_plain = len(members) == 1 and not (constraints.spelling or fusion or streams or drafts)
    uses_shortlist = is_plain and getattr(first, "has_shortlist", False)
    is_taken_over = np.zeros(len(lengths), bool)
    if len(members) == 1 and not (fusion or streams or drafts) and getattr(first, "has_search", False):
        is_taken_over = constraints.leave_free(settings) & first.can_search(limits, settings.beam)

    def search(batch: Indices, beam: int = settings.beam) -> list[list[Hypothesis]]:
        if is_taken_over[batch[0]]:
            return first.search(sources[0], batch, limits[batch], settings, count, scored)
        listed = ShortlistStepper(*first.short_stepper(sources[0], batch)) if uses_shortlist else None
        stepper = listed or _stepper(members, sources, batch)
        if drafts:
            own = Drafts.encode([drafts[index] for index in batch], members[0].encoding.target)
            stepper = Following(stepper, own)
        if fusion is not None:
            stepper = fusion.wrap(stepper, len(batch))
        stepper, allocate = constraints.wrap(stepper, batch, limits[batch], settings)
        if streams is not None:
            return sample(stepper, limits[batch], [streams[index] for index in batch], settings, count)
        found = beam_search(stepper, limits[batch], beam, settings.length_penalty, count, allocate=allocate)
        found = listed.in_symbols(found) if listed else found
        for row, index in enumerate(batch):
            if (wider := constraints.beam_to_retry(index, found[row], beam, settings)) > beam:
                (found[row],) = search(batch[row : row + 1], wider)
        return found

    width = count if streams is not None else settings.beam
    if any(constraints.required):
        width += max(width, _USUAL_UNFINISHED)
    (taken,), (left,) = is_taken_over.nonzero(), (~is_taken_over).nonzero()
    batches = (
        [left[batch] for batch in _batches(first, lengths[left], width, batch_size)] if len(left) else []
    )
    if len(taken):
        batches += [taken[batch] for batch in first.search_batches(lengths[taken], width, batch_size)]
    return in_batches([member.network for member in members], search, batches, bool(is_taken_over.all()))


def _stepper(members: Sequence[EnsembleMember], sources: Sequence[Any], batch: Indices) -> Stepper:
    steppers = [
        member.network.stepper(own, batch, len(member.encoding.target))
        for member, own in zip(members, sources, strict=True)
    ]
    return steppers[0] if len(members) == 1 else Average(steppers, [member.weight for member in members])


def score_all(
    network: Translator, sources: Sequences | Vectors, targets: Sequences, batch_size: int | None = None
) -> list[NDArray[np.float32]]:
    """The log-probability of each token of each target, END included."""

    def score(batch: Indices) -> list[NDArray[np.float32]]:
        log_probs = network.target_log_probs(sources, targets, batch)
        return np.split(log_probs, np.cumsum(targets.lengths[batch])[:-1])

    longer_sides = np.maximum(sources.lengths, targets.lengths)
    return in_batches([network], score, _batches(network, longer_sides, 4, batch_size))
