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
from seqsmith.statistical.phrase.table import LONGEST_PHRASE
from seqsmith.statistical.phrase.tuning import TuningSettings
from seqsmith.tasks.method import StatisticalSettings
from seqsmith.tasks.seq2seq.supplements import SupplementSettings
from seqsmith.tasks.seq2seq.text.settings import TextHandling

MOST_ALIGNMENTS = 5


class TextSettings(Settings):
    tokenize: bool | None = Field(
        default=None, description="Split punctuation from words. Default: unless the text is tokenised."
    )
    truecase: bool = Field(default=True, description="Give a sentence's first word its usual case.")
    subwords: int = Field(
        default=0, ge=0, description="Distinct pieces that words are cut into; 0 keeps them whole."
    )


class SourceSettings(TextSettings):
    split_compounds: bool = Field(
        default=True, description="Split rare words that are made of commoner ones."
    )
    back_off: bool = Field(
        default=True, description="Read an unknown word as a known one of another case or ending."
    )
    stem: int = Field(
        default=0, ge=0, description="Read only this many letters of a word, in lower case; 0 reads it all."
    )
    copy_rare: bool | None = Field(
        default=None, description="A rare word may be copied although it has translations. Default: true."
    )


class TableSettings(Settings):
    unit: Literal["phrase", "word"] = Field(
        default="phrase", description="What is translated at once. A word may become several, or none."
    )
    max_length: int = Field(default=7, ge=1, le=LONGEST_PHRASE, description="Most words in a phrase.")
    alignments: int | None = Field(
        default=None,
        ge=1,
        le=MOST_ALIGNMENTS,
        description="Alignments, of words and of subwords, from which phrases are taken. Default: by size.",
    )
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
    monolingual: PathText | None = Field(default=None, description="Another name for monolingual.")
    arpa: PathText | None = Field(default=None, description="An ARPA model of the target language to add.")


class PhraseSettings(SupplementSettings, StatisticalSettings):
    arch: Literal["phrase"] = Field(default="phrase", description="The architecture.")
    noisy_channel: bool = Field(
        default=False, description="Rank by P(F|E) P(E) alone, with no other feature and no tuning."
    )
    source: SourceSettings = SourceSettings()
    target: TextSettings = TextSettings()
    text: TextHandling = TextHandling()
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
