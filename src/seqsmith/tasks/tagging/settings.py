"""The complete settings of a tagger or a segmenter."""

from typing import Literal

from pydantic import Field

from seqsmith.tasks.words import WordModelSettings, WordTaskSettings


class TaggerSettings(WordModelSettings):
    head: Literal["crf", "softmax"] = Field(
        "crf", description="Whether neighbouring tags are scored together. Chosen: crf for spans."
    )


class TagSettings(WordTaskSettings):
    model: TaggerSettings = TaggerSettings()
