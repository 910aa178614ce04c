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
_SHORTEST_TELLING = 20  # the distance below which a line that has not vanished proves nothing
_FAST_FALL = 12  # tokens for a tenfold fall
_NEGLIGIBLE, _UNDERFLOWING = 1e-3, 1e-20  # of the largest size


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
    ends, verdicts = {}, []
    for role, call in calls.items():
        sizes = gradient_sizes(call, is_causal=role == "decoder")
        if sizes[1:].any():  # else it treats each position alone
            sizes /= sizes.max()
            series[role] = ([*range(len(sizes))], sizes.tolist())
            ends[role] = "the sequence ends" if sizes[-1] else "0 from here on"
            verdicts.append(f"The {role}'s gradient {verdict(sizes)}")
    introduction = (
        f"How much an output changes with the input that many tokens away, measured on {measured_on}. "
        "Near tokens matter most, so some fall is normal. A vanishing gradient falls by the same factor with "
        "each token, which on this scale is a straight line down to almost nothing."
    )
    view = Curves(
        title="Gradient against distance",
        note="\n".join([introduction, *verdicts]),
        x_label="distance in tokens",
        y_label="size, relative to the largest (log scale)",
        series=series,
        logarithmic=True,
        ends=ends,
    )
    return {"gradient": view} if series else {}


def verdict(sizes: NDArray[np.float64]) -> str:
    """What a line shows, as the rest of a sentence about the gradient. The largest size is 1."""
    reach = int(np.flatnonzero(sizes)[-1])
    if reach < len(sizes) - 1 and sizes[reach] > _UNDERFLOWING:
        return (
            f"is exactly 0 beyond a distance of {reach}. That is the edge of its receptive field, which the "
            "architecture sets. It is not a vanishing gradient."
        )
    # Medians of the second and the last quarter, since single tokens stand out.
    middle, far = (np.median(sizes[reach * at // 4 : reach * (at + 1) // 4 + 1]) for at in (1, 3))
    tenfold = reach / 2 / np.log10(middle / far) if far < middle / 3 else np.inf  # in tokens
    pace = "every token" if tenfold < 1.5 else f"every {tenfold:.0f} tokens"
    if far < _NEGLIGIBLE and tenfold <= _FAST_FALL:
        return f"vanishes: it shrinks about tenfold with {pace}, so distant tokens teach it almost nothing."
    left = f"about {far:.0%}" if far >= 0.0095 else f"about {far:.1g}"
    if reach < _SHORTEST_TELLING:
        return (
            f"is still {left} of its peak near the end of the sequence, at a distance of {reach}. That is "
            f"too short to show whether it would vanish: try over {_SHORTEST_TELLING} tokens, or no input."
        )
    if tenfold < np.inf:
        return f"fades, about tenfold with {pace}. It is still {left} of its peak near a distance of {reach}."
    return f"survives: it levels off at {left} of its peak, so distant tokens can still teach it."
