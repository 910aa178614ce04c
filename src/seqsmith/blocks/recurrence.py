"""Elman, LSTM and GRU cells, and layers that run them over packed batches.

Cells may use layer norm (Ba et al. 2016). Their gates are ordered as in `torch.nn`, so weights can be copied
to and from its layers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from seqsmith.kernels.cuda.recurrence import cudnn_scan, suits_cudnn
from seqsmith.kernels.dispatch import is_training, use_fused
from seqsmith.kernels.elementwise import dropout, lstm_step
from seqsmith.kernels.fused.recurrent import CellWeights, fused_scan
from seqsmith.kernels.packed import Layout
from seqsmith.kernels.stepwise import StepwiseLinear
from seqsmith.kernels.traced import is_tracing, traced_scan

CellKind = Literal["rnn", "lstm", "gru", "gru-reset-first"]
CellState = tuple[Tensor, ...]  # each [batch, width]; the first is the output
Update = Callable[[Tensor, CellState], CellState]  # (the inputs' share of the gates, state) to state
Advance = Callable[[CellState, Any], CellState]  # (state, the fed input or None) to state


class Cell(nn.Module, ABC):
    """A cell with two inputs: one known for all steps beforehand, and one fed as the loop runs.

    Either width may be 0. The known input is projected for all steps in a single product.
    """

    gates: ClassVar[int]
    parts: ClassVar[int] = 1  # tensors in the state
    operator: ClassVar[str | None] = None  # PyTorch's name for a layer of such cells, if cuDNN has one
    weight_dropout = 0.0  # of the recurrent weights, with one mask for a whole loop (Merity et al. 2018)

    def __init__(self, input_width: int, width: int, fed_width: int = 0, layer_norm: bool = False) -> None:
        super().__init__()
        self.width, self.layer_norm = width, layer_norm
        outputs = self.gates * width
        self.input = nn.Linear(input_width, outputs, bias=False) if input_width else None
        self.fed = nn.Linear(fed_width, outputs, bias=False) if fed_width else None
        self.input_bias = nn.Parameter(torch.zeros(outputs))
        self.recurrent = nn.Linear(width, outputs)
        self.input_norm = self._norm(outputs)
        for gate in self.recurrent.weight.data.chunk(self.gates):
            nn.init.orthogonal_(gate)
        nn.init.zeros_(self.recurrent.bias)
        self._add_parts()

    def _norm(self, width: int) -> nn.Module:
        return nn.LayerNorm(width) if self.layer_norm else nn.Identity()

    def _add_parts(self) -> None:
        self.state_norm = self._norm(self.gates * self.width)

    @abstractmethod
    def _updater(self, sizes: list[int]) -> Update: ...

    def _recurrent_weight(self, gates: slice = slice(None)) -> Tensor:
        return dropout(self.recurrent.weight[gates], self.weight_dropout if self.training else 0.0)

    def _from_state(self, sizes: list[int], gates: slice = slice(None)) -> StepwiseLinear:
        return StepwiseLinear(self._recurrent_weight(gates), self.recurrent.bias[gates], sizes)

    @property
    def plain_operator(self) -> str | None:
        """The `operator`, unless layer norm or a subclass may compute otherwise."""
        return None if self.layer_norm else vars(type(self)).get("operator")

    def fused_weights(self, inputs: Tensor) -> CellWeights | None:
        """Return the weights for a whole loop in the CPU's training kernels, if those can run this cell."""
        operator = self.plain_operator
        suits = use_fused(self.width, inputs, stepwise=True) and is_training(inputs, self.input_bias)
        if not operator or not suits:
            return None
        known, fed = (None if part is None else part.weight for part in (self.input, self.fed))
        weight = self._recurrent_weight()
        if operator == "gru":
            return CellWeights(operator, known, fed, weight, self.input_bias, self.recurrent.bias)
        return CellWeights(operator, known, fed, weight, self.input_bias + self.recurrent.bias, None)

    def _known_share(self, inputs: Tensor, bias: Tensor) -> Tensor:
        return bias if self.input is None else torch.addmm(bias, inputs, self.input.weight.T)

    def forward(self, inputs: Tensor, state: CellState) -> CellState:
        """Return the state after one step, for a cell with no fed input."""
        return self.unroll(inputs, [len(inputs)])(state, None)

    def cudnn_weights(self) -> list[Tensor] | None:
        """Return the weights as `cudnn_scan` takes them, or None if cuDNN has no such cell."""
        if not self.plain_operator or self.input is None or self.fed is not None:
            return None
        return [self.input.weight, self._recurrent_weight(), self.input_bias, self.recurrent.bias]

    def unroll(self, inputs: Tensor, sizes: list[int]) -> Advance:
        """Begin a loop over time-major `inputs`, `[sum(sizes), input_width]`.

        Call the result once for each entry of `sizes`, with the state and the fed input of that many rows.
        """
        known = self._known_share(inputs, self.input_bias)
        update = self._updater(sizes)
        if self.fed is None:
            steps = iter(self.input_norm(known).split(sizes))
            return lambda state, _: update(next(steps), state)
        with_fed = StepwiseLinear(self.fed.weight, known, sizes)
        return lambda state, fed: update(self.input_norm(with_fed(fed)), state)


class ElmanCell(Cell):
    """`h = tanh(W x + U h)`."""

    gates = 1
    operator = "rnn_tanh"

    def _updater(self, sizes: list[int]) -> Update:
        from_state = self._from_state(sizes)
        return lambda from_input, state: (torch.tanh(from_input + self.state_norm(from_state(state[0]))),)


class LSTMCell(Cell):
    """`c = f c + i tanh(g)` and `h = o tanh(c)`, with gates i, f, g, o from `W x + U h`."""

    gates = 4
    parts = 2
    operator = "lstm"

    def _add_parts(self) -> None:
        super()._add_parts()
        self.cell_norm = self._norm(self.width)
        bias = self.input_norm.bias if isinstance(self.input_norm, nn.LayerNorm) else self.input_bias
        bias.data[self.width : 2 * self.width] = 1  # start by remembering

    def _updater(self, sizes: list[int]) -> Update:
        from_state = self._from_state(sizes)
        return lambda from_input, state: lstm_step(
            from_input + self.state_norm(from_state(state[0])), state[1], self.cell_norm
        )

    def unroll(self, inputs: Tensor, sizes: list[int]) -> Advance:
        if self.layer_norm or not torch.is_grad_enabled():
            return super().unroll(inputs, sizes)
        # With no norm between them, the gates' shares are one product. Joining the weights pays in training.
        weight = self._recurrent_weight()
        if self.fed is not None:
            weight = torch.cat([weight, self.fed.weight], 1)
        gates = StepwiseLinear(
            weight, self._known_share(inputs, self.input_bias + self.recurrent.bias), sizes
        )
        if self.fed is None:
            return lambda state, _: lstm_step(gates(state[0]), state[1])
        return lambda state, fed: lstm_step(gates(torch.cat([state[0], fed], 1)), state[1])


class GRUCell(Cell):
    """`h = z h + (1 - z) tanh(W x + r (U h))`, as in `nn.GRU`."""

    gates = 3
    operator = "gru"

    def _updater(self, sizes: list[int]) -> Update:
        from_state = self._from_state(sizes)
        widths = [2 * self.width, self.width]

        def update(from_input: Tensor, state: CellState) -> CellState:
            input_gates, input_candidate = from_input.split(widths, -1)
            state_gates, state_candidate = self.state_norm(from_state(state[0])).split(widths, -1)
            reset, keep = (input_gates + state_gates).sigmoid_().chunk(2, -1)
            return (_blend(torch.addcmul(input_candidate, reset, state_candidate).tanh_(), state[0], keep),)

        return update


class ResetFirstGRUCell(Cell):
    """`h = z h + (1 - z) tanh(W x + U (r h))`, as in Cho et al. 2014 and Bahdanau et al. 2015."""

    gates = 3

    def _add_parts(self) -> None:
        self.state_norm = self._norm(2 * self.width)
        self.candidate_norm = self._norm(self.width)

    def _updater(self, sizes: list[int]) -> Update:
        state_gates = self._from_state(sizes, slice(2 * self.width))
        state_candidate = self._from_state(sizes, slice(2 * self.width, None))

        def update(from_input: Tensor, state: CellState) -> CellState:
            input_gates, input_candidate = from_input.split([2 * self.width, self.width], -1)
            reset, keep = (input_gates + self.state_norm(state_gates(state[0]))).sigmoid_().chunk(2, -1)
            candidate = input_candidate + self.candidate_norm(state_candidate(reset * state[0]))
            return (_blend(candidate.tanh_(), state[0], keep),)

        return update


def _blend(new: Tensor, old: Tensor, keep: Tensor) -> Tensor:
    return torch.lerp(new.to(old.dtype), old, keep.to(old.dtype))  # types differ under autocast


CELLS: dict[CellKind, type[Cell]] = {
    "rnn": ElmanCell,
    "lstm": LSTMCell,
    "gru": GRUCell,
    "gru-reset-first": ResetFirstGRUCell,
}


def keep_running(state: CellState, size: int) -> CellState:
    """Return the state of the `size` sequences that have not ended."""
    return state if size == len(state[0]) else tuple(part[:size] for part in state)


def scan(cell: Cell, inputs: Tensor, sizes: list[int], state: CellState) -> tuple[Tensor, CellState]:
    """Run a cell over time-major inputs; return its outputs and each sequence's final state."""
    if suits_cudnn(inputs, sizes) and (weights := cell.cudnn_weights()):
        return cudnn_scan(str(cell.operator), weights, inputs, sizes, state)
    if (fused := cell.fused_weights(inputs)) and (results := fused_scan(fused, inputs, sizes, state)):
        return results
    advance = cell.unroll(inputs, sizes)
    outputs, ended = [], []
    for size in sizes:
        if size < len(state[0]):
            state, done = zip(*(part.split([size, len(part) - size]) for part in state), strict=True)
            ended.append(done)
        state = advance(state, None)
        outputs.append(state[0])
    final = tuple(torch.cat(parts) for parts in zip(state, *reversed(ended), strict=True))
    return torch.cat(outputs), final


class RecurrentLayer(nn.Module):
    """One recurrent layer over a packed batch. A bidirectional layer joins both directions' outputs."""

    def __init__(
        self,
        input_width: int,
        width: int,
        cell: CellKind = "lstm",
        bidirectional: bool = False,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.forward_cell = CELLS[cell](input_width, width, layer_norm=layer_norm)
        self.backward_cell = CELLS[cell](input_width, width, layer_norm=layer_norm) if bidirectional else None

    def forward(self, inputs: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """Return the outputs, `[tokens, width]`, and the final state, `[batch, parts, width]`.

        Both are twice as wide in a bidirectional layer.
        """
        if is_tracing():
            return self._traced(inputs, layout)
        order = layout.time_major
        passes = [(self.forward_cell, order.tokens, order.restore)]
        if self.backward_cell is not None:
            passes.append((self.backward_cell, layout.reversal[order.tokens], order.restore[layout.reversal]))
        outputs, finals = [], []
        for cell, arrange, restore in passes:
            zeros = (inputs.new_zeros(layout.batch, cell.width),) * cell.parts
            output, final = scan(cell, inputs.index_select(0, arrange), order.sizes, zeros)
            outputs.append(output.index_select(0, restore))
            finals.append(torch.stack(final, 1))
        ranks = order.restore[layout.first]
        return torch.cat(outputs, -1), torch.cat(finals, -1).index_select(0, ranks)

    def _traced(self, inputs: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """As `forward`, with a loop that a graph can hold."""
        outputs, finals = [], []
        for cell, order in ((self.forward_cell, slice(None)), (self.backward_cell, layout.reversal)):
            if cell is not None:
                zeros = [inputs.new_zeros(layout.batch, cell.width) for _ in range(cell.parts)]
                states = traced_scan(cell, inputs[order], layout, zeros)
                outputs.append(states[:, 0][order])
                finals.append(states[layout.last])
        return torch.cat(outputs, -1), torch.cat(finals, -1)
