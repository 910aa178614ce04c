"""What an inspection finds, as plain lists and arrays. Each kind of view has one way of being drawn."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class View:
    kind: ClassVar[str]
    title: str
    note: str = ""  # how to read it; each further line is a conclusion

    @property
    def is_wide(self) -> bool:
        """Whether it needs the whole width of a page."""
        return self.kind in ("choices", "picture", "timeline")

    def data(self) -> dict[str, Any]:
        return {"kind": self.kind, **vars(self)}


Views = dict[str, View]


class Findings(NamedTuple):
    """What a model makes of one input."""

    input: str  # as a person reads it
    output: Any  # as `predict` gives it
    views: Views
    shown_output: str | None = None  # where `output` is not a text


@dataclass(frozen=True, kw_only=True)
class Table(View):
    kind = "table"
    header: list[str]
    rows: list[list[Any]]

    def text_columns(self) -> list[int]:
        """The positions of the columns that hold anything but numbers."""
        columns = enumerate(zip(*self.rows, strict=True))
        return [at for at, cells in columns if not all(isinstance(cell, int | float) for cell in cells)]


@dataclass(frozen=True, kw_only=True)
class Curves(View):
    kind = "curves"
    x_label: str
    y_label: str
    series: dict[str, tuple[list[float], list[float]]]
    logarithmic: bool = False
    ends: dict[str, str] = field(default_factory=dict)  # by series: why its line ends where it does


@dataclass(frozen=True, kw_only=True)
class Bars(View):
    kind = "bars"
    labels: list[str]
    values: list[float]
    unit: str = "probability"


@dataclass(frozen=True, kw_only=True)
class Choices(View):
    """What was chosen at each place of a sequence, and the likeliest other choices there."""

    kind = "choices"
    tokens: list[str]
    probabilities: list[float]
    alternatives: list[list[tuple[str, float]]]
    words: list[str] | None = None  # what each token labels, if the tokens are tags


@dataclass(frozen=True, kw_only=True)
class Matrix(View):
    kind = "matrix"
    rows: list[str]
    columns: list[str]
    row_label: str
    column_label: str
    weights: NDArray[np.float32]  # [layers, heads, rows, columns], from 0 to 1
    marks: list[tuple[int, int]] = field(default_factory=list)  # (row, column)

    @property
    def has_panels(self) -> bool:
        """Whether there are several layers or heads."""
        return self.weights.shape[:2] != (1, 1)

    @property
    def is_wide(self) -> bool:
        return len(self.columns) > 16 or self.has_panels

    def averaged(self) -> Self:
        """The mean over layers and heads."""
        return replace(self, weights=self.weights.mean((0, 1), keepdims=True))


@dataclass(frozen=True, kw_only=True)
class PictureAttention(View):
    kind = "picture"
    pixels: NDArray[np.uint8]  # [height, width, 3]
    tokens: list[str]
    weights: NDArray[np.float32]  # [tokens, rows, columns] of the grid that covers the picture


@dataclass(frozen=True, kw_only=True)
class Timeline(View):
    kind = "timeline"
    duration: float  # in seconds, as are the starts and ends
    starts: list[float]
    ends: list[float]
    sentences: list[str]
    confidences: list[float]
