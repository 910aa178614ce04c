"""A model finds the columns of its training table again."""

import pandas as pd
import pytest
from readers import read_inputs, read_labelled, read_pairs, read_texts

from seqsmith.core.errors import InputError
from seqsmith.data.io import line_parts
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import PAIRS
from seqsmith.data.remembered import as_trained

HUND = {"source": ["Hund"], "targets": [["dog"]]}
SEGMENT = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'
TMX = f"<tmx><body><tu>{SEGMENT}{SEGMENT}</tu></body></tmx>"
INFLECTIONS = "go\twent\tV;PST\nbe\tis\tV;PRS\n"


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def trained_on(path, read=read_pairs, **flags):
    options = ReadOptions(**flags)
    return as_trained(options, read(path, options))


@pytest.mark.parametrize("flags", [{}, {"source_column": 1, "target_column": 2}])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.csv", "English,German\ndog,Hund\n"),
        ("b.tsv", "id\tenglish\tFrench\tgerman\n1\tdog\tchien\tHund\n"),
        ("b.txt", "English;German\ndog;Hund\n"),
        ("b.csv", "Hund,dog\n"),
        ("b.jsonl", '{"translation": {"en": "dog", "de": "Hund"}}'),
        ("b.tmx", TMX.format("en-GB", "dog", "de", "Hund")),
    ],
)
def test_columns_are_found_by_their_names_in_any_order(save, name, text, flags):
    trained = trained_on(save("a.csv", "German,English\nKäse,cheese\n"), **flags)
    assert read_pairs(save(name, text), PAIRS.over_trained(trained, {})).columns == HUND
    assert read_inputs(save(name, text), trained=trained)["source"] == ["Hund"]


def test_unknown_names_make_a_header_once_a_model_has_them(save):
    trained = trained_on(save("a.tsv", "Wort\tEnglisch_x\nKäse\tcheese\n"), header=True)
    path = save("b.tsv", "Englisch_x\tWort\ndog\tHund\n")
    assert read_pairs(path, PAIRS.over_trained(trained, {})).columns == HUND
    for inputs in (path, next(line_parts(path)), save("c.tsv", "Wort\nHund\n")):
        assert read_inputs(inputs, trained=trained)["source"] == ["Hund"]


def test_the_languages_of_a_translation_memory_are_remembered(save):
    trained = trained_on(save("a.tmx", TMX.format("de", "Käse", "en", "cheese")))
    assert read_pairs(save("b.tmx", TMX.format("en", "dog", "de", "Hund")), trained).columns == HUND


def test_a_flag_wins_over_the_names(save):
    path = save("a.csv", "English,German\ndog,Hund\n")
    trained = trained_on(path)
    for choice in ("German", 2):
        assert read_pairs(path, PAIRS.over_trained(trained, {"source_column": choice})).columns == HUND
        assert read_inputs(path, ReadOptions(source_column=choice), trained)["source"] == ["Hund"]


def test_no_header_after_columns_in_another_order_stops(save):
    trained = trained_on(save("a.csv", "target,source\ncheese,Käse\n"))
    with pytest.raises(InputError, match="--source-column and --target-column"):
        read_pairs(save("b.csv", "dog,Hund\n"), trained)


def test_plain_lines_stay_whole(save):
    trained = trained_on(save("a.tsv", "text\tsummary\na\tb\n"))
    for lines in (["text", "a"], ["text, please", "a"], ["a\tb", "c\td"]):
        assert read_inputs(save("in.txt", "\n".join(lines)), trained=trained)["source"] == lines


def test_several_source_columns_are_joined_and_remembered(save):
    options, sources = ReadOptions(source_column=[1, 3]), ["go\tV;PST", "be\tV;PRS"]
    data = read_pairs(save("a.train", INFLECTIONS), options)
    assert (data["source"], data["targets"]) == (sources, [["went"], ["is"]])
    assert data.info["source_columns"] == 2
    trained, covered = as_trained(options, data), "".join(f"{source}\n" for source in sources)
    rows = [source.split("\t") for source in sources]
    for inputs in (
        save("b.gold", INFLECTIONS),
        save("b.txt", covered),
        save("b.tsv", covered),
        sources,
        rows,
    ):
        assert read_inputs(inputs, trained=trained)["source"] == sources


def test_a_classifier_needs_all_its_text_columns():
    frame = pd.DataFrame({"label": ["x"], "title": ["a\tb"], "body": ["c"]})
    trained = trained_on(frame, read_labelled, source_column=["title", "body"])
    assert read_texts(frame[["body", "title"]], trained=trained)["text"] == ["a b\tc"]
    with pytest.raises(InputError, match="'body' matches no column"):
        read_texts(frame[["label", "title"]], trained=trained)


@pytest.mark.parametrize(
    ("labels", "label_type"),
    [
        ([0, 1], "integer"),
        ([[0, 2], []], "integer"),
        ([1.0, None], "integer"),
        ([True, False], "boolean"),
        (["0", "1"], None),
        ([0, "x"], None),
        ([0.5, 1], None),
    ],
)
def test_the_type_of_labels_is_remembered(labels, label_type):
    for data in (list(zip("ab", labels, strict=True)), pd.DataFrame({"text": ["a", "b"], "label": labels})):
        assert trained_on(data, read_labelled).label_type == label_type


def test_json_numbers_are_integers_and_csv_cells_are_texts(save):
    assert trained_on(save("a.jsonl", '{"text": "a", "label": 3}'), read_labelled).label_type == "integer"
    assert trained_on(save("a.csv", "text,label\na,3\n"), read_labelled).label_type is None
