"""One phrase table from two."""

import numpy as np
import pytest

from seqsmith.data.batching import Sequences
from seqsmith.statistical.phrase.extraction import AlignedCorpus, extract
from seqsmith.statistical.phrase.merging import merge_tables
from seqsmith.statistical.phrase.scoring import score_phrases


def table_of(sources, targets):
    """Each word is linked to the one in its own place."""
    places = np.arange(sum(map(len, sources)))
    corpus = AlignedCorpus.of_tokens(Sequences.pack(sources), Sequences.pack(targets), places, places)
    return score_phrases(corpus, extract(corpus, 3, 3, 1), False, 50, 1)


def rows_of(table):
    entries, nodes = table.entries, np.repeat(np.arange(len(table.offsets) - 1), np.diff(table.offsets))
    return {
        (*table.source(node), "|||", *entries.targets[row]): [
            *entries.scores[row, [0, 2]],
            *entries.counts[row],
        ]
        for row, node in enumerate(nodes)
    }


def test_a_merged_table_has_the_counts_and_probabilities_of_both_corpora():
    random = np.random.default_rng(0)
    sources, targets = (
        [random.integers(0, 4 + 2 * (row >= 12), 2 + 2 * (row >= 12)).tolist() for row in range(20)]
        for _ in range(2)
    )
    reversed_ids = np.arange(6, dtype=np.int32)[::-1]
    new = table_of(*([reversed_ids[one].tolist() for one in side[12:]] for side in (sources, targets)))
    merged = merge_tables(
        table_of(sources[:12], targets[:12]), new, reversed_ids.astype(np.int64), reversed_ids
    )
    found, wanted = rows_of(merged), rows_of(table_of(sources, targets))
    assert found.keys() == wanted.keys()
    assert np.array([found[key] for key in wanted]) == pytest.approx(np.array([*wanted.values()]), abs=1e-5)
