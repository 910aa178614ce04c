"""A quick check that a user's own stacks keep their contracts, since a faulty one trains all the same."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn

from seqsmith.architectures.base import Decoder, Encoder
from seqsmith.blocks.stack import Memory
from seqsmith.core.errors import InputError
from seqsmith.kernels.packed import Layout

_LENGTHS = (6, 4, 7)  # the second sequence is also run alone
_TOLERANCE = 5e-3  # of the largest output; a GPU may round products to ten bits
_MIXES = (
    "mixes the sequences of a batch: one's output changes with the others. All their tokens lie in one "
    "tensor, so keep them apart with layout.pad and layout.mask, and take positions from layout.positions."
)
_LOOKS_AHEAD = (
    "looks ahead: an output changes with later inputs, which decoding does not have. "
    "Mask its attention, or pad its convolutions on the left only."
)
_STEPS_DIFFER = (
    "gives other outputs step by step than in one pass, so it would decode differently than it trains. "
    "Make `prepare` and `step` compute what `forward` does."
)


@torch.no_grad()
def check_own_stacks(network: nn.Module) -> None:
    """Stop if a stack from outside seqsmith breaks its contract. Weights and random state stay the same."""
    stacks = [one for one in network.modules() if isinstance(one, Encoder | Decoder)]
    own = [one for one in stacks if not type(one).__module__.startswith("seqsmith.")]
    if not own:
        return
    encoder = next((one for one in stacks if isinstance(one, Encoder)), None)
    with _probing(network) as like:
        for stack in own:
            if fault := _fault(stack, encoder, like):
                role = "encoder" if isinstance(stack, Encoder) else "decoder"
                raise InputError(f"the {role} {type(stack).__name__} {fault}")


@contextmanager
def _probing(network: nn.Module) -> Iterator[Tensor]:
    """No dropout, and no weights of zero, which would hide their branches. Yields any weight."""
    like, modes = next(network.parameters()), {module: module.training for module in network.modules()}
    zeros = [weight for weight in network.parameters() if not weight.any()]
    with torch.random.fork_rng([like.device] * like.is_cuda):
        torch.default_generator.manual_seed(0)
        network.eval()
        try:
            for weight in zeros:
                weight.copy_(0.1 * torch.randn(weight.shape))
            yield like
        finally:
            for weight in zeros:
                weight.zero_()
            for module, training in modes.items():
                module.training = training


def _fault(stack: Encoder | Decoder, encoder: Encoder | None, like: Tensor) -> str | None:
    def sequences(width: int) -> list[Tensor]:
        return [torch.randn(length, width).to(like) for length in _LENGTHS]  # each [length, width]

    if isinstance(stack, Encoder):
        inputs = sequences(stack.input_width)
        alone, again = (stack(*_packed(inputs[1:2])).values for _ in range(2))
        together = stack(*_packed(inputs))
        # A stack that draws random numbers even now cannot be checked.
        return (
            _MIXES
            if _agree(alone, again) and not _agree(alone, _second(together.values, together.layout))
            else None
        )

    def encode(sources: list[Tensor]) -> Memory:
        if encoder is not None:
            return encoder(*_packed(sources))
        return Memory(*_packed(sources)) if stack.memory_width else Memory.nothing(len(sources), like)

    sources = sequences(stack.memory_width if encoder is None else encoder.input_width)
    return _decoder_fault(stack, sequences(stack.width), encode(sources), encode(sources[1:2]))


def _decoder_fault(decoder: Decoder, inputs: list[Tensor], memory: Memory, own_memory: Memory) -> str | None:
    """`memory` is that of all the `inputs`, and `own_memory` that of the second alone."""
    own, (packed, layout) = inputs[1], _packed(inputs)
    alone, again = (decoder(*_packed([own]), own_memory) for _ in range(2))
    if not _agree(alone, again):
        return None
    if not _agree(alone[:2], decoder(*_packed([torch.cat([own[:2], -own[2:]])]), own_memory)[:2]):
        return _LOOKS_AHEAD
    # The encoder's own randomness would look like mixing.
    is_comparable = _agree(own_memory.values, _second(memory.values, memory.layout))
    if is_comparable and not _agree(alone, _second(decoder(packed, layout, memory), layout)):
        return _MIXES
    with suppress(NotImplementedError):  # a language model that only scores needs no steps
        context, state = decoder.prepare(own_memory)
        steps = []
        for position, vector in enumerate(own):
            at = torch.tensor(position, device=own.device)
            output, state = decoder.step(vector[None, None].clone(), at, context, state)
            steps.append(output[0, 0])
        if not _agree(alone, torch.stack(steps)):
            return _STEPS_DIFFER
    return None


def _packed(sequences: list[Tensor]) -> tuple[Tensor, Layout]:
    return torch.cat(sequences), Layout(list(map(len, sequences)), sequences[0].device)


def _second(values: Tensor, layout: Layout) -> Tensor:
    return values[layout.offsets[1] : layout.offsets[2]]


def _agree(first: Tensor, second: Tensor) -> bool:
    if first.shape != second.shape:
        return False
    return not first.numel() or bool((first - second).abs().max() <= _TOLERANCE * first.abs().max())
