"""Looking into a network's encoder and decoder, whatever they are: their attention and their gradients."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.blocks.stack import Memory
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder
from seqsmith.kernels.attention import recording_attention
from seqsmith.kernels.packed import Layout
from seqsmith.pages.views import Curves, Matrix, Views

_DIRECTIONS = 3  # random directions of an output, whose gradients estimate the size of its Jacobian
_PROBE_LENGTH = 100


class Call(NamedTuple):
    """A stack with what it was given for one sequence, so that it can be run again."""

    stack: nn.Module
    inputs: Tensor
    rest: tuple[Any, ...]  # the layout, then whatever else it takes

    def outputs(self, inputs: Tensor) -> Tensor:
        """A vector for each input."""
        result = self.stack(inputs, *self.rest)
        return result.at_tokens(self.rest[0]) if isinstance(result, Memory) else result


Calls = dict[str, Call]  # by role: "encoder" or "decoder"


def find_stacks(network: nn.Module) -> dict[str, Encoder | Decoder]:
    """The first of each role."""
    found: dict[str, Encoder | Decoder] = {}
    for module in network.modules():
        if isinstance(module, Encoder | Decoder):
            found.setdefault("encoder" if isinstance(module, Encoder) else "decoder", module)
    return found


def trace(network: nn.Module, *arguments: Any) -> tuple[Any, Calls]:
    """The network's result for one sequence, and how it called its stacks."""
    calls: Calls = {}
    thread = threading.get_ident()

    def note(role: str, stack: nn.Module, given: tuple[Any, ...]) -> None:
        if threading.get_ident() == thread:  # another thread may be predicting
            calls.setdefault(role, Call(stack, given[0].clone(), given[1:]))

    with ExitStack() as hooks:
        for role, stack in find_stacks(network).items():
            hooks.enter_context(stack.register_forward_pre_hook(partial(note, role)))
        return network(*arguments), calls


def random_calls(network: nn.Module) -> Calls:
    """On vectors of unit variance, as embeddings are, for when there is no input."""
    like, random = next(network.parameters()), torch.Generator().manual_seed(0)
    calls: Calls = {}
    memory = Memory.nothing(1, like)
    for role, stack in sorted(find_stacks(network).items(), reverse=True):  # the encoder first
        width = stack.input_width if isinstance(stack, Encoder) else stack.width
        inputs = torch.randn(_PROBE_LENGTH, width, generator=random).to(like)
        layout = Layout([_PROBE_LENGTH], like.device)
        calls[role] = Call(stack, inputs, (layout,) if role == "encoder" else (layout, memory))
        if role == "encoder":
            memory = stack(inputs.clone(), layout)
    return calls


def attention_weights(call: Call, to_self: bool) -> NDArray[np.float32] | None:
    """`[layers, heads, queries, keys]`, if the stack has attention of this kind."""
    with recording_attention() as records:
        call.outputs(call.inputs.clone())
    layers = [record.weights.numpy() for record in records if record.to_self == to_self]
    alike = [layer for layer in layers if layer.shape == layers[-1].shape]
    return np.stack(alike) if alike else None


def attention_views(
    calls: Calls, source: Sequence[str] = (), fed: Sequence[str] = (), written: Sequence[str] = ()
) -> Views:
    """`source` names the encoder's inputs, `fed` the decoder's, and `written` what it predicts from each."""
    kinds = (
        ("attention", "Attention to the input", "decoder", False, written, "writing", source),
        ("encoder_attention", "The encoder's self-attention", "encoder", True, source, "at", source),
        ("decoder_attention", "The decoder's self-attention", "decoder", True, written, "predicting", fed),
    )
    views: Views = {}
    for name, title, role, to_self, rows, row_label, columns in kinds:
        if role in calls and (weights := attention_weights(calls[role], to_self)) is not None:
            views[name] = Matrix(
                title=title,
                note="Each row adds up to 1.",
                rows=_fitted(rows, weights.shape[2]),
                columns=_fitted(columns, weights.shape[3]),
                row_label=row_label,
                column_label="looks at",
                weights=weights,
            )
    return views


def _fitted(names: Sequence[str], count: int) -> list[str]:
    """An encoder may trim a sequence evenly, or lengthen its end."""
    lost = max(0, len(names) - count) // 2
    return [*names[lost : lost + count], *["·"] * (count - len(names))]


def gradient_sizes(call: Call) -> NDArray[np.float64]:
    """By distance: the size of an output's gradient with respect to the input that far away.

    The outputs are the sequence's last and first, and the larger counts: a stack may read either way.
    """
    random = torch.Generator().manual_seed(0)

    def at(end: int) -> NDArray[np.float64]:
        squares = np.zeros(len(call.inputs))
        for _ in range(_DIRECTIONS):
            with torch.enable_grad():
                inputs = call.inputs.clone().requires_grad_()
                output = call.outputs(inputs.clone())[end]
                direction = torch.randn(output.shape, generator=random).to(output)
                (gradient,) = torch.autograd.grad(output, inputs, direction)
            squares += gradient.cpu().double().square().sum(1).numpy()
        return np.sqrt(squares / _DIRECTIONS)

    backwards = at(-1)[::-1]
    return backwards if isinstance(call.stack, Decoder) else np.maximum(backwards, at(0))


def gradient_views(calls: Calls, measured_on: str) -> Views:
    series: dict[str, tuple[list[float], list[float]]] = {}
    for role, call in calls.items():
        sizes = gradient_sizes(call)
        if sizes[1:].any():  # else it treats each position alone
            series[role] = ([*range(len(sizes))], (sizes / sizes.max()).tolist())
    note = (
        f"How much an output changes with the input that many tokens away, measured on {measured_on}. "
        "A steady fall is a vanishing gradient. A line ends where the gradient is 0."
    )
    view = Curves(
        title="Gradient against distance",
        note=note,
        x_label="distance in tokens",
        y_label="size, relative to the largest",
        series=series,
        logarithmic=True,
    )
    return {"gradient": view} if series else {}
