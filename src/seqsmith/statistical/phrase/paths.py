"""Reading translations off a search lattice: the best ones, or samples."""

import heapq

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.search import NONE, mix


@compiled
def best_paths(
    lattice: NDArray, best: int, count: int, offsets: Indices, words: NDArray[np.int32]
) -> tuple[Indices, Indices]:
    """Return the hypotheses on the `count` best distinct paths, first phrase first, and each path's length.

    Paths grow from the end. Each is completed by the best way to the start, and leaves its detours in a
    queue. A path is dropped if it reaches a state with the same words after it as an earlier path.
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
            if step.recombined != NONE:
                detour = loss + step.score - lattice[step.recombined].score
                heapq.heappush(queue, (detour, step.recombined + 0, after, digest))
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


@compiled
def sampled_paths(lattice: NDArray, best: int, count: int) -> tuple[Indices, Indices]:
    """Return the best path and then samples, as `best_paths` does. The same lattice gives the same samples.

    The best paths of a long sentence differ in a word or two, whereas samples differ wherever it is in doubt.
    """
    paths: list[int] = []
    lengths, random = np.empty(count, np.int64), np.int64(0)
    for sample in range(count):
        taken, before = np.int64(best), len(paths)
        while taken > 0:
            rival, top, total = np.int64(lattice[taken].recombined), lattice[taken].score, 1.0
            while sample and rival != NONE:
                weight = np.exp(lattice[rival].score - top)
                total, random = total + weight, mix(random, rival)
                if (random >> 32 & 0xFFFFFFFF) * total < weight * 2**32:
                    taken = rival
                rival = np.int64(lattice[rival].recombined)
            paths.append(int(taken))
            taken = np.int64(lattice[taken].origin)
        lengths[sample] = len(paths) - before
        for step in range(lengths[sample] // 2):
            paths[before + step], paths[-1 - step] = paths[-1 - step], paths[before + step]
    return np.array(paths), lengths
