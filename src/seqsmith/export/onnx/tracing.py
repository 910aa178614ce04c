"""Tracing functions of a network into ONNX graphs, and checking that the graphs compute the same."""

import io
import logging
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from seqsmith.core.errors import InputError
from seqsmith.export.onnx.files import extract, fits_a_file, round_weights, serialise
from seqsmith.kernels.packed import Layout
from seqsmith.kernels.traced import TracedLayout, is_tracing
from seqsmith.runtime.onnx.session import open_graph

Tensors = dict[str, Tensor]

_OPERATOR_SET = 21
_TOLERANCE = 2e-3  # as a share of an output's largest value
_TRACED_PACKAGES = tuple(f"seqsmith.{name}." for name in ("architectures", "blocks", "kernels", "networks"))


@dataclass(frozen=True)
class Graph:
    """A function to export, from named tensors to named tensors.

    It is traced on the first example, and checked on all. An axis is dynamic if its size differs among them.
    """

    function: Callable[[Tensors], Tensors]
    examples: Sequence[Tensors]
    takes_int8: bool = True

    def dynamic_axes(self) -> dict[str, dict[int, Any]]:
        return {
            name: {
                axis: torch.export.Dim.DYNAMIC
                for axis, size in enumerate(tensor.shape)
                if any(other[name].shape[axis] != size for other in self.examples)
            }
            for name, tensor in self.examples[0].items()
        }


def layout_of(lengths: Tensor, padded: Tensor) -> Layout:
    """Return the layout of a padded input, `[batch, longest, ...]`."""
    torch._check(lengths.shape[0] == padded.shape[0])
    return TracedLayout(lengths, padded.shape[1]) if is_tracing() else Layout(lengths.numpy())


def trace_graphs(network: nn.Module, graphs: Mapping[str, Graph], int8: bool) -> dict[str, bytes]:
    """Return the content of each file. The graphs' functions may use any weights of the network."""
    wanted = {file: [graph.function(one) for one in graph.examples] for file, graph in graphs.items()}
    traced, contents = _trace(network, graphs, {file: list(own[0]) for file, own in wanted.items()}), {}
    for file, graph in graphs.items():
        model, rounds = extract(traced, f"{file}:"), int8 and graph.takes_int8
        if not rounds or fits_a_file(model):  # only exact weights can be checked
            contents[file] = serialise(model)
            _compare(network, contents[file], graph.examples, wanted[file])
        if rounds:
            round_weights(model, "network.")
            contents[file] = serialise(model)
    return contents


class _AllGraphs(nn.Module):
    """The graphs side by side, because much of the exporter's time is spent once for each call."""

    def __init__(self, network: nn.Module, graphs: Mapping[str, Graph]) -> None:
        super().__init__()
        self.network, self._functions = network, [graph.function for graph in graphs.values()]

    def forward(self, inputs: list[Tensors]) -> list[Tensor]:
        results = [function(given) for function, given in zip(self._functions, inputs, strict=True)]
        return [tensor.clone() for result in results for tensor in result.values()]  # each with its own name


def _trace(network: nn.Module, graphs: Mapping[str, Graph], outputs: Mapping[str, list[str]]) -> Any:
    """Return one model with all the graphs, whose inputs and outputs are named `file:name`."""
    inputs = {
        file: {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in own.items()}
        for file, own in ((file, graph.examples[0]) for file, graph in graphs.items())
    }
    try:
        with _quietly(), _symbolic_len(network), _recurrent_loops():
            program = torch.onnx.export(
                _AllGraphs(network, graphs).eval(),
                (list(inputs.values()),),
                kwargs={},
                input_names=[f"{file}:{name}" for file, names in inputs.items() for name in names],
                output_names=[f"{file}:{name}" for file, names in outputs.items() for name in names],
                dynamic_shapes=([graph.dynamic_axes() for graph in graphs.values()],),
                opset_version=_OPERATOR_SET,
                dynamo=True,
                optimize=False,  # ONNX Runtime folds constants as it opens a graph, after int8 is undone
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise _refusal(network, _cause(network, error)) from error
    assert program is not None
    return program.model


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter logs, warns and prints about its own workings, and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


@contextmanager
def _symbolic_len(network: nn.Module) -> Iterator[None]:
    """Let `len(tensor)` stay a symbol in the network's code. Python's own would fix it to the example's."""

    def length(sized: Any) -> Any:
        return sized.shape[0] if isinstance(sized, Tensor) else len(sized)

    own = _users_modules(network)
    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith(_TRACED_PACKAGES) or name in own:
                patches.enter_context(mock.patch.object(module, "len", length, create=True))
        yield


@contextmanager
def _recurrent_loops() -> Iterator[None]:
    """Keep the length dynamic in `nn.LSTM` and `nn.GRU`. The exporter does so only in its first pass."""
    with ExitStack() as patches:
        with suppress(ImportError, AttributeError):  # without these private parts, the check refuses them
            from torch.export import _patches

            patches.enter_context(_patches.register_lstm_while_loop_decomposition())
            patches.enter_context(_patches.register_gru_while_loop_decomposition())
        yield


def _users_modules(network: nn.Module) -> set[str]:
    """The names of the Python modules in which the user defined parts of the network."""
    return set(
        filter(_is_users, (kind.__module__ for part in network.modules() for kind in type(part).__mro__))
    )


def _is_users(module_name: str) -> bool:
    return module_name.partition(".")[0] not in ("seqsmith", "torch", *sys.stdlib_module_names)


def _cause(network: nn.Module, error: BaseException) -> str:
    """The first line of the original error, and the last line of the user's code that led to it."""
    while error.__cause__ is not None:
        error = error.__cause__
    own = _users_modules(network)
    places = [
        f" at {Path(frame.f_code.co_filename).name}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in own
    ]
    said = str(error).strip().partition("\n")[0][:160].rstrip(".: ")
    if "user-specified ranges" in said:
        said = "a size that varies becomes a fixed number"
    return f"tracing fails{''.join(places[-1:])} ({said})"


def _compare(network: nn.Module, content: bytes, examples: Sequence[Tensors], wanted: list[Tensors]) -> None:
    """Refuse a graph that differs from PyTorch, as when code branched on a size and only one way was kept."""
    try:
        session = open_graph(content)
        names = [one.name for one in session.get_inputs()]
        found = [session.run(None, {name: given[name].numpy() for name in names}) for given in examples]
    except Exception as error:  # ONNX Runtime's errors have no base of their own
        said = " ".join(str(error).split())[:160]
        raise _refusal(network, f"its graph does not run on inputs of every size ({said})") from error
    for arrays, tensors in zip(found, wanted, strict=True):
        if not all(map(_is_close, arrays, tensors.values())):
            raise _refusal(network, "its graph gives other results than PyTorch")


def _is_close(found: np.ndarray, tensor: Tensor) -> bool:
    wanted = tensor.numpy()
    largest = np.abs(wanted, where=np.isfinite(wanted), out=np.zeros_like(wanted)).max(initial=1)
    tolerance = _TOLERANCE * largest if tensor.is_floating_point() else 0
    return found.shape == wanted.shape and np.allclose(found, wanted, rtol=0, atol=tolerance)


def _refusal(network: nn.Module, reason: str) -> InputError:
    own = [type(module).__name__ for module in network.modules() if _is_users(type(module).__module__)]
    advice = (
        "Compute only with tensors, with no branch or loop on their sizes or values, or run it with PyTorch."
    )
    return InputError(
        f"{own[0] if own else 'this network'} cannot be exported as onnx: {reason}. "
        + (advice if own else "Export it as engine, or run it with PyTorch.")
    )
