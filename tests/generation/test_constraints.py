"""Constraints, sampling and averaging, against brute force on tables of probabilities."""

import itertools
import re
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqsmith.core.symbols import CONTROL_SYMBOLS, END, START
from seqsmith.generation import Hypothesis, SearchSettings, beam_search
from seqsmith.generation.constraints import Constraints
from seqsmith.generation.lexical import Ban, BannedPhrases, Require
from seqsmith.generation.masks import ForcePrefix, MinLength, NoRepeat, Prefix
from seqsmith.generation.phrases import Glossary, Phrase, Phrases
from seqsmith.generation.reranking import MBR
from seqsmith.generation.sampling import random_streams, sample
from seqsmith.generation.spelling import Spelling
from seqsmith.generation.steppers import Average
from seqsmith.metrics import METRICS
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

PIECES = [b""] * CONTROL_SYMBOLS + [b"a", b"b", b" ", b" a", b"ab", b"b,"]
SPELLING, SYMBOLS = Spelling(PIECES), range(CONTROL_SYMBOLS, len(PIECES))


class Bigrams:
    """Random probabilities that depend on the last token only."""

    def __init__(self, seed, symbols=None, tensors=False):
        size = symbols or len(PIECES)
        self.table, self.tensors = np.log(np.random.default_rng(seed).dirichlet([1] * size, size)), tensors

    def step(self, tokens, position):
        return torch.from_numpy(self.table[tokens]) if self.tensors else self.table[tokens]

    def select(self, sequences, beams):
        pass

    def total(self, tokens):
        return self.table[[START, *tokens], [*tokens, END]].sum()


def text_of(tokens):
    return b"".join(PIECES[token] for token in tokens).decode()


def holds(text, phrase):
    return bool(re.search(rf"(?<!\w){phrase.replace(' ', ' +')}(?!\w)", text))


def outputs_up_to(limit):
    return [list(one) for size in range(1, limit + 1) for one in itertools.product(SYMBOLS, repeat=size)]


def repeats(tokens, size):
    ngrams = [tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]
    return len(set(ngrams)) < len(ngrams)


LIMITS = np.array([2, 4])
BANNED = ["ab", "a a", "b, b"]
RULES = {
    "prefix": (lambda inner: ForcePrefix(inner, [Prefix([7, 5])] * 2), lambda tokens: tokens[:2] == [7, 5]),
    "min_length": (lambda inner: MinLength(inner, 2, 2), lambda tokens: len(tokens) >= 2),
    "unigrams": (lambda inner: NoRepeat(inner, 1, np.zeros(2)), lambda tokens: not repeats(tokens, 1)),
    "bigrams": (lambda inner: NoRepeat(inner, 2, np.zeros(2)), lambda tokens: not repeats(tokens, 2)),
    "ban": (
        lambda inner: Ban(inner, BannedPhrases(BANNED, SPELLING), LIMITS),
        lambda tokens: not any(holds(text_of(tokens), phrase) for phrase in BANNED),
    ),
    "require": (
        lambda inner: Require(inner, [[("ab",)]] * 2, SPELLING),
        lambda tokens: holds(text_of(tokens), "ab"),
    ),
}


@pytest.mark.parametrize("tensors", [False, True])
@pytest.mark.parametrize("names", [*RULES, "min_length bigrams ban", "prefix unigrams require"])
def test_a_beam_that_holds_everything_finds_exactly_the_legal_outputs(names, tensors):
    stepper = model = Bigrams(0, tensors=tensors)
    for name in names.split():
        stepper = RULES[name][0](stepper)
    for limit, found in zip(LIMITS, beam_search(stepper, LIMITS, 1600, 0.0, 1600), strict=True):
        legal = [one for one in outputs_up_to(limit) if all(RULES[name][1](one) for name in names.split())]
        assert sorted(one.tokens for one in found) == sorted(legal)
        assert [one.log_probability for one in found] == pytest.approx(
            [model.total(one.tokens) for one in found]
        )


PHRASES = st.lists(st.sampled_from(["a", "b", "ab", "ba", "a b", "bab", "b, a"]), max_size=3, unique=True)


def search_requiring(seed, phrases, limits, beam):
    stepper = Require(Bigrams(seed), [[(one,) for one in own] for own in phrases], SPELLING)
    return beam_search(stepper, np.array(limits), beam, 0.0, allocate=stepper.allocate)


@given(st.integers(0, 999), PHRASES, PHRASES, st.integers(1, 3))
def test_required_phrases_appear_with_no_token_to_spare_whatever_shares_the_batch(seed, one, other, beam):
    limits = [int(sum(SPELLING.cost(f" {phrase}".encode()) for phrase in own)) or 3 for own in (one, other)]
    together = search_requiring(seed, [one, other], limits, beam)
    for own, limit, (found,) in zip((one, other), limits, together, strict=True):
        assert all(holds(text_of(found.tokens), phrase) for phrase in own)
        assert [[found]] == search_requiring(seed, [own], [limit], beam)
        if not own:
            assert [[found]] == beam_search(Bigrams(seed), np.array([limit]), beam, 0.0)


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_finds_the_best_output_that_holds_the_phrases(seed):
    legal = [one for one in outputs_up_to(4) if holds(text_of(one), "ba") and holds(text_of(one), "a")]
    assert search_requiring(seed, [["ba", "a"]], [4], 30)[0][0].tokens == max(legal, key=Bigrams(seed).total)


def test_a_beam_of_one_puts_a_phrase_where_it_fits_in_its_usual_pieces():
    pieces = [b""] * CONTROL_SYMBOLS + [b" a", b" red", b" hat", b" f", b"e", b"z", b" fe", b" fell"]
    a, red, hat, f, e, z, _, fell = range(CONTROL_SYMBOLS, len(pieces))
    model = Bigrams(0, len(pieces))
    model.table[:] = -20
    model.table[[START, a, red, hat, fell, f, e, z], [a, red, hat, fell, END, e, z, fell]] = 0
    model.table[red, f] = -9
    stepper = Require(model, [[("fez",)]], Spelling(pieces))
    ((found,),) = beam_search(stepper, np.array([9]), 1, 1.0, allocate=stepper.allocate)
    assert found.tokens == [a, red, f, e, z, fell]


TEXTS = ["the cat, a café", "«cat» category", "猫が好き e-mail"] * 3


@pytest.fixture(scope="module", params=["subword", "word", "character", "decomposed", "byte"])
def tokenizer(request):
    kind = request.param.replace("decomposed", "character")
    return Tokenizer.learn(TEXTS, TokenizerSettings(tokens=kind, decompose=request.param == "decomposed"))


def constrained(tokenizer, stepper, limit, prefix="", require=(), ban=()):
    phrases = Phrases([Phrase(prefix)], [[*map(Phrase, require)]], [*map(Phrase, ban)])
    constraints = Constraints.from_phrases(phrases, tokenizer, 99)
    limits = limit + constraints.room
    stepper, allocate = constraints.wrap(stepper, np.arange(1), limits, SearchSettings())
    return [
        tokenizer.decode(one.tokens) for one in beam_search(stepper, limits, 1, 1.0, allocate=allocate)[0]
    ]


class Reciter(Bigrams):
    def __init__(self, tokenizer, text):
        super().__init__(0, len(tokenizer))
        self.script = tokenizer.encode([text])[0][0]

    def step(self, tokens, position):
        scores = self.table[tokens] - 30
        scores[:, :, self.script[min(position, len(self.script) - 1)]] = 0
        return scores


@pytest.mark.parametrize(
    ("text", "ban", "allowed"),
    [
        ("the cat, a", "cat", False),
        ("a «cat»", "cat", False),
        ("a café", "café", False),
        ("the a café", "a café", False),
        ("猫が好き", "好", False),
        ("a e-mail", "e-mail", False),
        ("a category", "cat", True),
        ("a category", "gory", True),
        ("a café", "cafe", True),
        ("猫が好き", "か", True),
    ],
)
def test_bans_are_about_whole_words_in_any_kind_of_token(tokenizer, text, ban, allowed):
    assert (constrained(tokenizer, Reciter(tokenizer, text), 30, ban=[ban]) == [text]) == allowed


@pytest.mark.parametrize("seed", range(3))
def test_prefixes_and_required_phrases_come_out_in_any_kind_of_token(tokenizer, seed):
    phrases = ["a café", "猫が好き", "e-mail"]
    (text,) = constrained(tokenizer, Bigrams(seed, len(tokenizer)), 3, "«cat» ", phrases)
    assert text.startswith("«cat» ")
    assert all(phrase in re.sub(" +", " ", text) for phrase in phrases)


def test_a_greedy_search_that_lengthened_a_banned_word_is_retried():
    banned = Constraints([Prefix()], [[]], np.zeros(1), BannedPhrases(["a"], SPELLING))
    for tokens, retried in (([7, 5], True), ([8], False)):  # "ab" in two pieces, and in one
        found = [Hypothesis(tokens, 0, 0, capped=False)]
        assert (banned.beam_to_retry(0, found, 1, SearchSettings()) > 1) == retried


def test_the_longest_glossary_term_wins_as_whole_words():
    glossary = Glossary(
        {"New York": "NY", "York": "Y", "York Times Co": "YTC", "cat": "C", "東京": "T", "京": "K"}
    )
    expected = {
        "in New  York.": ["NY"],
        "New York Times Co": ["YTC"],
        "category Yorker": [],
        "東京とcat": ["C", "T"],
    }
    for source, targets in expected.items():
        assert [phrase.text for phrase in glossary.targets_for(source)] == targets


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0.5}, {"top_k": 2}, {"top_p": 0.7, "temperature": 2}]
)
def test_samples_follow_the_reshaped_distribution_and_report_the_models_own(options):
    model = Bigrams(1, tensors=bool(options))
    (found,) = sample(model, np.array([2]), random_streams(["x"], 0), SearchSettings(**options), 4000)
    weights = np.exp(model.table[START, CONTROL_SYMBOLS:] / options.get("temperature", 1))
    kept = []
    for index in np.argsort(-weights)[: options.get("top_k")]:
        if weights[kept].sum() < options.get("top_p", 1) * weights.sum():
            kept.append(index)
    counts = Counter(one.tokens[0] - CONTROL_SYMBOLS for one in found)
    assert set(counts) <= set(kept)
    assert [counts[index] / 4000 for index in kept] == pytest.approx(
        weights[kept] / weights[kept].sum(), abs=0.025
    )
    assert [one.log_probability for one in found[:50]] == pytest.approx(
        [model.total(one.tokens) for one in found[:50]]
    )


def test_samples_obey_constraints():
    names = ["min_length", "bigrams", "ban"]
    stepper = Bigrams(2)
    for name in names:
        stepper = RULES[name][0](stepper)
    found = sample(stepper, LIMITS, random_streams("xy", 0), SearchSettings(), 200)
    assert [len(own) for own in found] == [200, 200]
    assert all(RULES[name][1](one.tokens) for name in names for own in found for one in own)


@pytest.mark.parametrize("tensors", [(False, False), (True, True), (True, False)])
def test_an_average_is_the_weighted_mean_probability(tensors):
    one, other = (Bigrams(seed, tensors=kind) for seed, kind in enumerate(tensors))
    scores = Average([one, other], [0.25, 0.75]).step(np.array([[START]]), 0)
    expected = 0.25 * np.exp(one.table[START]) + 0.75 * np.exp(other.table[START])
    assert np.exp(scores[0, 0].tolist()) == pytest.approx(expected, rel=1e-5)


def test_consensus_by_bleu_works_without_spaces():
    assert (
        MBR("bleu").ranked(["今天下大雨了", "一只狗在草地上跑", "一只狗在草地上玩"])[-1][0] == "今天下大雨了"
    )


@given(
    st.lists(st.text("ab ", max_size=9), min_size=1, max_size=4),
    st.sampled_from(["chrf", "token_error_rate"]),
)
def test_consensus_is_the_mean_score_against_every_candidate(texts, metric):
    ranked = MBR(metric).ranked(texts)
    scorer = METRICS[metric]()
    scorer.adapt(list(dict.fromkeys(texts)))
    expected = {one: np.mean([scorer.corpus_score([one], [[other]]) for other in texts]) for one in texts}
    assert dict(ranked) == pytest.approx(expected)
    assert ranked[0][1] == pytest.approx((max if metric == "chrf" else min)(expected.values()))
