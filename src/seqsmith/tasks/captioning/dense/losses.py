"""The joint loss of the Masked Transformer: proposal scores, offsets, the mask and the captions."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.networks.masked_transformer import (
    FrameBatch,
    MaskedTransformer,
    Proposals,
    masked,
    offsets_to,
    overlap,
)
from seqsmith.networks.tokens import Tokens
from seqsmith.tasks.captioning.settings import LossSettings

_POSITIVE, _NEGATIVE = 0.7, 0.3  # the tIoU of an anchor with an event


class Targets(NamedTuple):
    """The events of a batch of windows."""

    owners: Tensor  # [events]: the window of each
    bounds: Tensor  # [events, 2], in frames
    captions: Tokens


class Losses(NamedTuple):
    """Each is a mean over its own things."""

    scores: Tensor
    offsets: Tensor
    mask: Tensor
    caption: Tensor

    def weighted(self, weights: LossSettings) -> Tensor:
        return (
            self.scores
            + weights.offsets * self.offsets
            + weights.mask * self.mask
            + weights.caption * self.caption
        )


def joint_losses(
    network: MaskedTransformer,
    videos: FrameBatch,
    targets: Targets,
    mask_gradient: bool,
    smoothing: float = 0.0,
) -> Losses:
    """An event is described through one of its anchors: any in training, and otherwise the closest."""
    proposals, inside = network.propose(videos)
    owners, events = targets.owners, targets.bounds[:, None]
    # [events, anchors]
    matches = overlap(proposals.anchors[owners], events) * inside[owners]
    positive = matches >= matches.amax(1, keepdim=True).clamp(min=1e-6, max=_POSITIVE)
    fits = overlap(proposals.bounds.detach()[owners], events)

    def best_over_events(values: Tensor) -> Tensor:
        rows = owners[:, None].expand_as(values)
        return values.new_zeros(inside.shape).scatter_reduce_(0, rows, values, "amax")

    is_event, nearness = best_over_events(positive.float()) > 0, best_over_events(matches)
    is_nothing = inside & ~is_event & (nearness < _NEGATIVE)
    wrong = functional.binary_cross_entropy_with_logits(proposals.logits, is_event.float(), reduction="none")
    # Anchors between the two thresholds teach the score nothing, so a second one learns how well each fits.
    misjudged = functional.binary_cross_entropy_with_logits(
        proposals.fits, best_over_events(fits), reduction="none"
    )
    scores = (
        (_mean(wrong, is_event) + _mean(wrong, is_nothing)) / 2
        + _mean(misjudged, is_event)
        + _mean(misjudged, inside)
    )

    wanted = offsets_to(events, proposals.anchors[owners])
    errors = functional.smooth_l1_loss(proposals.offsets[owners], wanted, reduction="none", beta=0.1).mean(2)

    chosen = proposals.take(
        owners, (positive * torch.rand_like(matches) if network.training else matches).argmax(1)
    )
    masks, mismatch = network.masker(
        chosen if mask_gradient else Proposals(*(part.detach() for part in chosen))
    )
    seen: Any = masked(videos, owners, masks)  # in the place of source tokens
    caption = network.loss(seen, targets.captions, smoothing)
    return Losses(scores, _mean(errors, positive), mismatch.mean(), caption / targets.captions.layout.tokens)


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
