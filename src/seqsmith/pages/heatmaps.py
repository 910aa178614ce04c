"""The figure of a matrix: a heat map for each layer and head, with labels, named axes and a colour key."""

import math
import unicodedata
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from seqsmith.pages.document import new_figure, percent, shortened
from seqsmith.pages.views import Matrix

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from seqsmith.pages.plain_figure import PlainFigure

_SHADES, _MUTED = ("#f3f6fb", "#9dbcf0", "#2563c9", "#10275c"), "#566173"
_MOST_ACROSS = 4  # panels in a row
# On a side of one of several panels, and of a lone one. Beyond, a cell shows the largest of several weights.
_MOST_CELLS, _MOST_CELLS_ALONE = 64, 160
_MOST_TIPS = 12_000  # of the darkest cells
# In inches. The smallest cell holds a label that can be read.
_SMALLEST_CELL, _LARGEST_CELL, _WIDTH, _CAPTION, _GAP, _EDGE, _KEY = 0.125, 0.34, 9.4, 0.3, 0.2, 0.32, 0.5


def draw_matrix(view: Matrix) -> "PlainFigure":
    """All panels are in one image, since an axes for each would take seconds to lay out."""
    from matplotlib.colors import LinearSegmentedColormap

    layers, heads = view.weights.shape[:2]
    panels, rows, columns = _reduced(view)
    is_alone = len(panels) == 1
    fitting = max(1, int(_WIDTH / (_SMALLEST_CELL * len(columns) + _GAP)))
    most = min(len(panels), fitting, _MOST_ACROSS)
    across = max(count for count in range(1, most + 1) if heads == 1 or heads % count == 0)
    cell = min(_LARGEST_CELL, (_WIDTH / across - _GAP) / len(columns), 7.5 / max(len(rows), len(columns)))
    cell = max(_SMALLEST_CELL, cell)
    size = min(9.5, 72 * 0.85 * cell)
    upright = _inches(columns, size) <= cell
    labels_height = 0.1 + (0.16 if upright else _inches(columns, size))

    # In cells. A panel is at least as wide as its caption, and has its columns' labels below it.
    above, under = 0 if is_alone else math.ceil(_CAPTION / cell), math.ceil(labels_height / cell)
    pitch_x = len(columns) if is_alone else max(len(columns) + math.ceil(_GAP / cell), math.ceil(1.2 / cell))
    pitch_y = above + len(rows) + under
    corners = [(at // across * pitch_y + above, at % across * pitch_x) for at in range(len(panels))]
    mosaic = np.full((math.ceil(len(panels) / across) * pitch_y, across * pitch_x), np.nan, np.float32)
    for panel, (top, left) in zip(panels, corners, strict=True):
        mosaic[top : top + len(rows), left : left + len(columns)] = panel

    before, inner_width, inner_height = _EDGE + 0.1 + _inches(rows, size), *cell * np.flip(mosaic.shape)
    width, height = before + max(inner_width, 2) + 0.15, _EDGE + max(inner_height, 1.4) + _KEY
    figure = new_figure(width, height)
    figure.set_layout_engine("none")
    figure.least_scale = 7 / size
    bottom = height - _KEY - inner_height
    axes = figure.add_axes((before / width, bottom / height, inner_width / width, inner_height / height))
    axes.set_axis_off()
    shades = LinearSegmentedColormap.from_list("weights", _SHADES)
    darkest = min(1, max(1, math.ceil(10 * np.nan_to_num(panels).max())) / 10)
    image = axes.imshow(mosaic, shades, vmin=0, vmax=darkest, interpolation="none", aspect="auto")
    if view.marks:
        marked_rows, marked_columns = np.transpose(view.marks) // _step(view)
        axes.scatter(marked_columns, marked_rows, s=(30 * cell) ** 2, c="#e07b00", linewidths=0)

    margin = 0.5 + 0.06 / cell
    for at, (top, left) in enumerate(corners):
        if not is_alone:
            parts = [f"layer {at // heads + 1}"] * (layers > 1) + [f"head {at % heads + 1}"] * (heads > 1)
            axes.text(left - 0.5, top - margin, ", ".join(parts), size=8.5, color=_MUTED)
        for row, name in enumerate(() if left else rows):
            axes.text(-margin, top + row, name, size=size, ha="right", va="center")
        for column, name in enumerate(columns):
            place = (left + column, top + len(rows) - 1 + margin)
            axes.text(*place, name, size=size, ha="center", va="top", rotation=0 if upright else 90)
    style = {"size": 9.5, "color": _MUTED}
    figure.text(before / width, (bottom - 0.2) / height, view.column_label, style)
    figure.text(0.04 / width, 1 - _KEY / height, view.row_label, style, va="top", rotation=90)

    key = figure.add_axes(((before + 0.55) / width, 1 - 0.2 / height, 1.3 / width, 0.1 / height))
    figure.colorbar(image, key, orientation="horizontal", ticks=[0, darkest / 2, darkest], format="{x:g}")
    key.tick_params(labelsize=8, length=0)
    key.spines["outline"].set_visible(False)
    figure.text(before / width, 1 - 0.19 / height, "weight", size=8.5, color=_MUTED)
    _add_tips(figure, axes, panels, corners, rows, columns)
    return figure


def _step(view: Matrix) -> int:
    """How many rows or columns share a cell."""
    return math.ceil(max(view.weights.shape[2:]) / (_MOST_CELLS if view.has_panels else _MOST_CELLS_ALONE))


def _reduced(view: Matrix) -> tuple[NDArray[np.float32], list[str], list[str]]:
    """`[panels, rows, columns]` and the labels. A cell of several tokens is named after them all."""
    panels, step = view.weights.reshape(-1, *view.weights.shape[2:]), _step(view)
    for axis in (1, 2):
        panels = np.maximum.reduceat(panels, np.arange(0, panels.shape[axis], step), axis)
    rows, columns = (
        [shortened(" ".join(names[at : at + step]), most) for at in range(0, len(names), step)]
        for names, most in ((view.rows, 44), (view.columns, 24))
    )
    return panels, rows, columns


def _add_tips(
    figure: "PlainFigure",
    axes: "Axes",
    panels: NDArray[np.float32],
    corners: list[tuple[int, int]],
    rows: list[str],
    columns: list[str],
) -> None:
    weights, tips = np.nan_to_num(panels), {}
    darkest = np.argsort(-weights, axis=None, kind="stable")[:_MOST_TIPS]
    for at, row, column in np.transpose(np.unravel_index(darkest, weights.shape)).tolist():
        # Isolates keep a right-to-left pair on the right sides of the arrow.
        pair = " → ".join(
            name if name.isascii() else f"\u2068{name}\u2069" for name in (rows[row], columns[column])
        )
        tips[corners[at][0] + row, corners[at][1] + column] = f"{pair}: {percent(weights[at, row, column])}"
    figure.tips = (axes, tips)


def _inches(texts: list[str], size: float) -> float:
    """The approximate width of the widest text, at this font size."""

    def ems(character: str) -> float:
        is_wide = unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%"
        return 1.0 if is_wide else 0.72 if character.isupper() else 0.36 if character in "iljtf .,'" else 0.63

    return max(sum(map(ems, text)) for text in texts) * size / 72
