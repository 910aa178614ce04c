"""The HTML page of an inspection."""

import unicodedata

from seqsmith.pages.document import percent, render
from seqsmith.pages.figures import draw
from seqsmith.pages.views import Findings, Views


def inspection_page(name: str, about_model: Views, findings: Findings | None) -> str:
    return render(
        "inspection/page.jinja",
        name=name,
        about_model=about_model,
        findings=findings,
        draw=draw,
        cell=_cell,
        percent=percent,
        directions=_directions,
    )


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:z,.3f}" if abs(value) < 10 else f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else value


def _directions(words: list[str]) -> list[str]:
    """For each word, rtl or ltr by its first letter, or "" without one. A number takes the one before."""
    found, last = [], ""
    for word in words:
        kinds = [unicodedata.bidirectional(letter) for letter in word if letter.isalpha()]
        own = ("rtl" if kinds[0] in ("R", "AL") else "ltr") if kinds else last * any(map(str.isdigit, word))
        found.append(own)
        last = own or last
    return found
