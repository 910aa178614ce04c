"""One graph of a model folder, ready to run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.data.batching import Indices
from seqsmith.runtime.onnx.checking import check_graph
from seqsmith.storage.folder import ModelFolder

_ALLOCATION_FAILURES = ("Failed to allocate memory", "bad_alloc", "bad allocation")


class _OutOfMemory(InputError, MemoryError):
    """The batch is tried in halves, and the user sees this only for a single input."""


def open_graph(content: bytes) -> Any:
    """Return ONNX Runtime's session for a graph. It has one thread, since each core takes its own batch."""
    runtime = require("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # This folds what depends only on weights.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_mem_pattern = False  # sizes change with every batch
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return runtime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=False)


class Session:
    def __init__(self, folder: ModelFolder, name: str) -> None:
        self._path, content = folder.locate(name), folder.read(name)
        with folder.reading(name):
            check_graph(content)
        require("onnxruntime")
        try:
            self._session = open_graph(content)
        except Exception as error:  # its errors have no base of their own
            raise self._failure(error) from None
        self.inputs = {one.name: one.shape for one in self._session.get_inputs()}
        self.outputs = {one.name: one.shape for one in self._session.get_outputs()}

    def run(self, given: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """It takes what it needs from `given`."""
        try:
            results = self._session.run(None, {name: given[name] for name in self.inputs})
        except Exception as error:
            raise self._failure(error) from None
        return dict(zip(self.outputs, results, strict=True))

    def _failure(self, error: Exception) -> InputError:
        if isinstance(error, MemoryError) or any(words in str(error) for words in _ALLOCATION_FAILURES):
            return _OutOfMemory("there is not enough memory. Try shorter inputs or fewer beams.", self._path)
        detail = " ".join(str(error).split())[-200:]
        remedy = "Copy the whole model folder again, or upgrade onnxruntime."
        return InputError(f"ONNX Runtime cannot run it ({detail}). {remedy}", self._path)


def real_places(lengths: Indices) -> NDArray[np.bool_]:
    return np.arange(max(1, lengths.max())) < lengths[:, None]


def padded(packed: NDArray, lengths: Indices) -> NDArray:
    """`[tokens, ...]` to `[batch, longest, ...]`, with zeros as padding. Ids become int64."""
    real = real_places(lengths)
    result = np.zeros(real.shape + packed.shape[1:], np.float32 if packed.dtype.kind == "f" else np.int64)
    result[real] = packed
    return result
