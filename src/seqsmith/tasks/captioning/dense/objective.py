"""Annotated videos as batches of windows, and the validation of a dense captioner."""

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
from seqsmith.data.dataset import Dataset, check_loss
from seqsmith.generation.outputs import greedy_outputs
from seqsmith.generation.search import EnsembleMember
from seqsmith.metrics.events import event_measures
from seqsmith.tasks.captioning.dense.detection import best_threshold, detect, sure_enough
from seqsmith.tasks.captioning.dense.losses import Losses, Targets, joint_losses
from seqsmith.tasks.captioning.dense.predictor import DensePredictor
from seqsmith.tasks.captioning.dense.windows import VideoFeatures, Window, frame_batch, windows_of
from seqsmith.tasks.captioning.schema import all_events
from seqsmith.tasks.captioning.settings import DenseCaptionSettings
from seqsmith.text.tokenizer import Tokenizer
from seqsmith.training.objective import Validation


class Clip(NamedTuple):
    """A window, with the events that one annotation has in it."""

    window: Window
    bounds: NDArray[np.float32]  # [events, 2], in frames
    captions: Indices


@dataclass(frozen=True)
class EncodedVideos:
    """The training or the validation data."""

    data: Dataset
    videos: list[VideoFeatures]
    clips: list[Clip]
    captions: Sequences

    @classmethod
    def of(
        cls, data: Dataset, videos: list[VideoFeatures], tokenizer: Tokenizer, settings: DenseCaptionSettings
    ) -> Self:
        """An event belongs to each window that holds half of it, or that it half fills."""
        clips: list[Clip] = []
        count = too_long = 0  # events
        for annotations, video in zip(data["annotations"], videos, strict=True):
            for events in filter(None, annotations):
                whole = np.array([event[:2] for event in events], np.float32) / np.float32(
                    video.seconds_apart
                )
                too_long += int((np.diff(whole.clip(max=len(video.features))) > settings.video.window).sum())
                for window in windows_of(video, settings.video.window):
                    bounds = (whole - window.start).clip(0, window.frames)
                    needed = np.minimum(whole[:, 1] - whole[:, 0], window.frames) / 2
                    if len(held := np.flatnonzero(bounds[:, 1] - bounds[:, 0] >= np.maximum(needed, 1e-3))):
                        clips.append(Clip(window, bounds[held], count + held))
                count += len(events)
        if not clips:
            raise InputError(
                "every event lies after the end of its video. Give times in seconds.", data.origin
            )
        if unused := count - len(np.unique(np.concatenate([clip.captions for clip in clips]))):
            cause = "an event lies mostly after the end of its video"
            check_loss(unused, count, cause, "Give times in seconds.", data.origin)
            cause = "that lie mostly after the end of their video"
            logger.warning("%s: left out %s events %s.", data.origin, f"{unused:,}", cause)
        if too_long:
            cause = (
                f"{too_long:,} events are longer than the {settings.video.window:,} frames of video.window"
            )
            logger.warning("%s: %s, so they are cut into parts.", data.origin, cause)
        captions, _ = tokenizer.encode([event.sentence for event in all_events(data)])
        most = settings.model.max_length
        if cut := np.count_nonzero(captions.lengths > most):
            cause = f"{cut:,} sentences are cut to {most:,} tokens"
            logger.warning("%s: %s (model.max_length).", data.origin, cause)
        return cls(data, videos, clips, captions.take(np.arange(count), most))

    def sizes(self) -> Indices:
        """What each clip costs: the mean of its caption tokens and of the frames that the encoder reads."""
        lengths = self.captions.lengths
        return np.array(
            [(lengths[own].sum() + window.frames * (1 + len(own))) // 2 for window, _, own in self.clips]
        )


class DenseObjective:
    """The joint loss, validated by the SODA_c of greedy sentences."""

    unit = "events"

    def __init__(self, predictor: DensePredictor, train: EncodedVideos, valid: EncodedVideos) -> None:
        self.network, self._settings, self._predictor = predictor.network, predictor.settings, predictor
        self._train, self._valid = train, valid

    @property
    def validation_cost(self) -> float:
        return float(len(self._valid.captions))

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        training = self._settings.training
        return training_batches(self._train.sizes(), training.batch_tokens, training.sort_pool, random)

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        losses, events = self._losses(self._train, batch, self._settings.training.label_smoothing)
        return losses.weighted(self._settings.loss) * events, events

    @torch.inference_mode()
    def validate(self) -> Validation:
        """It also sets the network's threshold, which is saved with the weights."""
        valid, settings, annotations = self._valid, self._settings, self._valid.data["annotations"]
        batches = training_batches(
            valid.sizes(), 2 * settings.training.batch_tokens, 10, np.random.default_rng(0)
        )
        parts = [self._losses(valid, batch, 0.0) for batch in batches]
        total = sum(float(losses.weighted(settings.loss)) * events for losses, events in parts)
        loss = total / sum(events for _, events in parts)
        if not math.isfinite(loss):
            return Validation({"loss": loss}, -loss, loss)
        found = detect(self.network, valid.videos, settings.video.overlap)
        threshold = best_threshold(found, [next(filter(None, own)) for own in annotations])
        self.network.threshold.fill_(threshold)
        kept = [sure_enough(own, threshold) for own in found]
        encoding, pairs = self._predictor.as_sources(valid.data, dict(enumerate(kept)))
        member = EnsembleMember(self.network, encoding)
        sentences = iter(greedy_outputs(member, encoding.vectors, pairs, settings.search))
        predicted = [[(one.start, one.end, next(sentences)) for one in own] for own in kept]
        measures = event_measures(predicted, annotations)
        scores = {name: measures[name].value for name in ("precision", "recall", "cider", "soda_c")}
        return Validation({"loss": loss, **scores}, scores["soda_c"], loss)

    def _losses(self, data: EncodedVideos, batch: Indices, smoothing: float) -> tuple[Losses, int]:
        """The losses of these clips, and the number of their events."""
        clips, device = [data.clips[at] for at in batch], self.network.prior.device
        owners = np.repeat(np.arange(len(clips)), [len(clip.captions) for clip in clips])
        targets = Targets(
            torch.from_numpy(owners).to(device),
            torch.from_numpy(np.concatenate([clip.bounds for clip in clips])).to(device),
            self.network.batch_of(data.captions, np.concatenate([clip.captions for clip in clips])),
        )
        frames = frame_batch([clip.window for clip in clips], device)
        losses = joint_losses(self.network, frames, targets, self._settings.loss.mask_gradient, smoothing)
        return losses, len(owners)
