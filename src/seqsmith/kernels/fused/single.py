"""Single compiled steps, for the networks that PyTorch runs. None stands for a width that they lack."""

from typing import Any

import torch
from torch import Tensor

from seqsmith.kernels.dispatch import draw_seeds
from seqsmith.kernels.fused import operations
from seqsmith.kernels.fused.program import TOKENS, Value, as_word, launch
from seqsmith.kernels.fused.tape import Tape, fuse
from seqsmith.kernels.packed import Layout


def _dropped(values: Tensor, residual: Tensor | None, seed: int, rate: float) -> Tensor:
    values, residual = values.contiguous(), None if residual is None else residual.contiguous()
    out = torch.empty_like(values)
    size, added = out.numel(), 0 if residual is None else residual.data_ptr()
    launch(
        "rows.add",
        1,
        out.data_ptr(),
        0,
        size,
        values.data_ptr(),
        0,
        size,
        added,
        0,
        size,
        seed,
        as_word(rate),
    )
    return out


class HashedDropout(torch.autograd.Function):
    """For at least LANES elements, and a residual of the same shape. The mask is neither drawn nor stored."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, residual: Tensor | None, rate: float) -> Tensor:
        ctx.mask = (*draw_seeds(1), float(rate))
        return _dropped(values, residual, *ctx.mask)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        return _dropped(grad, None, *ctx.mask), grad if ctx.needs_input_grad[1] else None, None


def attention(
    queries: Tensor, keys_values: Tensor, query_layout: Layout, key_layout: Layout, causal: bool
) -> Tensor | None:
    """As `packed_attention`."""
    heads = queries.shape[1]

    def record(tape: Tape, asking: Value, asked: Value) -> None:
        operations.add(tape, operations.attend(tape, asking, asked, heads, causal), is_output=True)

    given = [(queries.flatten(1), TOKENS), (keys_values.flatten(1), "source")]
    results = fuse(record, (heads, causal), given, layouts={TOKENS: query_layout, "source": key_layout})
    return results[0].view(queries.shape) if results else None


def rotated(heads: Tensor, rotation: Tensor, count: int) -> Tensor | None:
    """Turn the first `count` of `[tokens, heads, width]` by `[tokens, 2, width / 2]`."""

    def record(tape: Tape, values: Value, angles: Value) -> None:
        copy = operations.add(tape, values)
        operations.rotate(tape, copy.part(0, count * angles.width), angles)
        operations.add(tape, copy, is_output=True)

    results = fuse(record, count, [(heads.flatten(1), TOKENS), (rotation.flatten(1), TOKENS)])
    return results[0].view(heads.shape) if results else None


def lstm_step(gates: Tensor, cell: Tensor) -> tuple[Tensor, ...] | None:
    """Return the output and the next cell."""

    def record(tape: Tape, sums: Value, old: Value) -> None:
        for result in operations.lstm(tape, operations.add(tape, sums), old):
            operations.add(tape, result, is_output=True)

    return fuse(record, (), [(gates, TOKENS), (cell, TOKENS)])
