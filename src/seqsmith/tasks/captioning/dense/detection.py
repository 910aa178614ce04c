"""From a video to a list of events that hardly overlap, and from those to sources for the caption decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqsmith.data.batching import Indices
from seqsmith.generation.batches import in_batches, one_pass_batches
from seqsmith.metrics.events import Events, temporal_iou
from seqsmith.networks.masked_transformer import FrameBatch, MaskedTransformer, Proposals
from seqsmith.tasks.captioning.dense.windows import VideoFeatures, Window, frame_batch, windows_of

_MOST_PROPOSALS = 500  # of a window
_LEAST_CONFIDENCE = 0.02
_CUT_OFF_SHARE = 0.5  # of its confidence is left to a proposal that a window's edge may have cut short
_TUNED_AT = (0.5, 0.7, 0.9)


class Detection(NamedTuple):
    start: float  # seconds
    end: float
    confidence: float
    window: Window
    proposal: Proposals


def detect(
    network: MaskedTransformer, videos: Sequence[VideoFeatures], overlap: float, batch_size: int | None = None
) -> list[list[Detection]]:
    """For each video, the proposals that no better one suppresses, surest first."""
    by_video = [windows_of(video, network.window) for video in videos]
    windows = [window for own in by_video for window in own]

    def propose(batch: Indices) -> list[list[Detection]]:
        proposals, inside = network.propose(frame_batch([windows[at] for at in batch], network.prior.device))
        on_cpu = Proposals(*(part.cpu() for part in proposals))
        return [
            _in_window(windows[at], on_cpu, row, inside[row].cpu(), overlap) for row, at in enumerate(batch)
        ]

    lengths = np.array([window.frames for window in windows], np.int64)
    found = iter(in_batches([network], propose, one_pass_batches(lengths, batch_size)))
    joined = ([one for _ in own for one in next(found)] for own in by_video)
    return [
        [own[at] for at in suppress(np.array([one[:3] for one in own]).reshape(-1, 3), overlap)]
        for own in joined
    ]


def _in_window(
    window: Window, proposals: Proposals, row: int, inside: Tensor, overlap: float
) -> list[Detection]:
    own, video = Proposals(*(part[row][inside] for part in proposals)), window.video
    bounds = own.bounds.clamp(0, window.frames).numpy().astype(np.float64)
    confidence = (own.logits.sigmoid() * own.fits.sigmoid()).numpy().astype(np.float64)
    confidence[(bounds[:, 0] < 1) & (window.start > 0)] *= _CUT_OFF_SHARE
    confidence[(bounds[:, 1] > window.frames - 1) & (window.end < len(video.features))] *= _CUT_OFF_SHARE
    seconds = np.minimum((bounds + window.start) * video.seconds_apart, video.duration).round(3)
    usable = np.flatnonzero((seconds[:, 0] < seconds[:, 1]) & np.isfinite(confidence))
    best = usable[np.argsort(-confidence[usable], kind="stable")[:_MOST_PROPOSALS]]
    best = best[: max(1, np.count_nonzero(confidence[best] >= _LEAST_CONFIDENCE))]
    table = np.column_stack([seconds, confidence])
    return [
        Detection(
            table[at, 0].item(),
            table[at, 1].item(),
            table[at, 2].item(),
            window,
            Proposals(*(part[at] for part in own)),
        )
        for at in best[suppress(table[best], overlap)]
    ]


def suppress(table: np.ndarray, overlap: float) -> list[int]:
    """Which rows of (start, end, confidence) no surer kept row overlaps by more than a tIoU, surest first."""
    left, kept = np.argsort(-table[:, 2], kind="stable"), []
    while len(left):
        kept.append(int(left[0]))
        (start, end), others = table[left[0], :2], table[left[1:]]
        shared = np.minimum(end, others[:, 1]) - np.maximum(start, others[:, 0])
        left = left[1:][shared <= overlap * (np.maximum(end, others[:, 1]) - np.minimum(start, others[:, 0]))]
    return kept


def sure_enough(detections: list[Detection], threshold: float) -> list[Detection]:
    """In order of time. The surest is always among them."""
    chosen = detections[:1] + [one for one in detections[1:] if one.confidence >= threshold]
    return sorted(chosen, key=lambda one: one[:2])


def best_threshold(found: Sequence[list[Detection]], events: Sequence[Events]) -> float:
    """The confidence above which the detections have the best F-score against the events."""
    confidences, gains = [], []
    for detections, own in zip(found, events, strict=True):
        overlaps = temporal_iou([(one.start, one.end, "") for one in detections], own)
        reached = np.maximum.accumulate(overlaps[:, :, None] >= np.array(_TUNED_AT)).mean(2).sum(1)
        gains += np.diff(reached, prepend=0).tolist()
        confidences += [one.confidence for one in detections]
    if not gains:
        return 0.5
    order = np.argsort(confidences, kind="stable")[::-1]
    f_scores = np.cumsum(np.array(gains)[order]) / (np.arange(1, len(order) + 1) + sum(map(len, events)))
    last = int(f_scores.argmax())
    # Halfway to the next. If all were right, a threshold at the least sure one would lose new events.
    return float(np.append(np.array(confidences)[order], 0)[last : last + 2].mean())


@dataclass(frozen=True)
class MaskedWindows:
    """Each detection's window under its mask: what the caption decoder's encoder reads."""

    network: MaskedTransformer
    detections: Sequence[Detection]

    @cached_property
    def lengths(self) -> Indices:
        return np.array([one.window.frames for one in self.detections], np.int64)

    def batch(self, indices: Indices, device: torch.device) -> FrameBatch:
        chosen = [self.detections[at] for at in indices]
        frames = frame_batch([one.window for one in chosen], device)
        parts = zip(*(one.proposal for one in chosen), strict=True)
        masks, _ = self.network.masker(Proposals(*(torch.stack(part).to(device) for part in parts)))
        return FrameBatch(frames.values, frames.layout, masks[frames.layout.owners, frames.layout.positions])
