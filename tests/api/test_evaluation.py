"""A score says how much of its data the model had seen; near-duplicates stay on one side of a split."""

import json
import math
import random

import numpy as np
import pytest
import stored
import toy

import seqsmith
from seqsmith import InputError
from seqsmith.api.evaluation import unseen_validation
from seqsmith.data.dataset import Dataset, splitting_exactly
from seqsmith.data.options import ReadOptions
from seqsmith.data.seen import NOT_RECORDED, SEEN, SeenInputs
from seqsmith.tasks import TASKS

_RANDOM = random.Random(0)
TEXTS = sorted(
    {" ".join(_RANDOM.choices(["ab", "cd", "ef", "gh", "ij", "kl", "mn"], k=5)) for _ in range(130)}
)
PAIRS = [(text, text[::-1]) for text in TEXTS]
TRAIN, NEW = PAIRS[30:], PAIRS[:30]
SEEN_AGAIN = [(f" {source.upper()}", target) for source, target in TRAIN[:10]]
TINY = {"steps": 1, "threads": 1, "settings": {"model.width": 16, "search.max_length": 8}}


def variants(text):
    return [text, text.upper(), text.replace(" ", "  ", 1), text.title()]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("seen") / "model"
    return seqsmith.train("seq2seq", TRAIN, SEEN_AGAIN + NEW, out=out, test=NEW + SEEN_AGAIN, **TINY)


@pytest.mark.parametrize(
    ("name", "example"),
    [
        ("seq2seq", lambda text: (text, "x")),
        ("classify", lambda text: (text, "x")),
        ("lm", lambda text: text),
        ("tag", lambda text: (text.split(), ["O"] * 5)),
        ("segment", lambda text: text),
        ("qa", lambda text: ([text], "where", "x")),
    ],
)
def test_near_duplicates_stay_on_one_side_of_a_split(name, example):
    task, data = TASKS[name], [example(one) for text in TEXTS for one in variants(text)]
    train, valid = task.split(data, None, {})
    assert len(train) + len(valid) == len(data) and len(valid) == 4 * (len(TEXTS) // 10)
    assert not SeenInputs.of(task.input_keys(train)).among(task.input_keys(valid)).any()


def test_evaluate_gives_the_share_of_seen_examples_and_the_scores_without_them(trained):
    model = seqsmith.load(trained.folder)
    scores, new = model.evaluate(NEW + SEEN_AGAIN), model.evaluate(NEW)
    assert (scores["seen_examples"], scores["seen_share"], new["seen_share"]) == (10, 25, 0)
    assert scores["unseen"] == {name: pytest.approx(new[name]) for name in new["signatures"]}
    assert "unseen" not in new and "unseen" not in model.evaluate(SEEN_AGAIN)
    assert seqsmith.ensemble([model, model]).evaluate(SEEN_AGAIN)["seen_share"] == 100


def test_weights_are_chosen_on_unseen_examples(trained, tmp_path):
    seqsmith.train("seq2seq", TRAIN, NEW, out=tmp_path, **TINY)
    mixed, clean = (json.loads((folder / "model.json").read_text()) for folder in (trained.folder, tmp_path))
    assert mixed["validation"] == clean["validation"]
    assert mixed["validation_data"] == {"seen_examples": 10, "seen_share": 25}


def test_fine_tuned_and_exported_models_keep_the_record(trained, tmp_path):
    tuned = seqsmith.train("seq2seq", NEW[:10], NEW[10:], init=trained.folder, steps=1, threads=1)
    tuned.export("engine", tmp_path / "export")
    assert seqsmith.load(tmp_path / "export").evaluate(NEW + SEEN_AGAIN)["seen_examples"] == 20


def test_a_model_without_a_record_says_so(command, tmp_path):
    text = toy.write_lines(tmp_path / "text", TEXTS)
    assert seqsmith.load(stored.FOLDERS["ngram"]).evaluate(text)["seen_share"] is None
    assert "seen in training is unknown" in command("evaluate", stored.FOLDERS["ngram"], text)[2]
    partial = SeenInputs.of(["a", ""]) | NOT_RECORDED
    assert not partial.is_complete and partial.among(["A", "b", ""]).tolist() == [True, False, False]


def test_a_run_that_was_split_by_identical_sources_is_still_recognised(tmp_path, caplog, monkeypatch):
    data = [(one, "x") for text in TEXTS for one in variants(text)]
    with monkeypatch.context() as patch:
        patch.setattr("seqsmith.api.training.splitting_exactly", lambda _: splitting_exactly(True))
        seqsmith.train("seq2seq", data, out=tmp_path, **TINY)
    manifest = json.loads((tmp_path / "model.json").read_text())
    manifest["files"].remove(SEEN)
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    caplog.set_level("INFO", "seqsmith")
    seqsmith.train("seq2seq", data, out=tmp_path, **TINY)
    assert "already trained" in caplog.text


def test_compare_ranks_on_unseen_examples(trained, tmp_path):
    test = TRAIN + NEW
    memory = [target for _, target in TRAIN] + ["?"] * len(NEW)
    skill = ["?"] * len(TRAIN) + [target for _, target in NEW]
    systems = {"models": [trained], "predictions": {"memory": memory, "skill": skill}}
    comparison = seqsmith.compare("seq2seq", test=test, metric="bleu", out=tmp_path, **systems)
    assert comparison.winner == "skill"
    assert comparison.scores["memory"]["bleu"] > comparison.scores["skill"]["bleu"]
    assert comparison.to_dict()["systems"][0]["scores"]["bleu"]["unseen"]["value"] == 100
    for report in (str(comparison), (tmp_path / "report.html").read_text("utf-8")):
        assert "unseen BLEU" in report and f"{len(TRAIN)} of the {len(test)} test examples" in report
    assert "bleu_unseen" in (tmp_path / "scores.csv").read_text("utf-8")


def test_compare_crowns_nobody_on_the_training_data():
    predictions = {"memory": [target for _, target in TRAIN]}
    comparison = seqsmith.compare(
        "seq2seq", TRAIN, test=TRAIN, arch=["lstm"], predictions=predictions, **TINY
    )
    assert comparison.winner is None and "memorises" in comparison.verdict and "unranked" in str(comparison)


def test_train_scores_test_data_beside_a_baseline(trained, command, tmp_path):
    copied = seqsmith.metric("chrf", *map(list, zip(*NEW, *SEEN_AGAIN, strict=True)))
    assert trained.test_scores["baseline"]["chrf"] == pytest.approx(copied["chrf"])
    assert trained.test_scores["seen_share"] == 25
    train, test = (
        toy.write_lines(tmp_path / "train", TEXTS[10:]),
        toy.write_lines(tmp_path / "test", TEXTS[:20]),
    )
    flags = ["--arch", "ngram", "--train", train, "--test", test, "--out", tmp_path / "model"]
    status, out, _ = command("train", "lm", *flags)
    assert status == 0 and "unseen  baseline" in out and "seen in training: 10 (50.0%)" in out


@pytest.mark.parametrize(
    ("name", "train", "test", "score", "value"),
    [
        ("classify", [("a", "x"), ("b", "y"), ("c", "y")], [("d", "y"), ("e", "x")], "accuracy", 50),
        (
            "qa",
            [(["a"], "b", "x"), (["c"], "d", "x")],
            [(["e"], "f", "x"), (["e"], "g", "y")],
            "accuracy",
            50,
        ),
        (
            "tag",
            [(["Al", "is", "in"], ["B-PER", "O", "O"])],
            [(["Al", "and", "Bo"], ["B-PER", "O", "B-PER"])],
            "recall",
            50,
        ),
        ("segment", ["我 爱 北京"], ["他 上海"], "recall", 50),
        ("lm", ["a", "a"], ["a"], "bits_per_character", math.log2(7 / 3)),
    ],
)
def test_baselines(name, train, test, score, value):
    task = TASKS[name]
    _, measures = task.baseline(*(task.read(data, ReadOptions()) for data in (train, test)))
    assert measures[score].value == pytest.approx(value)


def test_the_baseline_of_frames_knows_how_often_each_channel_is_on():
    data = Dataset.of(frames=[np.array([[True, False], [True, False]])])
    _, measures = TASKS["lm"].variant({"channels": 2}).baseline(data, data)
    assert measures["nll"].value == pytest.approx(-2 * math.log(3 / 4))


def test_test_data_is_checked_before_training(tmp_path):
    with pytest.raises(InputError, match=r"absent\.tsv"):
        seqsmith.train("seq2seq", TRAIN, test=tmp_path / "absent.tsv", out=tmp_path / "model", **TINY)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("seen", "unseen", "used"), [(99, 1, 100), (9, 1, 1), (990, 10, 10), (0, 1, 1)])
def test_weights_are_not_chosen_by_a_stray_unseen_example(seen, unseen, used):
    texts = [f"text {number}" for number in range(seen + unseen)]
    valid, _ = unseen_validation(TASKS["classify"], Dataset.of(text=texts), SeenInputs.of(texts[:seen]))
    assert len(valid) == used
