"""The alignment models and symmetrisations, against enumeration and cases worked by hand."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest

import seqsmith
from seqsmith.data.options import ReadOptions
from seqsmith.statistical.alignment import AlignmentSettings, grid, translations
from seqsmith.statistical.alignment.bitext import read_bitext
from seqsmith.statistical.alignment.jumps import FAR, HMM, REACH, LexicalisedHMM
from seqsmith.statistical.alignment.model import POSITIONS, train_aligner
from seqsmith.statistical.alignment.positions import Absolute, Diagonal, Direction, Uniform
from seqsmith.statistical.alignment.symmetrise import symmetrise
from seqsmith.statistical.alignment.translations import spelling_similarity

SHAPES = [(3, 2), (0, 0), (1, 1), (2, 10), (4, 3)]  # generated and given words; 10 is beyond a near jump


def direction_of(grids, nulls, words=None):
    heights, widths = np.array([one.shape for one in grids]).T.copy()
    links, nulls = (
        np.concatenate([one.ravel() for one in part], dtype=np.float32) for part in (grids, nulls)
    )
    return Direction(heights, widths, links, nulls, np.array(words or [0] * len(nulls), np.int32))


def random_case(seed):
    draw = np.random.default_rng(seed)
    grids = [draw.random(shape) ** 3 for shape in SHAPES]
    nulls = [draw.random(height) / 10 for height, _ in SHAPES]
    return grids, nulls, [draw.integers(4, size=height).tolist() for height, _ in SHAPES]


def assert_equals_enumeration(model, prior, seed):
    """`prior` weighs a choice of partner, or None, for each word. Gives the statistics and all choices."""
    grids, nulls, words = random_case(seed)
    direction = direction_of(grids, nulls, list(itertools.chain(*words)))
    statistics = model.empty_statistics()
    likelihood = model.infer(direction, statistics)
    expected, link_posteriors, null_posteriors, choices = 0.0, [], [], []
    for links, unlinked, own in zip(grids, nulls, words, strict=True):
        (height, width), sums = links.shape, np.zeros((len(links), links.shape[1] + 1))
        if not height:
            continue
        weights = {
            partners: prior(partners, width, own)
            * math.prod(unlinked[row] if to is None else links[row, to] for row, to in enumerate(partners))
            for partners in itertools.product([None, *range(width)], repeat=height)
        }
        total = sum(weights.values())
        for partners, weight in weights.items():
            sums[range(height), [width if to is None else to for to in partners]] += weight / total
            choices.append((weight / total, partners, width, own))
        expected += math.log(total)
        link_posteriors += sums[:, :-1].ravel().tolist()
        null_posteriors += sums[:, -1].tolist()
    assert likelihood == pytest.approx(expected, abs=1e-4)
    assert direction.links.tolist() == pytest.approx(link_posteriors, abs=1e-5)
    assert direction.nulls.tolist() == pytest.approx(null_posteriors, abs=1e-5)
    return statistics, choices


def independent(weight):
    def prior(partners, width, _):
        rows = [
            [weight(row, len(partners), to, width) for to in range(width)] for row in range(len(partners))
        ]
        return math.prod(row[to] / sum(row) for row, to in zip(rows, partners, strict=True) if to is not None)

    return prior


def diagonal_prior(tension):
    return independent(lambda i, m, j, n: math.exp(-tension * abs((i + 1) / m - (j + 1) / n)))


@pytest.mark.parametrize("model", [Uniform.initial(0), Diagonal(np.zeros(1, np.float32))])
def test_ibm1_and_a_diagonal_without_tension_equal_uniform_enumeration(model):
    assert_equals_enumeration(model, independent(lambda *_: 1), 0)


def test_ibm2_equals_enumeration():
    table = np.random.default_rng(0).random((820, 820), np.float32)  # 820 positions in lengths up to 40
    prior = independent(lambda i, m, j, n: float(table[sum(range(m)) + i, sum(range(n)) + j]))
    assert_equals_enumeration(Absolute(table.ravel()), prior, 1)


@pytest.mark.parametrize("tension", [0.5, 4, 14])
def test_the_diagonal_model_and_its_gradient_equal_enumeration(tension):
    (slope, _), choices = assert_equals_enumeration(
        Diagonal(np.array([tension], np.float32)), diagonal_prior(tension), 2
    )
    above, below = diagonal_prior(tension + 1e-4), diagonal_prior(tension - 1e-4)
    rise = sum(posterior * math.log(above(*choice) / below(*choice)) for posterior, *choice in choices)
    assert slope == pytest.approx(rise / 2e-4, abs=1e-4)


@pytest.mark.parametrize(("kind", "rows"), [(HMM, 1), (LexicalisedHMM, 3)])
def test_the_hmm_and_its_expected_jumps_equal_enumeration(kind, rows):
    table = np.random.default_rng(rows).dirichlet(np.ones(FAR + 1), rows).astype(np.float32)

    def jumps(partners, width, words):
        """For each jump, the ways to make it: a place in the table, and its probability."""
        landings = [(min(word, rows - 1), to) for word, to in zip(words, partners, strict=True)]
        last = -1
        for row, to in [*landings, (rows - 1, width)]:
            if to is not None:
                ways = {(row, FAR): float(table[row, FAR]) / width}
                if abs(to - last) <= REACH:
                    ways[row, to - last + REACH] = float(table[row, to - last + REACH])
                yield ways
                last = to

    def prior(*choice):
        return math.prod(sum(ways.values()) for ways in jumps(*choice))

    statistics, choices = assert_equals_enumeration(kind(table), prior, 3)
    expected = np.zeros(table.shape)
    for posterior, *choice in choices:
        for ways in jumps(*choice):
            for place, probability in ways.items():
                expected[place] += posterior * probability / sum(ways.values())
    assert statistics == pytest.approx(expected, abs=1e-4)
    assert kind(table).updated(statistics).parameters.sum(axis=1) == pytest.approx(1)


def noisy_pairs(count):
    draw, pairs = random.Random(0), []
    for _ in range(count):
        source = draw.choices("abcdefgh", k=draw.randint(1, 7))
        target = [draw.choice([word.upper()] * 3 + ["X", "Y"]) for word in source if draw.random() < 0.9]
        target.insert(draw.randint(0, len(target)), draw.choice("XYZ"))
        pairs.append((" ".join(source), " ".join(target)))
    return pairs


@pytest.mark.parametrize("method", ["ibm1", "ibm2", "diagonal", "hmm"])
def test_plain_em_never_lowers_the_likelihood(method):
    settings, seen = AlignmentSettings(method=method, sparse_prior=0, ibm1_iterations=0, iterations=12), []
    text = read_bitext(noisy_pairs(60), ReadOptions())
    train_aligner(text, settings, 1, lambda done, rounds, both: seen.append(both))
    gains = np.diff(seen[1:], axis=0)  # the start is uniform, but not normalised
    assert gains.min() > -1e-3
    assert gains.sum(axis=0).min() > 20


def test_ibm1_learns_the_probabilities_of_the_textbook_algorithm():
    pairs = noisy_pairs(40)

    def textbook(sides):
        table = None
        for _ in range(3):
            counts, totals = Counter(), Counter()
            for given, generated in sides:
                priors = [(None, 0.2)] + [(word, 0.8 / len(given.split())) for word in given.split()]
                for word in generated.split():
                    weights = [(one, prior * (table[one, word] if table else 1)) for one, prior in priors]
                    for one, weight in weights:
                        share = weight / sum(weight for _, weight in weights)
                        counts[one, word] += share
                        totals[one] += share
            table = {pair: count / totals[pair[0]] for pair, count in counts.items()}
        return table

    forward, reverse = textbook(pairs), textbook([pair[::-1] for pair in pairs])
    aligner = seqsmith.align(pairs, method="ibm1", iterations=3, sparse_prior=0, lowercase=False).aligner
    assert len(aligner.lexicon(0)) > 30
    for one in aligner.lexicon(0):
        expected = forward[one.source, one.target], reverse[one.target, one.source]
        assert (one.forward, one.reverse) == pytest.approx(expected, rel=1e-4)


def test_the_sparse_prior_uses_the_digamma_function():
    counts = np.array([0, 0.3, 1, 7, 900], np.float32)
    expected = [
        math.exp((math.lgamma(x + 0.10001) - math.lgamma(x + 0.09999)) / 2e-5) for x in counts.tolist()
    ]
    translations._exp_digamma(counts, 0.1)
    assert counts.tolist() == pytest.approx(expected, rel=2e-4)


def test_spelling_similarity_grows_with_the_longest_common_subsequence():
    targets = ["nation", "nacion", "noitan", "xyz", "nation" * 20]
    entries = grid.Entries(np.array([0, len(targets)]), np.arange(len(targets), dtype=np.int32))
    expected = [1, ((5 / 7 - 0.4) / 0.6) ** 2, ((3 / 7 - 0.4) / 0.6) ** 2, 0, 0]
    assert spelling_similarity(entries, ["nation"], targets).tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("method", POSITIONS)
def test_threads_change_nothing(method, monkeypatch):
    monkeypatch.setattr(grid, "_BLOCK_CELLS", 300)
    alone, shared = (seqsmith.align(noisy_pairs(60), method=method, threads=threads) for threads in (1, 3))
    assert list(alone) == list(shared)
    assert alone.aligner.lexicon() == shared.aligner.lexicon()


BOTH = {(0, 0), (1, 1)}
FORWARD, REVERSE = BOTH | {(1, 2), (2, 3), (0, 4), (4, 5)}, BOTH | {(3, 0), (4, 0)}
GROWN = BOTH | {(1, 2), (2, 3)}  # the last touches only a link that was itself added


@pytest.mark.parametrize(
    ("name", "threshold", "expected"),
    [
        ("forward", 0, FORWARD),
        ("reverse", 0, REVERSE),
        ("intersection", 0, BOTH),
        ("union", 0, FORWARD | REVERSE),
        ("grow-diag", 0, GROWN),
        ("grow-diag-final-and", 0, GROWN | {(4, 5)}),
        ("grow-diag-final", 0, GROWN | {(4, 5), (0, 4), (3, 0)}),
        ("posterior", 0.5, BOTH),
        ("posterior", 0.4, FORWARD),
        ("posterior", 0.2, FORWARD | REVERSE),
    ],
)
def test_symmetrisations(name, threshold, expected):
    def believing(links, posterior, transposed):
        one = np.zeros((5, 6))
        one[tuple(zip(*links, strict=True))] = posterior
        grids = [one.T if transposed else one for one in (np.full((1, 2), 0.05), np.zeros((0, 0)), one)]
        return direction_of(grids, [1 - one.sum(axis=1) for one in grids])

    forward, reverse = believing(FORWARD, 0.9, True), believing(REVERSE, 0.6, False)
    counts, source, target = symmetrise(forward, reverse, name, threshold)
    assert counts.tolist() == [0, 0, len(expected)]
    assert list(zip(source.tolist(), target.tolist(), strict=True)) == sorted(expected)
