"""An aligner: training it by EM, and linking the words of any text with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqsmith.core.threads import map_in_threads
from seqsmith.data.batching import Sequences
from seqsmith.data.formats.links import Links
from seqsmith.statistical.alignment.bitext import Bitext, Vocabulary, extend_vocabulary, learn_vocabulary
from seqsmith.statistical.alignment.expectation import Counts, Emissions, block_posteriors, expect
from seqsmith.statistical.alignment.grid import Block, Entries, lay_out
from seqsmith.statistical.alignment.jumps import Jumps, WordJumps
from seqsmith.statistical.alignment.positions import Absolute, Diagonal, Positions, Uniform
from seqsmith.statistical.alignment.settings import AlignmentSettings, Method
from seqsmith.statistical.alignment.symmetrise import BlockLinks, symmetrise
from seqsmith.statistical.alignment.translations import BackedOff, Translations, WholeWords

POSITIONS: dict[Method, type[Positions]] = {
    "ibm1": Uniform,
    "ibm2": Absolute,
    "diagonal": Diagonal,
    "hmm": Jumps,
    "joint": WordJumps,
}

_LEAST_COUNT = 1e-3  # a model forgets the pairs of words that are linked less often

# Called after each round of EM with its number, the number of rounds, and both log-likelihoods before it.
Watcher = Callable[[int, int, Sequence[float]], None]


@dataclass(frozen=True)
class AlignmentModel:
    settings: AlignmentSettings
    sides: Sequence[Vocabulary]
    entries: Entries
    counts: Counts
    positions: Sequence[Positions]  # for each direction

    def align(self, text: Bitext, threads: int, decoding: AlignmentSettings) -> Links:
        """A pair's links do not depend on the other pairs. Of `decoding`, only the symmetrisation counts."""
        sides, ids = zip(
            *(
                extend_vocabulary(known, side, words, self.settings.lowercase)
                for known, side, words in zip(self.sides, _linkable(text), text.words, strict=True)
            ),
            strict=True,
        )
        blocks, entries = lay_out(ids[0], ids[1], len(sides[0].words), len(sides[1].words), self.entries)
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
    """The model of a text, and the text's links."""
    sides, ids = zip(
        *(
            learn_vocabulary(side, words, settings.lowercase)
            for side, words in zip(_linkable(text), text.words, strict=True)
        ),
        strict=True,
    )
    blocks, entries = lay_out(ids[0], ids[1], len(sides[0].words), len(sides[1].words))
    translations, agree = _translations(entries, sides, settings), settings.agrees
    counts = Counts(
        np.zeros((len(entries.targets), 1 if agree else 2), np.float32),
        [np.zeros(len(side.words), np.float32) for side in sides[::-1]],
    )
    first_rounds = 0 if "ibm1_iterations" in settings.idle() else settings.ibm1_iterations
    rounds = first_rounds + settings.iterations
    positions: list[Positions] = [Uniform.initial(0)] * 2
    for done in range(rounds):
        if done == first_rounds:
            positions = [POSITIONS[settings.method].initial(len(side.words)) for side in sides[::-1]]
        emissions = translations.emissions(counts, early=done <= first_rounds)
        counts, statistics, likelihoods = expect(blocks, emissions, positions, agree, threads)
        positions = [model.updated(sums) for model, sums in zip(positions, statistics, strict=True)]
        if watch:
            watch(done + 1, rounds, likelihoods.tolist())
    # Forgetting comes before decoding, so that the saved model gives these very links.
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
    positions: Sequence[Positions],
    settings: AlignmentSettings,
    threads: int,
) -> Links:
    def decode(block: Block) -> BlockLinks:
        forward, reverse = block_posteriors(block, emissions, positions)[0]
        return symmetrise(forward, reverse, settings.joining, settings.threshold)

    start = np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32)
    parts = zip(start, *map_in_threads(decode, blocks, threads), strict=True)
    sizes, source, target = map(np.concatenate, parts)
    return Links(np.cumsum(sizes), source, target)


def _translations(entries: Entries, sides: Sequence[Vocabulary], settings: AlignmentSettings) -> Translations:
    return (BackedOff if settings.agrees else WholeWords)(entries, sides, settings)


def _linkable(text: Bitext) -> Sequence[Sequences]:
    """Both sides, without the words whose other side is empty: they say nothing about translation."""
    whole = (text.sides[0].lengths > 0) & (text.sides[1].lengths > 0)
    return [Sequences(side.ids[np.repeat(whole, side.lengths)], side.lengths * whole) for side in text.sides]


_LEAST_LINKS = 0.5  # below it, two words were probably never linked


class Translation(NamedTuple):
    source: str
    target: str
    forward: float  # p(target | source)
    reverse: float  # p(source | target)
    links: float  # expected in the training text, as the mean of both directions


def list_translations(model: AlignmentModel, min_probability: float) -> list[Translation]:
    """Frequent source words first, and each one's likeliest translation first."""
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
