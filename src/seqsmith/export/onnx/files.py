"""From the exporter's model to files: one graph in each, without the tracer's notes, and perhaps in int8."""

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from seqsmith.core.errors import InputError

_MOST_BYTES = 2**31 - 2**24
_FEWEST_ROUNDED = 256  # weights; a smaller matrix gains less than its scales and operators take


def extract(traced: ir.Model, prefix: str) -> ir.Model:
    """Return the part of a model that computes the outputs whose names have the prefix, which is removed."""
    model = traced.clone()
    passes.InlinePass()(model)
    graph = model.graph
    graph.outputs[:] = [value for value in graph.outputs if str(value.name).startswith(prefix)]
    passes.RemoveUnusedNodesPass()(model)
    graph.inputs[:] = [value for value in graph.inputs if value.uses()]
    passes.CommonSubexpressionEliminationPass()(model)
    passes.RemoveUnusedOpsetsPass()(model)
    ends = {value: str(value.name).removeprefix(prefix) for value in (*graph.inputs, *graph.outputs)}
    inner = (
        value for node in graph.all_nodes() for value in node.outputs if value not in ends and value.name
    )
    for number, value in enumerate(inner):  # short, and unlike the name of any input or output
        value.name = f"v{number}"
    for value, name in ends.items():
        value.name = name
    return model


def round_weights(model: ir.Model, prefix: str) -> None:
    """Store each matrix whose name has the prefix as 8-bit integers, with a scale for each row.

    The graph multiplies them out again. Products stay in float32, so it needs only standard operators, and
    no input affects another.
    """
    graph = model.graph
    for name, weight in list(graph.initializers.items()):
        rows = _array(weight)
        if rows.dtype != np.float32 or rows.ndim != 2 or rows.size < _FEWEST_ROUNDED:
            continue
        if not name.startswith(prefix) or not np.isfinite(rows).all():  # such as a mask
            continue
        scales = np.maximum(np.abs(rows).max(1, keepdims=True), np.float32(1e-20)) / np.float32(127)
        stored = {f"{name}.levels": np.rint(rows / scales).astype(np.int8), f"{name}.scales": scales}
        levels, steps = (ir.Value(name=key, const_value=ir.tensor(array)) for key, array in stored.items())
        cast = ir.node("Cast", [levels], {"to": ir.DataType.FLOAT})
        product = ir.node("Mul", [cast.outputs[0], steps])
        ir.convenience.replace_all_uses_with(weight, product.outputs[0])
        del graph.initializers[name]
        cast.outputs[0].name, product.outputs[0].name = f"{name}.floats", name
        graph.register_initializer(levels)
        graph.register_initializer(steps)
        graph.insert_before(graph[0], [cast, product])


def _array(weight: ir.Value) -> np.ndarray:
    assert weight.const_value is not None
    return weight.const_value.numpy()


def fits_a_file(model: ir.Model) -> bool:
    return sum(_array(weight).nbytes for weight in model.graph.initializers.values()) <= _MOST_BYTES


def serialise(model: ir.Model) -> bytes:
    """Return a file's content, which holds only what computes."""
    if not fits_a_file(model):
        raise InputError("this model is too large for ONNX's 2 GB. Try --int8, or run it with PyTorch.")
    proto: onnx.ModelProto = ir.to_proto(model)
    _strip(proto)
    proto.producer_name = "seqsmith"
    return proto.SerializeToString()


def _strip(message: onnx.ModelProto) -> None:
    """Remove notes at every depth. The tracer's hold stack traces, with the user's paths and code."""
    for field, content in message.ListFields():
        is_note = field.name in ("doc_string", "metadata_props", "value_info", "producer_version")
        if is_note or (field.name == "name" and isinstance(message, onnx.NodeProto)):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for part in [content] if hasattr(content, "ListFields") else content:
                _strip(part)
