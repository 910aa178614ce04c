"""Building a Masked Transformer to suit some videos. `[decoder]` shapes its video encoder too."""

import math
from contextlib import suppress
from statistics import median

import numpy as np
import torch

from seqsmith.architectures.assembly import parse_stack
from seqsmith.architectures.transformer import TransformerSettings
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.dataset import Dataset, spaced_sample
from seqsmith.data.media.feature_cache import describe_cache
from seqsmith.data.media.videos import is_features, read_features
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.masked_transformer import MaskedTransformer
from seqsmith.tasks.captioning import sizing
from seqsmith.tasks.captioning.dense.objective import DenseObjective, EncodedVideos
from seqsmith.tasks.captioning.dense.predictor import DensePredictor
from seqsmith.tasks.captioning.dense.windows import VideoFeatures
from seqsmith.tasks.captioning.schema import all_events, check_unreadable, video_seconds
from seqsmith.tasks.captioning.settings import DenseCaptionSettings, VideoSettings
from seqsmith.tasks.neural import NeuralMethod
from seqsmith.text.tokenizer import ReadFile, Tokenizer
from seqsmith.training.fine_tuning import inherit_rows, keep_structure
from seqsmith.training.plan import Corpus
from seqsmith.training.sizing import describe_decoder, describe_training

_STRUCTURE = {"backbone", "video", "target", "model", "decoder"}
_DECODER = "transformer"
_MOST_VALIDATED = 200  # videos
_VIDEOS_BETWEEN_NOTICES = 200
_MEASURED_FILES = 20
_CPU_FRAMES_IN_AN_EVENT, _ACCELERATOR_FRAMES_IN_AN_EVENT = 8, 32  # in one of median length
_FEWEST_FRAMES = 32  # in a window


class DenseMethod(NeuralMethod):
    Settings = DenseCaptionSettings

    def check(self, request: SettingsTree, initial: DensePredictor | None) -> None:
        video = sizing.check(DenseCaptionSettings, _expand(request, initial)).video
        if min(video.anchors) > video.window:
            raise InputError("every one of video.anchors is longer than video.window. Add a shorter one.")

    def create(
        self, request: SettingsTree, train: Dataset, device: torch.device, initial: DensePredictor | None
    ) -> DensePredictor:
        if initial is None:
            request = _for_videos(_expand(request, None), train, device)
        else:
            measured = _measure_features(train) if _is_precomputed(train) and initial.backbone is None else {}
            request = _expand(merge({"video.seconds_apart": measured.get("seconds_apart")}, request), initial)
        given, backbone = DenseCaptionSettings.parse(request), initial.backbone if initial else None
        if initial is None and not _is_precomputed(train):
            backbone = Backbone.from_pretrained(given.backbone.name, given.backbone.size, grid=0)
        sentences = [event.sentence for event in all_events(train)]
        request, tokenizer, encoded = sizing.tokenize(
            request, sentences, initial.tokenizer if initial else None, train.origin
        )
        frames = [  # that the encoder reads for each annotation: once to propose, and once for each event
            min(given.video.window, seconds / given.video.seconds_apart) * (1 + len(events))
            for seconds, annotations in zip(video_seconds(train), train["annotations"], strict=True)
            for events in filter(None, annotations)
        ]
        corpus = Corpus(len(frames), (len(encoded.ids) + sum(frames)) / 2, len(tokenizer))
        settings = sizing.sized(
            DenseCaptionSettings, request, corpus, device, fine_tuning=initial is not None
        )
        predictor = _build(settings, tokenizer, backbone)
        predictor.network.set_prior(np.bincount(encoded.ids, minlength=len(tokenizer)))
        if initial is not None:
            inherit_rows(predictor.network, initial.network)
        return predictor

    def restore(self, settings: SettingsTree, read: ReadFile) -> DensePredictor:
        parsed = DenseCaptionSettings.parse(settings)
        backbone = None if parsed.video.features else Backbone.from_files(read)
        return _build(parsed, Tokenizer.from_files("target", read, parsed.target), backbone)

    def objective(self, predictor: DensePredictor, train: Dataset, valid: Dataset) -> DenseObjective:
        settings, network, backbone = predictor.settings, predictor.network, predictor.backbone
        if backbone is not None:
            backbone.to(network.prior.device)
        valid = spaced_sample(valid, _MOST_VALIDATED, "videos")
        training, validation = _encode(predictor, train, "train"), _encode(predictor, valid, "validate")
        seen = f"{backbone.name} at {backbone.size} pixels" if backbone else "precomputed features"
        for line in (
            f"Data:     {len(training.data):,} videos with {len(training.captions):,} events to train on, "
            f"{len(validation.data):,} to validate by soda_c",
            f"Frames:   {seen}, {settings.video.seconds_apart:g} s apart, "
            f"in windows of {settings.video.window:,}",
            *([describe_cache()] if backbone else []),
            f"Tokens:   {len(predictor.tokenizer):,} {settings.target.tokens}s",
            describe_decoder(settings.decoder, network),
            describe_training(settings.training, network, settings.decoder["dropout"], "tokens and frames"),
        ):
            logger.info("%s", line)
        return DenseObjective(predictor, training, validation)

    def prepare(self, predictor: DensePredictor) -> None:
        super().prepare(predictor)
        predictor.network.arrange_for_decoding()
        if predictor.backbone is not None:
            predictor.backbone.to(predictor.network.prior.device)


def _expand(request: SettingsTree, initial: DensePredictor | None) -> SettingsTree:
    """The request, with its decoder and the settings that follow from the model to fine-tune."""
    expanded = merge({"decoder.name": _DECODER}, request)
    if expanded["decoder"]["name"] != _DECODER:
        raise InputError("the Masked Transformer has no other decoder. Leave --decoder out.")
    if initial is None:
        return expanded
    structure = initial.settings.model_dump(mode="json", include=_STRUCTURE, exclude_none=True)
    adjustable = ("max_length", "overlap", "seconds_apart")
    return keep_structure(structure, request, expanded, ("dropout",), adjustable)


def _build(settings: DenseCaptionSettings, tokenizer: Tokenizer, backbone: Backbone | None) -> DensePredictor:
    stack, video = parse_stack("decoder", settings.decoder), settings.video
    features = backbone.width if backbone else video.features
    assert isinstance(stack, TransformerSettings) and features
    network = MaskedTransformer(
        stack, features, video.window, video.anchors, len(tokenizer), settings.model.tie_output
    )
    return DensePredictor(settings, tokenizer, backbone, network)


def _encode(predictor: DensePredictor, data: Dataset, purpose: str) -> EncodedVideos:
    """Videos that cannot be read are left out."""
    videos, errors = dict[int, VideoFeatures](), list[InputError]()
    for first in range(0, len(data), _VIDEOS_BETWEEN_NOTICES):
        if first:
            logger.info("Read %s of %s videos.", f"{first:,}", f"{len(data):,}")
        loaded, failed = predictor.load(data, range(first, min(first + _VIDEOS_BETWEEN_NOTICES, len(data))))
        videos |= loaded
        errors += failed.values()
    check_unreadable(errors, data, "video", purpose)
    return EncodedVideos.of(
        data.select(videos), list(videos.values()), predictor.tokenizer, predictor.settings
    )


def _is_precomputed(train: Dataset) -> bool:
    return is_features(train["video"][0])


def _for_videos(request: SettingsTree, train: Dataset, device: torch.device) -> SettingsTree:
    """The request, with frames close enough to tell events apart, and a window and anchors that hold them."""
    lengths = [event.end - event.start for event in all_events(train)]
    if _is_precomputed(train):
        if "backbone" in request and "features" not in request.get("video", {}):
            raise InputError("precomputed features need no backbone. Leave its settings out.", train.origin)
        chosen: SettingsTree = {"video": _measure_features(train)}
    else:
        frames = _CPU_FRAMES_IN_AN_EVENT if device.type == "cpu" else _ACCELERATOR_FRAMES_IN_AN_EVENT
        apart = max(0.125, 2.0 ** round(math.log2(median(lengths) / frames)))
        chosen = {"video.seconds_apart": apart, "backbone.size": sizing.backbone_defaults(device)["size"]}
    request = merge(chosen, request)
    video = DenseCaptionSettings.parse(request).video
    if video.features and not _is_precomputed(train):
        raise InputError("video.features is for precomputed features, and these are videos.", train.origin)
    usual = math.ceil(np.quantile(video_seconds(train), 0.99) / video.seconds_apart)
    window = request["video"].get("window", min(VideoSettings().window, max(_FEWEST_FRAMES, usual)))
    longest = max(1, min(window, 1.5 * max(lengths) / video.seconds_apart))
    anchors = [length for length in VideoSettings().anchors if length <= longest]
    return merge({"video": {"window": window, "anchors": anchors}}, request)


def _measure_features(train: Dataset) -> SettingsTree:
    """The usual width of precomputed features, and their spacing if the annotations give durations."""
    widths, spacings = [], []
    for row in range(0, len(train), math.ceil(len(train) / _MEASURED_FILES)):
        with suppress(InputError):  # it is reported when all are read
            frames, width = read_features(train["video"][row]).shape
            widths.append(width)
            if duration := train["duration"][row]:
                spacings.append(duration / frames)
    if not widths:
        read_features(train["video"][0])  # raises its error
    measured: SettingsTree = {"features": max(widths, key=widths.count)}
    return measured | ({"seconds_apart": round(median(spacings), 4)} if spacings else {})
