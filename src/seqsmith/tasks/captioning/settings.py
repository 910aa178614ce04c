"""The complete settings of a captioner."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from seqsmith.core.settings import PathText, Settings
from seqsmith.data.options import ReadOptions
from seqsmith.generation import SearchSettings
from seqsmith.tasks.method import NeuralSettings
from seqsmith.text.tokenizer import TokenizerSettings


class BackboneSettings(Settings):
    name: PathText = Field(
        "facebook/dinov2-small", description="A pretrained vision model: its name on the hub, or a folder."
    )
    size: int = Field(224, ge=1, le=2048, description="Pictures are resized to this many pixels a side.")


class GridBackboneSettings(BackboneSettings):
    grid: int = Field(7, ge=0, description="Cells a side that the decoder attends to, besides the whole.")
    tune_after: float | None = Field(
        None, ge=0, description="Epochs after which the backbone is trained too. Unset, it never is."
    )
    rate: float = Field(0.003, gt=0, description="Multiplies the learning rate for the backbone.")


class CaptionModelSettings(Settings):
    width: int = Field(256, ge=1, description="Width of the network; inner widths follow it.")
    dropout: float = Field(0.1, ge=0, lt=1, description="Dropout rate.")
    tie_output: bool = Field(True, description="The output layer reuses the embeddings.")
    max_length: int = Field(
        256, ge=2, description="Most tokens in a caption. Longer ones are cut, with a warning."
    )


class DescribingSettings(NeuralSettings):
    """Of any model that writes about what it sees."""

    relative_speed: ClassVar[float] = 1.0  # in tokens, beside a seq2seq model of its width

    target: TokenizerSettings = TokenizerSettings()
    model: CaptionModelSettings = CaptionModelSettings()
    decoder: dict[str, Any] = Field(default_factory=dict, description="A decoder's name and settings.")
    search: SearchSettings = SearchSettings()


class CaptionSettings(DescribingSettings):
    relative_speed = 2.0  # it has no encoder stack

    arch: str = Field("transformer", description="The architecture whose decoder fills in [decoder].")
    metric: Literal["cider", "bleu_4", "rouge_l", "loss"] = Field(
        "cider",
        description="The validation score, of greedy captions, by which the saved weights are chosen.",
    )
    data: ReadOptions = ReadOptions()
    backbone: GridBackboneSettings = GridBackboneSettings()
