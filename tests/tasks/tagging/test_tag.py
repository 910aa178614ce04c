import json
import math

import pytest
import torch
from toy import write_lines
from toy_words import sentences, succeed, train

import seqsmith
from seqsmith.architectures.registry import ENCODERS
from seqsmith.data.spans import bioes_follows


def conll(examples):
    return [
        line for words, tags in examples for line in [*map(" X ".join, zip(words, tags, strict=True)), ""]
    ]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    train(
        "tag", write_lines(folder / "train.txt", conll(sentences(200, scheme="iob1"))), out=folder / "model"
    )
    return folder / "model"


@pytest.mark.parametrize("encoder", ENCODERS.names())
def test_every_encoder_learns_to_tag_unseen_names(encoder):
    model = train("tag", sentences(200), encoder=encoder, steps=60, settings={"model.dropout": 0.0})
    assert model.evaluate(sentences(50, seed=1))["f1"] > 95


def test_a_conll_file_comes_back_with_its_tags_in_the_users_scheme(tagger, tmp_path, command):
    lines = ["-DOCSTART- X O", "", *conll(sentences(3, seed=1, scheme="iob1"))]
    blanked = [line.rpartition(" ")[0] + " O" if line else "" for line in lines]
    assert (
        succeed(command, "predict", tagger, write_lines(tmp_path / "in.txt", blanked)).splitlines() == lines
    )
    shown = succeed(
        command, "evaluate", tagger, write_lines(tmp_path / "gold.txt", conll(sentences(9, seed=1)))
    )
    assert "accuracy   100.00" in shown
    assert "PER" in shown


def test_raw_text_gets_spans_with_offsets_and_confidence(tagger, command):
    shown = succeed(command, "predict", tagger, "--json", stdin=b"ask  Ola Nilo in Lima.\n\n")
    first, blank = map(json.loads, shown.splitlines())
    found = [(span["label"], span["text"], span["start"], span["end"]) for span in first["spans"]]
    assert found == [("PER", "Ola Nilo", 5, 13), ("LOC", "Lima", 17, 21)]
    assert 0.5 < first["spans"][0]["confidence"] <= min(first["confidences"][1:3]) + 1e-6
    assert (blank["output"], blank["formatted"]) == ([], "")


@pytest.mark.parametrize("head", ["crf", "softmax"])
def test_only_legal_sequences_are_decoded_and_they_share_all_the_probability(head):
    model = train("tag", sentences(20, scheme="bioes"), steps=1, settings={"model.head": head})
    model.network.output.weight.data.normal_(generator=torch.Generator().manual_seed(0))
    for output in model.predict([words for words, _ in sentences(30, seed=1)]):
        tags = [None, *(tag for _, tag in output), None]
        assert all(map(bioes_follows, tags, tags[1:]))
    alone = ["O", "S-PER", "S-LOC"]
    paths = [[one, other] for one in alone for other in alone] + [["B-PER", "E-PER"], ["B-LOC", "E-LOC"]]
    scored = model.score([(["a", "B"], tags) for tags in paths])
    assert sum(math.exp(record["log_probability"]) for record in scored) == pytest.approx(1, abs=1e-4)


def test_plain_tags_and_one_never_seen_in_training(caplog):
    examples = [
        (words, ["NAME" if word.istitle() else "WORD" for word in words]) for words, _ in sentences(80)
    ]
    model = train("tag", examples)
    assert model.settings["model"]["head"] == "softmax"
    assert model.predict("ask Kim") == [("ask", "WORD"), ("Kim", "NAME")]
    scores = model.evaluate([(["ask", "Kim", "in", "."], ["WORD", "NAME", "WORD", "STOP"])])
    assert (scores["accuracy"], "f1" in scores) == (75, False)
    assert "never seen in training counts as an error" in caplog.text


def test_a_tag_without_a_prefix_among_spans_is_learned_as_outside_with_a_warning(caplog):
    examples = [(["a", "b"], ["B-X", "I-X"])] * 9 + [(["a", "c"], ["B-X", "PER"])]
    model = train("tag", examples, examples, steps=1)
    assert "item 10: tags without a prefix, such as 'PER', are learned as O" in caplog.text
    stray, outside = model.score([(["a", "c"], ["B-X", tag]) for tag in ("PER", "O")])
    assert stray["log_probability"] == pytest.approx(outside["log_probability"])


def test_a_taggers_validation_agrees_with_evaluate_and_score(tmp_path):
    known = sentences(9, seed=1)
    valid = [(["ask", "Acme"], ["O", "B-NEW"]), *known]
    model = train("tag", sentences(30), valid, steps=8, out=tmp_path)
    events = map(json.loads, (tmp_path / "log.jsonl").read_text(encoding="utf-8").splitlines())
    (logged,) = (event for event in events if event["event"] == "valid")
    terms = [term for record in model.score(known) for term in record["token_log_probabilities"]]
    assert logged["loss"] == pytest.approx(-sum(terms) / len(terms), rel=1e-4)
    assert logged["f1"] == model.evaluate(valid)["f1"] > 0


def test_results_do_not_depend_on_the_batch_and_an_ensemble_of_twins_changes_nothing(tagger):
    model, inputs = seqsmith.load(tagger), [words for words, _ in sentences(9, seed=2)] + [["ask"] * 2000]
    together = model.predict(inputs, details=True)
    for other in (
        model.predict(inputs, details=True, batch_size=1),
        seqsmith.ensemble([model] * 2).predict(inputs, details=True),
    ):
        for one, same in zip(together, other, strict=True):
            assert one["confidences"] == pytest.approx(same["confidences"], abs=1e-3)


def test_fine_tuning_adds_words_and_tags(tagger):
    more = [(["see", "Acme", "now"], ["O", "B-ORG", "O"])] * 10 + sentences(10, seed=3)
    model = seqsmith.train(
        "tag", more, more, init=tagger, steps=60, settings={"training.learning_rate": 0.02}
    )
    assert model.evaluate(more)["classes"]["ORG"]["f1"] == 100
    with pytest.raises(seqsmith.InputError, match="in the --init model"):
        seqsmith.train("tag", more, more, init=tagger, arch="cnn")


def test_a_warning_names_the_one_of_several_files_that_it_is_about(tagger, tmp_path, caplog):
    files = [write_lines(tmp_path / f"{tag}.txt", ["a X O", "", f"b X {tag}"]) for tag in ("O", "B-NEW")]
    seqsmith.load(tagger).evaluate(files)
    assert caplog.messages == [f"{files[1]}, line 3: a tag never seen in training counts as an error."]


def test_the_wrong_tag_column_and_nbest_are_refused(tagger):
    model = seqsmith.load(tagger)
    with pytest.raises(seqsmith.InputError, match="Choose the right --column"):
        model.evaluate([(["ask"], ["B-NEW"])] * 11)
    with pytest.raises(seqsmith.InputError, match="nbest"):
        model.predict("ask Kim", nbest=2)


def test_an_ensemble_needs_the_same_tags(tagger):
    other = train("tag", [(["a", "b"], ["B-X", "I-X"]), (["c"], ["O"])], steps=1)
    with pytest.raises(seqsmith.InputError, match="the same tags"):
        seqsmith.ensemble([tagger, other])
