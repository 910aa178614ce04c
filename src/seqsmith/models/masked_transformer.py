"""The Masked Transformer (Zhou et al. 2018): one video encoder under a proposal and a caption decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.transformer import TransformerInput, TransformerLayer, TransformerSettings
from seqsmith.core.memory import Memory, MemoryShape
from seqsmith.core.packed import Layout
from seqsmith.decoders import TransformerDecoder
from seqsmith.encoders import Encoder
from seqsmith.models.encoder_decoder import EncoderDecoder
from seqsmith.models.proposals import ProposalDecoder, ProposalMask, Proposals

_CHANGE_SCALE = 4.0  # brings the distance between neighbouring frames to about unit size


@dataclass(frozen=True)
class FrameBatch:
    values: Tensor  # [frames, features]
    layout: Layout
    mask: Tensor | None = None  # [frames]: the weight of each in the event to describe


class VideoEncoder(Encoder):
    """Its memory holds every layer's outputs side by side."""

    def __init__(self, settings: TransformerSettings, features: int) -> None:
        super().__init__(settings)
        self.input_width, self.memory_shape = features, MemoryShape(settings.layers * settings.width)
        self.feature_norm, self.dropout = nn.LayerNorm(features), Dropout(settings.dropout)
        self.projection, self.change = (
            nn.Linear(features, settings.width),
            nn.Linear(2, settings.width, bias=False),
        )
        self.input = TransformerInput(settings)
        self.layers = nn.ModuleList(TransformerLayer(settings) for _ in range(settings.layers))
        self.norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in range(settings.layers))

    def forward(self, inputs: Tensor, layout: Layout, mask: Tensor | None = None) -> Memory:
        """`mask` multiplies the input and every layer's output, so frames where it is 0 play no part."""
        weights = inputs.new_ones(len(inputs), 1) if mask is None else mask[:, None]
        rows, inside, _ = layout.neighbours((-1, 1))
        # How unlike its neighbours a frame is shows cuts at once, which attention would take long to learn.
        unlike = 1 - functional.cosine_similarity(inputs[:, None], inputs[rows], 2) * inside
        changes = self.change(_CHANGE_SCALE * unlike * weights[rows, 0])
        embedded = self.projection(self.dropout(self.feature_norm(inputs))) + changes
        hidden, rotation = self.input(embedded * weights, layout.positions)
        outputs = []
        for layer, norm in zip(self.layers, self.norms, strict=True):
            hidden = layer(hidden, layout, rotation=rotation)
            outputs.append(norm(hidden) * weights)
            hidden = hidden * weights
        return Memory(torch.cat(outputs, 1), layout)


class LayerwiseDecoder(TransformerDecoder):
    """Its layer l attends to the encoder's layer l."""

    def _memory_at(self, depth: int, memory: Memory) -> Memory:
        return Memory(memory.values.chunk(len(self.layers), 1)[depth], memory.layout)


class MaskedTransformer(EncoderDecoder):
    """`threshold` is the confidence that a proposal needs. Validation sets it."""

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
        """For every anchor, and whether it lies inside its video, `[batch, anchors]`."""
        layout, shortest = videos.layout, min(self.proposer.lengths)
        frames = layout.pad(self.encode(videos).values[:, -self.decoder.width :])
        proposals = self.proposer(functional.pad(frames, (0, 0, 0, max(0, shortest - layout.longest))))
        lengths = layout.mask.sum(1, keepdim=True).clamp(min=shortest)
        return proposals, proposals.anchors[..., 1] <= lengths


def masked(videos: FrameBatch, owners: Tensor, masks: Tensor) -> FrameBatch:
    """A copy of its video for each of `masks`, `[events, window]`, under that mask."""
    layout = Layout(videos.layout.lengths[owners.cpu().numpy()], owners.device)
    rows = videos.layout.first[owners][layout.owners] + layout.positions
    return FrameBatch(videos.values[rows], layout, masks[layout.owners, layout.positions])
