"""`compare --folds`, and the errors that a report shows."""

import json
from collections import Counter

import browser
import numpy as np
import pytest
import toy
from toy_words import SMALL, reviews, succeed

import seqsmith
from seqsmith.comparison.folds import make_folds
from seqsmith.comparison.matrix import matrix
from seqsmith.comparison.report import report_html
from seqsmith.comparison.wording import table_notes
from seqsmith.data.dataset import Dataset
from seqsmith.data.options import ReadOptions
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.significance import Folds, estimate, paired_test
from seqsmith.tasks import TASKS


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(seqsmith.Comparison, "save", lambda self, out, overwrite: None)
    monkeypatch.setattr("seqsmith.comparison.report.panels", lambda record: [])


def folds_of(task, examples, count, request=()):
    data = TASKS[task].read(examples, ReadOptions())
    return make_folds(TASKS[task], data, count, dict(request), 1).numbers.tolist()


def test_folds_are_stratified_and_keep_duplicates_together():
    examples = [(f"text {at}", label) for at, label in enumerate(["a"] * 52 + ["b"] * 10 + ["rare"] * 5)]
    examples += [("TEXT  0", "a"), ("text 0", "a"), ("text 1", "a")]
    numbers = folds_of("classify", examples, 5)
    counts = Counter((label, number) for (_, label), number in zip(examples, numbers, strict=True))
    assert counts == {
        (label, at): size for label, size in (("a", 11), ("b", 2), ("rare", 1)) for at in range(5)
    }
    assert numbers[-3:] == [numbers[0], numbers[0], numbers[1]]
    with pytest.raises(
        seqsmith.InputError, match="3 folds need as many independent examples, and there are only 2"
    ):
        folds_of("classify", [("x", "a"), ("X", "a"), ("y", "b")], 3)


def test_stories_conversations_and_streams_are_not_torn_apart(tmp_path):
    asked = [
        {"story": f"P{at} left.", "question": f"Q{number}?", "answer": "x"}
        for at in range(6)
        for number in "12"
    ]
    talks = toy.write_lines(tmp_path / "talks.txt", [f"a{at} __eou__ b __eou__ c __eou__" for at in range(6)])
    lines = [f"line {at}" for at in range(200)]
    for numbers in (
        folds_of("qa", asked, 3),
        folds_of("seq2seq", talks, 3),
        folds_of("lm", lines, 3, {"mode": "stream"}),
    ):
        assert numbers[::2] == numbers[1::2] and set(numbers) == {0, 1, 2}


def test_intervals_allow_for_shared_training_duplicates_and_unstable_folds():
    right, rows = np.arange(400) // 4 % 5 > 0, np.arange(400)

    def width(values, folds):
        low, high = estimate([[Measure.mean(100.0 * values, "")]], folds)[0].interval()
        return high - low

    plain, even = width(right, None), Folds(rows % 4, rows)
    assert width(right, even) == pytest.approx(plain * (1 + 4 / 3) ** 0.5, rel=0.05)
    assert width(right, Folds(rows // 100, rows // 4)) == pytest.approx(2 * width(right, even), rel=0.15)
    assert width(np.sort(right), Folds(rows // 100, rows)) > 5 * plain
    assert width(np.ones(400), even) == pytest.approx(0.92, abs=0.01)
    # A lead that comes from one fold alone is one lucky training.
    systems = [[Measure.mean(100.0 * values, "")] for values in (rows >= 0, rows >= 40)]
    assert paired_test(*estimate(systems)).clear
    assert not paired_test(*estimate(systems, Folds(rows // 100, rows))).clear


def test_the_command_scores_each_example_by_the_model_that_never_saw_it(command, tmp_path):
    rows = [*reviews(45), ("<b>the film is awful, awful</b>", "good")]
    table = toy.write_lines(tmp_path / "reviews.tsv", ["text\tlabel", *map("\t".join, rows)])
    settings = [word for item in SMALL.items() for word in ("--set", "{}={}".format(*item))]
    words = ["compare", "classify", "--train", table, "--folds", 2, "--steps", 2, "--out", tmp_path / "out"]
    record = json.loads(succeed(command, *words, *settings, "--json"))
    assert (
        record["verdict"].startswith("default scores ")
        and record["systems"][0]["scores"]["accuracy"]["value"] > 80
    )
    assert record["seen_examples"] == 0 and record["test"]["examples"] == 46
    data = Dataset.of(text=[text for text, _ in rows])
    seen = [
        seqsmith.load(folder)._predictor.seen.among(data["text"])
        for folder in (tmp_path / "out/models").iterdir()
    ]
    assert len(seen) == 2 and not (seen[0] & seen[1]).any()
    mistake = record["mistakes"]["shown"][0]
    assert [mistake[key] for key in ("file", "line", "reference", "output")] == [
        "reviews.tsv",
        47,
        "good",
        "bad",
    ]
    assert (
        sum(count for true, found, count in record["confusions"]["default"] if true != found)
        == record["mistakes"]["count"]
    )
    page = report_html(record)
    assert "Cross-validated in 2 folds" in page and "line&nbsp;47" in page and "<b>the film" not in page
    assert command(*words, *settings)[2].count("already trained") == 2
    assert "leave --test out" in command(*words, "--test", table)[2]


def test_predictions_in_a_table_obey_header_and_sheet(tmp_path):
    import openpyxl

    test, book = reviews(8), openpyxl.Workbook()
    for title, labels in (("old", ["good"] * 8), ("new", [label for _, label in test])):
        sheet = book.create_sheet(title)
        for cell in ("Vorhersage", *labels):
            sheet.append([cell])
    book.save(tmp_path / "labels.xlsx")
    systems = {"table": tmp_path / "labels.xlsx", "list": ["good"] * 8}
    found = seqsmith.compare(
        "classify", test=test, predictions=systems, settings={"data": {"header": True, "sheet": "new"}}
    )
    assert found.scores["table"]["accuracy"] == 100


def test_confused_classes_become_neighbours():
    cells = [[f"c{at}", f"c{at}", 5] for at in range(120)] + [["c3", "c90", 4], ["c40", "c7", 2]]
    laid_out = matrix(cells)
    assert laid_out.classes[:4] == ["c3", "c90", "c40", "c7"] and laid_out.left_out == 20


def test_a_report_of_many_classes_fits_a_phone_and_explains_its_table(tmp_path):
    test = [(f"text {at}", f"a_rather_long_name_of_class_{at % 77}") for at in range(154)]
    gold = [label for _, label in test]
    systems = {"a system with a long name": gold[:-1] + gold[:1], "other": gold[1:6] + gold[5:-1] + gold[:1]}
    record = seqsmith.compare("classify", test=test, predictions=systems).to_dict()
    assert "they differ on only 5 of the examples" in table_notes(record)[0]
    record["pairs"][0] |= {"p_value": 0.048, "differing_examples": 9, "low": -0.1}
    record["metrics"]["accuracy"]["higher_is_better"] = False
    (tmp_path / "report.html").write_text(report_html(record), encoding="utf-8")
    with browser.visit(tmp_path / "report.html", browser.PHONE) as seen:
        assert not seen.scrolls_sideways() and not seen.errors
        assert "although p = 0.048: the 95% interval of the lead, -0.10 to" in seen.text()
        assert "lower is better" in seen.page.locator("th").nth(2).text_content()
        for selector in (".standing", "td.number b", ".confused li"):
            box = seen.page.locator(selector).last.bounding_box()
            assert box["x"] + box["width"] < browser.PHONE - 20
        seen.page.locator(".matrix").first.evaluate("matrix => matrix.scrollTo(9999, 9999)")
        assert 0 < seen.page.locator(".matrix tbody th").nth(76).bounding_box()["x"] < 40
