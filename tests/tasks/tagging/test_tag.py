import json
import math
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from toy import write_lines
from toy_words import sentences, succeed, train

import seqsmith
from seqsmith.architectures.registry import ENCODERS
from seqsmith.data.normalising import clean
from seqsmith.data.spans import bioes_follows
from seqsmith.networks.labellers import Tagger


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


def test_a_tag_without_a_prefix_among_spans_is_refused():
    examples = [(["a", "b"], ["B-X", "I-X"])] * 9 + [(["a", "c"], ["B-X", "O"]), (["a", "c"], ["B-X", "PER"])]
    with pytest.raises(seqsmith.InputError, match="item 11: the other tags mark spans, but 'PER' does not"):
        train("tag", examples, examples, steps=1)


def test_the_outer_entities_are_learned_and_written_back_in_the_users_spelling(tmp_path, command):
    def lines(examples, blank=False):
        for words, tags in examples:
            spelled = ["o" if blank or tag == "O" else f"{tag[2:]}_{tag[0]}" for tag in tags]
            yield from (*(f"{word}\t{tag}\to" for word, tag in zip(words, spelled, strict=True)), "")

    model = train("tag", write_lines(tmp_path / "train.txt", lines(sentences(200))), out=tmp_path / "model")
    unseen = sentences(3, seed=1)
    blank, gold = (write_lines(tmp_path / f"{one}.txt", lines(unseen, one)) for one in (True, False))
    assert succeed(command, "predict", tmp_path / "model", blank).splitlines() == list(lines(unseen))
    for references in (gold, unseen):
        scores = model.evaluate(references)
        assert (scores["f1"], scores["accuracy"], sorted(scores["classes"])) == (100, 100, ["LOC", "PER"])


def test_tags_that_are_numbers_need_their_names(tmp_path, command):
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    records = [{"tokens": words, "ner_tags": list(map(names.index, tags))} for words, tags in sentences(30)]
    data = write_lines(tmp_path / "train.jsonl", map(json.dumps, records))
    words = ["train", "tag", "--train", data, "--steps", 1, "--set", "model.width=8", "--out", tmp_path / "m"]
    for more, cause in ([], "--tag-names"), (["--tag-names", "O,B-PER"], "line 1: the tag . has no name"):
        status, _, message = command(*words, *more)
        assert status == 2 and re.search(cause, message)
    succeed(command, *words, "--tag-names", ",".join(names))
    model = seqsmith.load(tmp_path / "m")
    assert model.evaluate(data) == model.evaluate(sentences(30))
    kept = train("tag", records, steps=1, settings={"data.tag_names": "numbers"})
    assert {type(tag) for _, tag in kept.predict("ask Kim")} == {int}


def test_tags_are_named_by_the_metadata_of_a_parquet_file(tmp_path):
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    records = [{"tokens": words, "ner_tags": list(map(names.index, tags))} for words, tags in sentences(30)]
    features = {"ner_tags": {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "Sequence"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.Table.from_pylist(records, metadata=metadata), tmp_path / "train.parquet")
    model = train("tag", tmp_path / "train.parquet", steps=1)
    assert model.evaluate(records) == model.evaluate(sentences(30))


def test_words_and_spans_are_parts_of_the_callers_own_text(tagger, tmp_path, command):
    draw, model = random.Random(0), seqsmith.load(tagger)
    pieces = [
        "ask ",
        " in ",
        "Ola",
        "Le\u0301na",
        "\u1112\u1161\u11ab",
        "\u0958",
        "\r\n",
        "\xa0",
        "\t",
        ".",
        "😀",
    ]
    texts = ["\ufeff" * (n % 2) + "ask " + "".join(draw.choices(pieces, k=9)) for n in range(100)]
    normal = model.predict([clean(text) for text in texts])
    records = model.predict(texts, details=True)
    for text, record, wanted in zip(texts, records, normal, strict=True):
        words = [text[start:end] for start, end in record["offsets"]]
        assert record["input"] == text and words == [word for word, _ in record["output"]]
        assert "".join(words) == "".join(text.lstrip("\ufeff").split())
        assert [(clean(word), tag) for word, tag in record["output"]] == wanted
        assert all(text[span["start"] : span["end"]] == span["text"] for span in record["spans"])
    assert sum(len(record["spans"]) for record in records) > 50
    assert [word for word, _ in model.predict([pieces[2:6]])[0]] == pieces[2:6]
    lines = ["ask X O", "Le\u0301na e\u0301 O", ""]
    shown = succeed(command, "predict", tagger, write_lines(tmp_path / "in.conll", lines))
    assert [line.split()[:2] for line in shown.splitlines()] == [line.split()[:2] for line in lines]


def test_a_file_without_sentence_breaks_is_learned_and_tagged_in_windows(monkeypatch):
    words, tags = (
        [item for sentence in side for item in sentence] for side in zip(*sentences(400), strict=True)
    )
    forward, longest = Tagger.forward, []

    def watched(network, batch):
        longest.append(batch.lengths.max())
        return forward(network, batch)

    monkeypatch.setattr(Tagger, "forward", watched)
    model = train("tag", [(words, tags)], settings={"arch": "cnn", "model.dropout": 0.0})
    assert model.predict([words, words[:5]])[0] == list(zip(words, tags, strict=True))
    assert max(longest) == 128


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
