"""The settings that every encoder and decoder has."""

from pydantic import Field

from seqsmith.core.settings import Settings


class StackSettings(Settings):
    width: int = Field(256, ge=1, description="Width of the input vectors.")
    layers: int = Field(2, ge=1, description="Number of layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Dropout rate.")
