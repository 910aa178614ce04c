"""A matplotlib figure in the shared style, whose text is never read as a formula.

The style is applied to each figure, so a user's own `rcParams` are left alone.
"""

import html
import io
import re
import warnings
from typing import Any

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from seqsmith.pages.document import COLOURS, showable

INK, MUTED, RULE = "#1c2430", "#566173", "#c9cfd9"
# Verdana is as wide as the font that the layout was measured in.
_FONTS = "'DejaVu Sans', Verdana, sans-serif"


class PlainFigure(Figure):
    least_scale = 0.62  # to which a narrow page may shrink it, before it scrolls
    # The axes of an image, and what a page shows on hovering over its cells, by row and column.
    tips: tuple[Axes, dict[tuple[int, int], str]] | None = None

    def add_subplot(self, *args: Any, **options: Any) -> Any:
        axes = super().add_subplot(*args, **options)
        axes.set_prop_cycle(color=COLOURS)
        axes.set_axisbelow(True)
        for side, spine in axes.spines.items():
            spine.set(visible=side not in ("top", "right"), color=RULE)
        axes.tick_params(which="both", color=RULE, labelcolor=INK, labelsize=9, grid_color="#e9ecf1")
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set(color=MUTED, fontsize=9.5)
        return axes

    def draw(self, renderer: Any) -> None:
        for axes in self.axes:
            for axis in (axes.xaxis, axes.yaxis):
                # The labels of a logarithmic axis would be formulas.
                if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
                    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
                if isinstance(axis.get_minor_formatter(), ticker.LogFormatter):
                    axis.set_minor_formatter(ticker.NullFormatter())
        plain: Any = {"text.parse_math": False, "text.usetex": False}
        with matplotlib.rc_context(plain), warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not support")
            for text in self.findobj(Text):
                text.set(parse_math=False, usetex=False, text=showable(text.get_text()))
            super().draw(renderer)

    def _repr_html_(self) -> str:
        return svg(self, f'style="width:{self.get_figwidth() * 96:.0f}px;max-width:100%;height:auto"')


def svg(figure: PlainFigure, attributes: str) -> str:
    """The figure as an element that can share a page with others. The same figure gives the same text."""
    written = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "seqsmith"}):
        figure.savefig(written, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    opening, _, rest = written.getvalue().partition("<svg")[2].partition(">")
    box = re.findall(r'viewBox="[^"]*"', opening)[0]
    # Its style sheet would apply to the whole page, and its groups' ids would repeat there.
    rest = re.sub(r"<style[^>]*>[^<]*</style>", "", rest)
    rest = re.sub(r'<g id="[^"]*"', "<g", rest)
    rest = re.sub(r"<text [^>]*>", lambda tag: re.sub(r"'DejaVu Sans'[^;\"]*", _FONTS, tag[0]), rest)
    rest = rest.removesuffix("</svg>\n") + _hover_layer(figure) + "</svg>"
    return f'<svg {box} {attributes} stroke-linejoin="round">{showable(rest)}'


def _hover_layer(figure: PlainFigure) -> str:
    """A clear square with a title over each cell. The browser shows the title, so it needs no script."""
    if figure.tips is None:
        return ""
    axes, tips = figure.tips
    (width, height), place = 72 * figure.get_size_inches(), axes.get_position()
    cell = place.width * width / axes.images[0].get_size()[1]
    squares = "".join(
        f'<path d="M{column} {row}h1v1h-1z"><title>{html.escape(text)}</title></path>'
        for (row, column), text in tips.items()
    )
    moved = f"translate({place.x0 * width:.2f} {(1 - place.y1) * height:.2f}) scale({cell:.4f})"
    return f'<g class="tips" fill="transparent" transform="{moved}">{squares}</g>'
