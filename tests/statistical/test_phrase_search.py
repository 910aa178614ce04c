"""The stack decoder against brute force, and the tuning of its weights."""

import random
from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF

from seqsmith.core.symbols import END, UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.statistical.ngram import NgramSettings
from seqsmith.statistical.phrase.classes import cluster_words
from seqsmith.statistical.phrase.consensus import Utility, consensus
from seqsmith.statistical.phrase.decoder import Decoder, SearchSettings
from seqsmith.statistical.phrase.features import FEATURES, LanguageModel, as_vector, feature_rows
from seqsmith.statistical.phrase.lists import NBestLists
from seqsmith.statistical.phrase.mert import line_search, optimise
from seqsmith.statistical.phrase.options import Offers
from seqsmith.statistical.phrase.overlap import OUTPUT, References, bleu, chrf, quality, spell
from seqsmith.statistical.phrase.table import Entries, PhraseTable, number_phrases, offsets_of
from seqsmith.statistical.phrase.tuning import PROBED, TuningSettings, maximise_expected, tune

WORDS = 4  # on each side; one more stands for an unknown word
TURNS = ("monotone", "swap", "discontinuous")


class World:
    """A random model, with a plain implementation of its scores."""

    def __init__(self, seed, orients=True):
        draw = random.Random(seed)
        sources = [one for length in (1, 2) for one in product(range(WORDS), repeat=length)]
        self.pairs = [
            (source, tuple(draw.choices(range(WORDS), k=draw.choice([0, 1, 1, 2]))))
            for source in sources
            for _ in range(draw.randint(len(source) == 1, 2))
        ]
        self.numbers = -np.random.default_rng(seed).random((len(self.pairs), 10), np.float32) * 3
        phrases, targets = (Sequences.pack(side) for side in zip(*self.pairs, strict=True))
        links, counts = Sequences.pack([] for _ in self.pairs), np.zeros((len(self.pairs), 3), np.float32)
        entries = Entries(targets, links, self.numbers[:, :4], self.numbers[:, 4:], counts)
        keys, nodes = number_phrases(phrases.ids, offsets_of(phrases.lengths)[:-1], phrases.lengths)
        text = Sequences.pack(draw.choices(range(WORDS), k=5) for _ in range(12))
        self.models = {
            name: LanguageModel.estimate(text, np.array(symbols, np.int32), NgramSettings(order=order), 1)
            for name, symbols, order in (("language_model", range(WORDS), 3), ("arpa_model", [0, 1, 0, 1], 4))
        }
        self.decoder = Decoder(PhraseTable.build(keys, nodes, entries), self.models, np.zeros((WORDS, 2)))
        self.weights = {
            name: draw.uniform(-0.3, 1) * (orients or not name.startswith(TURNS)) for name in FEATURES
        }

    def translate(self, sentences, count, threads=1, samples=False, walls=(), **search):
        packed, settings = Sequences.pack(sentences), SearchSettings(**search)
        vector, unknown = as_vector(self.weights), np.flatnonzero(packed.ids == WORDS)
        features = feature_rows({"phrases": 1, "words": 1, "copied": 1}, len(unknown))
        copies = Offers(unknown, np.ones_like(unknown), Sequences.pack([[WORDS]] * len(unknown)), features)
        is_wall = np.isin(np.arange(len(packed.ids)), walls)
        return [
            (tuple(batch.words[row]), batch.features[row] @ vector)
            for batch in self.decoder.translate(
                packed, copies, is_wall, vector, settings, count, threads, samples
            )
            for row in range(len(batch.words))
        ]

    def derivations(self, sentence, limit, left, end=0):
        """Moses' rule: no jump beyond the limit, nor a phrase from whose end the first gap lies beyond it."""
        if not left:
            yield []
        for start in left:
            offers = [(1, None)] * (sentence[start] == WORDS) + [
                (len(source), row)
                for row, (source, _) in enumerate(self.pairs)
                if source == tuple(sentence[start : start + len(source)])
            ]
            for length, row in offers:
                span, returns = set(range(start, start + length)), start + length - min(left) <= limit
                if span <= left and abs(start - end) <= limit and (start == min(left) or returns):
                    for rest in self.derivations(sentence, limit, left - span, start + length):
                        yield [(start, start + length, row), *rest]

    def score(self, derivation, length):
        values, words = Counter(phrases=len(derivation)), []
        typical = np.log(np.exp(self.numbers[:, 4:]).mean(axis=0))
        for start, end, row in derivation:
            words += [WORDS] if row is None else self.pairs[row][1]
            values.update(
                {"copied": 1} if row is None else dict(zip(FEATURES, self.numbers[row, :4], strict=False))
            )
            values["unlinked_source"] += (end - start) * (row is not None and not self.pairs[row][1])
        for before, after in pairwise([(-1, 0, "edge"), *derivation, (length, length + 1, "edge")]):
            turn = 0 if after[0] == before[1] else 1 if after[1] == before[0] else 2
            values["distortion"] -= abs(after[0] - before[1]) * (after[2] != "edge")
            for (_, _, row), side, column in ((after, "before", turn), (before, "after", 3 + turn)):
                if row != "edge":
                    values[f"{TURNS[turn]}_{side}"] += (typical if row is None else self.numbers[row, 4:])[
                        column
                    ]
        values["words"] = len(words)
        for name, model in self.models.items():
            symbols = [*np.append(model.symbols, UNKNOWN)[words], END]
            values[name] = model.ngrams.token_log_probs(Sequences.pack([symbols])).sum()
        return tuple(words), sum(self.weights[name] * float(value) for name, value in values.items())


@pytest.mark.parametrize(("seed", "limit", "length"), [(0, 0, 6), (1, 2, 5), (2, 3, 5), (3, 4, 4), (4, 9, 4)])
@pytest.mark.parametrize("orients", [True, False])
@pytest.mark.parametrize("walls", [(), (2,), (3, 4)])
def test_unpruned_search_equals_brute_force(seed, limit, length, orients, walls):
    world = World(seed, orients)
    sentence, best = random.Random(seed).choices(range(WORDS + 1), k=length), {}
    for derivation in world.derivations(sentence, limit, set(range(length))):
        order = [word for start, end, _ in derivation for word in range(start, end)]
        if all(order[wall] == wall == max(order[: wall + 1]) for wall in walls if wall < length):
            words, score = world.score(derivation, length)
            best[words] = max(score, best.get(words, -np.inf))
    for count in (1, 100_000):
        found = world.translate([sentence], count, walls=walls, beam=100_000, distortion_limit=limit)
        assert [score for _, score in found] == pytest.approx(sorted(best.values())[::-1][:count], abs=1e-4)
        assert dict(found) == pytest.approx({words: best[words] for words, _ in found}, abs=1e-4)
        assert len(dict(found)) == len(found)


def test_future_cost_stops_a_narrow_search_from_taking_the_easy_word_first():
    world = World(0)
    world.weights = {"direct_phrase": 1.0, "distortion": 0.01}
    for sentence in product(range(WORDS), repeat=3):
        (narrow,), (wide,) = (world.translate([sentence], 1, beam=beam) for beam in (1, 1000))
        assert narrow[1] == pytest.approx(wide[1])


def test_results_depend_neither_on_threads_nor_on_the_other_sentences():
    world, draw = World(1), random.Random(1)
    sentences = [draw.choices(range(WORDS + 1), k=length) for length in [*range(1, 20), 300]]
    apart = [result for one in sentences for result in world.translate([one], 3, beam=4, distortion_limit=60)]
    assert world.translate(sentences, 3, threads=3, beam=4, distortion_limit=60) == apart


def test_samples_follow_the_best_translation_and_are_drawn_by_their_scores():
    world = World(2, orients=False)
    sentence = [*Counter(source for source, _ in world.pairs if len(source) == 1).most_common(1)[0][0], WORDS]
    ranked = world.translate([sentence], 100, distortion_limit=0)
    best, *samples = world.translate([sentence], 3001, samples=True, distortion_limit=0)
    assert best == ranked[0]
    assert len(ranked) > 1
    total = sum(np.exp(score) for _, score in ranked)
    for one in ranked:
        assert samples.count(one) / len(samples) == pytest.approx(np.exp(one[1]) / total, abs=0.03)


def random_lists(seed, sentences=12, size=8):
    draw = random.Random(seed)
    texts = [
        [" ".join(draw.choices(["a", "ab", "é中", ","], k=draw.randint(1, 9))) for _ in range(sentences * n)]
        for n in (size, 1)
    ]
    references = References.of([[text] for text in texts[1]])
    statistics = references.statistics(spell(texts[0]), np.full(sentences, size))
    features = np.random.default_rng(seed).normal(size=(sentences * size, 4)).astype(np.float32)
    features[:, 0] = features[:, 0].round()  # parallel lines, as counts give
    return NBestLists(np.full(sentences, size), features, statistics), *texts


def chosen_bleu(lists, weights, metric=bleu):
    size = lists.sizes[0]
    chosen = (lists.features @ weights).reshape(-1, size).argmax(axis=1) + size * np.arange(len(lists.sizes))
    return metric(lists.statistics[chosen].sum(axis=0, dtype=np.float64))


def test_compiled_bleu_and_chrf_equal_sacrebleu():
    lists, outputs, references = random_lists(0, sentences=60, size=1)
    sums = lists.statistics.sum(axis=0, dtype=np.float64)
    assert bleu(sums) == pytest.approx(BLEU(tokenize="zh").corpus_score(outputs, [references]).score)
    long = [[f"{text} 123456" for text in side] for side in (outputs, references)]
    statistics = References.of([[text] for text in long[1]]).statistics(spell(long[0]), lists.sizes)
    expected = CHRF().corpus_score(long[0], long[1:]).score
    assert chrf(statistics.sum(axis=0, dtype=np.float64)) == pytest.approx(expected)


def test_an_output_is_measured_by_its_closest_reference():
    references = References.of([["no such thing", "one two three four"]])
    (statistics,) = references.statistics(spell(["one two three four"]), np.array([1]))
    assert quality(statistics.astype(np.float64)) == pytest.approx(100)


def test_the_expected_score_finds_the_feature_that_tells_good_translations():
    lists, start = random_lists(0, sentences=200)[0], np.array([0.5, 0.0, 0.5, 0.2])
    lists.features[:, 1] = [quality(row) / 10 for row in lists.statistics.astype(np.float64)]
    tuned = maximise_expected(lists, start, np.arange(3))
    assert tuned[1] > 3 * abs(tuned[[0, 2]]).max()
    assert tuned[3] == start[3]
    assert chosen_bleu(lists, tuned, quality) > chosen_bleu(lists, start, quality) + 5


@pytest.mark.parametrize("name", ["distortion", "monotone_after", "language_model", "rarity"])
def test_only_features_of_phrase_pairs_get_a_negative_weight(name):
    few, free = random_lists(0, sentences=200)[0], np.array([0, FEATURES.index(name)])
    features = np.zeros((len(few.features), len(FEATURES)), np.float32)
    features[:, 0] = few.features[:, 0]
    features[:, free[1]] = [-quality(row) / 10 for row in few.statistics.astype(np.float64)]
    start = as_vector({FEATURES[0]: 0.5, name: 0.1})
    tuned = maximise_expected(NBestLists(few.sizes, features, few.statistics), start, free)
    assert tuned[free[1]] < 0 if name == "rarity" else tuned[free[1]] == 0


def test_tuning_that_only_does_harm_returns_the_weights_it_began_with():
    few, start = random_lists(0, sentences=200)[0], as_vector({FEATURES[0]: 0.5})
    lists = NBestLists(few.sizes, np.pad(few.features, ((0, 0), (0, len(FEATURES) - 4))), few.statistics)

    def translate(weights, probing):
        """The probed sentences show no harm, but all other searches lose half of their matches."""
        if probing:
            firsts = offsets_of(lists.sizes)[:PROBED]
            return NBestLists(np.ones(PROBED, np.int64), lists.features[firsts], lists.statistics[firsts])
        statistics = lists.statistics.copy()
        statistics[:, :OUTPUT] /= 1 if (weights == start).all() else 2
        return NBestLists(lists.sizes, lists.features, statistics)

    settings, reports = TuningSettings(method="expected", rounds=3), []
    tuned, _ = tune(
        translate, start, np.arange(3), settings, 0, 1, None, lambda _, sums: reports.append(sums)
    )
    assert quality(reports[-1]) < quality(reports[0]) and (tuned == start).all()


def test_a_consensus_joins_what_most_translations_agree_on():
    texts = [
        "A cow runs on the beach, fast.",
        "A dog sits on the beach, fast.",
        "A dog runs on the roof, fast.",
    ]
    (best, utility), *others = consensus(dict.fromkeys(texts, 1.0), Utility(1.0, 0.2))
    assert best == "A dog runs on the beach, fast."
    assert sorted(text for text, _ in others) == sorted(texts)
    assert [utility, *dict(others).values()] == sorted([utility, *dict(others).values()], reverse=True)
    assert consensus({texts[0]: 9.0, texts[1]: 1.0, "": 1.0}, Utility(1.0, 0.2))[0][0] == texts[0]


@pytest.mark.parametrize("seed", range(4))
def test_the_line_search_finds_the_best_of_all_intervals(seed):
    lists, weights, direction = random_lists(seed)[0], np.array([0.3, -1, 0.5, 0.2]), np.eye(4)[seed]
    scores, slopes = (
        lists.scores(vector).reshape(len(lists.sizes), -1, 1) for vector in (weights, direction)
    )
    rise, gap = slopes.swapaxes(1, 2) - slopes, scores - scores.swapaxes(1, 2)
    crossings = np.unique([-1e9, *(gap[rise > 0] / rise[rise > 0]), 1e9])
    best = max(chosen_bleu(lists, weights + (a + b) / 2 * direction) for a, b in pairwise(crossings))
    step, value = line_search(lists, scores.ravel(), slopes.ravel())
    assert value == pytest.approx(best) == chosen_bleu(lists, weights + step * direction)


@pytest.mark.parametrize("reach", [0.5, np.inf])
@pytest.mark.parametrize("seed", range(5))
def test_tuning_never_lowers_bleu_on_fixed_lists(seed, reach):
    lists, draw = random_lists(seed)[0], np.random.default_rng(seed)
    weights = start = draw.normal(size=4)
    for _ in range(3):
        before = chosen_bleu(lists, weights)
        weights, value = optimise(lists, weights, np.arange(3), draw, (start - reach, start + reach))
        assert before <= chosen_bleu(lists, weights) == pytest.approx(value)
    assert value > chosen_bleu(lists, start)
    assert weights[3] == start[3]
    assert np.abs(weights - start).max() <= reach


def test_lists_accumulate_without_repeats():
    first, second = random_lists(0)[0], random_lists(1)[0]
    joined = first.joined(second).joined(first)
    assert joined.sizes.tolist() == [16] * 12
    np.testing.assert_array_equal(
        joined.features[16:32], np.vstack([first.features[8:16], second.features[8:16]])
    )


def test_words_that_stand_in_the_same_places_share_a_class():
    draw = random.Random(0)
    text = Sequences.pack([3 * draw.randrange(4) + place for place in range(3)] for _ in range(200))
    classes = cluster_words(text, 12, 3).reshape(4, 3)
    assert (classes == classes[0]).all()
    assert len(set(classes[0])) == 3
