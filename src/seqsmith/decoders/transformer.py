"""The Transformer decoder (Vaswani et al. 2017)."""

from torch import Tensor, nn

from seqsmith.blocks.attention import padding_bias
from seqsmith.blocks.transformer import TransformerInput, TransformerLayer, TransformerSettings, final_norm
from seqsmith.core.memory import Memory, MemoryShape
from seqsmith.core.packed import Layout
from seqsmith.core.state import TensorTree
from seqsmith.decoders.base import Decoder


class TransformerDecoder(Decoder):
    """Its context is each layer's projected memory; its state, each layer's keys and values so far."""

    Settings = TransformerSettings

    def __init__(self, settings: TransformerSettings, memory: MemoryShape) -> None:
        super().__init__(settings, memory)
        self.input = TransformerInput(settings)
        self.layers = nn.ModuleList(TransformerLayer(settings, memory.width) for _ in range(settings.layers))
        self.norm = final_norm(settings)

    def _layers(self) -> list[TransformerLayer]:
        return [layer for layer in self.layers if isinstance(layer, TransformerLayer)]

    def forward(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor:
        hidden, rotation = self.input(inputs, layout.positions)
        for layer in self.layers:
            hidden = layer(hidden, layout, memory, causal=True, rotation=rotation)
        return self.norm(hidden)

    def prepare(self, memory: Memory) -> tuple[TensorTree, TensorTree]:
        projected = [layer.memory_attention.prepare(memory.values, memory.layout) for layer in self._layers()]
        bias = padding_bias(memory.layout.mask, projected[0])
        return (projected, bias), [layer.self_attention.empty_cache(len(bias)) for layer in self._layers()]

    def step(
        self, inputs: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        projected, bias = context
        hidden, rotation = self.input(inputs, position)
        caches = []
        for layer, keys_values, cache in zip(self._layers(), projected, state, strict=True):
            hidden, cache = layer.step(hidden, cache, (keys_values, bias), rotation)
            caches.append(cache)
        return self.norm(hidden), caches
