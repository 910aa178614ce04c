"""A Matplotlib figure for each kind of view."""

import math
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from seqsmith.pages.document import COLOURS, new_figure, require_plots
from seqsmith.pages.views import Bars, Choices, Curves, Matrix, PictureAttention, Timeline, View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHADES = ("#f3f6fb", "#9dbcf0", "#2563c9", "#10275c")
_MOST_BARS = 40
_ACROSS, _PICTURES_ACROSS = 4, 5  # panels in a row
_MOST_CELLS = 96  # on a side of one of several panels
# In inches.
_LARGEST_CELL, _LINE, _CAPTION, _EDGE, _KEY = 0.34, 0.105, 0.3, 0.32, 0.55


def draw(view: View) -> "Figure":
    """The figure of any view but a table."""
    require_plots()
    return _DRAWINGS[view.kind](view)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _draw_matrix(view: Matrix) -> "Figure":
    """A panel for each layer and head, all in one image: an axes for each would take seconds to lay out."""
    from matplotlib.colors import LinearSegmentedColormap

    layers, heads = view.weights.shape[:2]
    panels = view.weights.reshape(-1, *view.weights.shape[2:])
    step = math.ceil(max(panels.shape[1:]) / _MOST_CELLS) if len(panels) > 1 else 1
    for axis in (1, 2):
        panels = np.maximum.reduceat(panels, np.arange(0, panels.shape[axis], step), axis)
    rows, columns = (
        [_shortened(one, 44) for one in view.rows[::step]],
        [_shortened(one, 24) for one in view.columns[::step]],
    )
    across = min(len(panels), heads if 1 < heads <= _ACROSS else _ACROSS)
    down = math.ceil(len(panels) / across)
    cell = min(_LARGEST_CELL, (9.2 if across > 1 else 7.5) / (across * (len(columns) + 1)), 7.5 / len(rows))
    is_alone = len(panels) == 1
    # The distance from one panel to the next, in cells. A panel is at least as wide as its caption.
    pitch_x = len(columns) if is_alone else max(len(columns) + math.ceil(0.15 / cell), math.ceil(1.2 / cell))
    gap_y = 0 if is_alone else math.ceil(_CAPTION / cell)
    pitch_y = len(rows) + gap_y
    corners = [(at // across * pitch_y + gap_y, at % across * pitch_x) for at in range(len(panels))]
    mosaic = np.full((down * pitch_y, across * pitch_x), np.nan, np.float32)
    for panel, (top, left) in zip(panels, corners, strict=True):
        mosaic[top : top + len(rows), left : left + len(columns)] = panel

    every = math.ceil(_LINE / cell)
    size = min(9.5, 72 * 0.8 * cell * every)
    upright = _inches(columns, size) <= cell * every
    before = _EDGE + 0.1 + _inches(rows[::every], size)
    below = _EDGE + 0.1 + (0.16 if upright else _inches(columns[::every], size))
    inner_width, inner_height = cell * mosaic.shape[1], cell * mosaic.shape[0]
    width, height = before + inner_width + _KEY + 0.15, below + inner_height + 0.15
    figure = new_figure(width, height)
    figure.set_layout_engine("none")
    axes = figure.add_axes((before / width, below / height, inner_width / width, inner_height / height))
    axes.set_axis_off()
    shades = LinearSegmentedColormap.from_list("weights", _SHADES)
    darkest = min(1, max(1, math.ceil(10 * np.nan_to_num(panels).max())) / 10)
    image = axes.imshow(mosaic, shades, vmin=0, vmax=darkest, interpolation="none", aspect="auto")
    if view.marks:
        marked_rows, marked_columns = np.transpose(view.marks)
        axes.scatter(marked_columns, marked_rows, s=(30 * cell) ** 2, c="#e07b00", linewidths=0)

    margin = 0.5 + 0.06 / cell
    for at, (top, left) in enumerate(corners):
        if not is_alone:
            parts = [f"layer {at // heads + 1}"] * (layers > 1) + [f"head {at % heads + 1}"] * (heads > 1)
            axes.text(left - 0.5, top - margin, ", ".join(parts), size=8.5, color="#566173")
        for row in range(0, len(rows), every) if not left else ():
            axes.text(-margin, top + row, rows[row], size=size, ha="right", va="center")
        for column in range(0, len(columns), every) if at + across >= len(panels) else ():
            place = (left + column, top + len(rows) - 1 + margin)
            axes.text(
                *place, columns[column], size=size, ha="center", va="top", rotation=0 if upright else 90
            )
    middle = ((before + inner_width / 2) / width, (below + inner_height / 2) / height)
    figure.text(middle[0], 0.08 / height, view.column_label, size=9.5, color="#566173", ha="center")
    figure.text(0.04 / width, middle[1], view.row_label, size=9.5, color="#566173", va="center", rotation=90)

    if np.isin(panels, (0, 1)).all():  # links need no key
        return figure
    key_height = min(1.5, cell * len(rows))
    key = ((width - _KEY) / width, below / height, 0.1 / width, key_height / height)
    bar = figure.colorbar(image, figure.add_axes(key), ticks=[0, darkest])
    bar.ax.tick_params(labelsize=8, length=0)
    bar.ax.spines["outline"].set_visible(False)
    return figure


def _inches(texts: list[str], size: float) -> float:
    """The approximate width of the widest text, at this font size."""

    def ems(character: str) -> float:
        is_wide = unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%"
        return 1.0 if is_wide else 0.72 if character.isupper() else 0.36 if character in "iljtf .,'" else 0.63

    return max(sum(map(ems, text)) for text in texts) * size / 72


def _draw_curves(view: Curves) -> "Figure":
    figure = new_figure(5, 3.1)
    axes = figure.add_subplot()
    for name, (across, values) in view.series.items():
        shown = np.where(np.array(values) > 0, values, np.nan) if view.logarithmic else values
        axes.plot(across, shown, label=name, marker="o" if len(values) < 30 else "", markersize=3.5)
    axes.set(xlabel=view.x_label, ylabel=view.y_label)
    axes.locator_params(axis="x", integer=True, nbins=6)
    if view.logarithmic:
        axes.set_yscale("log")
        axes.set_ylim(min(0.007, axes.get_ylim()[0]), 1.5)  # so that a small fall looks small
    axes.grid(axis="y")
    axes.legend(frameon=False, fontsize=9)
    return figure


def _draw_bars(view: Bars) -> "Figure":
    """If there are too many bars, only the longest are drawn, in their own order."""
    kept = np.sort(np.argsort(-np.abs(view.values), kind="stable")[:_MOST_BARS])
    values = np.array(view.values)[kept]
    figure = new_figure(5, 0.65 + 0.25 * len(kept))
    axes = figure.add_subplot()
    bars = axes.barh(range(len(kept)), values, 0.7, color=[COLOURS[int(value < 0)] for value in values])
    axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3, size=8.5)
    axes.set_yticks(range(len(kept)), [_shortened(view.labels[at], 24) for at in kept])
    left_out = f" (the largest {len(kept)} of {len(view.values)})" if len(kept) < len(view.values) else ""
    axes.set(xlabel=view.unit + left_out, ylim=(len(kept) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.18)
    return figure


def _draw_choices(view: Choices) -> "Figure":
    names = (
        view.tokens
        if view.words is None
        else [f"{w}/{t}" for w, t in zip(view.words, view.tokens, strict=True)]
    )
    figure = new_figure(min(12, 2 + 0.25 * len(names)), 3.2)
    axes = figure.add_subplot()
    places, every = np.arange(len(names)), math.ceil(len(names) / 60)
    axes.bar(places, view.probabilities, 0.8, label="this token")
    rivals = [others[0][1] if others else np.nan for others in view.alternatives]
    axes.scatter(places, rivals, 14, COLOURS[1], label="the likeliest other", zorder=3)
    axes.set_xticks(places[::every], [_shortened(name, 20) for name in names[::every]], rotation=90)
    axes.set(ylabel="probability", ylim=(0, 1))
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=8)
    return figure


def _draw_picture(view: PictureAttention) -> "Figure":
    """The picture is dimmed where a token's attention is low."""
    across = min(_PICTURES_ACROSS, len(view.tokens) + 1)
    down = math.ceil((len(view.tokens) + 1) / across)
    figure = new_figure(1.6 * across, 1.8 * down)
    for at, token in enumerate(["", *view.tokens]):
        axes = figure.add_subplot(down, across, at + 1)
        axes.set_axis_off()
        axes.imshow(view.pixels, extent=(0, 1, 0, 1))
        axes.set_title(_shortened(token, 18), size=10)
        if at:
            weights = view.weights[at - 1]
            veil = np.zeros((*weights.shape, 4))
            veil[..., 3] = 0.85 * (1 - weights / (weights.max() or 1))
            axes.imshow(veil, extent=(0, 1, 0, 1), interpolation="bilinear")
    return figure


def _draw_timeline(view: Timeline) -> "Figure":
    count = len(view.sentences)
    figure = new_figure(5.3, 0.8 + 0.5 * max(1, count))
    axes = figure.add_subplot()
    axes.barh(range(count), np.subtract(view.ends, view.starts), 0.3, view.starts)
    for at, (start, end, sentence) in enumerate(zip(view.starts, view.ends, view.sentences, strict=True)):
        is_late = start + end > view.duration
        place, side = (end, "right") if is_late else (start, "left")
        axes.text(place, at - 0.24, _shortened(sentence, 40), size=9, ha=side)
    axes.set(xlabel="seconds", xlim=(0, view.duration), ylim=(max(1, count) - 0.6, -0.7), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure


_DRAWINGS: dict[str, Callable[[Any], "Figure"]] = {
    "curves": _draw_curves,
    "bars": _draw_bars,
    "choices": _draw_choices,
    "matrix": _draw_matrix,
    "picture": _draw_picture,
    "timeline": _draw_timeline,
}
