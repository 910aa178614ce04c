import json

import pytest
from readers import read_labelled, read_texts

from seqsmith.core.errors import InputError
from seqsmith.data.options import ReadOptions

ROWS = [(f"{word} film, take {n}", ("pos", "neg")[n % 2]) for n, word in enumerate("abcdefghij")]
TEXTS, LABELS = [text for text, _ in ROWS], [[label] for _, label in ROWS]


def rows(template):
    return "".join(template.format(t=text, l=label, n=n) + "\n" for n, (text, label) in enumerate(ROWS))


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


FORMS = [
    ("a.csv", "text,category\n" + rows('"{t}",{l}')),
    ("a.csv", "Export\n\nID;Airline_Sentiment;Review\n" + rows("{n};{l};{t}")),
    ("a.csv", rows('{l},"{t}"')),
    ("a.csv", rows('{n},"{t}", {l} ')),
    ("a.csv", "v1,v2\n" + rows('{l},"{t}"')),
    ("a.csv", "tweet,mood\n" + rows('"{t}",{l}')),
    ("a.csv", rows("__label__{l} {t}")),
    ("a.tsv", rows("{t}\t{l}")),
    ("a.txt", rows("{t}\t{l}")),
    ("a.txt", rows("{l}\t{t}")),
    ("a.txt", rows('{l},"{t}"')),
    ("a.txt", rows('"{t}",{l}')),
    ("a.txt", "label,text\n" + rows('{l},"{t}"')),
    ("a.txt", "label text\n\n" + rows("{l} {t}\r")),
    ("a.txt", rows("{t} __label__{l}")),
    ("a.jsonl", rows('{{"intent": "{l}", "sentence": "{t}"}}')),
    ("a.json", json.dumps([{"x": label, "y": text} for text, label in ROWS])),
]


@pytest.mark.parametrize(("name", "text"), FORMS, ids=range(len(FORMS)))
def test_every_form_gives_the_same_examples(write, name, text):
    pairs = read_labelled(write(name, text))
    assert (pairs["text"], pairs["labels"]) == (TEXTS, LABELS)


@pytest.mark.parametrize("line", ["{l} {t}\tend {n}", "{l} {t}, thanks", "{l} {t}; x|y  {n}"])
def test_delimiters_in_the_texts_make_no_table(write, line):
    pairs = read_labelled(write("a.txt", rows(line)))
    assert (pairs["text"], pairs["labels"]) == (rows(line[4:]).splitlines(), LABELS)


def test_two_files_in_either_order(write):
    paths = [write("texts", rows("{t}")), write("labels", rows("{l} "))]
    for pairs in read_labelled(paths), read_labelled(paths[::-1]):
        assert (pairs["text"], pairs["labels"]) == (TEXTS, LABELS)


def test_several_labels_and_none(write):
    fasttext = write("a.txt", "__label__b __label__a x __label__b __label__c\nplain\n")
    assert read_labelled(fasttext)["labels"] == [["b", "a", "c"], []]
    table = write("a.csv", "text,tags\nx,b:1| a:2|b:3\ny,\n")
    assert read_labelled(table)["labels"] == [["b:1| a:2|b:3"], []]
    settings = ReadOptions(label_separator="|", label_prefix_end=":")
    assert read_labelled(table, settings)["labels"] == [["b", "a"], []]
    memory = read_labelled([("v", 1.0), ("w", True), ("x", []), ("y", {"b", "a"}), ("z", None)])
    assert memory["labels"] == [["1"], ["true"], [], ["a", "b"], []]
    assert read_labelled(memory) is memory


def test_lists_that_pandas_wrote_are_several_labels_but_an_interval_is_one(write):
    listed = write("a.csv", "text,labels\nx,\"['a', 'b c']\"\ny,[]\n")
    assert read_labelled(listed)["labels"] == [["a", "b c"], []]
    assert read_labelled(write("a.csv", 'text,label\nx,"[0, 10]"\n'))["labels"] == [["[0, 10]"]]


def test_indicators_and_trees_are_refused(write):
    with pytest.raises(InputError, match="lists of 0 and 1"):
        read_labelled([("x", [0, 1, 0]), ("y", [1, 1, 0])])
    with pytest.raises(InputError, match="these are trees"):
        read_labelled(write("a.txt", "(3 (2 It) (4 shines))\n(1 (2 It) (0 drags))\n"))


def test_labels_that_differ_only_in_spelling_stop_unless_they_are_exact():
    assert len(read_labelled([("x", label) for label in ("1", "10", "1.5", "a", "A", ".", ",")])) == 7
    alike = [("x", label) for label in ("1", "Pos", "1.0", "pos")]
    with pytest.raises(InputError, match=r"'1' and '1\.0'; 'Pos' and 'pos'.*data\.exact_labels"):
        read_labelled(alike)
    assert read_labelled(alike, ReadOptions(exact_labels=True))["labels"] == [[label] for _, label in alike]


def test_a_comma_after_a_label_is_no_part_of_it(write):
    path = write("a.txt", "__label__food, __label__cheap soup\n__label__cheap,__label__food rice\n")
    assert read_labelled(path)["labels"] == [["food", "cheap"], ["cheap", "food"]]
    assert read_labelled([("x", "food,"), ("y", ",")])["labels"] == [["food"], [","]]


def test_ambiguous_columns_are_listed_and_can_be_chosen(write):
    path = write("a.csv", "text,topic,sentiment\nx,a,b\n")
    with pytest.raises(InputError, match=r"2 'topic', 3 'sentiment'.*--target-column"):
        read_labelled(path)
    assert read_labelled(path, ReadOptions(target_column="Topic"))["labels"] == [["a"]]


def test_a_class_named_like_a_column_is_no_header(write):
    assert len(read_labelled(write("a.csv", "why,question\nit is so,remark\nhow so,question\n"))) == 3


def test_texts_without_labels_are_refused(write):
    path = write("a.txt", "".join(f"word{n} and more\n" for n in range(60)))
    with pytest.raises(InputError, match="occur only once"):
        read_labelled(path)
    assert read_labelled(path, ReadOptions(delimiter="space"))["labels"][1] == ["word1"]
    with pytest.raises(InputError, match="no examples"):
        read_labelled(write("empty", "\n"))


def test_inputs(write):
    assert read_texts(write("a.csv", "sentiment,review\n" + rows('{l},"{t}"')))["text"] == TEXTS
    assert read_texts(write("b.csv", "review\nfine\n"))["text"] == ["fine"]
    assert read_texts(write("c.txt", "a\tb\n\n(S (N c))\n"))["text"] == ["a\tb", "", "(S (N c))"]
    trained = ReadOptions(source_column="body")
    assert read_texts(write("d.csv", "title,body\nx,y\n"), trained=trained)["text"] == ["y"]
    assert read_texts({"text": ["z"]}, trained=trained)["text"] == ["z"]


@pytest.mark.parametrize(
    ("name", "examples", "classes"),
    [("trec/TREC.train.gz", 5452, 6), ("sst5/stsa.fine.dev", 1101, 5), ("banking77/test.csv", 3080, 77)],
)
def test_public_data(public_data, name, examples, classes):
    encoding = "latin-1" if name.startswith("trec") else None
    pairs = read_labelled(public_data / name, ReadOptions(label_prefix_end=":", encoding=encoding))
    assert (len(pairs), len({label for (label,) in pairs["labels"]})) == (examples, classes)
    if name.endswith(".csv"):
        assert read_texts(public_data / name)["text"] == pairs["text"]


def test_a_label_that_joins_others_names_the_separator(write, caplog):
    read_labelled(write("a.tsv", "text\tlabel\na\tcard\nb\tlost, stolen\n"))
    assert "--label-separator" not in caplog.text
    read_labelled(write("a.tsv", "text\tlabel\na\tcard\nb\tlogin\nc\tcard; login\n"))
    assert "'card; login' counts as one label. If it is several, add --label-separator ';'." in caplog.text
