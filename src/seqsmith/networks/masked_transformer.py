"""The Masked Transformer (Zhou et al. 2018): one video encoder under a proposal and a caption decoder.

Events are proposed from anchors on the timeline, and a differentiable mask passes each one to the caption
decoder. Times are in frames: frame k covers [k, k + 1).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.architectures.transformer import TransformerInput, TransformerLayer, TransformerSettings
from seqsmith.blocks.layers import Dropout
from seqsmith.blocks.positions import SinusoidalPositions
from seqsmith.blocks.stack import Memory, MemoryShape
from seqsmith.decoders import TransformerDecoder
from seqsmith.encoders import Encoder
from seqsmith.kernels.packed import Layout
from seqsmith.networks.encoder_decoder import EncoderDecoder

ANCHOR_LENGTHS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 29, 41, 57, 71, 111, 161, 211, 251)
_LENGTH_PER_STRIDE = 50
_LARGEST_LOG_RATIO = 2.0

_CHANGE_SCALE = 4.0  # brings the distance between neighbouring frames to about unit size


class Proposals(NamedTuple):
    """Proposed events. Each field starts with `[batch, anchors]`, or with `[proposals]` after `take`."""

    logits: Tensor  # that the anchor is an event
    fits: Tensor  # logits of the tIoU that its bounds will have with the event
    offsets: Tensor  # [..., 2]: of the length, as a logarithm, and of the centre, in lengths
    anchors: Tensor  # [..., 2]: start and end

    @property
    def bounds(self) -> Tensor:
        """The start and end of each proposal, `[..., 2]`."""
        length = self.anchors[..., 1] - self.anchors[..., 0]
        centre = self.anchors.mean(-1) + length * self.offsets[..., 1]
        half = length * self.offsets[..., 0].clamp(max=_LARGEST_LOG_RATIO).exp() / 2
        return torch.stack([centre - half, centre + half], -1)

    def take(self, videos: Tensor, anchors: Tensor) -> "Proposals":
        return Proposals(*(part[videos, anchors] for part in self))


def offsets_to(events: Tensor, anchors: Tensor) -> Tensor:
    """Return the offsets that would turn each anchor into its event."""
    lengths = [part[..., 1] - part[..., 0] for part in (events, anchors)]
    return torch.stack([(lengths[0] / lengths[1]).log(), (events - anchors).mean(-1) / lengths[1]], -1)


def overlap(one: Tensor, other: Tensor) -> Tensor:
    """Return the temporal intersection over union (tIoU) of intervals, each `[..., 2]`."""
    later, earlier = torch.maximum(one, other), torch.minimum(one, other)
    return (earlier[..., 1] - later[..., 0]).clamp(min=0) / (later[..., 1] - earlier[..., 0]).clamp(min=1e-6)


class ProposalDecoder(nn.Module):
    """For each length of anchor, an unpadded depthwise convolution of that width, then pointwise ones."""

    def __init__(self, width: int, lengths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.lengths = tuple(lengths)
        # Flat, so that the optimiser takes them for gains and not for matrices to orthogonalise.
        self.kernels = nn.ParameterList(torch.randn(width * length) * length**-0.5 for length in lengths)
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), Dropout(dropout), nn.Linear(width, 4)
            )
            for _ in lengths
        )

    def forward(self, frames: Tensor) -> Proposals:
        """Propose events from `[batch, frames, width]`, with the anchors that fit; the shortest must."""
        outputs, anchors, width = [], [], frames.shape[2]
        for length, kernel, head in zip(self.lengths, self.kernels, self.heads, strict=True):
            if length <= frames.shape[1]:
                stride = math.ceil(length / _LENGTH_PER_STRIDE)
                pooled = functional.conv1d(
                    frames.mT, kernel.view(width, 1, length), stride=stride, groups=width
                ).mT
                starts = stride * torch.arange(pooled.shape[1], device=frames.device)
                outputs.append(head(pooled).float())
                anchors.append(torch.stack([starts, starts + length], 1))
        joined = torch.cat(outputs, 1)
        return Proposals(
            joined[..., 0],
            joined[..., 1],
            joined[..., 2:],
            torch.cat(anchors).float().expand(len(frames), -1, -1),
        )


def hard_window(bounds: Tensor, frames: int) -> Tensor:
    """Return `[proposals, frames]`: 1 where a frame's middle is inside, and always at the centre."""
    middles = torch.arange(frames, device=bounds.device) + 0.5
    reach = ((bounds[:, 1:] - bounds[:, :1]) / 2).clamp(min=0.5)
    return ((middles - bounds.mean(1, keepdim=True)).abs() <= reach).to(bounds.dtype)


class ProposalMask(nn.Module):
    """Turns a proposal into a weight for each frame, through which a loss reaches its offsets and score."""

    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.frames, self.positions = frames, SinusoidalPositions(max(2, width // 4))
        self.network = nn.Sequential(
            nn.Linear(4 * self.positions.width + frames, width), nn.ReLU(), nn.Linear(width, frames)
        )

    def forward(self, proposals: Proposals) -> tuple[Tensor, Tensor]:
        """Return the masks, `[proposals, frames]`, and each learned one's loss against its hard window."""
        bounds = proposals.bounds
        places = self.positions(torch.cat([bounds, proposals.anchors], 1)).flatten(1)
        learned = self.network(torch.cat([places, hard_window(proposals.anchors, self.frames)], 1)).float()
        hard = hard_window(bounds.detach(), self.frames)
        mismatch = functional.binary_cross_entropy_with_logits(learned, hard, reduction="none").mean(1)
        return torch.lerp(learned.sigmoid(), hard, proposals.logits.sigmoid()[:, None]), mismatch


@dataclass(frozen=True)
class FrameBatch:
    values: Tensor  # [frames, features]
    layout: Layout
    mask: Tensor | None = None  # [frames]: the weight of each in the event to describe


class VideoEncoder(Encoder):
    """A Transformer over frames, whose memory concatenates the outputs of all layers."""

    def __init__(self, settings: TransformerSettings, features: int) -> None:
        super().__init__(settings)
        self.input_width, self.memory_shape = features, MemoryShape(settings.layers * settings.width)
        self.feature_norm, self.dropout = nn.LayerNorm(features), Dropout(settings.dropout)
        self.projection = nn.Linear(features, settings.width)
        self.change = nn.Linear(2, settings.width, bias=False)
        self.input = TransformerInput(settings)
        self.layers = nn.ModuleList(TransformerLayer(settings) for _ in range(settings.layers))
        self.norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in range(settings.layers))

    def forward(self, inputs: Tensor, layout: Layout, mask: Tensor | None = None) -> Memory:
        """Encode frames. `mask` multiplies the input and each layer's output, so 0 leaves a frame out."""
        weights = inputs.new_ones(len(inputs), 1) if mask is None else mask[:, None]
        rows, inside, _ = layout.neighbours((-1, 1))
        # The cosine distance to neighbouring frames shows cuts, which attention would take long to learn.
        distances = 1 - functional.cosine_similarity(inputs[:, None], inputs[rows], 2) * inside
        changes = self.change(_CHANGE_SCALE * distances * weights[rows, 0])
        embedded = self.projection(self.dropout(self.feature_norm(inputs))) + changes
        hidden, rotation = self.input(embedded * weights, layout.positions)
        outputs = []
        for layer, norm in zip(self.layers, self.norms, strict=True):
            hidden = layer(hidden, layout, rotation=rotation)
            outputs.append(norm(hidden) * weights)
            hidden = hidden * weights
        return Memory(torch.cat(outputs, 1), layout)


class LayerwiseDecoder(TransformerDecoder):
    """A Transformer decoder in which each layer attends to the encoder's layer of the same depth."""

    def _memory_at(self, depth: int, memory: Memory) -> Memory:
        return Memory(memory.values.chunk(len(self.layers), 1)[depth], memory.layout)


class MaskedTransformer(EncoderDecoder):
    """Proposes and describes events. Validation sets `threshold`, the confidence that a proposal needs."""

    graphs = None
    threshold: Tensor

    def __init__(
        self,
        settings: TransformerSettings,
        features: int,
        window: int,
        anchors: Sequence[int],
        symbols: int,
        tie_output: bool,
    ) -> None:
        decoder = LayerwiseDecoder(settings, MemoryShape(settings.width))
        super().__init__(VideoEncoder(settings, features), decoder, None, symbols, tie_output)
        self.window = window
        self.proposer = ProposalDecoder(settings.width, anchors, settings.dropout)
        self.masker = ProposalMask(settings.width, window)
        self.register_buffer("threshold", torch.tensor(0.5))

    def encode(self, source: Any) -> Memory:
        return self.encoder(source.values.to(self.prior.dtype), source.layout, source.mask)

    def propose(self, videos: FrameBatch) -> tuple[Proposals, Tensor]:
        """Return a proposal for each anchor, and whether the anchor is in its video, `[batch, anchors]`."""
        layout, shortest = videos.layout, min(self.proposer.lengths)
        frames = layout.pad(self.encode(videos).values[:, -self.decoder.width :])
        proposals = self.proposer(functional.pad(frames, (0, 0, 0, max(0, shortest - layout.longest))))
        lengths = layout.mask.sum(1, keepdim=True).clamp(min=shortest)
        return proposals, proposals.anchors[..., 1] <= lengths


def masked(videos: FrameBatch, owners: Tensor, masks: Tensor) -> FrameBatch:
    """Return a batch with a copy of its video for each of `masks`, `[events, window]`, under that mask."""
    layout = Layout(videos.layout.lengths[owners.cpu().numpy()], owners.device)
    rows = videos.layout.first[owners][layout.owners] + layout.positions
    return FrameBatch(videos.values[rows], layout, masks[layout.owners, layout.positions])
