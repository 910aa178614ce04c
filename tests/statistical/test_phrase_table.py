"""Phrase tables: extraction and scores against enumeration, and Moses' format."""

import math
import random
from collections import Counter, defaultdict
from itertools import combinations, product

import numpy as np
import pytest

from seqsmith import InputError
from seqsmith.data.batching import Sequences
from seqsmith.statistical.phrase.extraction import AlignedCorpus, extract, single_links
from seqsmith.statistical.phrase.moses import moses_text, read_moses
from seqsmith.statistical.phrase.scoring import score_phrases
from seqsmith.statistical.phrase.table import DISCONTINUOUS, MONOTONE, SWAP, PhraseTable, offsets_of


def random_pairs(seed, count=40):
    draw, pairs = random.Random(seed), []
    for _ in range(count):
        source, target = (draw.choices(range(3), k=draw.randint(1, 6)) for _ in range(2))
        cells = product(range(len(source)), range(len(target)))
        pairs.append((source, target, [cell for cell in cells if draw.random() < 0.2]))
    return pairs


def aligned(pairs):
    sources, targets, links = zip(*pairs, strict=True)
    sides = Sequences.pack(sources), Sequences.pack(targets)
    starts = np.column_stack([offsets_of(side.lengths) for side in sides])
    ends = np.array([start + link for start, own in zip(starts, links, strict=False) for link in sorted(own)])
    return AlignedCorpus.of_tokens(*sides, *ends.T)


def consistent_boxes(source, target, links, longest):
    for box in product(*(combinations(range(len(side) + 1), 2) for side in (source, target))):
        (start, end), (left, right) = box
        inside = [(start <= i < end, left <= j < right) for i, j in links]
        if (
            max(end - start, right - left) <= longest
            and (True, True) in inside
            and all(a == b for a, b in inside)
        ):
            yield start, end, left, right


def rows_of(table):
    return {
        (tuple(table.source(node)), tuple(table.entries.targets[row])): row
        for node in range(len(table.keys) + 1)
        for row in range(table.offsets[node], table.offsets[node + 1])
    }


@pytest.mark.parametrize(("seed", "longest"), [(0, 1), (1, 2), (2, 3), (3, 7)])
def test_extraction_finds_exactly_the_consistent_pairs(seed, longest):
    pairs = random_pairs(seed)
    corpus = aligned(pairs)
    expected = [
        (corpus.source.offsets[pair] + start, corpus.target.offsets[pair] + left, end - start, right - left)
        for pair, example in enumerate(pairs)
        for start, end, left, right in consistent_boxes(*example, longest)
    ]
    assert len(expected) > 10
    assert sorted(row[:4] for row in extract(corpus, longest, longest, 1).tolist()) == sorted(expected)


def test_orientations_look_past_unlinked_words():
    corpus = aligned([([0] * 5, [0] * 5, [(0, 0), (2, 3), (3, 2), (4, 4)])])
    turns = {row[:2]: row[4:] for row in extract(corpus, 1, 1, 1).tolist()}
    assert turns == {
        (0, 0): (MONOTONE, DISCONTINUOUS),
        (3, 2): (DISCONTINUOUS, SWAP),
        (2, 3): (SWAP, DISCONTINUOUS),
        (4, 4): (DISCONTINUOUS, MONOTONE),
    }


def word_probabilities(pairs):
    """w(word of the first side | word of the second, or None)"""
    together = Counter()
    for own, other, links in pairs:
        together.update((own[i], other[j]) for i, j in links)
        together.update((word, None) for i, word in enumerate(own) if i not in dict(links))
        together.update((None, word) for j, word in enumerate(other) if all(j != link[1] for link in links))
    totals = Counter()
    for (_, given), count in together.items():
        totals[given] += count
    return {pair: count / totals[pair[1]] for pair, count in together.items()}


def lexical_weight(probabilities, own, other, links, start, end):
    given = [[other[j] for at, j in links if at == i] or [None] for i in range(len(own))]
    return math.prod(np.mean([probabilities[own[i], word] for word in given[i]]) for i in range(start, end))


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_those_counted_by_hand(seed):
    pairs = random_pairs(seed)
    turned = [(target, source, [(j, i) for i, j in links]) for source, target, links in pairs]
    inverse, direct, seen = word_probabilities(pairs), word_probabilities(turned), defaultdict(list)
    for example, mirror in zip(pairs, turned, strict=True):
        for start, end, left, right in consistent_boxes(*example, 3):
            weights = (
                lexical_weight(inverse, *example, start, end),
                lexical_weight(direct, *mirror, left, right),
            )
            seen[tuple(example[0][start:end]), tuple(example[1][left:right])].append(weights)
    corpus = aligned(pairs)
    table = score_phrases(corpus, extract(corpus, 3, 3, 1), smooth=False, keep=1000, threads=1)
    assert rows_of(table).keys() == seen.keys()
    for pair, row in rows_of(table).items():
        sources, targets = (sum(len(seen[one]) for one in seen if one[side] == pair[side]) for side in (0, 1))
        together, scores = len(seen[pair]), np.exp(table.entries.scores[row])
        assert table.entries.counts[row].tolist() == [targets, sources, together]
        assert scores[[0, 2]] == pytest.approx([together / targets, together / sources], rel=1e-5)
        assert any(scores[[1, 3]] == pytest.approx(weights, rel=1e-5) for weights in seen[pair])
        assert scores[1] * scores[3] == pytest.approx(max(map(math.prod, seen[pair])), rel=1e-5)


def test_smoothed_distributions_sum_to_one():
    corpus = aligned(random_pairs(5, 200))
    table = score_phrases(corpus, extract(corpus, 2, 2, 1), smooth=True, keep=1000, threads=1)
    rows = rows_of(table)
    assert np.exp(table.entries.reordering).reshape(-1, 3).sum(axis=1) == pytest.approx(1, abs=1e-5)
    sources_of = Counter(target for _, target in rows)
    for source in {source for source, _ in rows}:
        own = {target: row for (one, target), row in rows.items() if one == source}
        counts, seen = (
            table.entries.counts[list(own.values())],
            np.exp(table.entries.scores[list(own.values()), 2]),
        )
        # What the seen targets leave is the discounted mass times the fallback's share of the unseen ones.
        fallback = np.array([sources_of[target] for target in own]) / len(rows)
        if fallback.sum() > 1 - 1e-9:
            assert seen.sum() == pytest.approx(1, abs=1e-5)
        else:
            discounted = seen - (1 - seen.sum()) / (1 - fallback.sum()) * fallback
            discounts = counts[:, 2] - discounted * counts[:, 1]
            assert ((discounts > 0) & (discounts < np.minimum(counts[:, 2], 3))).all()


def test_a_word_that_is_never_a_phrase_gets_its_links():
    corpus = aligned([([0, 1, 2], [5, 6], [(0, 0), (1, 0), (2, 1)])])
    found = extract(corpus, 7, 7, 1)
    table = score_phrases(corpus, np.concatenate([found, single_links(corpus, found)]), True, 50, 1)
    assert {pair for pair in rows_of(table) if len(pair[0]) == 1} == {
        ((0,), (5,)),
        ((1,), (5,)),
        ((2,), (6,)),
    }


def test_a_table_survives_moses_format_and_storage(tmp_path):
    corpus, words = aligned(random_pairs(7)), ["|||", "a\tb\xa0", "&apos;s"]
    table = score_phrases(corpus, extract(corpus, 3, 3, 1), smooth=True, keep=1000, threads=1)
    for name in ("phrases", "reordering"):
        content = b"".join(moses_text(table, words, words, name == "reordering"))
        assert content.splitlines() == sorted(content.splitlines())
        (tmp_path / name).write_bytes(content)
    ids = {word: index for index, word in enumerate(words)}
    read = read_moses(tmp_path / "phrases", tmp_path / "reordering", ids, ids)
    read = PhraseTable.from_arrays(read.arrays(), len(words))
    assert list(ids) == words
    assert rows_of(read).keys() == rows_of(table).keys()
    same = read.entries.select(np.array([rows_of(read)[pair] for pair in rows_of(table)]))
    assert same.links.ids.tolist() == table.entries.links.ids.tolist()
    for name in ("scores", "reordering", "counts"):
        np.testing.assert_allclose(getattr(same, name), getattr(table.entries, name), atol=1e-5)


def test_the_forms_that_moses_writes_are_read(tmp_path):
    rows = [
        "das ||| the ||| 0.5 0.25 1 1e-2 ||| 0-0 ||| 4 2 2 ||| |||",
        "",
        "des  Hundes ||| dog &apos;s ||| 1 1 0 1 2.718",
    ]
    (tmp_path / "table").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    source, target = {}, {}
    table = read_moses(tmp_path / "table", None, source, target)
    assert (list(source), list(target)) == (["das", "des", "Hundes"], ["the", "dog", "'s"])
    assert rows_of(table) == {((0,), (0,)): 0, ((1, 2), (1, 2)): 1}
    np.testing.assert_allclose(np.exp(table.entries.scores), [[0.5, 0.25, 1, 0.01], [1, 1, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a ||| b", "fewer than three fields"),
        (" ||| b ||| 1 1 1 1", "source phrase is empty"),
        ("a ||| b ||| 1 1 1", "3 values, not 4"),
        ("a ||| b ||| 1 0,5 1 1", "'0,5' is not a number"),
        ("a ||| b ||| 1 -2.3 1 1", "logarithms are not read"),
        ("a ||| b ||| 1 nan 1 1", "neither a probability"),
        ("a ||| b ||| 1 1 1 1 ||| 0-1", "'0-1' is not a link"),
        ("a ||| b ||| 1 1 1 1 ||| 0-0 ||| 1 x 1", "'x' is not a number"),
        ("a " * 33 + "||| b ||| 1 1 1 1", "33 words"),
    ],
)
def test_a_malformed_row_is_named(tmp_path, row, cause):
    (tmp_path / "table").write_text(f"a ||| b ||| 1 1 1 1\n\n{row}\n")
    with pytest.raises(InputError, match=f"table, line 3: .*{cause}"):
        read_moses(tmp_path / "table", None, {}, {})


def test_hierarchical_rules_are_told_from_words_in_brackets(tmp_path):
    labelled = "das [X][X] [X] ||| the [X][X] [X] ||| 1 1 1 1 ||| 0-0 1-1\n"
    (tmp_path / "table").write_text(labelled)
    with pytest.raises(InputError, match="hierarchical"):
        read_moses(tmp_path / "table", None, {}, {})
    (tmp_path / "table").write_text("[Musik] ||| [music] ||| 1 1 1 1\ndas ||| the ||| 1 1 1 1\n")
    assert len(read_moses(tmp_path / "table", None, {}, {}).entries) == 2
