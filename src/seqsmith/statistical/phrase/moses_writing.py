"""Writing a phrase table and its reordering table as Moses reads them."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from seqsmith.data.batching import Sequences
from seqsmith.statistical.phrase.moses_words import escape
from seqsmith.statistical.phrase.table import LONGEST_PHRASE, Entries, PhraseTable, runs

_PHRASES_AT_ONCE = 20_000


def moses_text(
    table: PhraseTable, source_words: Sequence[str], target_words: Sequence[str], reordering: bool = False
) -> Iterator[bytes]:
    """The content of either table in pieces, sorted by its bytes, as Moses' binarisers want it."""
    source_words, target_words = ([escape(word) for word in words] for words in (source_words, target_words))
    nodes = np.flatnonzero(np.diff(table.offsets))
    sources = [
        " ".join([source_words[word] for word in table.source(node)]) + " |||" for node in nodes.tolist()
    ]
    order = sorted(range(len(nodes)), key=sources.__getitem__)
    for first in range(0, len(order), _PHRASES_AT_ONCE):
        some = order[first : first + _PHRASES_AT_ONCE]
        starts = table.offsets[nodes[some]]
        sizes = table.offsets[nodes[some] + 1] - starts
        entries = table.entries.select(runs(starts, sizes))
        values = _probabilities(entries.reordering) if reordering else _translation_fields(entries)
        targets = (" ".join([target_words[word] for word in ids]) for ids in _lists(entries.targets))
        rows = [
            f"{sources[source]} {target} ||| {fields}\n"
            for source, target, fields in zip(np.repeat(some, sizes).tolist(), targets, values, strict=True)
        ]
        yield "".join(sorted(rows)).encode()


def _probabilities(logarithms: np.ndarray) -> Iterator[str]:
    form = " ".join(["%.7g"] * logarithms.shape[1])
    return (form % tuple(row) for row in np.exp(logarithms, dtype=np.float64).tolist())


def _translation_fields(entries: Entries) -> Iterator[str]:
    spellings = [f"{source}-{target}" for source in range(LONGEST_PHRASE) for target in range(LONGEST_PHRASE)]
    rows = zip(_probabilities(entries.scores), _lists(entries.links), entries.counts.tolist(), strict=True)
    for scores, links, counts in rows:
        fields = f"{scores} ||| {' '.join([spellings[link] for link in links])}"
        yield f"{fields} ||| {counts[0]:.9g} {counts[1]:.9g} {counts[2]:.9g}" if any(counts) else fields


def _lists(sequences: Sequences) -> Iterator[list[int]]:
    ids = iter(sequences.ids.tolist())
    return (list(islice(ids, length)) for length in sequences.lengths.tolist())
