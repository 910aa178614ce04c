"""Which function restates which encoder or decoder."""

from collections.abc import Callable
from functools import partial
from typing import Any

from seqsmith import decoders, encoders
from seqsmith.core.errors import InputError
from seqsmith.export.graphs import attention, convolutional, recurrent
from seqsmith.export.graphs.timelines import Memory, Padded, Steps
from seqsmith.export.graphs.values import Value

# By exact class, since a subclass may compute something else.
_STACKS: dict[type, Callable[..., Any]] = {
    encoders.TransformerEncoder: attention.encode,
    encoders.RecurrentEncoder: recurrent.encode,
    encoders.CNNEncoder: convolutional.encode_cnn,
    encoders.ConvS2SEncoder: convolutional.encode_convs2s,
    encoders.TCNEncoder: convolutional.encode_tcn,
    encoders.ByteNetEncoder: convolutional.encode_bytenet,
    decoders.TransformerDecoder: attention.decode,
    decoders.RecurrentDecoder: recurrent.decode,
    decoders.ConvS2SDecoder: convolutional.decode_convs2s,
    decoders.ConvCapDecoder: convolutional.decode_convcap,
    decoders.TCNDecoder: convolutional.decode_dilated,
    decoders.ByteNetDecoder: partial(convolutional.decode_dilated, concatenate=True),
    decoders.FeedForwardDecoder: convolutional.decode_dilated,
}


def _restating(stack: object) -> Callable[..., Any]:
    if type(stack) not in _STACKS:
        raise InputError(
            f"{type(stack).__name__} is not one of seqsmith's own encoders and decoders, and only those can "
            "be exported as onnx. Run this model with PyTorch."
        )
    return _STACKS[type(stack)]


def encode(encoder: encoders.Encoder, inputs: Value, layout: Padded) -> Memory:
    return _restating(encoder)(encoder, inputs, layout)


def decode(decoder: decoders.Decoder, inputs: Value, memory: Memory | None, steps: Steps) -> Value:
    """One step. What it needs of the memory, and its state, are recorded in `steps`."""
    return _restating(decoder)(decoder, inputs, memory, steps)
