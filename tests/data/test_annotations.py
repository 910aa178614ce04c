import csv
import io
import json

import pandas as pd
import pytest

import seqsmith
from seqsmith.data.options import ReadOptions
from seqsmith.data.spans import Span
from seqsmith.tasks import TASKS

TEXT = "😀😀 Zoe\u0308 met\r\nAnn Lee 👍 in Oslo."
SPANS = [Span("PER", 3, 7), Span("PER", 13, 20), Span("LOC", 26, 30)]
IN_UTF16 = [Span("PER", 5, 9), Span("PER", 15, 22), Span("LOC", 29, 33)]


def triples(spans):
    return [[start, end, label] for label, start, end in spans]


def objects(spans, start="start", end="end", **more):
    return [{start: span.start, end: span.end, "label": span.label, **more} for span in spans]


def values(spans):
    texts = ("Zoe\u0308", "Ann Lee", "Oslo")
    return [
        {"start": start, "end": end, "text": text, "labels": [label]}
        for (label, start, end), text in zip(spans, texts, strict=False)
    ]


def annotation(spans, **more):
    results = [{"from_name": "ner", "to_name": "t", "type": "labels", "value": one} for one in values(spans)]
    return {"result": [*results, {"type": "choices", "value": {"choices": ["good"]}}], **more}


def offsets(spans, **more):
    return objects(spans, "start_offset", "end_offset", **more)


FORMS = {
    "doccano": lambda text, spans: {"id": 1, "text": text, "label": triples(spans), "Comments": []},
    "doccano 1.4": lambda text, spans: {"id": 1, "data": text, "label": triples(spans)},
    "doccano relations": lambda text, spans: {
        "text": text,
        "entities": offsets(spans, id=3),
        "relations": [],
    },
    "doccano 2020": lambda text, spans: {"text": text, "annotations": offsets(spans, user=1)},
    "prodigy": lambda text, spans: {"text": text, "tokens": [{"text": "x"}], "spans": objects(spans)},
    "spacy document": lambda text, spans: {"text": text, "ents": objects(spans), "tokens": [{"id": 0}]},
    "spacy groups": lambda text, spans: {"text": text, "spans": {"sc": objects(spans, kb_id="")}},
    "spacy pairs": lambda text, spans: [text, {"entities": triples(spans)}],
    "spacy 2": lambda text, spans: {"id": 0, "paragraphs": [{"raw": text, "entities": triples(spans)}]},
    "label studio": lambda text, spans: {
        "data": {"by": "me", "body": text},
        "annotations": [annotation(spans)],
    },
    "label studio min": lambda text, spans: (
        {"text": text, "annotation_id": 1} | ({"ner": values(spans)} if spans else {})
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(records, name="data.jsonl", **options):
        lines = (
            json.dumps(records, indent=1) if name.endswith(".json") else "\n".join(map(json.dumps, records))
        )
        (tmp_path / name).write_text(lines)
        return TASKS["tag"].read(tmp_path / name, ReadOptions(**options))

    return read


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_spans(read, form):
    for spans in SPANS, IN_UTF16:
        records = [form("No names.", []), form(TEXT, spans)]
        for data in read(records), read(records, "data.json"), TASKS["tag"].read(records, ReadOptions()):
            assert data.extra["spans"] == [[], SPANS] and data.extra["text"][1] == TEXT
            tagged = [pair for pair in zip(data["words"][1], data["tags"][1], strict=True) if pair[1] != "O"]
            assert tagged == [("Zoë", "B-PER"), ("Ann", "B-PER"), ("Lee", "I-PER"), ("Oslo", "B-LOC")]
    assert read(records[1], "one.json").extra["spans"] == [SPANS]


def test_tables_and_frames_hold_spans_in_a_cell(tmp_path):
    rows = [["text", "label"], [TEXT, json.dumps(values(SPANS))], ["No names.", ""]]
    csv.writer(written := io.StringIO()).writerows(rows)
    (tmp_path / "export.csv").write_bytes(written.getvalue().encode())
    csv.writer(written := io.StringIO(), delimiter="\t").writerows(rows)
    (tmp_path / "export.tsv").write_bytes(written.getvalue().encode())
    frame = pd.DataFrame({"text": [TEXT, "No names."], "entities": [triples(SPANS), []]})
    for given in tmp_path / "export.csv", tmp_path / "export.tsv", frame:
        data = TASKS["tag"].read(given, ReadOptions())
        assert [data.extra["text"][0][start:end] for _, start, end in data.extra["spans"][0]] == [
            "Zoe\u0308",
            "Ann Lee",
            "Oslo",
        ]
        assert data.extra["spans"][1] == []


def test_the_tokens_of_spacy_2_have_the_entities(read):
    tokens = [{"orth": word, "ner": tag} for word, tag in [("Ann", "B-PER"), ("Lee", "L-PER"), ("!", "O")]]
    paragraphs = [{"raw": raw, "sentences": [{"tokens": tokens}]} for raw in (" Ann  Lee!", None)]
    assert read([{"paragraphs": paragraphs}]).extra["spans"] == [[Span("PER", 1, 9)], [Span("PER", 0, 7)]]


def test_the_spans_tell_how_characters_were_counted(read):
    def found(*records):
        data = read([{"text": text, "label": [[start, end, "X"]]} for text, start, end in records])
        return [
            text[start:end]
            for text, ((_, start, end),) in zip(*map(data.extra.get, ("text", "spans")), strict=True)
        ]

    assert found(("a\r\nb\r\nsee Oslo now", 8, 12), ("👨‍👩‍👧 seeing Oslo now", 9, 13)) == ["Oslo"] * 2
    assert found(("😀我在北京了", 4, 6)) == ["北京"]  # doccano's own way
    assert found(("😀我在北京了", 3, 5), ("😀 in Oslo now", 5, 9)) == ["北京", "Oslo"]


def test_spaces_are_trimmed_and_overlaps_are_reported(read, tmp_path, caplog):
    spans = [[3, 17, "ORG"], [12, 16, "LOC"], [12, 16, "LOC"], [16, 17, "LOC"]]
    data = read([{"text": "The Bank of Oslo won", "label": spans}])
    assert data.extra["spans"] == [[Span("ORG", 4, 16), Span("LOC", 12, 16)]]
    assert data["tags"] == [["O", "B-ORG", "I-ORG", "I-ORG", "O"]]
    assert "line 1: spans that overlap another: 1 of 2" in caplog.text and "nothing but space" in caplog.text
    assert seqsmith.check("tag", tmp_path / "data.jsonl")["counts"] == {"overlapping-span": 1}


def test_only_what_prodigys_users_accepted_is_read(read, caplog):
    ann, bob = Span("PER", 0, 3), Span("PER", 4, 7)
    records = [
        {"text": "Ann Bob", "spans": objects([ann]), "answer": "reject"},
        {"text": "Ann Bob!", "answer": "ignore", "_input_hash": 1},
        {"text": "Ann Bob?", "spans": objects([ann]) + objects([bob], answer="reject"), "answer": "accept"},
        {"text": "None", "answer": "accept"},
        *(
            {"text": "Ann Bob.", "spans": objects([one]), "answer": "accept", "_view_id": "ner"}
            for one in (ann, bob)
        ),
    ]
    assert read(records).extra["spans"] == [[ann], []]
    assert "left out 2 partly annotated texts (lines 5, 6)" in caplog.text
    with pytest.raises(seqsmith.InputError, match="silver-to-gold"):
        read(records[4:])
    assert "left out 1 rejected text (line 1)" in caplog.text and "1 ignored text (line 2)" in caplog.text


def test_annotators_vote(read, tmp_path, caplog):
    def session(name, spans):
        return {"text": TEXT, "spans": objects(spans), "_annotator_id": name}

    def task(*annotations):
        return {"data": {"text": TEXT}, "annotations": list(annotations)}

    short, stray = Span("PER", 13, 16), Span("LOC", 8, 11)
    votes = [session("a", []), session("a", SPANS), session("b", [*SPANS, stray]), session("c", [short])]
    assert read(votes).extra["spans"] == [SPANS] and "the annotators disagree" in caplog.text
    assert read([session("a", [short]), session("b", SPANS)]).extra["spans"] == [SPANS]
    truth = task(annotation(SPANS[:1], ground_truth=True), annotation(SPANS), annotation(SPANS))
    assert read([truth, task(), task(annotation([], was_cancelled=True))]).extra["spans"] == [SPANS[:1]]
    for user, spans in ("a", []), ("b", SPANS), ("c", []):
        read([FORMS["doccano"](TEXT, spans)], f"{user}.jsonl")
    files = [tmp_path / f"{user}.jsonl" for user in "abc"]
    assert TASKS["tag"].read(files, ReadOptions()).extra["spans"] == [SPANS]


def test_one_of_several_sets_of_spans_can_be_chosen(read):
    records = [{"text": TEXT, "ents": objects(SPANS[:1]), "spans": {"sc": objects(SPANS[1:])}}]
    assert [read(records, column=one).extra["spans"] for one in (None, "sc")] == [[SPANS], [SPANS[1:]]]


def test_a_span_is_moved_to_its_own_text(read, caplog):
    span = {"start": 2, "end": 6, "label": "LOC", "text": "Oslo"}
    assert read([{"text": "See Oslo or Oslo", "spans": [span]}]).extra["spans"] == [[Span("LOC", 4, 8)]]
    assert "it is moved" in caplog.text


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "Ann", "label": [[0, 9, "PER"]]}, "from 0 to 9 does not fit its text of 3 characters"),
        ({"text": "Ann", "label": [[2, 1, "PER"]]}, "does not fit"),
        ({"text": "Ann", "label": [[-2, 3, "PER"]]}, "does not fit"),
        ({"text": "Ann", "label": [[0, 3]]}, "is no span"),
        ({"text": "Ann", "label": [{"start": 0, "end": 3, "label": "X", "text": "Bob"}]}, "should be 'Bob'"),
        ({"label": []}, "has no text"),
    ],
)
def test_faults_are_named_with_their_line(read, record, message):
    with pytest.raises(seqsmith.InputError, match=f"line 2: .*{message}"):
        read([FORMS["doccano"](TEXT, SPANS), record])


def test_binary_files_are_refused_and_tagged_words_stay_so(read):
    with pytest.raises(seqsmith.InputError, match=r"Doc\.to_json"):
        read([], "train.spacy")
    assert read([{"tokens": ["Ann"], "tags": ["B-X"], "spans": [[0, 1, "Y"]]}])["tags"] == [["B-X"]]


@pytest.mark.parametrize(
    ("name", "texts", "spans"),
    [
        ("doccano/admin.jsonl", 454, 444),
        ("doccano_2020/labeling.jsonl", 2, 11),
        ("doccano_2020/labeling_text_label.jsonl", 2, 11),
        ("prodigy/fashion_brands_eval.jsonl.gz", 500, 238),
    ],
)
def test_real_exports(public_data, name, texts, spans):
    data = TASKS["tag"].read(public_data / "span_annotations" / name, ReadOptions())
    assert (len(data), sum(map(len, data.extra["spans"]))) == (texts, spans)


def test_label_studios_text_is_the_field_that_the_spans_fit(read, caplog):
    texts = [(TEXT, [annotation(SPANS)]), ("ok", [annotation([])]), (None, [annotation([])])]
    tasks = [{"data": {"post": text, "link": "x" * 90}, "annotations": own} for text, own in texts]
    for data in read(tasks), TASKS["tag"].read(pd.json_normalize(tasks), ReadOptions()):
        assert data.extra["text"] == [TEXT, "ok"] and data.info["tool"]["key"] == "post"
    assert "left out 1 empty text" in caplog.text


@pytest.mark.parametrize("tool", ["doccano", "prodigy", "label studio"])
def test_predictions_beside_annotations_are_outputs_and_no_data(read, tmp_path, tool):
    record, gold = FORMS[tool](TEXT, SPANS), tmp_path / "data.jsonl"
    added = [{"prediction": objects([SPANS[0], Span("LOC", 8, 11)])}]
    added += [{"predictions": [annotation(SPANS[:1]) | {"id": 1}]}] * (tool == "label studio")
    for own, precision in zip(added, (50, 100), strict=False):
        data = read([record | own])
        assert data.extra["spans"] == [SPANS]
        assert seqsmith.metric("precision", gold, gold)["precision"] == precision
        assert seqsmith.metric("recall", gold, gold)["recall"] == pytest.approx(100 / 3)
        assert len(TASKS["tag"].read_outputs(gold, data, ReadOptions())[0]) == 100 / precision
    with pytest.raises(seqsmith.InputError, match="have f1, precision and recall"):
        seqsmith.metric("accuracy", gold, gold)
