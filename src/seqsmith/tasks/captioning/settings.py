"""The complete settings of the captioners of pictures and of videos."""

from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from seqsmith.core.settings import PathText, Settings
from seqsmith.generation import SearchSettings
from seqsmith.tasks.method import NeuralSettings
from seqsmith.text.tokenizer import TokenizerSettings

ANCHOR_LENGTHS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 29, 41, 57, 71, 111, 161, 211, 251)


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


class CaptionerSettings(NeuralSettings):
    """What the captioners of pictures and of videos share."""

    relative_speed: ClassVar[float] = 1.0  # tokens a second, relative to a seq2seq model of its width

    target: TokenizerSettings = TokenizerSettings()
    model: CaptionModelSettings = CaptionModelSettings()
    decoder: dict[str, Any] = Field(default_factory=dict, description="A decoder's name and settings.")
    search: SearchSettings = SearchSettings()


class CaptionSettings(CaptionerSettings):
    relative_speed = 2.0  # it has no encoder stack

    arch: str = Field("transformer", description="The architecture whose decoder fills in [decoder].")
    metric: Literal["cider", "bleu_4", "rouge_l", "loss"] = Field(
        "cider",
        description="The validation score, of greedy captions, by which the saved weights are chosen.",
    )
    backbone: GridBackboneSettings = GridBackboneSettings()


class VideoSettings(Settings):
    seconds_apart: float = Field(0.5, gt=0, description="Time between the frames that are looked at.")
    window: int = Field(
        480, ge=2, le=8192, description="Most frames read at once. Longer videos are read in parts."
    )
    anchors: tuple[PositiveInt, ...] = Field(
        ANCHOR_LENGTHS, min_length=1, description="Lengths of the anchors, in frames."
    )
    features: int | None = Field(
        None, ge=1, description="Width of precomputed features, as found in the data."
    )
    overlap: float = Field(
        0.25,
        gt=0,
        le=1,
        description="A proposal is dropped if a better one overlaps it by more than this tIoU.",
    )


class LossSettings(Settings):
    offsets: float = Field(10.0, ge=0, description="Weight of the offsets' loss; the scores' is 1.")
    mask: float = Field(1.0, ge=0, description="Weight of the loss that keeps the mask near its proposal.")
    caption: float = Field(1.0, ge=0, description="Weight of the captions' loss.")
    mask_gradient: bool = Field(
        True, description="The captions' loss reaches the proposals through the mask."
    )


class DenseCaptionSettings(CaptionerSettings):
    arch: Literal["masked-transformer"] = Field("masked-transformer", description="The architecture.")
    backbone: BackboneSettings = BackboneSettings()
    video: VideoSettings = VideoSettings()
    loss: LossSettings = LossSettings()
