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
        self.attending = memory.width > 0
        self.layers = nn.ModuleList(
            TransformerLayer(settings, memory.width or None) for _ in range(settings.layers)
        )
        self.norm = final_norm(settings)

    def _layers(self) -> list[TransformerLayer]:
        return [layer for layer in self.layers if isinstance(layer, TransformerLayer)]

    def _memory_at(self, depth: int, memory: Memory) -> Memory:
        return memory

    def forward(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor:
        hidden, rotation = self.input(inputs, layout.positions)
        for depth, layer in enumerate(self.layers):
            source = self._memory_at(depth, memory) if self.attending else None
            hidden = layer(hidden, layout, source, causal=True, rotation=rotation)
        return self.norm(hidden)

    def prepare(self, memory: Memory) -> tuple[TensorTree, TensorTree]:
        caches = [layer.self_attention.empty_cache(memory.layout.batch) for layer in self._layers()]
        if not self.attending:
            return None, caches
        projected = [
            layer.memory_attention.prepare(self._memory_at(depth, memory).values, memory.layout)
            for depth, layer in enumerate(self._layers())
        ]
        return (projected, padding_bias(memory.layout.mask, projected[0])), caches

    def step(
        self, inputs: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        hidden, rotation = self.input(inputs, position)
        caches = []
        for depth, (layer, cache) in enumerate(zip(self._layers(), state, strict=True)):
            source = (context[0][depth], context[1]) if self.attending else None
            hidden, cache = layer.step(hidden, cache, source, rotation)
            caches.append(cache)
        return self.norm(hidden), caches
