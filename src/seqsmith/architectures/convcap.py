"""The convolutional captioner (Aneja et al. 2018): gated causal convolutions that attend to a grid."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from seqsmith.architectures.base import Decoder, Family
from seqsmith.architectures.convs2s import HALVE_VARIANCE, GatedLayer, GatedSettings
from seqsmith.blocks.attention import Attended, build_attention
from seqsmith.blocks.convolution import History, Sizes, Timeline, receptive_field
from seqsmith.blocks.layers import Dropout
from seqsmith.blocks.stack import Memory, MemoryShape, TensorTree
from seqsmith.kernels.packed import Layout


class ConvCapSettings(GatedSettings):
    causal: ClassVar[bool] = True
    without_source: ClassVar[dict[str, Any]] = {"attention": "dot", "coverage": 0.0}

    kernel_widths: Sizes = Field((5,), description=GatedSettings.model_fields["kernel_widths"].description)
    attention: Literal["dot", "additive"] = Field("dot", description="The attention score.")
    coverage: float = Field(
        1.0, ge=0, description="Captioning: weight of the loss that asks every cell to be attended to once."
    )


class ConvCapDecoder(Decoder):
    """A gated convolutional decoder that attends to a grid of cells.

    The memory's first vector stands for the whole picture, and is concatenated to every word. The other
    vectors are the cells. Neither words nor cells have position encodings.
    """

    Settings = ConvCapSettings

    def __init__(self, settings: ConvCapSettings, memory: MemoryShape) -> None:
        super().__init__(settings, memory)
        width, depths = settings.width, range(settings.layers)
        attending = depths if memory.width else ()
        self.coverage, self.dropout = settings.coverage, Dropout(settings.dropout)
        self.whole = settings.projection(memory.width, width) if memory.width else None
        self.input = settings.projection(
            width * (2 if memory.width else 1), settings.channels_of(0), after_dropout=True
        )
        self._layers = [GatedLayer(settings, depth, causal=True) for depth in depths]
        self._attentions = [
            build_attention(settings.attention, width, memory.width, max(1, width // 2)) for _ in attending
        ]
        self.layers, self.attentions = nn.ModuleList(self._layers), nn.ModuleList(self._attentions)
        self.queries = nn.ModuleList(
            settings.projection(settings.channels_of(depth), width) for depth in attending
        )
        self.mixes = nn.ModuleList(
            settings.projection(memory.width, settings.channels_of(depth)) for depth in attending
        )
        self.output = settings.projection(settings.channels_of(settings.layers), width)
        self.receptive_field = receptive_field(self.layers)

    def _split_memory(self, memory: Memory) -> tuple[Tensor | None, list[Attended]]:
        """Return the whole picture's vector, `[batch, width]`, and the cells for each layer's attention."""
        if self.whole is None:
            return None, []
        values, is_cell = memory.layout.pad(memory.values), memory.layout.mask.clone()
        is_cell[:, 0] = is_cell.sum(1) == 1  # unless there is nothing else to attend to
        return self.whole(values[:, 0]).relu(), [
            attention.prepare(values, is_cell) for attention in self._attentions
        ]

    def _run(
        self, words: Tensor, whole: Tensor | None, timeline: Timeline, attend: Callable[[int, Tensor], Tensor]
    ) -> Tensor:
        hidden = self.input(self.dropout(words if whole is None else torch.cat([words, whole], -1)))
        for depth, layer in enumerate(self._layers):
            update = layer(hidden, timeline)
            if whole is not None:
                attended = attend(depth, (self.queries[depth](update) + words) * HALVE_VARIANCE)
                update = (update + self.mixes[depth](attended)).mul_(HALVE_VARIANCE)
            hidden = layer.finish(hidden, update)
        return self.dropout(self.output(hidden))

    def with_penalty(self, inputs: Tensor, layout: Layout, memory: Memory) -> tuple[Tensor, Tensor]:
        """Return the outputs and the coverage penalty.

        The penalty is the mean over the cells of (1 - the last layer's attention summed over time) squared.
        """
        whole, cells = self._split_memory(memory)
        penalty = inputs.new_zeros(())

        def attend(depth: int, queries: Tensor) -> Tensor:
            nonlocal penalty
            contexts, weights = self._attentions[depth](layout.pad(queries), cells[depth])
            if depth == len(cells) - 1:
                received, is_cell = (weights * layout.mask[:, :, None]).sum(1), cells[depth].bias[:, 0] == 0
                penalty = ((1 - received).square() * is_cell).sum() / is_cell.sum()
            return layout.unpad(contexts)

        outputs = self._run(
            inputs, None if whole is None else whole.index_select(0, layout.owners), layout, attend
        )
        return outputs, self.coverage * penalty

    def forward(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor:
        return self.with_penalty(inputs, layout, memory)[0]

    def prepare(self, memory: Memory) -> tuple[TensorTree, TensorTree]:
        return self._split_memory(memory), History.start(self, memory.layout.batch).buffers

    def step(
        self, inputs: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        (whole, cells), history = context, History(state)
        outputs = self._run(
            inputs,
            None if whole is None else whole[:, None].expand_as(inputs),
            history,
            lambda depth, queries: self._attentions[depth](queries, cells[depth])[0],
        )
        return outputs, history.buffers


FAMILY = Family(
    "convcap",
    None,
    ConvCapDecoder,
    presets={"convcap": {"encoder": {"name": "convs2s"}, "decoder": {"name": "convcap"}}},
)
