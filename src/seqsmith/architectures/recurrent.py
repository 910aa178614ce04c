"""Recurrent encoders and decoders: Elman networks, LSTMs and GRUs, with or without attention."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from seqsmith.architectures.base import UNTIED, Decoder, Encoder, Family, at_paper_size, both_sides
from seqsmith.blocks.attention import Attended, AttentionScore, build_attention
from seqsmith.blocks.fused import SCORE_POWERS, rate_of
from seqsmith.blocks.layers import Dropout
from seqsmith.blocks.recurrence import (
    CELLS,
    Cell,
    CellKind,
    CellState,
    RecurrentLayer,
    keep_running,
    scan,
)
from seqsmith.blocks.stack import Memory, MemoryShape, StackSettings, TensorTree, select_sequences
from seqsmith.kernels.attention import is_recording
from seqsmith.kernels.dispatch import LANES
from seqsmith.kernels.fused.recurrent import Source, input_feeding
from seqsmith.kernels.packed import Layout
from seqsmith.kernels.stepwise import StepwiseLinear

InitialStateKind = Literal["final", "first", "mean", "zero"]

_LAUNCHES_OF_A_LOOP = 5.0  # over 25 tokens, for each of a Transformer stack


class RecurrentSettings(StackSettings):
    runs_sequentially: ClassVar[bool] = True
    prefers_width: ClassVar[bool] = True

    cell: CellKind = Field("lstm", description="The recurrent cell.")
    hidden: int | None = Field(
        None, ge=1, description="Width of each cell's state; the input width if unset."
    )
    skip: bool = Field(True, description="Add each layer's input to its output, from the second layer on.")
    layer_norm: bool = Field(False, description="Layer norm inside the cells.")

    @classmethod
    def layers_for(cls, transformer_layers: int) -> int:
        return max(1, transformer_layers // 2)

    @classmethod
    def launches(cls, given: Mapping[str, Any]) -> float:
        in_cudnn = given.get("cell") != "gru-reset-first" and not given.get("layer_norm")
        return 1.0 if in_cudnn else _LAUNCHES_OF_A_LOOP


class RecurrentEncoderSettings(RecurrentSettings):
    bidirectional: bool = Field(True, description="Read in both directions; outputs are twice as wide.")
    reverse: bool = Field(False, description="Read each source from its last token to its first.")


class RecurrentEncoder(Encoder):
    """Recurrent layers in one or both directions. Its memory also holds each layer's final state."""

    Settings = RecurrentEncoderSettings

    def __init__(self, settings: RecurrentEncoderSettings) -> None:
        super().__init__(settings)
        self.skip, self.reverse = settings.skip, settings.reverse
        hidden = settings.hidden or settings.width
        width = hidden * (2 if settings.bidirectional else 1)
        self.layers = nn.ModuleList(
            RecurrentLayer(
                width if depth else settings.width,
                hidden,
                settings.cell,
                settings.bidirectional,
                settings.layer_norm,
            )
            for depth in range(settings.layers)
        )
        self.dropout = Dropout(settings.dropout)
        final_state = (settings.layers, CELLS[settings.cell].parts, width)
        self.memory_shape = MemoryShape(width, final_state, settings.bidirectional)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        hidden = self.dropout(inputs.index_select(0, layout.reversal) if self.reverse else inputs)
        finals = []
        for depth, layer in enumerate(self.layers):
            output, final = layer(hidden, layout)
            hidden = self.dropout(output, residual=hidden if depth and self.skip else None)
            finals.append(final)
        if self.reverse:  # each vector goes back to the token that it stands for
            hidden = hidden.index_select(0, layout.reversal)
        return Memory(hidden, layout, torch.stack(finals, 1))


class InitialState(nn.Module):
    """Maps a memory to `[batch, layers, parts, width]`.

    - `final`: the encoder's final state: unchanged if it has the decoder's shape, else its top layer
      projected. An encoder without a state gives its mean.
    - `first`: the vector at the first token (its backward half, if the encoder is bidirectional), projected.
    - `mean`: the mean vector, projected.
    - `zero`: zeros.
    """

    def __init__(self, kind: InitialStateKind, memory: MemoryShape, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.kind = "mean" if kind == "final" and memory.final_state is None else kind
        self.shape = shape
        self.projection = None
        if self.kind != "zero" and not (self.kind == "final" and memory.final_state == shape):
            width = memory.width // 2 if self.kind == "first" and memory.bidirectional else memory.width
            if self.kind == "final" and memory.final_state is not None:
                width = memory.final_state[1] * memory.final_state[2]
            self.projection = nn.Linear(width, shape[0] * shape[1] * shape[2])

    def forward(self, memory: Memory) -> Tensor:
        if self.kind == "final" and memory.final_state is not None:
            if self.projection is None:
                return memory.final_state
            summary = memory.final_state[:, -1].flatten(1)
        elif self.projection is None:
            return memory.values.new_zeros(memory.layout.batch, *self.shape)
        elif self.kind == "first":
            summary = memory.values.index_select(0, memory.layout.first)[:, -self.projection.in_features :]
        else:
            summary = memory.layout.mean(memory.values)
        return self.projection(summary).tanh().unflatten(1, self.shape)


class RecurrentDecoderSettings(RecurrentSettings):
    without_source: ClassVar[dict[str, Any]] = {
        "attention": "none",
        "initial_state": "final",
        "attention_width": None,
        "wiring": "luong",
    }

    weight_dropout: float = Field(0.0, ge=0, lt=1, description="Dropout rate of the recurrent weights.")
    locked_dropout: bool = Field(
        False, description="Language models: dropout keeps one mask for all steps of a sequence."
    )
    initial_state: InitialStateKind = Field("final", description="What the first state is made from.")
    attention: AttentionScore | Literal["none"] = Field("multiplicative", description="The attention score.")
    attention_width: int | None = Field(
        None, ge=1, description="Inner width of additive attention; the state's width if unset."
    )
    wiring: Literal["bahdanau", "luong", "input-feeding"] = Field(
        "input-feeding",
        description="bahdanau: attend from the previous state, update with the context, read out by maxout. "
        "luong: update, then attend from the new state. input-feeding: as luong, and each output joins "
        "the next input.",
    )

    @model_validator(mode="after")
    def _reads_the_source(self) -> Self:
        if self.attention == "none" and self.initial_state == "zero":
            raise ValueError("with no attention and a zero initial state, the decoder never sees the source")
        return self

    @classmethod
    def launches(cls, given: Mapping[str, Any]) -> float:
        attends_in_loop = given.get("attention") != "none" and given.get("wiring") != "luong"
        return _LAUNCHES_OF_A_LOOP if attends_in_loop else super().launches(given)

    @classmethod
    def can_caption(cls, given: Mapping[str, Any]) -> bool:
        return given.get("attention") != "none" and given.get("initial_state") != "final"


class RecurrentDecoder(Decoder):
    """Recurrent layers with Bahdanau's attention, Luong's, or none.

    Its state is a tuple for each layer. With input feeding, a last tuple holds the previous output.
    """

    Settings = RecurrentDecoderSettings
    carries_state = True

    def __init__(self, settings: RecurrentDecoderSettings, memory: MemoryShape) -> None:
        super().__init__(settings, memory)
        width, hidden, cell = settings.width, settings.hidden or settings.width, CELLS[settings.cell]
        self.skip = settings.skip
        self.wiring = "plain" if settings.attention == "none" else settings.wiring
        fed_width = {"bahdanau": memory.width, "input-feeding": width}.get(self.wiring, 0)
        # When attention feeds the first layer, all layers advance together, and upper ones are fed too.
        upper_input, upper_fed = (0, hidden) if fed_width else (hidden, 0)
        self.cells = nn.ModuleList([cell(width, hidden, fed_width, settings.layer_norm)])
        self.cells.extend(
            cell(upper_input, hidden, upper_fed, settings.layer_norm) for _ in range(1, settings.layers)
        )
        for layer in self._cells():
            layer.weight_dropout = settings.weight_dropout
        self.state_shape = shape = (settings.layers, cell.parts, hidden)
        self.initial_state = InitialState(settings.initial_state if memory.width else "zero", memory, shape)
        self.dropout, self.locked_dropout = Dropout(settings.dropout), settings.locked_dropout
        if settings.attention == "none":
            self.readout = nn.Linear(hidden, width)
        else:
            self.attention = build_attention(
                settings.attention, hidden, memory.width, settings.attention_width
            )
            maxout = self.wiring == "bahdanau"
            self.readout = nn.Linear(hidden + memory.width + maxout * width, (1 + maxout) * width)

    def _cells(self) -> list[Cell]:
        return [cell for cell in self.cells if isinstance(cell, Cell)]

    def _start(self, memory: Memory) -> tuple[Attended | None, list[CellState]]:
        state = [layer.unbind(1) for layer in self.initial_state(memory).unbind(1)]
        if self.wiring == "plain":
            return None, state
        if self.wiring == "input-feeding":
            state.append((memory.values.new_zeros(memory.layout.batch, self.width),))
        return self.attention.prepare(memory.layout.pad(memory.values), memory.layout.mask), state

    def resume(self, inputs: Tensor, layout: Layout, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs of a pass with no source, and the next state, `[batch, *state_shape]`."""
        order = layout.time_major
        owners = layout.owners.index_select(0, order.tokens)

        def drop(values: Tensor) -> Tensor:
            if not (self.locked_dropout and self.training):
                return self.dropout(values)
            return values * self.dropout(values.new_ones(layout.batch, values.shape[1])).index_select(
                0, owners
            )

        hidden, finals = drop(inputs.index_select(0, order.tokens)), []
        for depth, start in enumerate(state.index_select(0, order.sequences).unbind(1)):
            output, final = scan(self._cells()[depth], hidden, order.sizes, start.unbind(1))
            hidden = drop(output) + hidden if depth and self.skip else drop(output)
            finals.append(torch.stack(final, 1))
        ranks = order.restore[layout.first]
        return self.readout(hidden.index_select(0, order.restore)), torch.stack(finals, 1).index_select(
            0, ranks
        )

    def forward(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor:
        if not memory.values.shape[1]:
            return self.resume(inputs, layout, self.initial_state(memory))[0]
        if self.wiring == "input-feeding" and (outputs := self._fused(inputs, layout, memory)) is not None:
            return outputs
        order = layout.time_major
        source, state = self._start(memory)
        state = select_sequences(state, order.sequences)
        inputs = self.dropout(inputs.index_select(0, order.tokens))
        if source is not None and self.wiring != "luong":
            attend = self.attention.unroll(select_sequences(source, order.sequences), order.sizes)
            outputs, _ = self._interleave(inputs, order.sizes, attend, state)
            return outputs.index_select(0, order.restore)
        tops = self._layer_by_layer(inputs, order.sizes, state)[0].index_select(0, order.restore)
        if source is None:
            return self.readout(tops)
        return self._combine(tops, layout.unpad(self.attention(layout.pad(tops), source)[0]))

    def _fused(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor | None:
        """Train through all steps of input feeding in one compiled call, or return None if that cannot be."""
        power = SCORE_POWERS.get(type(self.attention))
        if power is None or is_recording() or self.width % LANES or memory.values.shape[1] % LANES:
            return None
        layers = [weights for cell in self._cells() if (weights := cell.fused_weights(inputs))]
        if len(layers) < len(self.cells) or memory.layout.batch != layout.batch:
            return None
        order = layout.time_major
        start = self.initial_state(memory).index_select(0, order.sequences).flatten(1, 2).unbind(1)
        keys = self.attention.key(memory.values)
        outputs = input_feeding(
            layers,
            (self.readout.weight, self.readout.bias),
            self.dropout(inputs.index_select(0, order.tokens)),
            layout,
            [*start, inputs.new_zeros(layout.batch, self.width)],
            Source(keys, memory.values, memory.layout, keys.shape[1] ** power),
            rate_of(self.dropout),
            self.skip,
        )
        return None if outputs is None else outputs.index_select(0, order.restore)

    def prepare(self, memory: Memory) -> tuple[TensorTree, TensorTree]:
        source, state = self._start(memory)
        return source, [tuple(part[:, None] for part in layer) for layer in state]

    def step(
        self, inputs: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        beams = inputs.shape[:2]
        rows = self.dropout(inputs.flatten(0, 1))
        state = [tuple(part.flatten(0, 1) for part in layer) for layer in state]
        if context is not None and self.wiring != "luong":
            outputs, state = self._interleave(rows, [len(rows)], partial(self._attend, source=context), state)
        else:
            tops, state = self._layer_by_layer(rows, [len(rows)], state)
            outputs = (
                self.readout(tops) if context is None else self._combine(tops, self._attend(tops, context))
            )
        return outputs.unflatten(0, beams), [
            tuple(part.unflatten(0, beams) for part in layer) for layer in state
        ]

    def _attend(self, queries: Tensor, source: Attended) -> Tensor:
        """Return the contexts, `[batch * beam, memory width]`, for queries of `[batch * beam, hidden]`."""
        return self.attention(queries.unflatten(0, (len(source.keys), -1)), source)[0].flatten(0, 1)

    def _combine(self, tops: Tensor, contexts: Tensor) -> Tensor:
        return self.dropout(self.readout(torch.cat([tops, contexts], -1)).tanh())

    def _layer_output(self, depth: int, output: Tensor, below: Tensor) -> Tensor:
        return self.dropout(output, residual=below if depth and self.skip else None)

    def _layer_by_layer(
        self, hidden: Tensor, sizes: list[int], state: list[CellState]
    ) -> tuple[Tensor, list[CellState]]:
        """Run each layer over all steps in turn, which is possible when nothing is fed back."""
        finals = []
        for depth, cell in enumerate(self._cells()):
            output, final = scan(cell, hidden, sizes, state[depth])
            hidden = self._layer_output(depth, output, hidden)
            finals.append(final)
        return hidden, finals

    def _interleave(
        self, inputs: Tensor, sizes: list[int], attend: Callable[[Tensor], Tensor], state: list[CellState]
    ) -> tuple[Tensor, list[CellState]]:
        """Run all layers and the attention one step at a time."""
        layers = [cell.unroll(inputs, sizes) for cell in self._cells()]
        feeding = self.wiring == "input-feeding"
        readout = StepwiseLinear(self.readout.weight, self.readout.bias, sizes) if feeding else None
        outputs, contexts = [], []
        for size in sizes:
            state = [keep_running(layer, size) for layer in state]
            hidden = state[-1][0] if feeding else attend(state[-1][0])
            contexts.append(hidden)
            for depth, advance in enumerate(layers):
                state[depth] = advance(state[depth], hidden)
                hidden = self._layer_output(depth, state[depth][0], hidden)
            if readout is not None:
                hidden = self.dropout(readout(torch.cat([hidden, attend(hidden)], -1)).tanh_())
                state[-1] = (hidden,)
            outputs.append(hidden)
        if feeding:
            return torch.cat(outputs), state
        pairs = self.readout(torch.cat([torch.cat(outputs), torch.cat(contexts), inputs], -1))
        return self.dropout(torch.maximum(*pairs.chunk(2, -1))), state


_SUTSKEVER = {
    "encoder": {"name": "recurrent", "cell": "lstm", "bidirectional": False, "reverse": True},
    "decoder": {"name": "recurrent", "cell": "lstm", "attention": "none", "initial_state": "final"},
}
_BAHDANAU = {
    "encoder": {"name": "recurrent", "cell": "gru-reset-first"},
    "decoder": {
        "name": "recurrent",
        "cell": "gru-reset-first",
        "attention": "additive",
        "wiring": "bahdanau",
        "initial_state": "first",
    },
}

FAMILY = Family(
    "recurrent",
    RecurrentEncoder,
    RecurrentDecoder,
    presets={
        "lstm": both_sides(name="recurrent", cell="lstm"),
        "gru": both_sides(name="recurrent", cell="gru"),
        "rnn": both_sides(name="recurrent", cell="rnn"),
        "sutskever": _SUTSKEVER,
        "bahdanau": _BAHDANAU,
    },
    papers={
        "sutskever-paper": at_paper_size(_SUTSKEVER, 1000, 0.0, UNTIED, both_sides(layers=4, skip=False)),
        "bahdanau-paper": at_paper_size(
            _BAHDANAU, 620, 0.0, UNTIED, both_sides(layers=1, hidden=1000), {"decoder.attention_width": 1000}
        ),
    },
    needs_source=("sutskever", "bahdanau", "sutskever-paper", "bahdanau-paper"),
)
