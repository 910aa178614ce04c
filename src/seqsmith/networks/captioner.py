"""The image captioner: any decoder that attends to a picture's grid of features."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from seqsmith.blocks.layers import Dropout
from seqsmith.blocks.stack import Memory, StackSettings
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder
from seqsmith.kernels.cross_entropy import projected_cross_entropy
from seqsmith.kernels.packed import Layout
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.networks.tokens import Tokens


@dataclass(frozen=True)
class PictureBatch:
    """Features, `[batch, 1 + cells, width]`; or, for a backbone that is being tuned, bytes of pixels."""

    values: Tensor
    layout: Layout


class GridEncoder(Encoder):
    """Projects a backbone's vectors to the decoder's width. The first stands for the whole picture."""

    def __init__(self, settings: StackSettings, features: int) -> None:
        super().__init__(settings)
        self.input_width, self.dropout = features, Dropout(settings.dropout)
        self.feature_norm, self.norm = nn.LayerNorm(features), nn.LayerNorm(settings.width)
        self.projection = nn.Linear(features, settings.width)
        self.whole = nn.Parameter(torch.randn(settings.width) * 0.1)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        projected = self.projection(self.dropout(self.feature_norm(inputs)))
        return Memory(self.norm(projected + (layout.positions == 0)[:, None] * self.whole), layout)


class Pretrained(nn.Module):
    """Wraps a pretrained network, to which the optimiser gives only `rate_share` of the learning rate."""

    def __init__(self, network: nn.Module, rate_share: float) -> None:
        super().__init__()
        self.network, self.rate_share = network, float(rate_share)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)


class Captioner(EncoderDecoder):
    """An encoder-decoder over picture features. It holds the `backbone` only if that is fine-tuned."""

    graphs = None

    def __init__(self, encoder: GridEncoder, decoder: Decoder, symbols: int, tie_output: bool) -> None:
        super().__init__(encoder, decoder, None, symbols, tie_output)
        self.backbone: nn.Module | None = None

    def tune(self, backbone: nn.Module, rate_share: float) -> None:
        self.backbone = Pretrained(backbone, rate_share)

    def arrange_for_decoding(self) -> None:
        """Rearrange all weights but a fine-tuned backbone's, which multiplies many rows at once."""
        backbone, self.backbone = self.backbone, None
        super().arrange_for_decoding()
        self.backbone = backbone

    def encode(self, source: Any) -> Memory:
        features = source.values
        if self.backbone is not None and features.dtype == torch.uint8:
            features = self.backbone(features)
        return self.encoder(features.flatten(0, 1).to(self.prior.dtype), source.layout)

    def loss(self, source: Any, target: Tokens, smoothing: float = 0.0) -> Tensor:
        words = self.target_embedding(target.previous())
        hidden, penalty = self.decoder.with_penalty(words, target.layout, self.encode(source))
        cross_entropy = projected_cross_entropy(hidden, self.output_weight, target.ids, smoothing, self.prior)
        return cross_entropy + penalty * target.layout.tokens
