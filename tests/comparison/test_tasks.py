"""For every task, the table holds the scores of `evaluate`, and all runs train on one split."""

import itertools
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
import toy
import toy_vision

import seqsmith

STORED = Path(__file__).parents[1] / "stored" / "models"
NAMES, PLACES = ["Ann", "Bob", "Zed", "Eva"], ["hall", "yard", "Lima", "Oslo", "Rome"]
PAIRS = list(itertools.product(NAMES, PLACES))
ONE_SIDE = {"model.width": 16, "encoder.layers": 1}


def assert_as_evaluated(comparison, name, model, test, **options):
    wanted, found = model.evaluate(test, **options), comparison.scores[name]
    assert found == pytest.approx({key: wanted[key] for key in wanted["signatures"]})
    for key, metric in comparison.to_dict()["metrics"].items():
        assert metric["signature"] in (wanted["signatures"][key], None)


def trained(out, name, seed=1):
    return seqsmith.load(out / "models" / f"{name}.seed{seed}")


def digests(folder):
    manifest = json.loads((folder / "model.json").read_text())
    return manifest["train_digest"], manifest["valid_digest"]


@pytest.fixture(autouse=True)
def no_files(monkeypatch):
    """Drawing takes longer than these models do."""
    monkeypatch.setattr(seqsmith.Comparison, "save", lambda self, out, overwrite: None)


def test_pairs_with_repeated_sources_and_several_targets(toy_model):
    test = [*toy.VALID, toy.VALID[0], (toy.VALID[1][0], "A"), (toy.VALID[2][0], "b c"), ("abcabcé", "a B C")]
    model, options = seqsmith.load(toy_model), {"beam": 1, "lowercase": True, "tokenizer": "char"}
    found = seqsmith.compare(
        "seq2seq", test=test, models={"toy": model}, predictions={"a": ["A"] * len(test)}, **options
    )
    assert_as_evaluated(found, "toy", model, test, **options)
    assert 0 < found.scores["toy"]["exact_match"] < 100
    assert found.winner == "toy"


def test_trees():
    test = [
        (f"the {one} sleeps", f"(ROOT (S (NP (DT the) (NN {one})) (VP (VBZ sleeps))))")
        for one in ("cat", "red")
    ]
    model = seqsmith.load(STORED / "1-trees")
    found = seqsmith.compare("seq2seq", test=test, models=[model], predictions={"bad": ["(", test[1][1]]})
    assert_as_evaluated(found, "1-trees", model, test)
    assert (found.metric, found.scores["bad"]["well_formed"]) == ("bracket_f1", 50)


def test_conversations(tmp_path):
    talks = [f"hello {name} __eou__ see {place} __eou__ bye {name} __eou__" for name, place in PAIRS]
    data = toy.write_lines(tmp_path / "talks.txt", talks)
    found = seqsmith.compare(
        "seq2seq", data, test=data, arch=["lstm", "gru"], steps=2, settings=toy.TINY, out=tmp_path, beam=1
    )
    assert_as_evaluated(found, "gru", trained(tmp_path, "gru"), data, beam=1)
    assert {"perplexity", "distinct_1"} <= set(found.scores["gru"])


def test_tags_in_another_scheme_than_the_models():
    test = [
        [("ask", "O"), (name, "S-PER"), ("in", "O"), ("New", "B-LOC"), (place, "E-LOC")]
        for name, place in PAIRS
    ]
    test += [[("in", "O"), (place, "S-LOC"), (".", "O")] for place in PLACES]
    model = seqsmith.load(STORED / "1-tag")
    found = seqsmith.compare("tag", test=test, models=[model], predictions={"gold": test})
    assert_as_evaluated(found, "1-tag", model, test)
    assert 0 < found.scores["1-tag"]["f1"] < found.scores["gold"]["f1"] == 100
    with pytest.raises(seqsmith.InputError, match="not the words of sentence 1"):
        seqsmith.compare("tag", test=test, models=[model], predictions={"shuffled": test[::-1]})


def frames():
    return list(np.random.default_rng(0).random((20, 6, 5)) < 0.3)


CASES = {
    "tag": ("tag", [[(name, "NOUN"), ("in", "ADP"), (place, "PROPN")] for name, place in PAIRS], ONE_SIDE),
    "segment": ("segment", [f"{name} in {place}" for name, place in PAIRS], ONE_SIDE),
    "label": ("classify", [(f"{name} likes {place}", name) for name, place in PAIRS], ONE_SIDE),
    "labels": ("classify", [(f"{name} likes {place}", [name, place]) for name, place in PAIRS], ONE_SIDE),
    "qa": (
        "qa",
        [([f"{name} went to the {place}."], f"Where is {name}?", place) for name, place in PAIRS],
        {},
    ),
    "frames": ("lm", frames(), {"model.width": 16, "decoder.layers": 1}),
}


@pytest.mark.parametrize(("task", "data", "settings"), CASES.values(), ids=CASES)
def test_runs_share_the_split_of_train_and_score_as_evaluate_does(task, data, settings, tmp_path):
    arch = {"one": "memn2n" if task == "qa" else "gru"}
    arch["other"] = arch["one"]
    found = seqsmith.compare(
        task, data, test=data[::2], arch=arch, steps=3, seeds=[5], seed=2, settings=settings, out=tmp_path
    )
    assert not found.failures and found.winner is None
    assert_as_evaluated(found, "one", trained(tmp_path, "one", 5), data[::2])
    alone = seqsmith.train(
        task, data, arch=arch["one"], steps=1, seed=2, settings=settings, out=tmp_path / "alone"
    )
    assert digests(tmp_path / "models" / "one.seed5") == digests(alone.folder)


@pytest.mark.parametrize("name", ["tag", "segment", "labels", "qa", "frames"])
def test_folds_score_every_example_unseen(name):
    task, data, settings = CASES[name]
    record = seqsmith.compare(task, data, folds=2, steps=1, settings=settings).to_dict()
    score = record["systems"][0]["scores"][record["metric"]]
    assert (record["test"]["examples"], record["seen_examples"], len(score["folds"])) == (len(data), 0, 2)
    assert score["low"] <= score["value"] <= score["high"]
    assert bool(record["confusions"]) == bool(record["mistakes"]) == (name in ("tag", "labels", "qa"))


def test_a_model_of_text_fails_alone_among_models_of_frames():
    small = {"model.width": 8}
    models = {
        "text": seqsmith.train("lm", [f"{name} in {place}" for name, place in PAIRS], arch="ngram"),
        "frames": seqsmith.train("lm", frames(), arch="gru", steps=1, settings=small),
    }
    found = seqsmith.compare("lm", test=frames(), models=models)
    assert list(found.scores) == ["frames"] and "but the test data is for" in found.failures["text"]


def test_labels_of_another_system():
    test = [("great", "good"), ("poor", "bad"), ("awful", "bad")]
    found = seqsmith.compare("classify", test=test, predictions={"a": ["good"] * 3, "b": ["good", "bad", ""]})
    assert found.scores["a"] == pytest.approx({"accuracy": 100 / 3, "macro_f1": 25})
    with pytest.raises(seqsmith.InputError, match="none of its labels"):
        seqsmith.compare("classify", test=test, predictions={"a": ["good"] * 3, "b": ["good 0.9"] * 3})


def test_language_models_with_different_tokens_are_compared_by_the_character(tmp_path):
    draw = random.Random(0)
    text = [f"{name} went to {place} {draw.randrange(10**6)}" for name, place in PAIRS * 2]
    arch = {
        "letters": {"arch": "ngram", "text.tokens": "character"},
        "two-words": {"arch": "ngram", "text": {"tokens": "word", "vocabulary": 2}},
        "gru": "gru",
    }
    test, small = [f"{name} went to {place} 1234567" for name, place in PAIRS], {"model.width": 16}
    found = seqsmith.compare("lm", text, test=test, arch=arch, steps=2, settings=small, out=tmp_path)
    for name in arch:
        wanted = trained(tmp_path, name).evaluate(test)
        assert found.scores[name]["bits_per_character"] == pytest.approx(wanted["bits_per_character"])
        assert found.scores[name]["word_perplexity"] == pytest.approx(
            wanted.get("word_perplexity", wanted["perplexity"])
        )
        assert "perplexity" not in found.scores[name]
        assert digests(tmp_path / "models" / f"{name}.seed1") == digests(tmp_path / "models" / "gru.seed1")
    # Calling nearly every word unknown is cheap, until the words must be spelled.
    letters, words = found.scores["letters"], found.scores["two-words"]
    assert words["bits_per_character"] < letters["bits_per_character"]
    assert (found.metric, found.winner) == ("spelled_bits_per_character", "letters")
    assert letters["spelled_bits_per_character"] == letters["bits_per_character"]

    same = seqsmith.compare(
        "lm", test=["Ann Zed"], models={name: trained(tmp_path, "two-words") for name in "ab"}
    )
    assert same.metric == "bits_per_character"
    assert math.log(same.scores["a"]["perplexity"]) == pytest.approx(same.scores["a"]["nll"])


def test_captions(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    rows = []
    for number, (name, place) in enumerate(PAIRS[::2]):
        (tmp_path / f"{number}.png").write_bytes(toy_vision.encoded(toy_vision.noise(number)))
        rows += [(number, f"{name} is in the {place}"), (number, f"{name} sits in {place} now")]
    images = [{"id": number, "file_name": f"{number}.png"} for number in range(10)]
    captions = [{"image_id": number, "caption": text} for number, text in rows]
    (data := tmp_path / "captions.json").write_text(json.dumps({"images": images, "annotations": captions}))
    (results := tmp_path / "results.json").write_text(json.dumps(captions[::-2]))
    named = toy.write_lines(
        tmp_path / "named.txt", [f"x/{number}.png\t{text}" for number, text in rows[::-2]]
    )
    backbone = {"name": str(toy_vision.save_backbone(tmp_path / "backbone")), "size": 32}
    settings = {"backbone": backbone, "model.width": 16, "decoder.layers": 1}
    found = seqsmith.compare(
        "caption",
        data,
        test=data,
        arch=["lstm"],
        predictions=[results, named],
        steps=20,
        settings=settings,
        out=tmp_path,
    )
    assert_as_evaluated(found, "lstm", trained(tmp_path, "lstm"), data)
    assert found.scores["results.json"] == found.scores["named.txt"]
    scores = seqsmith.train("caption", data, test=data, steps=1, settings=settings).test_scores
    constant = seqsmith.metric(
        "bleu_1", [rows[0][1]] * 10, *([text for _, text in rows[at::2]] for at in (0, 1))
    )
    assert scores["seen_share"] == 90 and scores["baseline"]["bleu_1"] == pytest.approx(constant["bleu_1"])
    assert found.scores["results.json"]["cider"] == pytest.approx(
        seqsmith.metric("cider", results, data)["cider"]
    )
    assert found.to_dict()["examples"]["shown"][0]["picture"].startswith("data:image/jpeg;base64,/9j/")


@pytest.fixture
def videos(tmp_path):
    annotations = {}
    for number, (name, place) in enumerate(PAIRS[::3]):
        np.save(tmp_path / f"v{number}.npy", np.random.default_rng(number).random((16, 8), np.float32))
        sentences = [f"{name} goes to the {place}", f"{name} sits down"]
        annotations[f"v{number}"] = {"duration": 20, "timestamps": [[0, 9], [10, 20]], "sentences": sentences}
    (tmp_path / "events.json").write_text(json.dumps(annotations))
    return [tmp_path / "events.json", tmp_path]


def test_timed_sentences(videos, tmp_path):
    model = seqsmith.train("dense-caption", videos, steps=5, settings={"model.width": 16})
    events = [{"timestamp": [0, 8], "sentence": "Ann goes to the hall"}]
    (results := tmp_path / "results.json").write_text(json.dumps({"results": {"v0": events, "v1": events}}))
    found = seqsmith.compare("dense-caption", test=videos, models={"ours": model}, predictions=[results])
    assert_as_evaluated(found, "ours", model, videos)
    assert found.scores["ours"]["recall"] > 0
    wanted = seqsmith.metric("soda_c", results, videos[0])["soda_c"]
    assert found.scores["results.json"]["soda_c"] == pytest.approx(wanted) != 0


def test_dense_captioners_train_on_one_split(videos, tmp_path):
    arch = {"narrow": {"model.width": 16}, "wide": {"model.width": 32}}
    found = seqsmith.compare("dense-caption", videos, test=videos, arch=arch, steps=2, out=tmp_path, beam=1)
    assert_as_evaluated(found, "wide", trained(tmp_path, "wide"), videos, beam=1)
    assert digests(tmp_path / "models" / "narrow.seed1") == digests(tmp_path / "models" / "wide.seed1")
    scores = seqsmith.train(
        "dense-caption", videos, test=videos, steps=1, settings=arch["narrow"]
    ).test_scores
    assert 50 < scores["seen_share"] < 100 and 0 < scores["baseline"]["recall"] < 100
