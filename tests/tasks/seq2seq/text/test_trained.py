"""The text layer around trained models."""

import json

import pytest
import toy_translation

import seqsmith

TEXT = "EIN HUND RENNT IM WALD. Ein Bär singt mit Kowalczyk.\nEin <b>Fuchs</b> wartet mit 4721"
EXPECTED = "A DOG RUNS IN FOREST. A bear sings with Kowalczyk.\nA <b>fox</b> waits with 4721"


@pytest.fixture(scope="module", params=["transformer", "phrase"])
def folder(request, tmp_path_factory):
    network = {"steps": 250, "settings": {"model.width": 32, "model.dropout": 0.0}}
    options = network if request.param == "transformer" else {}
    out, valid = tmp_path_factory.mktemp("model"), toy_translation.pairs(40, seed=1)
    seqsmith.train("seq2seq", toy_translation.pairs(), valid, out=out, arch=request.param, **options)
    return out


def test_a_stored_model_translates_real_text(folder):
    model = seqsmith.load(folder)
    assert model.settings["text"] == {"split": True, "protect": True, "recase": True}
    assert model.predict(TEXT) == EXPECTED
    assert model.predict("Lehrer") == "Teacher"


def test_the_profile_keeps_no_word_that_was_seen_once(folder):
    assert "Zorn" not in (folder / "text.json").read_text(encoding="utf-8")


def test_the_command_writes_a_line_for_each_line(folder, command):
    assert command("predict", folder, stdin=TEXT.encode())[:2] == (0, f"{EXPECTED}\n")
    records = map(json.loads, command("predict", folder, "--json", stdin=TEXT.encode())[1].splitlines())
    assert [0 < record["confidence"] <= 1 for record in records] == [True, True]


def test_wording_and_alternatives_hold_for_the_whole_line(folder):
    model, text = seqsmith.load(folder), "Ein Hund rennt im Wald. Ein Bär singt im Keller."
    first, second = model.predict(text, nbest=2)
    assert first == "A dog runs in forest. A bear sings in cellar." != second
    named = model.predict(
        "Ein Hund rennt im Wald. Ein Bär singt mit Lehrer.", glossary={"Lehrer": ["fox", "man"]}
    )
    assert named == "A dog runs in forest. A bear sings with fox."
    assert model.predict(text, require="cellar") == first


def test_wording_leaves_the_rest_of_the_line_protected(folder):
    model = seqsmith.load(folder)
    if model.settings["arch"] == "phrase":
        pytest.skip("it takes no prefix")
    assert model.predict(TEXT, prefix="A ").endswith(EXPECTED.partition(". ")[2])
    assert model.predict(TEXT, require="Kowalczyk").count("Kowalczyk") == 1


def test_an_export_does_the_same(folder, tmp_path):
    model = seqsmith.load(folder)
    if model.settings["arch"] == "phrase":
        pytest.skip("its tables are exported for Moses")
    model.export("engine", tmp_path / "fast")
    assert seqsmith.load(tmp_path / "fast").predict(TEXT) == EXPECTED


def test_a_model_of_the_first_release_splits_and_keeps_what_it_cannot_write(folder, tmp_path):
    model = seqsmith.load(folder)
    predictor = model._predictor
    tokens = dict.fromkeys([*toy_translation.WORDS, "."], 1)
    predictor.profile = type(predictor.profile).of_vocabulary(tokens, translates=True)
    output = model.predict("EIN HUND RENNT IM WALD. Ein Bär singt 😀 im Keller. www.example.org")
    assert output == "A DOG RUNS IN FOREST. A bear sings 😀 in cellar. www.example.org"


def test_losing_over_a_tenth_of_the_pairs_to_their_length_stops():
    pairs = [("ab" * (10 if number % 2 else 1) + "c" * number, "A") for number in range(6)]
    with pytest.raises(seqsmith.InputError, match=r"model\.max_length.* 3 of 6 examples would be lost"):
        seqsmith.train("seq2seq", pairs, [("ba", "A")], steps=1, settings={"model.max_length": 10})
