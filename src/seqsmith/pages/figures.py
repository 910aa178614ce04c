"""A Matplotlib figure for each kind of view."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from seqsmith.pages.document import COLOURS, new_figure, percent, require_plots, shortened
from seqsmith.pages.heatmaps import draw_matrix
from seqsmith.pages.views import Bars, Choices, Curves, PictureAttention, Timeline, View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 40
_PICTURES_ACROSS = 5  # panels in a row


def draw(view: View) -> "Figure":
    """The figure of any view but a table."""
    require_plots()
    return _DRAWINGS[view.kind](view)


def _draw_curves(view: Curves) -> "Figure":
    figure = new_figure(5, 3.1)
    axes = figure.add_subplot()
    for name, (across, values) in view.series.items():
        shown = np.where(np.array(values) > 0, values, np.nan) if view.logarithmic else values
        axes.plot(across, shown, label=name, marker="o" if len(values) < 30 else "", markersize=3.5)
    for marker, cause in zip("sX", dict.fromkeys(view.ends.values()), strict=False):
        lasts = [_last_point(*view.series[name]) for name, own in view.ends.items() if own == cause]
        axes.scatter(*np.transpose(lasts), 45, "#1c2430", marker=marker, linewidths=0, label=cause, zorder=3)
    axes.set(xlabel=view.x_label, ylabel=view.y_label)
    axes.locator_params(axis="x", integer=True, nbins=6)
    if view.logarithmic:
        axes.set_yscale("log")
        axes.set_ylim(min(0.007, axes.get_ylim()[0]), 1.5)  # so that a small fall looks small
    axes.grid(axis="y")
    axes.legend(frameon=False, fontsize=9)
    return figure


def _last_point(across: list[float], values: list[float]) -> tuple[float, float]:
    last = np.flatnonzero(values)[-1]
    return across[last], values[last]


def _draw_bars(view: Bars) -> "Figure":
    """If there are too many bars, only the longest are drawn, in their own order."""
    kept = np.sort(np.argsort(-np.abs(view.values), kind="stable")[:_MOST_BARS])
    values = np.array(view.values)[kept]
    figure = new_figure(5, 0.65 + 0.25 * len(kept))
    axes = figure.add_subplot()
    written = percent if view.unit == "probability" else "{:z.2f}".format
    bars = axes.barh(range(len(kept)), values, 0.7, color=[COLOURS[int(value <= -0.005)] for value in values])
    axes.bar_label(bars, [written(value) for value in values], padding=3, size=8.5)
    axes.set_yticks(range(len(kept)), [shortened(view.labels[at], 24) for at in kept])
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
    axes.set_xticks(places[::every], [shortened(name, 20) for name in names[::every]], rotation=90)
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
        axes.set_title(shortened(token, 18), size=10)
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
        axes.text(place, at - 0.24, shortened(sentence, 40), size=9, ha=side)
    axes.set(xlabel="seconds", xlim=(0, view.duration), ylim=(max(1, count) - 0.6, -0.7), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure


_DRAWINGS: dict[str, Callable[[Any], "Figure"]] = {
    "curves": _draw_curves,
    "bars": _draw_bars,
    "choices": _draw_choices,
    "matrix": draw_matrix,
    "picture": _draw_picture,
    "timeline": _draw_timeline,
}
