"""Dense captioning as the trainer sees it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.batching import Indices, Sequences, training_batches
from seqsmith.data.formats.events import Event
from seqsmith.generation.outputs import greedy_outputs
from seqsmith.generation.search import Reader
from seqsmith.metrics.events import event_scores
from seqsmith.networks.masked_transformer import MaskedTransformer
from seqsmith.tasks.captioning.dense.detection import best_threshold, detect, sure_enough
from seqsmith.tasks.captioning.dense.examples import AnnotatedVideos
from seqsmith.tasks.captioning.dense.footage import VideoFeatures, Window, frame_batch, windows_of
from seqsmith.tasks.captioning.dense.losses import Losses, Targets, joint_losses
from seqsmith.tasks.captioning.dense.narration import as_sources
from seqsmith.tasks.captioning.dense.settings import DenseCaptionSettings
from seqsmith.text.tokenizer import Tokenizer
from seqsmith.training.objective import Validation


class Scene(NamedTuple):
    """A window, with the events that one annotation has in it."""

    window: Window
    bounds: NDArray[np.float32]  # [events, 2], in frames
    captions: Indices


@dataclass(frozen=True)
class Split:
    videos: AnnotatedVideos
    footage: list[VideoFeatures]
    scenes: list[Scene]
    captions: Sequences

    @classmethod
    def of(
        cls,
        videos: AnnotatedVideos,
        footage: list[VideoFeatures],
        tokenizer: Tokenizer,
        settings: DenseCaptionSettings,
    ) -> Self:
        """An event belongs to each window that holds half of it, or that it half fills."""
        scenes: list[Scene] = []
        first = too_long = 0
        for video, own in zip(videos.videos, footage, strict=True):
            for events in filter(None, video.annotations):
                whole = np.array([event[:2] for event in events], np.float32) / np.float32(own.seconds_apart)
                too_long += int((np.diff(whole.clip(max=len(own.features))) > settings.video.window).sum())
                for window in windows_of(own, settings.video.window):
                    bounds = (whole - window.start).clip(0, window.frames)
                    needed = np.minimum(whole[:, 1] - whole[:, 0], window.frames) / 2
                    if len(held := np.flatnonzero(bounds[:, 1] - bounds[:, 0] >= np.maximum(needed, 1e-3))):
                        scenes.append(Scene(window, bounds[held], first + held))
                first += len(events)
        if not scenes:
            raise InputError(
                "every event lies after the end of its video. Give times in seconds.", videos.origin
            )
        if unused := first - len(np.unique(np.concatenate([scene.captions for scene in scenes]))):
            logger.warning(
                "%s: left out %s events that lie mostly after the end of their video.",
                videos.origin,
                f"{unused:,}",
            )
        if too_long:
            cause = (
                f"{too_long:,} events are longer than the {settings.video.window:,} frames of video.window"
            )
            logger.warning("%s: %s, so they are cut into parts.", videos.origin, cause)
        captions, most = (
            tokenizer.encode([event.sentence for event in videos.events()])[0],
            settings.model.max_length,
        )
        if cut := np.count_nonzero(captions.lengths > most):
            logger.warning(
                "%s: %s sentences are cut to %s tokens (model.max_length).",
                videos.origin,
                f"{cut:,}",
                f"{most:,}",
            )
        return cls(videos, footage, scenes, captions.take(np.arange(first), most))

    def sizes(self) -> Indices:
        """What each scene costs: the mean of its caption tokens and of the frames that the encoder reads."""
        return np.array(
            [
                (self.captions.lengths[own].sum() + window.frames * (1 + len(own))) // 2
                for window, _, own in self.scenes
            ]
        )


@dataclass(frozen=True)
class DenseObjective:
    network: MaskedTransformer
    settings: DenseCaptionSettings
    tokenizer: Tokenizer
    train: Split
    valid: Split
    unit: str = "events"

    @property
    def validation_cost(self) -> float:
        return float(len(self.valid.captions))

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        training = self.settings.training
        return training_batches(self.train.sizes(), training.batch_tokens, training.sort_pool, random)

    def _losses(self, split: Split, batch: Indices, smoothing: float) -> tuple[Losses, int]:
        scenes, device = [split.scenes[at] for at in batch], self.network.prior.device
        owners = np.repeat(np.arange(len(scenes)), [len(scene.captions) for scene in scenes])
        targets = Targets(
            torch.from_numpy(owners).to(device),
            torch.from_numpy(np.concatenate([scene.bounds for scene in scenes])).to(device),
            self.network.batch_of(split.captions, np.concatenate([scene.captions for scene in scenes])),
        )
        videos = frame_batch([scene.window for scene in scenes], device)
        return joint_losses(self.network, videos, targets, self.settings.loss.mask_gradient, smoothing), len(
            owners
        )

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        losses, events = self._losses(self.train, batch, self.settings.training.label_smoothing)
        return losses.weighted(self.settings.loss) * events, events

    @torch.inference_mode()
    def validate(self) -> Validation:
        """It also sets the network's threshold, which is saved with the weights."""
        valid, settings = self.valid, self.settings
        batches = training_batches(
            valid.sizes(), 2 * settings.training.batch_tokens, 10, np.random.default_rng(0)
        )
        parts = [self._losses(valid, batch, 0.0) for batch in batches]
        loss = sum(float(own.weighted(settings.loss)) * count for own, count in parts) / sum(
            count for _, count in parts
        )
        if not math.isfinite(loss):
            return Validation({"loss": loss}, -loss, loss)
        found = detect(self.network, valid.footage, settings.video.overlap)
        threshold = best_threshold(
            found, [next(own for own in one.annotations if own) for one in valid.videos.videos]
        )
        self.network.threshold.fill_(threshold)
        kept = [sure_enough(own, threshold) for own in found]
        names = [video.name for video in valid.videos.videos]
        encoding, pairs = as_sources(
            self.network, self.tokenizer, settings.model.max_length, dict(enumerate(names, 1)), kept
        )
        sentences = iter(
            greedy_outputs(Reader(self.network, encoding.vectors), encoding, pairs, settings.search)
        )
        predicted = {
            name: [Event(one.start, one.end, next(sentences)) for one in own]
            for name, own in zip(names, kept, strict=True)
        }
        scores = event_scores(predicted, valid.videos.references())
        shown = {name: scores[name] for name in ("precision", "recall", "cider", "soda_c")}
        return Validation({"loss": loss, **shown}, scores["soda_c"], loss)
