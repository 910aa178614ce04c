"""The complete settings of a model that answers questions."""

from typing import Literal

from pydantic import Field

from seqsmith.networks.memory_settings import MemoryNetworkSettings
from seqsmith.tasks.method import NeuralSettings


class AnsweringSettings(NeuralSettings):
    arch: Literal["memn2n"] = Field("memn2n", description="The architecture.")
    model: MemoryNetworkSettings = MemoryNetworkSettings()
