"""The ConvS2S encoder (Gehring et al. 2017)."""

from torch import Tensor, nn

from seqsmith.blocks.convolution import receptive_field
from seqsmith.blocks.convs2s import ConvS2SInput, ConvS2SSettings, GatedLayer
from seqsmith.core.memory import Memory
from seqsmith.core.packed import Layout
from seqsmith.encoders.base import Encoder


class ConvS2SEncoder(Encoder):
    Settings = ConvS2SSettings

    def __init__(self, settings: ConvS2SSettings) -> None:
        super().__init__(settings)
        self.input = ConvS2SInput(settings)
        self._layers = [GatedLayer(settings, depth, causal=False) for depth in range(settings.layers)]
        self.layers = nn.ModuleList(self._layers)
        self.output = settings.projection(settings.channels_of(settings.layers), settings.width)
        self.receptive_field = receptive_field(self.layers)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        embedded, hidden = self.input(inputs, layout.positions)
        for layer in self._layers:
            hidden = layer.finish(hidden, layer(hidden, layout))
        return Memory(self.output(hidden), layout, embeddings=embedded)
