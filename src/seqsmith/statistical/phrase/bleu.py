"""BLEU over word ids, fast enough for every translation in every n-best list."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.table import offsets_of

ORDER = 4
STATISTICS = 2 * ORDER + 1  # matches of each order, n-grams of each order, and the reference's length
_FLOOR = 0.1  # matches credited to an order that has none, so that tuning can start from anywhere


class References(NamedTuple):
    text: Sequences
    counts: Indices  # for each sentence

    def statistics(self, outputs: Sequences, sentences: Indices) -> NDArray[np.int32]:
        """[outputs, STATISTICS] for outputs of these sentences."""
        out = np.zeros((len(outputs), STATISTICS), np.int32)
        text, own = (self.text.ids, offsets_of(self.text.lengths)), (outputs.ids, offsets_of(outputs.lengths))
        _count(*own, sentences, *text, offsets_of(self.counts), out)
        return out


@compiled
def bleu(sums: NDArray[np.int64]) -> float:
    """From summed statistics, on the scale of 0 to 100."""
    if sums[0] == 0:
        return 0.0
    product = 1.0
    for order in range(ORDER):
        product *= max(sums[order], _FLOOR) / max(sums[ORDER + order], 1)
    return 100 * product ** (1 / ORDER) * np.exp(min(0.0, 1 - sums[2 * ORDER] / sums[ORDER]))


@compiled
def _occurrences(words: NDArray[np.int32], at: int, text: NDArray[np.int32], out: Indices) -> None:
    """How often `text` has the n-gram of each order that starts at `words[at]`."""
    for order in range(ORDER):
        out[order] = 0
    for place in range(len(text)):
        order = 0
        while (
            order < min(ORDER, len(words) - at, len(text) - place)
            and words[at + order] == text[place + order]
        ):
            out[order] += 1
            order += 1


@compiled
def _count(
    words: NDArray[np.int32],
    offsets: Indices,
    sentences: Indices,
    text: NDArray[np.int32],
    text_offsets: Indices,
    groups: Indices,
    out: NDArray[np.int32],
) -> None:
    """An n-gram matches if some reference has it as often as the output does from there on."""
    left, given, most = np.zeros(ORDER, np.int64), np.zeros(ORDER, np.int64), np.zeros(ORDER, np.int64)
    for index in range(len(out)):
        output = words[offsets[index] : offsets[index + 1]]
        references = range(groups[sentences[index]], groups[sentences[index] + 1])
        for at in range(len(output)):
            _occurrences(output, at, output[at:], left)
            for reference in references:
                _occurrences(output, at, text[text_offsets[reference] : text_offsets[reference + 1]], given)
                for order in range(ORDER):
                    most[order] = max(most[order], given[order])
            for order in range(min(ORDER, len(output) - at)):
                out[index, order] += left[order] <= most[order]
                out[index, ORDER + order] += 1
                most[order] = 0
        closest = (1 << 62, 0)
        for reference in references:
            length = text_offsets[reference + 1] - text_offsets[reference]
            if (abs(length - len(output)), length) < closest:
                closest = (abs(length - len(output)), length)
        out[index, 2 * ORDER] = closest[1]
