"""Names beside the points of a figure, each where it covers the least."""

from collections.abc import Sequence
from typing import Any

_Box = tuple[float, float, float, float]  # left, bottom, right, top, in printer's points
_AREA, _LETTER, _LINE, _GAP = (295, 190), 5.1, 10, 6  # the axes are not laid out yet: about their size


def shortened(name: str, most: int = 22) -> str:
    """Names tend to differ at their ends. The tables have them whole."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


def _overlap(one: _Box, other: _Box) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    return max(0, width) * max(0, min(one[3], other[3]) - max(one[1], other[1]))


def label_points(axes: Any, points: Sequence[tuple[float, float, str, str]]) -> None:
    """Each point is its two values, its name and its colour."""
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
