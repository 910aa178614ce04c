"""The page of an inspection shows users' text as text, in every kind of view."""

import browser
import numpy as np

from seqsmith.inspection.page import inspection_page
from seqsmith.pages.views import Bars, Choices, Findings, Matrix, Table, Timeline

TEXT = "\"'><i>{{ 1 }}&lt;"


def test_markup_stays_text_in_every_view_and_in_tooltips(tmp_path):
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
    with browser.visit(path) as seen:
        find = seen.page.locator
        assert [name for name in views if TEXT not in find(f"#{name}").text_content()] == []
        assert seen.page.title() == f"Inside {TEXT}" and find("dd").first.text_content() == f"{TEXT}␀"
        assert find(".token").get_attribute("title") == f"{TEXT}  30%"
        assert find("#matrix svg").first.get_attribute("aria-label").startswith(TEXT)
        assert find("#table td.number").text_content() == "1,200"
        assert find("i").count() == 0 and seen.errors == []
