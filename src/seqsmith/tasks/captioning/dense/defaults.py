"""How a dense captioner reads its videos, wherever the request leaves that open."""

import math
from contextlib import suppress
from statistics import median

import numpy as np
import torch

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.media.videos import read_features
from seqsmith.tasks.captioning.backbones import suited_to
from seqsmith.tasks.captioning.dense.examples import AnnotatedVideos
from seqsmith.tasks.captioning.dense.settings import DenseCaptionSettings, VideoSettings

_MEASURED_FILES = 20
_FRAMES_IN_AN_EVENT = {"cpu": 8}  # a usual one
_ACCELERATOR_FRAMES_IN_AN_EVENT = 32
_FEWEST_FRAMES = 32


def for_videos(request: SettingsTree, train: AnnotatedVideos, device: torch.device) -> SettingsTree:
    """The request, with frames close enough to tell events apart, and a window and anchors that hold them."""
    lengths = [event.end - event.start for event in train.events()]
    if train.precomputed:
        if "backbone" in request and "features" not in request.get("video", {}):
            raise InputError("precomputed features need no backbone. Leave its settings out.", train.origin)
        chosen: SettingsTree = {"video": _of_features(train)}
    else:
        frames = _FRAMES_IN_AN_EVENT.get(device.type, _ACCELERATOR_FRAMES_IN_AN_EVENT)
        apart = max(0.125, 2.0 ** round(math.log2(median(lengths) / frames)))
        chosen = {"video.seconds_apart": apart, "backbone.size": suited_to(device)["size"]}
    request = merge(chosen, request)
    video = DenseCaptionSettings.parse(request).video
    if video.features and not train.precomputed:
        raise InputError("video.features is for precomputed features, and these are videos.", train.origin)
    usual = math.ceil(np.quantile([one.seconds for one in train.videos], 0.99) / video.seconds_apart)
    window = request["video"].get("window", min(VideoSettings().window, max(_FEWEST_FRAMES, usual)))
    anchors = [
        length
        for length in VideoSettings().anchors
        if length <= max(1, min(window, 1.5 * max(lengths) / video.seconds_apart))
    ]
    return merge({"video": {"window": window, "anchors": anchors}}, request)


def feature_spacing(train: AnnotatedVideos) -> float | None:
    """The usual seconds between precomputed frames, if the annotations give durations."""
    return _of_features(train).get("seconds_apart")


def _of_features(train: AnnotatedVideos) -> SettingsTree:
    shapes: list[tuple[float, int, int]] = []
    for video in train.videos[:: math.ceil(len(train) / _MEASURED_FILES)]:
        with suppress(InputError):  # it is reported when all are read
            frames, width = read_features(video.path).shape
            shapes.append((video.duration or 0.0, frames, width))
    if not shapes:
        read_features(train.videos[0].path)
    rates = [duration / frames for duration, frames, _ in shapes if duration]
    widths = [width for *_, width in shapes]
    return {"features": max(widths, key=widths.count)} | (
        {"seconds_apart": round(median(rates), 4)} if rates else {}
    )
