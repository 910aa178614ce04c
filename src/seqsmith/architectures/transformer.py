"""The Transformer (Vaswani et al. 2017): its layers, encoder and decoder."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from seqsmith.architectures.base import Decoder, Encoder, Family, at_paper_size, both_sides
from seqsmith.blocks import fused
from seqsmith.blocks.attention import MultiHeadAttention, padding_bias
from seqsmith.blocks.layers import Activation, Dropout, FeedForward, NormPlacement, Residual
from seqsmith.blocks.positions import LearnedPositions, RotaryPositions, SinusoidalPositions
from seqsmith.blocks.stack import Memory, MemoryShape, StackSettings, TensorTree
from seqsmith.kernels.attention import is_recording
from seqsmith.kernels.dispatch import LONGEST_COMPILED, is_training, use_fused
from seqsmith.kernels.fused import operations
from seqsmith.kernels.fused.program import TOKENS, Value
from seqsmith.kernels.fused.tape import Tape, fuse
from seqsmith.kernels.packed import Layout


class TransformerSettings(StackSettings):
    trades_layers: ClassVar[bool] = True

    heads: int = Field(4, ge=1, description="Attention heads; they must divide the width.")
    feed_forward: int | None = Field(
        None, ge=1, description="Feed-forward width; 4 times the width if unset."
    )
    activation: Activation = Field("relu", description="Feed-forward activation.")
    norm: NormPlacement = Field("pre", description="Layer norm before each sublayer, or after its residual.")
    positions: Literal["sinusoidal", "learned", "rotary", "none"] = Field(
        "rotary", description="How positions are encoded."
    )
    learned_positions: int = Field(512, ge=1, description="Size of the table of learned positions.")
    bias: bool = Field(True, description="Whether linear maps have biases.")

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        if self.positions == "rotary" and self.width // self.heads % 2:
            raise ValueError(f"rotary positions need an even width per head, not {self.width // self.heads}")
        return self


class TransformerInput(nn.Module):
    """Adds positions and dropout to a stack's inputs."""

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        self.added: nn.Module | None = None
        if settings.positions == "sinusoidal":
            self.added = SinusoidalPositions(settings.width)
        elif settings.positions == "learned":
            self.added = LearnedPositions(settings.width, settings.learned_positions)
        rotary = settings.positions == "rotary"
        self.rotary = RotaryPositions(settings.width // settings.heads) if rotary else None
        self.dropout = Dropout(settings.dropout)

    def forward(self, inputs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the first layer's inputs, and the rotation for self-attention if positions are rotary."""
        if self.added is not None:
            inputs = inputs + self.added(positions)
        return self.dropout(inputs), None if self.rotary is None else self.rotary(positions)


class TransformerLayer(nn.Module):
    """Self-attention, attention to a memory if `memory_width` is given, and a feed-forward network."""

    def __init__(self, settings: TransformerSettings, memory_width: int | None = None) -> None:
        super().__init__()
        width, heads, bias = settings.width, settings.heads, settings.bias
        self.self_attention = MultiHeadAttention(width, heads, bias=bias)
        self.self_residual = Residual(width, settings.dropout, settings.norm)
        if memory_width is not None:
            self.memory_attention = MultiHeadAttention(width, heads, memory_width, bias)
            self.memory_residual = Residual(width, settings.dropout, settings.norm)
        self.feed_forward = FeedForward(width, settings.feed_forward or 4 * width, settings.activation, bias)
        self.feed_forward_residual = Residual(width, settings.dropout, settings.norm)

    def forward(
        self,
        hidden: Tensor,
        layout: Layout,
        memory: Memory | None = None,
        *,
        causal: bool = False,
        rotation: Tensor | None = None,
    ) -> Tensor:
        """Transform a packed batch, `[tokens, width]`."""
        update = self.self_attention(
            self.self_residual.branch(hidden), layout, causal=causal, rotation=rotation
        )
        hidden = self.self_residual.add(hidden, update)
        if memory is not None:
            update = self.memory_attention(
                self.memory_residual.branch(hidden), layout, memory.values, memory.layout
            )
            hidden = self.memory_residual.add(hidden, update)
        return self._finish(hidden)

    def record(
        self, tape: Tape, hidden: Value, memory: Value | None, causal: bool, rotation: Value | None
    ) -> Value:
        """Restate `forward` for the compiled kernels."""
        to_self = partial(fused.attention, tape, self.self_attention, causal=causal, rotation=rotation)
        hidden = fused.residual(tape, self.self_residual, hidden, to_self)
        if memory is not None:
            to_memory = partial(fused.attention, tape, self.memory_attention, memory=memory)
            hidden = fused.residual(tape, self.memory_residual, hidden, to_memory)
        feed_forward = partial(fused.feed_forward, tape, self.feed_forward)
        return fused.residual(tape, self.feed_forward_residual, hidden, feed_forward)

    def step(
        self, hidden: Tensor, cache: Tensor, memory: tuple[Tensor, Tensor] | None, rotation: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Transform one step, `[batch, beam, width]`, and return it with the longer cache.

        `memory` holds the source's keys and values, and its padding bias.
        """
        update, cache = self.self_attention.step_self(self.self_residual.branch(hidden), cache, rotation)
        hidden = self.self_residual.add(hidden, update)
        if memory is not None:
            update = self.memory_attention.step_memory(self.memory_residual.branch(hidden), *memory)
            hidden = self.memory_residual.add(hidden, update)
        return self._finish(hidden), cache

    def _finish(self, hidden: Tensor) -> Tensor:
        update = self.feed_forward(self.feed_forward_residual.branch(hidden))
        return self.feed_forward_residual.add(hidden, update)


def final_norm(settings: TransformerSettings) -> nn.Module:
    """Build the layer norm that ends a pre-norm stack. A post-norm stack needs none."""
    return nn.LayerNorm(settings.width) if settings.norm == "pre" else nn.Identity()


_RESTATED = {**fused.BLOCKS, TransformerLayer: ()}


def _fused_layers(
    layers: nn.ModuleList,
    norm: nn.Module,
    hidden: Tensor,
    layout: Layout,
    rotation: Tensor | None,
    memories: Sequence[Memory] = (),
    causal: bool = False,
) -> Tensor | None:
    """Train through all layers and the final norm in one compiled call, or return None if that cannot be.

    `memories` has each layer's memory, if they attend to any.
    """
    if not use_fused(hidden.shape[1], hidden) or not is_training(hidden) or is_recording():
        return None
    given, layouts = {"hidden": (hidden, TOKENS)}, {TOKENS: layout}
    if rotation is not None:
        given["rotation"] = (rotation.flatten(1), TOKENS)
    if memories:
        given["memory"], layouts["source"] = (memories[0].values, "source"), memories[0].layout
    if (
        any(memory is not memories[0] for memory in memories)
        or any(one.longest > LONGEST_COMPILED or one.batch != layout.batch for one in layouts.values())
        or (rotation is not None and rotation.requires_grad)
        or (described := fused.describe([layers, norm], _RESTATED)) is None
    ):
        return None

    def record(tape: Tape, *values: Value) -> None:
        named = dict(zip(given, values, strict=True))
        result = named["hidden"]
        for layer in layers:
            assert isinstance(layer, TransformerLayer)
            result = layer.record(tape, result, named.get("memory"), causal, named.get("rotation"))
        operations.add(tape, fused.norm(tape, norm, result), is_output=True)

    settings, weights = described
    results = fuse(record, (settings, causal, *given), list(given.values()), weights, layouts)
    return results[0] if results else None


class TransformerEncoder(Encoder):
    """Layers of self-attention and feed-forward networks."""

    Settings = TransformerSettings

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__(settings)
        self.input = TransformerInput(settings)
        self.layers = nn.ModuleList(TransformerLayer(settings) for _ in range(settings.layers))
        self.norm = final_norm(settings)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        hidden, rotation = self.input(inputs, layout.positions)
        if (result := _fused_layers(self.layers, self.norm, hidden, layout, rotation)) is not None:
            return Memory(result, layout)
        for layer in self.layers:
            hidden = layer(hidden, layout, rotation=rotation)
        return Memory(self.norm(hidden), layout)


class TransformerDecoder(Decoder):
    """Layers of causal self-attention, attention to the memory, and feed-forward networks.

    Its context is each layer's projected memory. Its state is each layer's keys and values so far.
    """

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
        memories = [self._memory_at(depth, memory) for depth in range(len(self.layers)) if self.attending]
        result = _fused_layers(self.layers, self.norm, hidden, layout, rotation, memories, causal=True)
        if result is not None:
            return result
        for depth, layer in enumerate(self.layers):
            source = memories[depth] if memories else None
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


_PRESET = both_sides(name="transformer")
_ORIGINAL = both_sides(layers=6, norm="post", positions="sinusoidal")

FAMILY = Family(
    "transformer",
    TransformerEncoder,
    TransformerDecoder,
    presets={"transformer": _PRESET},
    papers={
        "transformer-paper": at_paper_size(
            _PRESET, 512, 0.1, _ORIGINAL, both_sides(heads=8, feed_forward=2048)
        ),
        "transformer-big-paper": at_paper_size(
            _PRESET, 1024, 0.3, _ORIGINAL, both_sides(heads=16, feed_forward=4096)
        ),
    },
)
