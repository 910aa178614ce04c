"""Scoring given targets with a network that can only go a step at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import START, UNKNOWN
from seqsmith.data.batching import Indices, Sequences
from seqsmith.generation.stepper import Stepper, filling_gaps


def forced_log_probs(
    start: Callable[[Sequences, Indices, int], Stepper], sources: Sequences, targets: Sequences, known: int
) -> NDArray[np.float32]:
    """The log-probability of each target token. `start` is a translator's `stepper`, for `known` symbols."""
    real = np.arange(targets.lengths.max()) < targets.lengths[:, None]
    wanted = np.zeros(real.shape, np.int64)
    wanted[real] = targets.ids
    for row, place in np.argwhere(wanted >= known):  # unseen symbols can only be copied
        wanted[row, place] = wanted[row, place] if wanted[row, place] in sources[row] else UNKNOWN
    found, running = np.zeros(wanted.shape, np.float32), np.arange(len(targets))
    stepper = start(sources, running, max(known, int(sources.ids.max()) + 1))
    fed = np.pad(wanted, ((0, 0), (1, 0)), constant_values=START)
    for position in range(targets.lengths.max()):
        kept = filling_gaps(targets.lengths[running] > position)
        stepper.select(kept, np.zeros((len(kept), 1), np.int64))
        running = running[kept]
        log_probs = stepper.step(fed[running, position, None], position)
        found[running, position] = log_probs[np.arange(len(running)), 0, wanted[running, position]]
    return found[real]
