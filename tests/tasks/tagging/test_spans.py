import json

import pandas as pd
import pytest
from toy import write_lines
from toy_words import sentences, succeed, train

import seqsmith
from seqsmith.data.formats.annotations import TOOLS
from seqsmith.data.options import ReadOptions
from seqsmith.data.spans import spans_of
from seqsmith.tasks import TASKS
from seqsmith.tasks.tagging.annotations import SpanSplitter

TEXT = "😀 ask Ola Le\u0301na in Lima.\u200b ask Kim in Oma.\r\n\r\nask Mo in Ela."
NAMES = ["Ola Le\u0301na", "Lima", "Kim", "Oma", "Mo", "Ela"]


def records(count, seed=0):
    """As doccano has them, with a space at the end of each person. Every third text has no span."""
    found = []
    for number, (words, tags) in enumerate(sentences(count, seed)):
        words, tags = ["😀"] * (number % 2) + words, ["O"] * (number % 2) + tags
        starts = [len(" ".join([*words[:at], ""])) for at in range(len(words))]
        spans = [
            [starts[first], starts[after] - (label == "LOC"), label] for label, first, after in spans_of(tags)
        ]
        text = " ".join(words).replace(" .", ".")
        found.append(
            {"id": number, "text": text, "label": spans}
            if number % 3
            else {"text": text.lower(), "label": []}
        )
    return found


def read(given):
    return TASKS["tag"].read(given, ReadOptions())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spans")
    data = write_lines(folder / "admin.jsonl", map(json.dumps, records(240)))
    return train("tag", data, out=folder / "model", test=records(12, seed=1), steps=50)


def test_spans_are_found_sentence_by_sentence_in_the_callers_text(model):
    record = model.predict(TEXT, details=True)
    assert [TEXT[span["start"] : span["end"]] for span in record["spans"]] == NAMES
    assert [TEXT[start:end][-4:] for start, end in record["sentences"]] == ["ima.", "Oma.", "Ela."]
    for split in True, False:
        spans = model.predict("ask Ola\n\nNilo in Lima.", details=True, split=split)["spans"]
        assert spans and not any("\n" in span["text"] for span in spans)


def test_only_exact_characters_count_and_every_reference_does(model, caplog):
    assert model.test_scores["f1"] == 100 > model.test_scores["baseline"]["f1"]
    gold = [("ask Ola Nilo in Lima.", {"entities": [(3, 13, "PER"), (8, 12, "PER"), (16, 19, "LOC")]})]
    scores = model.evaluate(gold)
    assert (scores["precision"], scores["recall"]) == pytest.approx((50, 100 / 3))
    assert scores["classes"]["PER"]["support"] == 2 and "missed spans that cut a word: 1" in caplog.text
    assert model.evaluate(sentences(5, seed=1))["f1"] == 100


@pytest.mark.parametrize("tool", TOOLS)
def test_predictions_are_written_as_each_tool_imports_them(model, tool, tmp_path, command):
    inputs = write_lines(
        tmp_path / "in.jsonl", [json.dumps({"text": one, "meta": {"n": 1.5}}) for one in (TEXT, "ask")]
    )
    out = tmp_path / "out.json"
    succeed(command, "predict", model.folder, inputs, "--output-format", tool, "--out", out)
    data = read(out)
    assert data.info["tool"]["name"] == tool and data.extra["text"] == [TEXT, "ask"]
    assert [TEXT[start:end] for _, start, end in data.extra["spans"][0]] == NAMES
    first, _ = model.predict(tmp_path / "in.jsonl", output_format=tool)
    assert first.get("data", first)["meta"] == {"n": 1.5}
    if tool == "doccano":
        assert first["label"][0] == [7, 16, "PER"]  # the emoji counts twice
    elif tool == "label-studio":
        assert json.loads(out.read_text(encoding="utf-8"))[0] == first
        assert first["predictions"][0]["result"][1]["value"] == {
            "start": 19,
            "end": 23,
            "text": "Lima",
            "labels": ["LOC"],
        }
    else:
        assert "".join(TEXT[one["start"] : one["end"]] for one in first["tokens"]) == TEXT.replace(" ", "")
        assert tool == "spacy" or [first["spans"][0][key] for key in ("token_start", "token_end")] == [2, 3]
    assert succeed(command, "predict", model.folder, out) == out.read_text(encoding="utf-8")


def test_plain_lines_get_the_form_of_the_training_data(model, command):
    shown = succeed(command, "predict", model.folder, stdin=b"ask Kim in Oma.\n")
    assert json.loads(shown) == {"text": "ask Kim in Oma.", "label": [[4, 7, "PER"], [11, 14, "LOC"]]}
    with pytest.raises(seqsmith.InputError, match="unknown output format 'docano'"):
        model.predict("ask", output_format="docano")


def test_another_systems_spans_are_compared(model, tmp_path):
    gold = records(6, seed=1)
    other = write_lines(
        tmp_path / "other.jsonl", [json.dumps(one | {"label": one["label"][:1]}) for one in gold[::-1]]
    )
    data, task = TASKS["tag"].read_test(gold, ReadOptions(), None, None), TASKS["tag"]
    measures = task.measure(data, task.read_outputs(other, data, ReadOptions()), {})
    assert (measures["precision"].value, measures["recall"].value) == (100, 50)


def test_the_splitter_learns_where_spans_end():
    def learned(*pairs):
        data = read([(text, [(text.index(span), text.index(span) + len(span), "X")]) for text, span in pairs])
        splitter = SpanSplitter.learn(data)
        return splitter, splitter.in_sentences(data)

    splitter, data = learned(("서울에서 왔다", "서울"), ("부산에서 살다", "부산"))
    assert (data["words"][0], data["tags"][0]) == (["서울", "에서", "왔다"], ["B-X", "O", "O"])
    assert splitter.words_in("대구에서") == [(0, 2), (2, 4)]
    _, data = learned(("Mochudi", "Mochud"), ("Ramakoloi", "Ramakolo"), *[("Nike's", "Nike")] * 50)
    assert (data["words"][0], data["words"][2], data["tags"][0]) == (["Mochudi"], ["Nike", "'", "s"], ["B-X"])
    splitter, data = learned(("Ask Dipl. Ing\nMeier. Now", "Dipl. Ing\nMeier"), ("Ann\n\nLee", "Ann\n\nLee"))
    assert data["tags"] == [["O", "B-X", "I-X", "I-X", "I-X", "O"], ["O"], ["B-X"], ["B-X"]]
    assert splitter.starts("Dipl. Kfm\nX", splitter.words_in("Dipl. Kfm\nX"))[1] == [0]


def test_one_long_document_is_enough_and_none_without_spans():
    text = "".join(f"ask Kim {number} times. " for number in range(150))
    assert train("tag", [(text, [(4, 7, "PER")])], steps=1).settings["model"]["head"] == "crf"
    with pytest.raises(seqsmith.InputError, match="no text has a span"):
        train("tag", [{"text": text, "label": []} for text in "abc"], steps=1)


def test_a_tagger_reads_one_column_of_a_table(model, tmp_path):
    text = "ask Kim, in Oma."
    for name, content, options in (
        ("a.csv", f"id;Nachricht\n1;{text}\n2;\n", {"source_column": "Nachricht"}),
        ("a.tsv", f"id\ttext\n1\t{text}\n2\t \n", {}),
        ("a.jsonl", f'{{"body": "{text}"}}\n{{"id": 2}}\n', {"source_column": "body"}),
    ):
        (tmp_path / name).write_text(content)
        found = model.predict(tmp_path / name, details=True, **options)
        assert [record["input"].strip() for record in found] == [text, ""]
    with pytest.raises(seqsmith.InputError, match="Choose with --source-column"):
        model.predict(tmp_path / "a.csv")
    assert model.predict(pd.Series([None, "ask"])) == [[], [("ask", "O")]]


def test_exports_come_back_as_tables(model, tmp_path):
    task = {"data": {"body": TEXT, "by": "me"}, "annotations": []}
    for number, record in enumerate([task, [TEXT, {"entities": []}]]):
        (export := tmp_path / f"{number}.json").write_text(json.dumps([record]))
        (spans,) = model.predict(export, out=tmp_path / f"{number}.jsonl")
        assert [span["text"] for span in spans] == NAMES


def test_a_report_has_the_confusions_and_surest_mistakes_of_spans(model):
    right, text = [[4, 7, "PER"], [11, 14, "LOC"]], "ask Kim in Oma."
    labels = right, [[4, 7, "LOC"], right[1]], right[:1], [[0, 3, "PER"], *right]
    test = [*({"text": text, "label": own} for own in labels), {"text": "ask", "label": []}]
    record = seqsmith.compare("tag", test=test, models={"a": model, "b": model}).to_dict()
    counts = {(true, found): count for true, found, count in record["confusions"]["a"]}
    assert counts == {("PER", "PER"): 3, ("LOC", "LOC"): 3, ("LOC", "PER"): 1, ("", "LOC"): 1, ("PER", ""): 1}
    shown = record["mistakes"]["shown"]
    assert sorted(one["line"] for one in shown) == [2, 3, 4] and shown[-1]["confidence"] > 0.5
