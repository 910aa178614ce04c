"""The settings of a phrase-based model."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.settings import PathText, Settings, flatten, suggest
from seqsmith.statistical.alignment import AlignmentSettings
from seqsmith.statistical.ngram import NgramSettings
from seqsmith.statistical.phrase.decoder import SearchSettings
from seqsmith.statistical.phrase.features import FEATURES
from seqsmith.statistical.phrase.mert import TuningSettings
from seqsmith.statistical.phrase.table import LONGEST_PHRASE
from seqsmith.tasks.method import StatisticalSettings


class TextSettings(Settings):
    tokenize: bool | None = Field(
        default=None, description="Split punctuation from words. Default: unless the text is tokenised."
    )
    truecase: bool = Field(default=True, description="Give a sentence's first word its usual case.")


class SourceSettings(TextSettings):
    split_compounds: bool = Field(
        default=True, description="Split rare words that are made of commoner ones."
    )
    back_off: bool = Field(
        default=True, description="Read an unknown word as a known one of another case or ending."
    )


class TableSettings(Settings):
    unit: Literal["phrase", "word"] = Field(
        default="phrase", description="What is translated at once. A word may become several, or none."
    )
    max_length: int = Field(default=7, ge=1, le=LONGEST_PHRASE, description="Most words in a phrase.")
    keep: int = Field(default=50, ge=1, description="Translations stored for each source phrase.")
    smooth: bool = Field(
        default=True, description="Kneser-Ney phrase probabilities, not relative frequencies."
    )
    reordering: bool = Field(
        default=True, description="Score each phrase's orientation, beside the distance."
    )
    moses: PathText | None = Field(default=None, description="A Moses phrase table to use; none is learned.")
    moses_reordering: PathText | None = Field(
        default=None, description="Its reordering table, of the kind msd-bidirectional-fe."
    )


class FluencySettings(NgramSettings):
    classes: int | None = Field(
        default=None,
        ge=0,
        le=2000,
        description="Word classes of a second model; 0 for none. Default: by size.",
    )
    class_order: int = Field(default=7, ge=1, description="Classes in the longest n-gram of that model.")
    monolingual: PathText | None = Field(
        default=None, description="A file of more target text, a sentence a line, for a model of its own."
    )
    arpa: PathText | None = Field(default=None, description="An ARPA model of the target language to add.")


class PhraseSettings(StatisticalSettings):
    arch: Literal["phrase"] = Field(default="phrase", description="The architecture.")
    noisy_channel: bool = Field(
        default=False, description="Rank by P(F|E) P(E) alone, with no other feature and no tuning."
    )
    source: SourceSettings = SourceSettings()
    target: TextSettings = TextSettings()
    alignment: AlignmentSettings = AlignmentSettings()
    table: TableSettings = TableSettings()
    lm: FluencySettings = FluencySettings()
    search: SearchSettings = SearchSettings()
    tuning: TuningSettings = TuningSettings()
    weights: dict[str, float] = Field(
        default_factory=dict, description="Weights by feature name, from which tuning starts."
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str = "") -> Self:
        for key, _ in flatten(values):
            name = key.removeprefix("weights.")
            if name != key and name not in FEATURES:
                raise InputError(f"unknown setting '{key}'. {suggest(name, list(FEATURES))}")
        return super().parse(values, section)
