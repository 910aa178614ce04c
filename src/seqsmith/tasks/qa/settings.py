"""The complete settings of a model that answers questions."""

from typing import Literal

from pydantic import Field

from seqsmith.core.memory_settings import MemoryNetworkSettings
from seqsmith.core.settings import Settings
from seqsmith.tasks.method import NeuralSettings


class StoryReadSettings(Settings):
    encoding: str | None = Field(None, description="Text encoding, such as cp1252 or shift_jis.")


class AnsweringSettings(NeuralSettings):
    arch: Literal["memn2n"] = Field("memn2n", description="The architecture.")
    data: StoryReadSettings = StoryReadSettings()
    model: MemoryNetworkSettings = MemoryNetworkSettings()
