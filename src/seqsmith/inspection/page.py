"""The HTML page of an inspection."""

from seqsmith.pages.document import render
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
        percent=_percent,
    )


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:z,.3f}" if abs(value) < 10 else f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else value


def _percent(probability: float) -> str:
    if probability < 0.0005:
        return "<0.1%"
    return f"{probability:.0%}" if probability >= 0.095 else f"{probability:.1%}"
