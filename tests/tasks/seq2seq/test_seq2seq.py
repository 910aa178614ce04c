"""The Python API on ordinary and awkward input."""

import logging

import pandas
import pytest
import torch
import toy

import seqsmith
from seqsmith import InputError
from seqsmith.architectures.registry import ENCODERS
from seqsmith.blocks import Memory
from seqsmith.encoders import Encoder
from seqsmith.tasks import TASKS

SOURCES = [source for source, _ in toy.VALID]


@pytest.fixture(scope="module")
def model(toy_model):
    return seqsmith.load(toy_model)


def test_words_to_phones_just_work(model):
    assert [model.settings[side]["tokens"] for side in ("source", "target")] == ["character", "word"]
    scores = model.evaluate(toy.VALID)
    assert scores["exact_match"] >= 95
    names = {"bleu", "chrf", "exact_match", "token_error_rate", "rouge_1", "rouge_2", "rouge_l"}
    assert scores.keys() == names | {"signatures", "examples", "seen_examples", "seen_share"}
    assert scores["signatures"].keys() == names


def test_twenty_examples_train_with_no_settings(caplog):
    caplog.set_level(logging.INFO, "seqsmith")
    pairs = [
        (f"das ist Satz Nummer {n * 37} von vielen", f"this is sentence number {n * 37} of many")
        for n in range(20)
    ]
    model = seqsmith.train("seq2seq", pandas.DataFrame(pairs, columns=["de", "en"]), steps=60)
    assert model.folder is None
    assert model.predict(pairs[0][0]).startswith("this is sentence number")
    assert "holding out 2 of 20 pairs" in caplog.text


def test_asking_for_more_subwords_than_the_text_has_gives_a_notice(caplog):
    toy.train(None, {"target.tokens": "subword", "target.vocabulary": 9000}, steps=1)
    assert "target.vocabulary is 9,000, but the text needs" in caplog.text


@pytest.mark.parametrize("kind", ["subword", "word", "character", "byte"])
def test_control_like_text_is_learned_as_text(tmp_path, kind):
    pairs = [("</s> é", "<pad> ▁ </s>"), ("<unk> |||", "#x\u00a0y")]
    tokens = {"source.tokens": kind, "target.tokens": kind, "model.dropout": 0.0}
    toy.train(tmp_path, tokens, pairs * 5, pairs, steps=120)
    assert seqsmith.load(tmp_path).predict([source for source, _ in pairs]) == [target for _, target in pairs]


def test_a_shared_vocabulary_is_one_table(tmp_path):
    toy.train(tmp_path, {"model.shared_vocabulary": True, "target.tokens": "character"}, steps=2)
    model = seqsmith.load(tmp_path)
    assert not any("source" in name for name in [*model.network.state_dict(), *toy.contents(tmp_path)])
    assert model.score([("AB", "ab")])[0]["tokens"] == ["a", "b", ""]


def test_empty_inputs_keep_their_place(model):
    assert model.predict(["ab", "", " ", "ca"]) == ["A B", "", "", "C A"]
    assert model.predict([""], nbest=2) == [[""]]
    assert model.predict([]) == []


def test_decomposed_accents_and_line_ends_change_nothing(model):
    odd, clean = model.predict(["\ufeffae\u0301\r\n", "aé"], details=True)
    assert odd == clean | {"input": "\ufeffae\u0301\r\n"}


def test_batch_size_changes_nothing(model):
    assert model.predict(SOURCES, batch_size=1, nbest=2) == model.predict(SOURCES, batch_size=64, nbest=2)


def test_long_and_unseen_inputs_are_named_and_leave_the_rest_alone(model, caplog):
    inputs = ["ab", "abc" * 700, "a☃b", "CA"]
    records = model.predict(inputs, beam=1, details=True)
    assert [records[row]["output"] for row in (0, 1, 3)] == ["A B", "", "C A"]
    assert "item 2: it has more tokens than model.max_length" in records[1]["error"]
    with pytest.raises(seqsmith.InputError, match=r"item 2: it has more tokens .* --truncate"):
        model.predict(inputs)
    with pytest.raises(seqsmith.InputError, match="item 1: it has more than the 1,024 tokens"):
        model.score([(inputs[1], "A")])
    assert model.predict(inputs[1], truncate=True, max_length=3)
    assert "items 3, 4: symbols never seen in training ('☃', 'C')" in caplog.text


def test_reaching_the_cap_is_reported(model, caplog):
    records = model.predict(["a", "abca"], details=True, beam=1, max_length_ratio=0.25, max_length_extra=2)
    assert (records[1]["output"], records[1]["capped"]) == ("A B C", True)
    assert "2: the output reached its length cap" in caplog.text


def test_nbest_scores_are_the_models_own(model):
    candidates = model.predict("abc", nbest=8, details=True)["nbest"]
    scored = model.score([("abc", candidate["output"]) for candidate in candidates])
    assert len({candidate["output"] for candidate in candidates}) == 8
    for candidate, record in zip(candidates, scored, strict=True):
        assert candidate["log_probability"] == pytest.approx(record["log_probability"], abs=1e-4)
        assert candidate["score"] == pytest.approx(
            record["log_probability"] / len(record["tokens"]), abs=1e-4
        )
        assert record["log_probability"] == pytest.approx(sum(record["token_log_probabilities"]))


def test_any_of_a_sources_targets_counts_as_right(model):
    scores = model.evaluate([("ab", "X"), ("ca", "X"), ("ab", "A B")])
    assert (scores["exact_match"], scores["examples"]) == (50, 3)


def test_repeated_sources_are_scored_as_other_tools_score_them(model):
    rows = [("abca", "A B C A"), ("abca", "A B C A"), ("caab", "C A A A"), ("caab", "C A B B")]
    outputs, scores = model.predict([source for source, _ in rows]), model.evaluate(rows)
    assert scores["bleu"] == seqsmith.metric("bleu", outputs, [target for _, target in rows])["bleu"]
    assert scores["exact_match"] == pytest.approx(200 / 3)


def test_tables_give_the_column_that_was_named_for_training(tmp_path):
    frame = pandas.DataFrame([(target, source) for source, target in toy.VALID], columns=["source", "target"])
    model = toy.train(
        None, {"data.source_column": "target", "data.target_column": "source"}, frame, frame, steps=1
    )
    frame.to_csv(tmp_path / "table.csv", index=False)
    toy.write_lines(tmp_path / "lines.txt", SOURCES)
    for inputs in (frame, tmp_path / "table.csv", tmp_path / "lines.txt"):
        assert [record["input"] for record in model.predict(inputs, details=True, beam=1)] == SOURCES


def test_the_held_out_part_is_shuffled_and_shares_no_source():
    pairs = [(f"word {index // 2}", f"target {index}") for index in range(400)]
    train, valid = TASKS["seq2seq"].split(pairs, None, {"seed": 1})
    assert (len(train), len(valid)) == (360, 40)
    assert not set(train["source"]) & set(valid["source"])
    assert min(valid.lines) < 100 < 300 < max(valid.lines)


def test_unused_training_pairs_are_named(caplog):
    toy.train(None, {"model.max_length": 8}, [("ab", ""), ("a" * 9, "A"), *toy.TRAIN], steps=1)
    assert "item 1: one side is empty" in caplog.text
    assert "item 2: it has more than 8 tokens" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "transfomer"}, "unknown architecture 'transfomer'. Did you mean 'transformer'"),
        ({"encoder": "lstn"}, "unknown encoder 'lstn'. Did you mean 'lstm'"),
        ({"settings": {"training.learning_rat": 1}}, "'training.learning_rat'. Did you mean 'learning_rate'"),
        ({"settings": {"learning_rate": 1}}, "Did you mean 'training.learning_rate'"),
        ({"settings": {"encoder.cell": "gru"}}, "unknown setting 'encoder.cell'"),
        ({"settings": {"encoder.heads": 5}}, "5 heads do not divide a width of 32"),
        ({"settings": {"encoder.width": "wide"}}, "setting 'encoder.width'"),
        ({"settings": {"model.dropout": 1.5}}, "setting 'model.dropout'"),
        ({"settings": {"training": 3}}, "'training' is a section"),
        ({"device": "tpu"}, "device 'tpu' is not available"),
        ({"pairs": [("a", "b")], "valid": None}, "only one distinct source"),
        ({"pairs": [("a", " ")]}, "every pair has an empty side"),
    ],
)
def test_bad_requests_are_explained_and_leave_nothing_behind(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        toy.train(tmp_path / "model", steps=1, **options)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (["a", None], {}, "item 2: it must be a text"),
        (["a"], {"beam": 0}, "setting 'beam'"),
        (["a"], {"beam": 2, "nbest": 3}, "cannot exceed the beam"),
        (["a"], {"beams": 2}, "Did you mean 'beam'"),
    ],
)
def test_bad_predictions_are_explained(model, inputs, options, message):
    with pytest.raises(InputError, match=message):
        model.predict(inputs, **options)


class PlaceEncoder(Encoder):
    def __init__(self, settings):
        super().__init__(settings)
        self.places = torch.nn.Embedding(10, settings.width)

    def forward(self, inputs, layout):
        return Memory(inputs + self.places(layout.positions), layout)


def test_a_users_own_encoder_trains_and_loads_only_when_registered(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ENCODERS, "_parts", dict(ENCODERS._parts))
        seqsmith.register_encoder("places", PlaceEncoder)
        toy.train(tmp_path, {"model.dropout": 0.0}, encoder="places", steps=300)
        assert seqsmith.load(tmp_path).evaluate(toy.VALID)["exact_match"] >= 90
    with pytest.raises(InputError, match="unknown encoder 'places'"):
        seqsmith.load(tmp_path)
