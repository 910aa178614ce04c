"""Models that write trees, and models that answer conversations."""

import itertools
import json
import math
import random

import numpy as np
import pytest
import toy

import seqsmith
from seqsmith.cli.app import run
from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.data.trees import build_tree, parse_tree, sentence_words, tree_actions
from seqsmith.generation import beam_search
from seqsmith.generation.masks import TreeActions, TreeGrammar

ACTIONS = ["(A", "A)", "(B", "B)", "(x)"]
SMALL = {"model.width": 32, "encoder.layers": 1, "decoder.layers": 1, "training.batch_tokens": 400}


class Indifferent:
    def step(self, tokens, position):
        return np.zeros((*tokens.shape, CONTROL_SYMBOLS + len(ACTIONS)), np.float32)

    def select(self, sequences, beams):
        pass


def is_tree(actions, words):
    try:
        return tree_actions(build_tree(actions, ["w"] * words)) == list(actions)
    except ValueError:
        return False


def test_the_grammar_allows_exactly_the_trees_that_fit():
    words, limits = np.array([1, 2, 3, 2]), np.array([5, 6, 7, 3])
    found = beam_search(
        TreeGrammar(Indifferent(), TreeActions(ACTIONS), words, limits), limits, 200, 0.0, 200
    )
    for count, limit, hypotheses in zip(words, limits, found, strict=True):
        every = (one for size in range(limit) for one in itertools.product(ACTIONS, repeat=size + 1))
        expected = {one for one in every if one.count("(x)") == count and is_tree(one, count)}
        assert {tuple(ACTIONS[id_ - CONTROL_SYMBOLS] for id_ in one.tokens) for one in hypotheses} == expected
    assert [len(hypotheses) for hypotheses in found] == [7, 14, 26, 0]


def treebank(count, seed):
    draw = random.Random(seed)

    def noun_phrase():
        adjectives = "".join(f" (JJ {draw.choice(['red', 'tiny'])})" for _ in range(draw.randrange(3)))
        return f"(NP (DT the){adjectives} (NN {draw.choice(['dog', 'cat', 'wombat'])}))"

    def verb_phrase():
        return draw.choice(["(VP (VBZ sleeps))", f"(VP (VBZ sees) {noun_phrase()})"])

    return [f"(ROOT (S {noun_phrase()} {verb_phrase()}))" for _ in range(count)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    return [
        toy.write_lines(folder / f"{seed}.ptb", treebank(size, seed)) for seed, size in enumerate((300, 20))
    ]


@pytest.mark.parametrize(
    ("arch", "tokens"), [("transformer", "subword"), ("lstm", "character"), ("bytenet", "word")]
)
def test_it_learns_to_parse(files, tmp_path, capsys, arch, tokens):
    settings = SMALL | {"source.tokens": tokens, "training.validate_every": 999, "model.dropout": 0.0}
    model = seqsmith.train("seq2seq", *files, out=tmp_path, arch=arch, steps=100, settings=settings)
    assert run(["evaluate", str(tmp_path), files[1], "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["bracket_f1"] > 95
    assert scores["well_formed"] == 100
    found = model.predict("the  red dog\tsleeps", details=True)
    assert found["output"] == "(ROOT (S (NP (DT the) (JJ red) (NN dog)) (VP (VBZ sleeps))))"
    (scored,) = model.score([found["output"]])
    assert scored["log_probability"] == pytest.approx(found["log_probability"], abs=1e-3)


@pytest.fixture(scope="module")
def untrained(files):
    return seqsmith.train("seq2seq", *files, steps=1, settings=SMALL | {"model.max_length": 40})


@pytest.mark.parametrize(
    "options",
    [{}, {"beam": 1}, {"temperature": 3.0, "seed": 0}, {"max_length_ratio": 0, "max_length_extra": 1}],
)
def test_even_an_untrained_model_writes_trees_over_exactly_the_words(untrained, options):
    inputs = ["dog", "f(x) ) ( -LRB- 李 a\u00a0b", "\tthe  cat ", "the dog " * 60]
    for text, output in zip(inputs, untrained.predict(inputs, truncate=True, **options), strict=True):
        assert parse_tree(output).words == sentence_words(text)
        assert tree_actions(output)


def test_what_cannot_apply_to_trees_is_refused(untrained):
    with pytest.raises(seqsmith.InputError, match="cannot apply"):
        untrained.predict("the dog", ban=["dog"])
    with pytest.raises(seqsmith.InputError, match=r"grammar of trees and max_length \(3\)"):
        untrained.predict("the dog", max_length=3)
    with pytest.raises(seqsmith.InputError, match="need trees"):
        toy.train(None, {"target.tokens": "tree"}, steps=1)
    with pytest.raises(seqsmith.InputError, match="target alone"):
        toy.train(None, {"source.tokens": "tree"}, steps=1)


def test_conversations_are_held_out_whole_and_scored_with_the_models_history(tmp_path, caplog):
    lines = [f"hi {n} __eou__ hello there __eou__ how are you {n} __eou__ fine __eou__" for n in range(20)]
    path = toy.write_lines(tmp_path / "chats.txt", lines)
    with caplog.at_level("INFO"):
        model = seqsmith.train("seq2seq", path, steps=3, settings=SMALL | {"data.history": 1})
    assert "holding out 6 of 60 pairs" in caplog.text
    scored = model.score(path)
    assert [one["source"] for one in scored[:3]] == [
        "hi 0",
        "hi 0 | hello there",
        "hello there | how are you 0",
    ]
    scores = model.evaluate(path, beam=1)
    words = 20 * (3 + 5 + 2)
    assert scores["perplexity"] == pytest.approx(
        math.exp(-sum(one["log_probability"] for one in scored) / words)
    )
    assert scores["signatures"].keys() >= {"perplexity", "distinct_1", "distinct_2"}
