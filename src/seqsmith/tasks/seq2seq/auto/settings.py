"""The settings of a combination, and how its members vote."""

from typing import Annotated, Literal

from pydantic import Field

from seqsmith.core.settings import Settings
from seqsmith.tasks.method import StatisticalSettings
from seqsmith.tasks.seq2seq.supplements import SupplementSettings
from seqsmith.tasks.seq2seq.text.settings import TextHandling

AUTO = "auto"


class AutoSettings(SupplementSettings, StatisticalSettings):
    """Each member's own settings are in its folder."""

    arch: Literal["auto"] = Field(default="auto", description="The architecture.")
    text: TextHandling = TextHandling()


class Vote(Settings):
    """What training found best. One phrase-based member without `consensus` translates as it would alone."""

    weights: dict[str, Annotated[float, Field(gt=0)]] = Field(min_length=1)  # by member
    consensus: bool = True
    exact: bool = False  # whether only whole outputs count, so that the likeliest wins and none is blended
    beta: float = Field(default=1.0, gt=0)  # of the consensus's F-scores: a higher one gives longer outputs
    # On validation data: of each member alone, and under AUTO of the result.
    scores: dict[str, dict[str, float]] = Field(default_factory=dict)
