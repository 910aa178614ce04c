"""The figures of a comparison, from its record. A system has one colour in all of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from seqsmith.comparison.wording import Record, has_several_runs, length_ranges, metric_name, score
from seqsmith.pages.document import COLOURS, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH, _HEIGHT = 4.9, 3.3  # inches of a panel
_MARKERS = "osD^vP"
# In printer's points. Labels are placed before the axes are laid out, so `_AREA` estimates their size.
_AREA, _LETTER, _LINE, _GAP = (295, 190), 5.1, 10, 6
_Box = tuple[float, float, float, float]  # left, bottom, right, top


class Panel(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Any], None]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _style(index: int) -> dict[str, Any]:
    """Shapes tell systems apart where colours do not."""
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)]}


def _shortened(name: str, most: int = 22) -> str:
    """A name without its middle, since names tend to differ at their ends."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


def panels(record: Record) -> list[Panel]:
    """The panels for which the record has something to show."""
    systems, unit = record["systems"], record["test"]["unit"]
    ticks = " Each tick is one run." * has_several_runs(record)
    found = [Panel("Test score", "The bar is the 95% interval." + ticks, partial(_scores, record))]
    if metric := _curve_metric(record):
        caption = "Validation during training, a line for each run. A statistical model is one point."
        if metric == "loss":
            caption += " The models share no other score; loss is comparable only between equal tokens."
        found.append(Panel("Learning curves", caption, partial(_curves, record, metric)))
    if sum(bool(system["per_second"]) for system in systems) > 1:
        label, caption = f"{unit} per second", "The whole test set in batches, after a warm-up."
        found.append(
            Panel("Quality against speed", caption, partial(_against, record, "per_second", 1, label))
        )
    if sum(bool(system["bytes"]) for system in systems) > 1:
        caption = "Weights or tables, with the vocabularies."
        found.append(
            Panel("Quality against size", caption, partial(_against, record, "bytes", 1e6, "megabytes"))
        )
    if len(record["by_length"]["groups"]) > 1:
        caption = (
            "Groups of about equal size. Being smaller, they have wider intervals than the whole test set."
        )
        title = "Quality by input length" if record["by_length"]["of"] == "input" else "Quality by length"
        found.append(Panel(title, caption, partial(_by_length, record)))
    return found


def _height(record: Record) -> float:
    return max(_HEIGHT, 1 + 0.27 * len(record["systems"]))


def panel_figure(record: Record, panel: Panel) -> "Figure":
    figure = new_figure(_WIDTH, _height(record))
    panel.draw(figure.subplots())
    return figure


def main_figure(record: Record) -> "Figure":
    shown = panels(record)[:4]
    rows, columns = (2, 2) if len(shown) == 4 else (1, len(shown))
    figure = new_figure((_WIDTH + 0.5) * columns, (_height(record) + 0.4) * rows)
    figure.set_layout_engine("constrained", w_pad=0.14, h_pad=0.12)
    for axes, panel in zip(figure.subplots(rows, columns, squeeze=False).flat, shown, strict=True):
        axes.set_title(panel.title, loc="left", fontsize=11, fontweight="bold")
        panel.draw(axes)
    return figure


def _quality(record: Record) -> str:
    higher = record["metrics"][record["metric"]]["higher_is_better"]
    return metric_name(record["metric"]) + ("" if higher else "\n(lower is better)")


def _scores(record: Record, axes: Any) -> None:
    systems, metric = record["systems"], record["metric"]
    for index, system in enumerate(systems):
        own = system["scores"][metric]
        axes.hlines(index, own["low"], own["high"], colour(index), linewidth=5, alpha=0.35)
        if len(own["runs"]) > 1:
            axes.plot(own["runs"], [index] * len(own["runs"]), "|", color=colour(index), markersize=11)
        axes.plot(own["value"], index, markersize=6.5, **_style(index))
        place = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": 9}
        axes.annotate(score(own["value"], metric), (1.02, index), **place)
    axes.set_yticks(range(len(systems)), [_shortened(system["name"]) for system in systems])
    axes.set(ylim=(len(systems) - 0.4, -0.6), xlabel=_quality(record))
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=6)
    axes.grid(axis="x")


def _curve_metric(record: Record) -> str | None:
    """The validation score that all networks share."""
    runs = [run for system in record["systems"] for run in system["runs"] if run.get("curve")]
    shared = [set().union(*run["curve"]) for run in runs if run["parameters"]]
    return next(
        (name for name in (*record["metrics"], "loss") if shared and all(name in one for one in shared)), None
    )


def _curves(record: Record, metric: str, axes: Any) -> None:
    curves = [
        (index, [(point["seconds"], point[metric]) for point in run.get("curve", ()) if metric in point])
        for index, system in enumerate(record["systems"])
        for run in system["runs"]
    ]
    longest = max(seconds for _, points in curves for seconds, _ in points)
    size, unit = (1, "seconds") if longest < 180 else (60, "minutes") if longest < 10_800 else (3600, "hours")
    lines = {}
    for index, points in curves:
        if points:
            times, values = [seconds / size for seconds, _ in points], [value for _, value in points]
            look = {"markersize": 6.5, "linestyle": ""} if len(points) == 1 else {"markersize": 3.5}
            look["markevery"] = 1 + len(points) // 20
            (lines[index],) = axes.plot(times, values, linewidth=1.4, **look, **_style(index))
    axes.set(xlim=(0, 1.04 * longest / size or 1), xlabel=f"{unit} of training")
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    axes.set_ylabel(f"validation {metric_name(metric)}")
    axes.grid(axis="y")
    _legend(record, axes, lines)


def _legend(record: Record, axes: Any, lines: dict[int, Any], drop: float = 36) -> None:
    """Put the legend `drop` points below the axes, where its marks cannot be taken for data."""
    names = [_shortened(record["systems"][index]["name"], 16) for index in lines]
    look = {"frameon": False, "fontsize": 8.5, "handlelength": 1.3, "handletextpad": 0.5}
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": drop / look["fontsize"]}
    axes.legend(list(lines.values()), names, ncols=3, **below, **look)


def _against(record: Record, fact: str, size: float, label: str, axes: Any) -> None:
    points = []
    for index, system in enumerate(record["systems"]):
        if system[fact]:
            across, own = system[fact] / size, system["scores"][record["metric"]]
            axes.vlines(across, own["low"], own["high"], colour(index), linewidth=2, alpha=0.35)
            axes.plot(across, own["value"], markersize=6.5, **_style(index))
            points.append((across, own["value"], _shortened(system["name"]), colour(index)))
    least, most = min(point[0] for point in points), max(point[0] for point in points)
    if most > 10 * least:
        axes.set_xscale("log")
        if most < 100 * least:
            axes.xaxis.get_major_locator().set_params(subs=(1, 2, 5))
        axes.margins(0.15, 0.1)
    else:
        axes.set_xlim(0, 1.2 * most)
        axes.margins(y=0.1)
        axes.locator_params(axis="x", nbins=6)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,g}")
    axes.set(xlabel=label, ylabel=_quality(record))
    axes.grid()
    _label_points(axes, points)


def _overlap(one: _Box, other: _Box) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    return max(0, width) * max(0, min(one[3], other[3]) - max(one[1], other[1]))


def _label_points(axes: Any, points: Sequence[tuple[float, float, str, str]]) -> None:
    """Write each name where it covers the least. A point is its two values, its name and its colour."""
    axes.autoscale_view()
    places = (axes.transScale + axes.transLimits).transform([point[:2] for point in points]) * _AREA
    taken: list[_Box] = [(x - 5, y - 5, x + 5, y + 5) for x, y in places]
    for (x, y), (across, up, name, colour) in zip(places, points, strict=True):
        width, choices = _LETTER * len(name), []
        for rise in (0, 8, -8, 16, -16, 26, -26, 36, -36):
            for side in (1, -1):
                left = x + _GAP if side > 0 else x - _GAP - width
                box = (left, y + rise - _LINE / 2, left + width, y + rise + _LINE / 2)
                covered = sum(_overlap(box, other) for other in taken)
                outside = width * _LINE - _overlap(box, (0, 0, *_AREA))
                choices.append((round(3 * (covered + outside)) + abs(rise), -side, rise, box))
        _, leftward, rise, box = min(choices)
        taken.append(box)
        line = {"arrowstyle": "-", "color": colour, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 4}
        axes.annotate(
            name,
            (across, up),
            (-leftward * _GAP, rise),
            textcoords="offset points",
            ha="right" if leftward > 0 else "left",
            va="center",
            fontsize=8.5,
            arrowprops=line | {"relpos": (float(leftward > 0), 0.5)} if abs(rise) > 8 else None,
        )


def _by_length(record: Record, axes: Any) -> None:
    groups, lines = record["by_length"]["groups"], {}
    for index, system in enumerate(record["systems"]):
        values = [group["scores"][system["name"]] for group in groups]
        (lines[index],) = axes.plot(values, markersize=4.5, linewidth=1.4, **_style(index))
    ranges = length_ranges(record)
    tilt = {"rotation": 30, "ha": "right"} if max(map(len, ranges)) * len(ranges) > 32 else {}
    axes.set_xticks(range(len(groups)), ranges, fontsize=8, **tilt)
    axes.set(
        xlabel=f"{record['by_length']['unit']} in the {record['by_length']['of']}", ylabel=_quality(record)
    )
    axes.grid(axis="y")
    _legend(record, axes, lines, 54 if tilt else 36)
