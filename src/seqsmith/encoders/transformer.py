"""The Transformer encoder (Vaswani et al. 2017)."""

from torch import Tensor, nn

from seqsmith.blocks.transformer import TransformerInput, TransformerLayer, TransformerSettings, final_norm
from seqsmith.core.memory import Memory
from seqsmith.core.packed import Layout
from seqsmith.encoders.base import Encoder


class TransformerEncoder(Encoder):
    Settings = TransformerSettings

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__(settings)
        self.input = TransformerInput(settings)
        self.layers = nn.ModuleList(TransformerLayer(settings) for _ in range(settings.layers))
        self.norm = final_norm(settings)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        hidden, rotation = self.input(inputs, layout.positions)
        for layer in self.layers:
            hidden = layer(hidden, layout, rotation=rotation)
        return Memory(self.norm(hidden), layout)
