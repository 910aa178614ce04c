"""Word alignment."""

from collections.abc import Sequence

import numpy as np

from seqsmith.core.compiling import map_in_threads
from seqsmith.data.batching import Sequences
from seqsmith.data.links import Links
from seqsmith.statistical.alignment.expectation import Emissions, block_posteriors, expect
from seqsmith.statistical.alignment.grid import Block, Grid
from seqsmith.statistical.alignment.jumps import Jumps
from seqsmith.statistical.alignment.positions import Absolute, Diagonal, Positions, Uniform
from seqsmith.statistical.alignment.settings import AlignmentSettings
from seqsmith.statistical.alignment.symmetrise import BlockLinks, symmetrise

__all__ = ["AlignmentSettings", "Links", "align_corpus"]

_MODELS: dict[str, type[Positions]] = {"ibm1": Uniform, "ibm2": Absolute, "diagonal": Diagonal}


def align_corpus(
    source: Sequences,
    target: Sequences,
    source_words: Sequence[str],
    target_words: Sequence[str],
    settings: AlignmentSettings,
    threads: int,
) -> Links:
    """Train on the pairs and return their symmetrised links. Ids index the lists of words."""
    grid = Grid.of(source, target, len(source_words), len(target_words))
    words = np.repeat(np.arange(len(source_words)), np.diff(grid.starts)), grid.targets
    null = np.float32(settings.null_probability)
    emissions = Emissions(
        np.full((len(grid.targets), 2), 1 - null, np.float32),
        [np.full(len(side), null, np.float32) for side in (target_words, source_words)],
    )
    stages = (Uniform, settings.ibm1_iterations), (_MODELS.get(settings.method, Jumps), settings.iterations)
    for kind, rounds in stages:
        positions = [kind.initial(), kind.initial()]
        for _ in range(rounds):
            counts = expect(grid, emissions, positions, settings.method == "joint", threads)
            positions = [model.updated(sums) for model, sums in zip(positions, counts.positions, strict=True)]
            for given in range(2):
                linked, unlinked = counts.entries[:, given] + 1e-7, counts.nulls[given] + 1e-7
                totals = np.bincount(words[given], linked)[words[given]]
                emissions.entries[:, given] = (1 - null) * linked / totals
                emissions.nulls[given][:] = null * unlinked / unlinked.sum()

    def decode(block: Block) -> BlockLinks:
        forward, reverse = block_posteriors(block, emissions, positions)[0]
        return symmetrise(forward, reverse, settings.joining, settings.threshold)

    none = np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32)
    sizes, left, right = map(
        np.concatenate, zip(none, *map_in_threads(decode, grid.blocks, threads), strict=True)
    )
    return Links(np.cumsum(sizes), left, right)
