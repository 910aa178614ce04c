"""The settings of a memory network, apart from it so that they import without PyTorch."""

from typing import Literal

from pydantic import Field

from seqsmith.core.settings import PathText, Settings


class MemoryNetworkSettings(Settings):
    width: int = Field(50, ge=1, description="Width of the embeddings.")
    vectors: PathText | None = Field(
        None, description="Pretrained word vectors that the embeddings start from."
    )
    hops: int = Field(3, ge=1, le=1000, description="Times that the story is read.")
    tying: Literal["adjacent", "layer-wise"] = Field(
        "adjacent", description="Each hop's output embedding is the next one's input, or all hops share both."
    )
    memory: int = Field(
        50, ge=1, description="Ages of sentences that are told apart. It grows to fit stories of up to 128."
    )
    forget: bool = Field(
        True, description="Read only the newest `memory` sentences. Off unless you set that."
    )
    share_oldest: bool = Field(
        False, description="Sentences beyond `memory` start with the weight of one. On for new models."
    )
    position_encoding: bool = Field(
        True, description="Weigh words by position; else a sentence is a bag of words."
    )
    temporal_encoding: bool = Field(True, description="Add a learned vector for each sentence's age.")
    time_gaps: float = Field(
        0.1, ge=0, le=1, description="Empty memories put in during training, per sentence."
    )
    linear_start: float = Field(
        0.15, ge=0, le=0.5, description="First share of training, in which the hops have no softmax."
    )
