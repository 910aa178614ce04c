"""Rendering pages from templates, and the figures in them."""

import importlib
import re
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from seqsmith.core.extras import require

if TYPE_CHECKING:
    from seqsmith.pages.plain_figure import PlainFigure

# The first six differ even with the common kinds of colour blindness.
COLOURS = (
    *("#2563c9", "#e07b00", "#0f9574", "#c9436f", "#7c55c7"),
    *("#3fb0dd", "#8a6238", "#8c9a12", "#5b6675", "#e58fd0"),
)
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def showable(text: str) -> str:
    """The text with a visible stand-in for each character that HTML, SVG or UTF-8 cannot hold."""
    return _UNSHOWABLE.sub(lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "\ufffd", text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def percent(share: float) -> str:
    """Rounding never claims certainty."""
    if not 0.0005 <= share < 0.9995:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.0%}" if 0.095 <= share < 0.99 else f"{share:.1%}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seqsmith", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters["thousands"] = "{:,}".format
    environment.globals["figure"] = _figure_html
    return environment


def render(template: str, /, **values: Any) -> str:
    """Fill the template at this path in the package. Every value is escaped, so it stays text."""
    return showable(_environment().get_template(template).render(values))


def notebook_frame(document: str, title: str) -> str:
    """A page in a frame of its own, so that its styles and the notebook's stay apart."""
    return render("pages/notebook.jinja", document=document, title=title)


def require_plots() -> ModuleType:
    """The module that draws, or an error that says how to install matplotlib."""
    require("matplotlib")
    return importlib.import_module("seqsmith.pages.plain_figure")


def new_figure(width: float, height: float) -> "PlainFigure":
    """An empty figure of this size in inches, in the shared style. It shows itself in a notebook.

    Up to 5 inches of width fit a phone; a wider figure scrolls there.
    """
    return require_plots().PlainFigure(figsize=(width, height), layout="constrained", facecolor="white")


def _figure_html(figure: "PlainFigure", alt: str) -> Markup:
    """A figure as inline SVG. Its text stays text, so the browser's fonts show any script."""
    pixels = figure.get_figwidth() * 96
    least, most = figure.least_scale * pixels, 1.15 * pixels
    style = f"width:100%;min-width:{least:.0f}px;max-width:{most:.0f}px;height:auto"
    attributes = Markup('role="img" aria-label="{}" style="{}"').format(alt, style)
    return Markup(f'<figure class="scroll" tabindex="0">{require_plots().svg(figure, attributes)}</figure>')
