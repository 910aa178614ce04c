"""The `dense-caption` task."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from seqsmith.architectures.assembly import parse_stack
from seqsmith.architectures.transformer import TransformerSettings
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.dataset import spaced_sample
from seqsmith.data.media.feature_cache import describe_cache
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.masked_transformer import MaskedTransformer
from seqsmith.tasks.base import Task
from seqsmith.tasks.captioning import backbones, defaults
from seqsmith.tasks.captioning.dense.defaults import feature_spacing, for_videos
from seqsmith.tasks.captioning.dense.examples import AnnotatedVideos, read_training_videos
from seqsmith.tasks.captioning.dense.footage import VideoFeatures, load_footage
from seqsmith.tasks.captioning.dense.objective import DenseObjective, Split
from seqsmith.tasks.captioning.dense.predictor import DensePredictor
from seqsmith.tasks.captioning.dense.settings import DenseCaptionSettings
from seqsmith.tasks.captioning.inputs import warn_unreadable
from seqsmith.tasks.seq2seq.sizing import Corpus
from seqsmith.text.tokenizer import ReadFile, Tokenizer
from seqsmith.training.fine_tuning import inherit_rows, keep_structure
from seqsmith.training.sizing import describe_decoder, describe_training

_STRUCTURE = {"backbone", "video", "target", "model", "decoder"}
_MOST_VALIDATED = 200  # videos
_VIDEOS_BETWEEN_NOTICES = 200


def _expand(request: SettingsTree, initial: DenseCaptionSettings | None) -> SettingsTree:
    expanded = merge({"decoder.name": "transformer"}, request)
    if expanded["decoder"]["name"] != "transformer":
        raise InputError("the Masked Transformer has no other decoder. Leave --decoder out.")
    if initial is None:
        return expanded
    structure = initial.model_dump(mode="json", include=_STRUCTURE, exclude_none=True)
    return keep_structure(
        structure, request, expanded, ("dropout",), ("max_length", "overlap", "seconds_apart")
    )


class DenseCaption(Task):
    """The settings under `[decoder]` shape the video encoder too, layer for layer."""

    Settings = DenseCaptionSettings
    settings: DenseCaptionSettings
    network: MaskedTransformer

    def __init__(
        self, settings: DenseCaptionSettings, tokenizer: Tokenizer, backbone: Backbone | None
    ) -> None:
        self.settings, self.tokenizer, self.backbone = settings, tokenizer, backbone
        stack, video = parse_stack("decoder", settings.decoder), settings.video
        features = backbone.width if backbone else video.features
        assert isinstance(stack, TransformerSettings) and features
        self.network = MaskedTransformer(
            stack, features, video.window, video.anchors, len(tokenizer), settings.model.tie_output
        )

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        expanded = _expand(request, initial.settings if initial else None)
        video = defaults.sized(
            DenseCaptionSettings, expanded, defaults.IMAGINARY_CORPUS, torch.device("cpu"), False
        ).video
        if min(video.anchors) > video.window:
            raise InputError("every one of video.anchors is longer than video.window. Add a shorter one.")

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[AnnotatedVideos, AnnotatedVideos]:
        given = DenseCaptionSettings.parse(request)
        return read_training_videos(train, valid, given.data, given.seed)

    @classmethod
    def create(
        cls, request: SettingsTree, train: AnnotatedVideos, device: torch.device, initial: Self | None
    ) -> Self:
        if initial is None:
            request = for_videos(_expand(request, None), train, device)
        else:
            spacing = feature_spacing(train) if train.precomputed and initial.backbone is None else None
            request = _expand(merge({"video.seconds_apart": spacing}, request), initial.settings)
        given, backbone = DenseCaptionSettings.parse(request), initial.backbone if initial else None
        if initial is None and not train.precomputed:
            backbone = Backbone.from_pretrained(given.backbone.name, given.backbone.size, grid=0)
        sentences = [event.sentence for event in train.events()]
        tokenizer = defaults.caption_tokenizer(request, sentences, initial.tokenizer if initial else None)
        encoded, _ = tokenizer.encode(sentences)
        request = defaults.from_captions(request, tokenizer, encoded.lengths)
        frames = sum(
            min(given.video.window, video.seconds / given.video.seconds_apart) * (1 + len(events))
            for video in train.videos
            for events in filter(None, video.annotations)
        )
        scenes = sum(bool(events) for video in train.videos for events in video.annotations)
        corpus = Corpus(scenes, (len(encoded.ids) + frames) / 2, len(tokenizer))
        task = cls(
            defaults.sized(DenseCaptionSettings, request, corpus, device, initial is not None),
            tokenizer,
            backbone,
        )
        task.network.set_prior(np.bincount(encoded.ids, minlength=len(tokenizer)))
        if initial is not None:
            inherit_rows(task.network, initial.network)
        return task

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        parsed = DenseCaptionSettings.parse(settings)
        backbone = None if parsed.video.features else backbones.restore_backbone(read)
        return cls(parsed, Tokenizer.from_files("target", read, parsed.target), backbone)

    def files(self) -> dict[str, bytes]:
        return self.tokenizer.files("target") | (
            backbones.backbone_files(self.backbone) if self.backbone else {}
        )

    def objective(self, train: AnnotatedVideos, valid: AnnotatedVideos) -> DenseObjective:
        settings, video = self.settings, self.settings.video
        valid = spaced_sample(valid, _MOST_VALIDATED, "videos")
        training, checked = self._split(train, "train"), self._split(valid, "validate")
        seen = (
            f"{self.backbone.name} at {self.backbone.size} pixels"
            if self.backbone
            else "precomputed features"
        )
        for line in (
            f"Data:     {len(training.videos):,} videos with {len(training.captions):,} events to train on, "
            f"{len(checked.videos):,} to validate by soda_c",
            f"Frames:   {seen}, {video.seconds_apart:g} s apart, in windows of {video.window:,}",
            *([describe_cache()] if self.backbone else []),
            f"Tokens:   {len(self.tokenizer):,} {settings.target.tokens}s",
            describe_decoder(settings.decoder, self.network),
            describe_training(
                settings.training, self.network, settings.decoder["dropout"], "tokens and frames"
            ),
        ):
            logger.info("%s", line)
        return DenseObjective(self.network, settings, self.tokenizer, training, checked)

    def _split(self, annotated: AnnotatedVideos, purpose: str) -> Split:
        loaded: dict[int, VideoFeatures] = {}
        errors, backbone = [], self._placed_backbone()
        for index, video in enumerate(annotated.videos):
            if index and not index % _VIDEOS_BETWEEN_NOTICES:
                logger.info("Read %s of %s videos.", f"{index:,}", f"{len(annotated):,}")
            try:
                loaded[index] = load_footage(video.path, backbone, self.settings.video, video.duration)
            except InputError as error:
                errors.append(error)
        if not loaded:
            raise InputError(f"no video to {purpose} on can be used. {errors[0]}", annotated.origin)
        warn_unreadable(errors, "It is left out.")
        return Split.of(annotated.select(loaded), list(loaded.values()), self.tokenizer, self.settings)

    def _placed_backbone(self) -> Backbone | None:
        return None if self.backbone is None else self.backbone.to(self.network.prior.device)

    def prepare_for_use(self) -> None:
        super().prepare_for_use()
        self.network.arrange_for_decoding()

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> DensePredictor:
        if len(tasks) > 1:
            raise InputError("dense captioners cannot be combined, as each finds events of its own.")
        (task,) = tasks
        return DensePredictor(task.network, task._placed_backbone(), task.tokenizer, task.settings)
