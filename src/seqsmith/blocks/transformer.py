"""What Transformer encoders and decoders share: settings, the way in, and the layer."""

from typing import Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.feed_forward import Activation, FeedForward
from seqsmith.blocks.multi_head import MultiHeadAttention
from seqsmith.blocks.positions import LearnedPositions, RotaryPositions, SinusoidalPositions
from seqsmith.blocks.residual import NormPlacement, Residual
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.memory import Memory
from seqsmith.core.packed import Layout


class TransformerSettings(StackSettings):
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
        """The first layer's inputs, and the rotation for self-attention if positions are rotary."""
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
        """`[tokens, width]` to the same."""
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

    def step(
        self, hidden: Tensor, cache: Tensor, memory: tuple[Tensor, Tensor] | None, rotation: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """`[batch, beam, width]` to the same, and the new cache. `memory` is (keys and values, bias)."""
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
    """A pre-norm stack ends in one more norm; a post-norm stack has just had one."""
    return nn.LayerNorm(settings.width) if settings.norm == "pre" else nn.Identity()
