"""The complete settings of a tagger or a segmenter."""

from typing import Literal

from pydantic import Field

from seqsmith.data.options import ReadOptions
from seqsmith.tasks.words.settings import WordModelSettings, WordTaskSettings


class TaggerSettings(WordModelSettings):
    head: Literal["crf", "softmax"] = Field(
        "crf", description="Whether neighbouring tags are scored together. Chosen: crf for spans."
    )


class TagSettings(WordTaskSettings):
    data: ReadOptions = ReadOptions()
    model: TaggerSettings = TaggerSettings()
