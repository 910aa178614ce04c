"""How the gradient of a stack's output falls with the distance to an input."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from seqsmith.blocks.stack import Memory
from seqsmith.encoders import Encoder
from seqsmith.kernels.packed import Layout
from seqsmith.networks.tracing import Call, Calls, find_stacks
from seqsmith.pages.views import Curves, Views

_DIRECTIONS = 3  # random directions of an output, whose gradients estimate the size of its Jacobian
_PROBE_LENGTH = 100


def random_calls(network: nn.Module) -> Calls:
    """Calls of the stacks on random vectors, which have unit variance as embeddings do."""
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


def gradient_sizes(call: Call, is_causal: bool) -> NDArray[np.float64]:
    """By distance: the size of an output's gradient with respect to the input that far away.

    A causal stack is measured at its last output. Any other is also measured at its first, and the larger
    size counts.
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
    return backwards if is_causal else np.maximum(backwards, at(0))


def gradient_views(calls: Calls, measured_on: str) -> Views:
    series: dict[str, tuple[list[float], list[float]]] = {}
    for role, call in calls.items():
        sizes = gradient_sizes(call, is_causal=role == "decoder")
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
