"""Videos as rows of features, and the windows in which a long one is read."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.data.media.videos import is_features, read_features
from seqsmith.kernels.packed import Layout
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.masked_transformer import FrameBatch
from seqsmith.tasks.captioning.features import video_features
from seqsmith.tasks.captioning.schema import VideoInMemory
from seqsmith.tasks.captioning.settings import VideoSettings

Rows = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class VideoFeatures:
    features: Rows  # [frames, width]
    seconds_apart: float
    duration: float


class Window(NamedTuple):
    video: VideoFeatures
    start: int
    end: int

    @property
    def frames(self) -> int:
        return self.end - self.start


def load_video(
    source: Path | VideoInMemory,
    backbone: Backbone | None,
    settings: VideoSettings,
    duration: float | None = None,
) -> VideoFeatures:
    """Precomputed features are spread over the `duration`, if the annotation gives one."""
    place, content = source if isinstance(source, VideoInMemory) else (source, source)
    if isinstance(content, np.ndarray) or (isinstance(content, Path) and is_features(content)):
        features = content if isinstance(content, np.ndarray) else read_features(content)
        width = backbone.width if backbone else settings.features
        if features.shape[1] != width:
            raise InputError(
                f"its features have width {features.shape[1]:,}, and the model reads {width:,}.", place
            )
        duration = duration or len(features) * settings.seconds_apart
        return VideoFeatures(features, duration / len(features), duration)
    if backbone is None:
        raise InputError(
            "the model was trained on precomputed features, so give it a .npy file of them.", place
        )
    if isinstance(content, Path):
        features, duration = video_features(backbone, content, settings.seconds_apart)
        return VideoFeatures(features, settings.seconds_apart, duration)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "video")).write_bytes(content)
        try:
            features, duration = video_features(backbone, file, settings.seconds_apart, store=False)
        except InputError as error:
            raise InputError(error.cause, place) from None
    return VideoFeatures(features, settings.seconds_apart, duration)


def windows_of(video: VideoFeatures, most: int) -> list[Window]:
    """They overlap by at least half, so any event of up to half a window lies whole in one of them."""
    frames = len(video.features)
    if frames <= most:
        return [Window(video, 0, frames)]
    starts = np.linspace(0, frames - most, -(-(frames - most) // (most // 2)) + 1).round().astype(int)
    return [Window(video, start, start + most) for start in starts.tolist()]


def frame_batch(windows: Sequence[Window], device: torch.device) -> FrameBatch:
    values = np.concatenate([video.features[start:end] for video, start, end in windows])
    return FrameBatch(torch.from_numpy(values).to(device), Layout([one.frames for one in windows], device))
