"""What the tasks tag, segment and classify share."""

import itertools
import json
import random

import polars as pl
import pytest
from toy import write_lines
from toy_words import reviews, segmented, sentences, train

import seqsmith
from seqsmith.tasks import TASKS
from seqsmith.training.optimizer import Optimizer

EXAMPLES = {"tag": sentences(40), "segment": segmented(40), "classify": reviews(40)}
RECORDS = {
    "tag": [{"tokens": words, "ner_tags": tags} for words, tags in EXAMPLES["tag"]],
    "segment": [{"text": line.replace(" ", ""), "words": line.split()} for line in EXAMPLES["segment"]],
    "classify": [{"label": label, "text": text} for text, label in EXAMPLES["classify"]],
}


@pytest.mark.parametrize("task", RECORDS)
def test_parquet_and_polars_give_the_results_of_json_lines(task, tmp_path):
    def results(data):
        model = train(task, data, steps=3)
        return model.evaluate(data), model.score(data), model.predict(data, details=True)

    write_lines(tmp_path / "data.jsonl", map(json.dumps, RECORDS[task]))
    frame = pl.DataFrame(RECORDS[task])
    frame.write_parquet(tmp_path / "data.parquet")
    scores, scored, predicted = expected = results(tmp_path / "data.jsonl")
    assert scores["examples"] == len(scored) == len(predicted) == len(frame)
    inputs = [record.get("text") or " ".join(record["tokens"]) for record in RECORDS[task]]
    assert [record["input"] for record in predicted] == inputs
    assert results(tmp_path / "data.parquet") == expected
    assert results(frame) == expected


@pytest.mark.parametrize("task", EXAMPLES)
def test_splitting_again_changes_nothing(task):
    parts = TASKS[task].split(EXAMPLES[task], None, {})
    assert sum(map(len, parts)) == len(EXAMPLES[task])
    for given in (parts, tuple(part.select([0, 1]) for part in parts)):
        assert TASKS[task].split(*given, {}) == given


@pytest.mark.parametrize("task", EXAMPLES)
def test_a_resumed_run_equals_an_unbroken_one(task, tmp_path, monkeypatch):
    data = EXAMPLES[task]
    options = {"steps": 6, "settings": {"model.width": 16, "training.validate_every": 2}}
    unbroken = seqsmith.train(task, data, data, out=tmp_path / "unbroken", **options)
    step, steps = Optimizer.step, itertools.count()

    def fail_at_the_fourth(*arguments, **named):
        if next(steps) == 3:
            raise KeyboardInterrupt
        return step(*arguments, **named)

    monkeypatch.setattr(Optimizer, "step", fail_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        seqsmith.train(task, data, data, out=tmp_path / "broken", **options)
    resumed = seqsmith.train(task, data, data, out=tmp_path / "broken", **options)
    assert next(steps) == 8  # it went on from the second
    assert resumed.score(data) == unbroken.score(data)


def test_pretrained_vectors_carry_over_to_words_that_training_lacks(tmp_path, caplog):
    draw = random.Random(0)
    words = {"".join(draw.choices("abcdefgh", k=6)): draw.choice(["up", "down"]) for _ in range(120)}
    rows = [f"{word} {1 if label == 'up' else -1} {draw.random()}" for word, label in words.items()]
    examples, vectors = list(words.items()), tmp_path / "vectors.txt"
    write_lines(vectors, rows)
    with caplog.at_level("INFO"):
        train(
            "classify",
            examples[:80],
            examples[80:100],
            settings={"model.vectors": vectors},
            out=tmp_path / "m",
        )
    assert "found for 100.0% of the training tokens" in caplog.text
    vectors.unlink()
    assert seqsmith.load(tmp_path / "m").evaluate(examples[100:])["accuracy"] == 100


@pytest.mark.parametrize("task", ["tag", "classify"])
def test_what_only_one_example_holds_is_not_stored_as_text(task, tmp_path):
    words = ["Qwyzzx", "pays", "4539148803436467", "or", "4539148803436467", "qwyzzx-jv", "Qwyzzx"]
    private = [words, [word.upper() for word in words], words]
    more = [(own, ["O"] * 7) if task == "tag" else (" ".join(own), "odd") for own in private]
    model = train(task, EXAMPLES[task] + more, EXAMPLES[task], steps=1, out=tmp_path / "model")
    model.export("engine", tmp_path / "export")
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("*/*.json")).lower()
    assert b"word ask" in stored or b"wfilm" in stored
    assert not any(part in stored for part in (b"qwy", b"zzx", b"45391", b"36467"))
    assert model._predictor.lexicon.knows("qwyzzx")
    texts = ["Qwyzzx pays qwyzzx-jv.", "ask Kim " * 1100]
    assert seqsmith.load(tmp_path / "export").predict(texts) == model.predict(texts)
