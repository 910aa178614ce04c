"""Running a cell over a packed batch, and the settings that recurrent stacks share."""

import torch
from pydantic import Field
from torch import Tensor, nn

from seqsmith.blocks.cells import CELLS, Cell, CellKind, CellState
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.packed import Layout


class RecurrentSettings(StackSettings):
    cell: CellKind = Field("lstm", description="The recurrent cell.")
    hidden: int | None = Field(
        None, ge=1, description="Width of each cell's state; the input width if unset."
    )
    skip: bool = Field(True, description="Add each layer's input to its output, from the second layer on.")
    layer_norm: bool = Field(False, description="Layer norm inside the cells.")


def keep_running(state: CellState, size: int) -> CellState:
    """The state of the `size` sequences that are still running."""
    return state if size == len(state[0]) else tuple(part[:size] for part in state)


def scan(cell: Cell, inputs: Tensor, sizes: list[int], state: CellState) -> tuple[Tensor, CellState]:
    """Run a cell over time-major inputs: its outputs, and each sequence's state after its last token."""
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
        """Outputs, `[tokens, directions * width]`, and last state, `[batch, parts, directions * width]`."""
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
