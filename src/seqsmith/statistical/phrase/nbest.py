"""The best distinct translations in a lattice."""

import heapq

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.search import NONE, mix


@compiled
def best_paths(
    lattice: NDArray, best: int, count: int, offsets: Indices, words: NDArray[np.int32]
) -> tuple[Indices, Indices]:
    """The hypotheses on each path, first phrase first, and how many each path has.

    Paths grow from the end. Each is completed by the best way to the start, and leaves its detours in a
    queue. One that comes to a state with the same words after it as an earlier path can bring nothing new.
    """
    steps = [(NONE, NONE)]  # a hypothesis, and the step after it
    queue = [(0.0, best, 0, 0)]  # loss against the best path, hypothesis, next step, hash of the words after
    visited = {0}
    paths: list[int] = []
    lengths: list[int] = []
    while queue and len(lengths) < count:
        loss, taken, after, digest = heapq.heappop(queue)
        while taken > 0:
            step = lattice[taken]
            if step.rival != NONE:
                detour = loss + step.score - lattice[step.rival].score
                heapq.heappush(queue, (detour, step.rival + 0, after, digest))
            steps.append((taken, after))
            taken, after = step.origin + 0, len(steps) - 1
            for place in range(offsets[step.option + 1] - 1, offsets[step.option] - 1, -1):
                digest = mix(digest, np.int64(words[place]))
            visit = mix(digest, -1 - taken)
            if visit in visited:
                taken = NONE
            visited.add(visit)
        if taken == 0:
            before = len(paths)
            while after:
                taken, after = steps[after]
                paths.append(taken)
            lengths.append(len(paths) - before)
    return np.array(paths), np.array(lengths)
