"""The forward passes of blocks, restated for a `Tape`. Tests hold the two forms equal."""

from collections.abc import Callable, Hashable, Iterable, Mapping

from torch import Tensor, nn

from seqsmith.blocks.attention import DotProductAttention, MultiHeadAttention, MultiplicativeAttention
from seqsmith.blocks.layers import Dropout, FeedForward, Residual
from seqsmith.kernels.fused import operations
from seqsmith.kernels.fused.program import Value
from seqsmith.kernels.fused.tape import Tape, Unsupported

# The blocks that are restated here, with the attributes that their passes depend on.
BLOCKS: Mapping[type, tuple[str, ...]] = {
    nn.Identity: (),
    nn.ModuleList: (),
    nn.Linear: (),
    nn.LayerNorm: ("eps",),
    Dropout: ("rate", "training"),
    FeedForward: ("activation",),
    MultiHeadAttention: ("heads",),
    Residual: ("norm_first",),
}
# The attention whose scores are a query's products with the keys, times this power of their width.
SCORE_POWERS: Mapping[type, float] = {MultiplicativeAttention: 0.0, DotProductAttention: -0.5}


def describe(
    modules: Iterable[nn.Module], known: Mapping[type, tuple[str, ...]]
) -> tuple[Hashable, list[Tensor]] | None:
    """Return the settings and the weights of modules and all their parts.

    Return None if somebody has changed what one does: by a subclass, a hook, or a weight that two share.
    """
    settings: list[tuple[object, ...]] = []
    weights: list[Tensor] = []
    waiting = list(modules)
    for module in waiting:
        own = module.__dict__  # a third of the time of PyTorch's accessors
        hooks = own["_forward_hooks"] or own["_forward_pre_hooks"] or own["_backward_hooks"]
        if type(module) not in known or hooks or own["_backward_pre_hooks"] or "forward" in own:
            return None
        present = [weight for weight in own["_parameters"].values() if weight is not None]
        settings.append((type(module), len(present), *map(own.get, known[type(module)])))
        weights += present
        waiting += [part for part in own["_modules"].values() if part is not None]
    return (tuple(settings), weights) if len(set(map(id, weights))) == len(weights) else None


def rate_of(dropout: Dropout) -> float:
    return dropout.rate if dropout.training else 0.0


def linear(tape: Tape, module: nn.Module, inputs: Value) -> Value:
    if not isinstance(module, nn.Linear):
        raise Unsupported
    bias = None if module.bias is None else tape.weight(module.bias)
    return operations.linear(tape, inputs, tape.weight(module.weight), bias)


def norm(tape: Tape, module: nn.Module, inputs: Value) -> Value:
    """A layer norm, or the identity in its place."""
    if isinstance(module, nn.Identity):
        return inputs
    if not isinstance(module, nn.LayerNorm) or module.bias is None:
        raise Unsupported
    return operations.normalise(
        tape, inputs, tape.weight(module.weight), tape.weight(module.bias), module.eps
    )


def residual(tape: Tape, module: Residual, inputs: Value, sublayer: Callable[[Value], Value]) -> Value:
    update = sublayer(norm(tape, module.norm, inputs) if module.norm_first else inputs)
    total = operations.add(tape, update, inputs, rate_of(module.dropout))
    return total if module.norm_first else norm(tape, module.norm, total)


def feed_forward(tape: Tape, module: FeedForward, inputs: Value) -> Value:
    hidden = operations.activate(tape, linear(tape, module.expand, inputs), module.activation)
    return linear(tape, module.contract, hidden)


def attention(
    tape: Tape,
    module: MultiHeadAttention,
    inputs: Value,
    memory: Value | None = None,
    causal: bool = False,
    rotation: Value | None = None,
) -> Value:
    keys_values, queries = (
        linear(tape, module.key_value, memory or inputs),
        linear(tape, module.query, inputs),
    )
    if rotation is not None:
        operations.rotate(tape, queries, rotation)
        operations.rotate(tape, keys_values.part(0, queries.width), rotation)
    return linear(tape, module.output, operations.attend(tape, queries, keys_values, module.heads, causal))
