"""The settings of a model that reads whole words."""

from typing import Any

from pydantic import Field, field_validator

from seqsmith.core.settings import PathText, Settings
from seqsmith.tasks.method import NeuralSettings
from seqsmith.text.lexicon import Feature

LEXICON, LABELS = "lexicon.json", "labels.json"  # the files that it keeps beside them


class WordModelSettings(Settings):
    width: int = Field(128, ge=1, description="Width of the embeddings and of the encoder.")
    dropout: float = Field(0.3, ge=0, lt=1, description="Dropout rate.")
    features: tuple[Feature, ...] = Field(
        ("word", "shape", "prefix", "suffix"),
        min_length=1,
        description="What has an embedding; they are added.",
    )
    characters: bool = Field(True, description="Also read each word's spelling with a convolution.")
    word_dropout: float = Field(
        1.0, ge=0, description="A feature seen n times is hidden in training at the rate a / (a + n)."
    )
    vectors: PathText | None = Field(None, description="A text file of pretrained word vectors.")
    most_vectors: int = Field(
        50_000, ge=0, description="Vectors kept from the top of that file, besides the training words'."
    )

    @field_validator("features")
    @classmethod
    def _each_once(cls, value: tuple[Feature, ...]) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(value))


class WordTaskSettings(NeuralSettings):
    arch: str = Field("lstm", description="The architecture whose encoder fills in [encoder].")
    model: WordModelSettings = WordModelSettings()
    encoder: dict[str, Any] = Field(default_factory=dict, description="An encoder's name and settings.")
