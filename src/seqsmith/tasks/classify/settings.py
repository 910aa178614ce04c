"""The complete settings of a classifier."""

from typing import Literal

from pydantic import Field

from seqsmith.core.settings import PoolingKind
from seqsmith.tasks.words import WordModelSettings, WordTaskSettings


class ClassifierSettings(WordModelSettings):
    pooling: PoolingKind = Field("max", description="How the encoder's vectors become one.")
    networks: int = Field(1, ge=1, le=64, description="Networks that train side by side and are averaged.")
    ngrams: bool = Field(True, description="Blend in a linear model of word and character n-grams.")
    ngram_cost: float = Field(0.5, gt=0, description="That model's C: higher fits the training texts closer.")
    class_weights: Literal["none", "balanced"] = Field(
        "none", description="balanced: rare classes weigh as much in training as common ones."
    )


class ClassifySettings(WordTaskSettings):
    metric: Literal["loss", "accuracy", "macro_f1"] = Field(
        "loss", description="The validation score by which the saved weights are chosen."
    )
    multiple_labels: bool | None = Field(
        None, description="Whether a text has any number of labels. Unset, it has if one does."
    )
    threshold: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="With several labels: the probability that one needs. Unset, validation data chooses it.",
    )
    model: ClassifierSettings = ClassifierSettings()
