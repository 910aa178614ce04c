"""The word aligner: training it by EM, aligning any text with it, and listing its translations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqsmith.core.threads import map_in_threads
from seqsmith.data.batching import Sequences
from seqsmith.data.formats.links import Links
from seqsmith.statistical.alignment.bitext import Bitext, Vocabulary, extend_vocabulary, learn_vocabulary
from seqsmith.statistical.alignment.expectation import Counts, Emissions, block_posteriors, expect
from seqsmith.statistical.alignment.grid import Block, Entries, build_grid
from seqsmith.statistical.alignment.jumps import HMM, LexicalisedHMM
from seqsmith.statistical.alignment.positions import Absolute, Diagonal, PositionModel, Uniform
from seqsmith.statistical.alignment.settings import AlignmentSettings, Method
from seqsmith.statistical.alignment.symmetrise import BlockLinks, symmetrise
from seqsmith.statistical.alignment.translations import BackedOff, Translations, WholeWords

POSITIONS: dict[Method, type[PositionModel]] = {
    "ibm1": Uniform,
    "ibm2": Absolute,
    "diagonal": Diagonal,
    "hmm": HMM,
    "joint": LexicalisedHMM,
}

_LEAST_COUNT = 1e-3  # pairs of words with a lower expected count are pruned

# Called after each round of EM with its number, the number of rounds, and both log-likelihoods before it.
Watcher = Callable[[int, int, Sequence[float]], None]

_LEAST_LINKS = 0.5  # below it, two words were probably never linked


@dataclass(frozen=True)
class AlignmentModel:
    """A trained aligner: vocabularies, expected counts and position models, for both directions."""

    settings: AlignmentSettings
    sides: Sequence[Vocabulary]
    entries: Entries
    counts: Counts
    positions: Sequence[PositionModel]  # for each direction

    def align(self, text: Bitext, threads: int, decoding: AlignmentSettings) -> Links:
        """Return the links of each pair, aligned on its own. `decoding` sets only the symmetrisation."""
        sides, ids = zip(
            *(
                extend_vocabulary(known, side, words, self.settings.lowercase)
                for known, side, words in zip(self.sides, _without_empty_pairs(text), text.words, strict=True)
            ),
            strict=True,
        )
        blocks, entries = build_grid(ids[0], ids[1], len(sides[0].words), len(sides[1].words), self.entries)
        linked = np.zeros((len(entries.targets), self.counts.entries.shape[1]), np.float32)
        shifts = entries.starts[: len(self.entries.starts)] - self.entries.starts
        linked[np.arange(len(self.entries.targets)) + shifts[self.entries.sources]] = self.counts.entries
        nulls = [
            np.pad(counts, (0, len(side.words) - len(counts)))
            for counts, side in zip(self.counts.nulls, sides[::-1], strict=True)
        ]
        emissions = _translations(entries, sides, self.settings).emissions(Counts(linked, nulls))
        return _decode(blocks, emissions, self.positions, decoding, threads)


def train_aligner(
    text: Bitext, settings: AlignmentSettings, threads: int, watch: Watcher | None = None
) -> tuple[AlignmentModel, Links]:
    """Train on a text by EM, and return the model and the text's links."""
    sides, ids = zip(
        *(
            learn_vocabulary(side, words, settings.lowercase)
            for side, words in zip(_without_empty_pairs(text), text.words, strict=True)
        ),
        strict=True,
    )
    blocks, entries = build_grid(ids[0], ids[1], len(sides[0].words), len(sides[1].words))
    translations, agree = _translations(entries, sides, settings), settings.trains_by_agreement
    counts = Counts(
        np.zeros((len(entries.targets), 1 if agree else 2), np.float32),
        [np.zeros(len(side.words), np.float32) for side in sides[::-1]],
    )
    first_rounds = 0 if "ibm1_iterations" in settings.idle() else settings.ibm1_iterations
    rounds = first_rounds + settings.iterations
    positions: list[PositionModel] = [Uniform.initial(0)] * 2
    for done in range(rounds):
        if done == first_rounds:
            positions = [POSITIONS[settings.method].initial(len(side.words)) for side in sides[::-1]]
        emissions = translations.emissions(counts, early=done <= first_rounds)
        counts, statistics, likelihoods = expect(blocks, emissions, positions, agree, threads)
        positions = [model.updated(sums) for model, sums in zip(positions, statistics, strict=True)]
        if watch:
            watch(done + 1, rounds, likelihoods.tolist())
    # Pruning comes before decoding, so that the saved model gives these very links.
    is_kept = np.maximum(counts.entries[:, 0], counts.entries[:, -1]) >= _LEAST_COUNT
    counts.entries[~is_kept] = 0
    kept = np.flatnonzero(is_kept)
    model = AlignmentModel(
        settings, sides, entries.select(kept), Counts(counts.entries[kept], counts.nulls), positions
    )
    return model, _decode(blocks, translations.emissions(counts), positions, settings, threads)


def _decode(
    blocks: Sequence[Block],
    emissions: Emissions,
    positions: Sequence[PositionModel],
    settings: AlignmentSettings,
    threads: int,
) -> Links:
    def decode(block: Block) -> BlockLinks:
        forward, reverse = block_posteriors(block, emissions, positions)[0]
        return symmetrise(forward, reverse, settings.chosen_symmetrisation, settings.threshold)

    start = np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32)
    parts = zip(start, *map_in_threads(decode, blocks, threads), strict=True)
    sizes, source, target = map(np.concatenate, parts)
    return Links(np.cumsum(sizes), source, target)


def _translations(entries: Entries, sides: Sequence[Vocabulary], settings: AlignmentSettings) -> Translations:
    return (BackedOff if settings.trains_by_agreement else WholeWords)(entries, sides, settings)


def _without_empty_pairs(text: Bitext) -> Sequence[Sequences]:
    """Return both sides, emptying each sentence whose other side is empty."""
    whole = (text.sides[0].lengths > 0) & (text.sides[1].lengths > 0)
    return [Sequences(side.ids[np.repeat(whole, side.lengths)], side.lengths * whole) for side in text.sides]


class Translation(NamedTuple):
    source: str
    target: str
    forward: float  # p(target | source)
    reverse: float  # p(source | target)
    links: float  # expected in the training text, as the mean of both directions


def list_translations(model: AlignmentModel, min_probability: float) -> list[Translation]:
    """Return the lexicon, with frequent source words first and each one's likeliest translation first."""
    sources, targets, counts = model.entries.sources, model.entries.targets, model.counts.entries
    forward, reverse = (
        links / np.maximum(np.bincount(words, links)[words], 1e-12)
        for words, links in ((sources, counts[:, 0]), (targets, counts[:, -1]))
    )
    links = counts.mean(1)
    kept = np.flatnonzero((links >= _LEAST_LINKS) & (np.maximum(forward, reverse) >= min_probability))
    kept = kept[np.lexsort((targets[kept], -forward[kept], sources[kept]))]
    rows = zip(
        *(column[kept].tolist() for column in (sources, targets, forward, reverse, links)), strict=True
    )
    source_words, target_words = (side.words for side in model.sides)
    return [Translation(source_words[source], target_words[target], *rest) for source, target, *rest in rows]
