import pytest

from seqsmith.cli.output import class_table, confusion_table
from seqsmith.metrics.classes import LabelF1, class_details, class_measures


def class_scores(outputs, references, multiple):
    measures = class_measures(outputs, references, multiple)
    values = {name: measure.value for name, measure in measures.items()}
    return values | class_details(outputs, references, multiple)


def single(outputs, references):
    return class_scores([[label] for label in outputs], [[label] for label in references], multiple=False)


def test_single_labels():
    scores = single("aabd", "abbc")
    assert scores["accuracy"] == 50
    assert scores["macro_f1"] == pytest.approx(100 * (2 / 3 + 2 / 3 + 0 + 0) / 4)
    assert scores["classes"]["a"] == pytest.approx(
        {"precision": 50, "recall": 100, "f1": 200 / 3, "support": 1}
    )
    assert scores["confusion"] == {"a": {"a": 1}, "b": {"a": 1, "b": 1}, "c": {"d": 1}}
    assert LabelF1("macro").corpus_score(list("aabd"), [[label] for label in "abbc"]) == scores["macro_f1"]
    assert LabelF1("macro").corpus_score(["b"], [["a", "b"]]) == 100


def test_multiple_labels():
    scores = class_scores([["b", "a"], ["a"], [], ["c"]], [["a", "b"], ["a", "b"], [], []], multiple=True)
    assert (scores["accuracy"], scores["micro_f1"]) == (50, 75)
    assert scores["macro_f1"] == pytest.approx(100 * (1 + 2 / 3 + 0) / 3)
    assert set(scores) == {"accuracy", "macro_f1", "micro_f1", "classes"}
    assert confusion_table(scores) == []


def test_tables_align_wide_characters_and_escape_controls():
    scores = single(["日本", "日本"], ["日本", "\x1b"])
    assert class_table(scores) == [
        "class  precision  recall     f1  support",
        "\\x1b        0.00    0.00   0.00        1",
        "日本       50.00  100.00  66.67        1",
    ]
    assert confusion_table(scores) == [
        "true \\ predicted  \\x1b  日本",
        "\\x1b                 0     1",
        "日本                 0     1",
    ]


def test_many_classes_give_the_most_frequent_confusions():
    lines = confusion_table(single("abcdefghijklmbcc", "abcdefghijklmabb"))
    assert [line.split() for line in lines[1:]] == [["b", "c", "2"], ["a", "b", "1"]]
