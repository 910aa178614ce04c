"""The settings that every encoder and decoder has."""

from typing import Any, ClassVar

from pydantic import Field

from seqsmith.core.settings import Settings


class StackSettings(Settings):
    relative_depth: ClassVar[float] = 1.0  # layers to choose for each that a Transformer would get
    # A decoder's settings that concern its source, with the values that they take when there is none.
    without_source: ClassVar[dict[str, Any]] = {}

    width: int = Field(256, ge=1, description="Width of the input vectors.")
    layers: int = Field(2, ge=1, description="Number of layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Dropout rate.")
