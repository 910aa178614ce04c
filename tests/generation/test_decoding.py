"""Control over outputs, through the API and the commands."""

import json
import logging

import numpy as np
import pytest
import toy

import seqsmith
from seqsmith.cli.app import run

SOURCES = [source for source, _ in toy.VALID]


@pytest.fixture(scope="module")
def model(toy_model):
    return seqsmith.load(toy_model)


@pytest.fixture(scope="module")
def relative():
    """Barely trained, with the same vocabulary and stored search settings."""
    stored = {"search.temperature": 5.0, "search.mbr": 2, "search.min_length": 3, "search.max_length": 3}
    return toy.train(None, stored, arch="gru", steps=2)


@pytest.fixture(scope="module")
def stranger():
    return toy.train(None, {"target.tokens": "byte"}, steps=2)


def assert_own_probabilities(model, records):
    scored = model.score([(record["input"], record["output"]) for record in records])
    expected = [record["log_probability"] for record in scored]
    assert [record["log_probability"] for record in records] == pytest.approx(expected, abs=1e-3)


def test_seeded_samples_depend_on_neither_batches_nor_order(model):
    hot = {"temperature": 4, "nbest": 3}
    drawn = model.predict(SOURCES, seed=1, **hot)
    assert {len(own) for own in drawn} == {3}
    assert model.predict(SOURCES[::-1], seed=1, batch_size=3, **hot) == drawn[::-1]
    assert model.predict(SOURCES, seed=2, **hot) != drawn
    assert model.predict(SOURCES, **hot) != model.predict(SOURCES, **hot)
    assert model.predict(SOURCES, top_k=1) == model.predict(SOURCES, beam=1)


def test_identical_inputs_get_their_own_draws(model):
    outputs = model.predict(["ab"] * 40, temperature=2, seed=0)
    scores = model.evaluate([("ab", "A B")] * 40, temperature=2, seed=0)
    assert 0 < scores["exact_match"] == pytest.approx(2.5 * outputs.count("A B"))
    assert scores["exact_match"] < 100


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({"prefix": "C C C", "no_repeat_ngram": 2}, lambda words: words[:3] == ["C"] * 3),
        (
            {"require": ["É É"], "beam": 1, "max_length_ratio": 0, "max_length_extra": 1},
            lambda words: "ÉÉ" in "".join(words),
        ),
        ({"ban": ["A", "B"], "temperature": 3, "seed": 0}, lambda words: not {"A", "B"} & set(words)),
        ({"min_length": 30, "beam": 1}, lambda words: len(words) >= 30),
        ({"max_length": 1}, lambda words: len(words) == 1),
        ({"no_repeat_ngram": 1}, lambda words: len(set(words)) == len(words)),
    ],
)
def test_controls_hold_and_leave_the_probabilities_alone(model, options, holds):
    records = model.predict(SOURCES, details=True, **options)
    assert all(holds(record["output"].split()) for record in records)
    assert_own_probabilities(model, records)


def test_controls_for_each_input_follow_it_past_blank_lines(model):
    outputs = model.predict(["", "ab", "ab", "ab"], prefix=["", "C", None, ""], require=[[], [], ["É"], []])
    assert (outputs[0], outputs[1][0], "É" in outputs[2], outputs[3]) == ("", "C", True, "A B")
    assert model.evaluate([("ab", "A B")] * 2, prefix=["", "C"])["exact_match"] == 50


def test_mbr_picks_the_sample_most_like_the_rest(model):
    drawn = model.predict("abca", temperature=3, seed=0, nbest=8)
    means = {
        one: np.mean([seqsmith.metric("chrf", [one], [other])["chrf"] for other in drawn]) for one in drawn
    }
    record = model.predict("abca", temperature=3, seed=0, mbr=8, details=True)
    assert record["utility"] == pytest.approx(max(means.values())) == means[record["output"]]
    assert len(model.predict("abca", mbr=8, nbest=7)) == 7


def test_stored_settings_are_defaults_that_options_overrule(relative):
    assert {len(output.split()) for output in relative.predict(SOURCES)} == {3}
    assert relative.predict(SOURCES) != relative.predict(SOURCES)
    assert relative.predict(SOURCES, beam=2) == relative.predict(SOURCES, beam=2, sample=False)


def test_an_ensemble_averages_token_by_token(model, relative):
    both = seqsmith.ensemble([model.folder, relative], [3, 1])
    one, other, mixed = (
        np.exp(member.score([("ab", "A C")])[0]["token_log_probabilities"])
        for member in (model, relative, both)
    )
    assert mixed == pytest.approx(0.75 * one + 0.25 * other, rel=1e-4)
    assert_own_probabilities(both, both.predict(SOURCES, details=True, prefix="B"))
    nested = seqsmith.ensemble([seqsmith.ensemble([model, relative]), model])
    assert np.exp(nested.score([("ab", "A C")])[0]["token_log_probabilities"]) == pytest.approx(
        mixed, rel=1e-4
    )


def test_different_vocabularies_are_pooled(model, stranger, caplog):
    caplog.set_level(logging.INFO, "seqsmith")
    both = seqsmith.ensemble([stranger, model], [1, 99])
    assert "vocabularies differ" in caplog.text
    records = both.predict(["ab", "cab"], details=True, beam=2)
    assert [record["output"] for record in records] == ["A B", "C A B"]
    assert_own_probabilities(both, records)
    assert both.predict([""]) == [""]
    with pytest.raises(seqsmith.InputError, match="cannot sample"):
        both.predict("ab", sample=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": "A B", "ban": "B"}, "'A B' holds 'B', which is banned"),
        ({"prefix": "B", "ban": "B"}, "the prefix 'B' holds"),
        ({"require": "A Z"}, "never saw 'Z'"),
        ({"prefix": ["Z"]}, "prefix, item 1: the model cannot write"),
        ({"prefix": ["A", "B"]}, "2 entries for 1 inputs"),
        ({"prefix": "A B C", "max_length": 2}, "takes 3 tokens"),
        ({"require": ["A", "B"], "max_length": 1}, "item 1: found no output that obeys require"),
        ({"no_repeat_ngram": 1, "min_length": 9}, "no_repeat_ngram, min_length"),
        ({"min_length": 3, "max_length": 2}, "below min_length"),
        ({"min_length": 5000}, "model.max_length"),
        ({"max_length": 5, "max_length_ratio": 1}, "Give one of them"),
        ({"top_k": 3, "beam": 4}, "no beam"),
        ({"top_k": 3, "sample": False}, "top_k applies only"),
        ({"top_k": 3, "require": "A"}, "Turn sampling off"),
        ({"seed": 1}, "seed applies only"),
        ({"mbr": 8, "beam": 2}, r"mbr \(8\) cannot exceed the beam"),
        ({"mbr": 2, "mbr_metric": "chrff"}, "Did you mean 'chrf'"),
        ({"ban": [" "]}, "empty phrase"),
        ({"ban": 3}, "not int"),
    ],
)
def test_impossible_requests_name_their_cause(model, options, message):
    with pytest.raises(seqsmith.InputError, match=message):
        model.predict("ab", **options)


@pytest.mark.parametrize("weights", [[1], [1, 0], [1, "2"]])
def test_bad_weights_are_refused(model, weights):
    with pytest.raises(seqsmith.InputError, match="one positive weight"):
        seqsmith.ensemble([model, model], weights)


def test_the_commands_take_files_of_phrases(toy_model, tmp_path, capsys):
    def command(*words, **files):
        for flag, lines in files.items():
            words += (f"--{flag.replace('_', '-')}", toy.write_lines(tmp_path / f"{flag}.tsv", lines))
        return run([words[0], str(toy_model), *map(str, words[1:])]), *capsys.readouterr()

    inputs = toy.write_lines(tmp_path / "inputs", ["ab", "ba", "aa"])
    files = {"prefix_file": ["C", "", ""], "require_file": ["", "C\tÉ", ""], "glossary": ["aa\tÉ C"]}
    status, out, _ = command("predict", inputs, "--ensemble", toy_model, ban_file=["B"], **files)
    first, second, third = out.splitlines()
    assert (status, first[0], {"C", "É"} <= set(second), "É C" in third, "B" in out) == (
        0,
        "C",
        True,
        True,
        False,
    )

    status, _, err = command("predict", inputs, "--ban", "C", glossary=["cc\tA", "aa\tÉ C"])
    assert status == 2
    assert "glossary.tsv, line 2: the required phrase 'É C' holds 'C'" in err

    pairs = toy.write_lines(tmp_path / "pairs.tsv", ["ab\tA B", "cc\tC C"])
    assert json.loads(command("evaluate", pairs, "--json", "--ban", "A")[1])["exact_match"] == 50
    assert command("score", pairs, "--ensemble", toy_model, "--weight", 1)[0] == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [("terms.tsv", "éa\tC C\n"), ("terms.csv", "My terms;\n\nSource;Target\néa;C C\n")],
)
def test_a_glossary_is_read_like_any_table_and_in_the_given_encoding(model, tmp_path, name, text):
    (glossary := tmp_path / name).write_bytes(text.encode("cp1252"))
    with pytest.raises(seqsmith.InputError, match=f"{name}.*--encoding"):
        model.predict("éa", glossary=glossary)
    assert "C C" in model.predict("éa", glossary=glossary, encoding="cp1252")
    assert model.evaluate([("éa", "É A")], glossary=glossary, encoding="cp1252")["exact_match"] == 0


def test_a_glossary_has_two_columns_and_may_be_empty(model, tmp_path):
    assert model.predict("ab", glossary=toy.write_lines(tmp_path / "empty.tsv", [])) == "A B"
    with pytest.raises(seqsmith.InputError, match="a glossary has two columns"):
        model.predict("ab", glossary=toy.write_lines(tmp_path / "wide.tsv", ["ab\tA\tB"]))
