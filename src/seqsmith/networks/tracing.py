"""Recording how a network calls its encoder and decoder, and showing their attention."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.blocks.stack import Memory
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder
from seqsmith.kernels.attention import recording_attention
from seqsmith.pages.views import Matrix, Views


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
    """The network's first encoder and first decoder, by role."""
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
    """A matrix for each kind of attention that the stacks have.

    `source` names the encoder's inputs, `fed` the decoder's, and `written` what it predicts from each.
    """
    reading, writing = (source, "input being read"), (written, "output being written")
    to_input, to_output = (source, "input attended to"), (fed, "earlier output attended to")
    kinds = (
        ("attention", "Attention to the input", "decoder", False, writing, to_input),
        ("encoder_attention", "The encoder's self-attention", "encoder", True, reading, to_input),
        ("decoder_attention", "The decoder's self-attention", "decoder", True, writing, to_output),
    )
    views: Views = {}
    for name, title, role, to_self, (rows, row_label), (columns, column_label) in kinds:
        if role in calls and (weights := attention_weights(calls[role], to_self)) is not None:
            views[name] = Matrix(
                title=title,
                note="Each row adds up to 1.",
                rows=_fitted(rows, weights.shape[2]),
                columns=_fitted(columns, weights.shape[3]),
                row_label=row_label,
                column_label=column_label,
                weights=weights,
            )
    return views


def _fitted(names: Sequence[str], count: int) -> list[str]:
    """Exactly `count` names, since an encoder may trim both ends of a sequence or lengthen its end."""
    lost = max(0, len(names) - count) // 2
    return [*names[lost : lost + count], *["·"] * (count - len(names))]
