"""The page of an inspection, in a browser."""

import browser
import numpy as np
import pytest

from seqsmith.inspection.page import inspection_page
from seqsmith.pages.document import notebook_frame, percent
from seqsmith.pages.views import Bars, Choices, Findings, Matrix, Table, Timeline

TEXT = "\"'><i>{{ 1 }}&lt;"
# The text of what is at a point of the window, which is first scrolled there.
POINTED = """(_, [x, y]) => {
  const before = scrollY;
  scrollBy(0, y - 100);
  return document.elementFromPoint(x, y - (scrollY - before)).textContent;
}"""


@pytest.fixture(scope="module")
def shared():
    with browser.launched() as launched:
        yield launched


def test_markup_stays_text_in_every_view_and_in_tooltips(tmp_path, shared):
    weights = np.full((2, 1, 1, 1), 0.5, np.float32)
    views = {
        "table": Table(title="Table", header=["text", "count"], rows=[[TEXT, 1200]]),
        "bars": Bars(title="Bars", labels=[TEXT], values=[1.0]),
        "choices": Choices(
            title="Choices", words=[TEXT], tokens=[TEXT], probabilities=[0.7], alternatives=[[(TEXT, 0.3)]]
        ),
        "matrix": Matrix(
            title=TEXT, rows=[TEXT], columns=["a"], row_label="", column_label="", weights=weights
        ),
        "events": Timeline(
            title="Events", duration=2, starts=[0], ends=[1], sentences=[TEXT], confidences=[1]
        ),
    }
    path = tmp_path / "page.html"
    path.write_text(inspection_page(TEXT, {}, Findings(f"{TEXT}\x00", TEXT, views)), encoding="utf-8")
    with browser.visit(path, browser=shared) as seen:
        find = seen.page.locator
        assert [name for name in views if TEXT not in find(f"#{name}").text_content()] == []
        assert seen.page.title() == f"Inside {TEXT}" and find("dd").first.text_content() == f"{TEXT}␀"
        assert find(".token").get_attribute("title") == f"{TEXT}  30%"
        assert find("#matrix svg").first.get_attribute("aria-label").startswith(TEXT)
        assert find("#matrix .tips title").first.text_content() == f"{TEXT} → a: 50%"
        assert find("#table td.number").text_content() == "1,200"
        assert find("i").count() == 0 and seen.errors == []


def test_a_notebook_shows_every_label_of_every_head_and_names_the_cell_under_the_pointer(tmp_path, shared):
    rows, columns = ([f"{side}{at}" for at in range(24)] for side in "rc")
    weights = np.zeros((1, 4, 24, 24), np.float32)
    weights[0, 3, 5, 21] = 0.75
    view = Matrix(title="A", rows=rows, columns=columns, row_label="to", column_label="from", weights=weights)
    page = inspection_page("model", {"heads": view}, None)
    (path := tmp_path / "notebook.html").write_text(notebook_frame(page, "Inspection"), "utf-8-sig")
    with browser.visit(path, browser=shared) as seen:
        frame = seen.page.frame_locator("iframe")
        frame.locator("summary").click()
        boxes = frame.locator("details text").evaluate_all(
            "all => all.map(one => [one.textContent, one.getBoundingClientRect().toJSON()])"
        )
        last = dict(boxes)  # of the last head
        assert [text for text, _ in boxes if text[0] == "c"] == 4 * columns
        assert {*rows, "to", "from", "weight"} <= last.keys()
        assert last["r6"]["y"] - last["r5"]["y"] >= 12 and last["r5"]["height"] >= 10
        x, y = (
            (last["c21"]["left"] + last["c21"]["right"]) / 2,
            (last["r5"]["top"] + last["r5"]["bottom"]) / 2,
        )
        assert frame.locator("body").evaluate(POINTED, [x, y]) == "r5 → c21: 75%"


def test_right_to_left_words_keep_their_order_and_their_tags(tmp_path, shared):
    words = ["said", "قال", "في", "3", "Smith", "."]
    view = Choices(title="", words=words, tokens=[*"ABCDEF"], probabilities=[1] * 6, alternatives=[[]] * 6)
    (path := tmp_path / "page.html").write_text(inspection_page("model", {"tags": view}, None), "utf-8")
    with browser.visit(path, browser=shared) as seen:
        assert seen.left_to_right(".token bdi") == ["said", "3", "في", "قال", "Smith", "."]
        assert seen.left_to_right(".token b") == [*"ADCBEF"]


def test_rounding_never_claims_certainty():
    shares = [0, 0.004, 0.5, 0.996, 0.9998]
    assert list(map(percent, shares)) == ["<0.1%", "0.4%", "50%", "99.6%", ">99.9%"]
