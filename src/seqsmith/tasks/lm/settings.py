"""The complete settings of a language model."""

from itertools import pairwise
from typing import Any, Literal

from pydantic import Field, field_validator

from seqsmith.core.settings import PathText, Settings
from seqsmith.tasks.method import NeuralSettings
from seqsmith.text.tokenizer import TokenizerSettings


class TextSettings(TokenizerSettings):
    tokens: Literal["subword", "word", "character", "byte"] = Field("subword", description="What a token is.")
    like: PathText | None = Field(
        None, description="A seq2seq or lm model whose tokens to use, for fusion or an ensemble with it."
    )

    @property
    def outer_spaces(self) -> bool:
        return self.tokens in ("character", "byte")  # indentation is part of the text


class SequenceModelSettings(Settings):
    width: int = Field(256, ge=1, description="Width of the embeddings and of the decoder.")
    dropout: float = Field(0.1, ge=0, lt=1, description="Dropout rate.")
    window: int = Field(
        256,
        ge=2,
        description="Most tokens that training reads in one piece. Only a recurrent model remembers more.",
    )


class TextModelSettings(SequenceModelSettings):
    tie_output: bool = Field(True, description="The output layer reuses the embeddings.")
    word_dropout: float = Field(0.0, ge=0, lt=1, description="Share of the vocabulary hidden in each batch.")
    tiers: tuple[int, ...] = Field(
        (), description="Frequency ranks at which the softmax is cut into tiers; [] for one softmax."
    )
    vectors: PathText | None = Field(
        None, description="Pretrained word vectors that the embeddings start from."
    )

    @field_validator("tiers")
    @classmethod
    def _ascending(cls, value: tuple[int, ...]) -> tuple[int, ...]:
        if any(low >= high for low, high in pairwise((0, *value))):
            raise ValueError("the ranks must be positive and ascending")
        return value


class SequenceSettings(NeuralSettings):
    arch: str = Field("transformer", description="The architecture whose decoder fills in [decoder].")
    model: SequenceModelSettings = SequenceModelSettings()
    decoder: dict[str, Any] = Field(default_factory=dict, description="A decoder's name and settings.")


class TextModellingSettings(SequenceSettings):
    mode: Literal["sentence", "stream"] = Field(
        "sentence", description="sentence: each line stands alone. stream: each line follows the one before."
    )
    text: TextSettings = TextSettings()
    model: TextModelSettings = TextModelSettings()


class FrameModellingSettings(SequenceSettings):
    channels: int | None = Field(None, ge=1, description="Values in a frame, as found in the data.")
