"""The encoders and decoders that the engine runs. Each builder restates a class of `architectures/`."""

from collections.abc import Callable, Mapping
from typing import Any

from seqsmith.runtime.cpu.program import Value
from seqsmith.runtime.cpu.stacks import convolutional, convs2s, recurrent, transformer
from seqsmith.runtime.cpu.stacks.layers import Memory
from seqsmith.runtime.cpu.stored import Options, Unsupported, Weights

ENCODERS: dict[str, Callable[[Value, Options, Weights], Memory]] = {
    "transformer": transformer.encode,
    "recurrent": recurrent.encode,
    "convs2s": convs2s.encode,
    "cnn": convolutional.encode_cnn,
    "tcn": convolutional.encode_tcn,
    "bytenet": convolutional.encode_bytenet,
}
DECODERS: dict[str, Callable[[Value, Memory | None, Options, Weights], Value]] = {
    "transformer": transformer.decode,
    "recurrent": recurrent.decode,
    "convs2s": convs2s.decode,
    "tcn": convolutional.decode_tcn,
    "bytenet": convolutional.decode_bytenet,
    "feedforward": convolutional.decode_feedforward,
}
_WITHOUT_SOURCE: dict[str, dict[str, Any]] = {
    "recurrent": {"attention": "none", "initial_state": "final", "wiring": "luong"},
    **{name: {"reading": "columns", "heads": 1} for name in ("tcn", "bytenet", "feedforward")},
}


def encode(inputs: Value, settings: Mapping[str, Any], weights: Weights, by_token: bool) -> Memory:
    """`by_token` says that the caller needs one vector for each of its tokens."""
    options = Options(settings)
    options.choice("width", inputs.width)
    memory = ENCODERS[options.choice("name", *ENCODERS)](inputs, options, weights)
    options.check_all_used()
    if by_token and memory.unfold:
        raise Unsupported("its encoder changes the lengths of its sequences")
    return memory


def decode(inputs: Value, memory: Memory | None, settings: Mapping[str, Any], weights: Weights) -> Value:
    """One step. A language model has no memory."""
    if memory is None:
        settings = {**settings, **_WITHOUT_SOURCE.get(str(settings.get("name")), {})}
    options = Options(settings)
    options.choice("width", inputs.width)
    outputs = DECODERS[options.choice("name", *DECODERS)](inputs, memory, options, weights)
    options.check_all_used()
    return outputs
