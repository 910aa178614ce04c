"""The complete settings of a dense captioner."""

from typing import Literal

from pydantic import Field, PositiveInt

from seqsmith.core.settings import Settings
from seqsmith.networks.masked_transformer import ANCHOR_LENGTHS
from seqsmith.tasks.captioning.settings import BackboneSettings, DescribingSettings


class EventReadSettings(Settings):
    encoding: str | None = Field(None, description="Text encoding, such as cp1252 or shift_jis.")
    part: str | None = Field(None, description="The subset of a YouCook2 file to read, such as validation.")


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


class DenseCaptionSettings(DescribingSettings):
    arch: Literal["masked-transformer"] = Field("masked-transformer", description="The architecture.")
    data: EventReadSettings = EventReadSettings()
    backbone: BackboneSettings = BackboneSettings()
    video: VideoSettings = VideoSettings()
    loss: LossSettings = LossSettings()
