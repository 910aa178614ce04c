"""The optional packages that exporting and exported models need."""

import importlib
import os
from typing import Any

from seqsmith.core.errors import InputError

_NEEDS = {
    "onnx": "exporting as onnx needs onnx: pip install 'seqsmith[onnx]'",
    "onnxruntime": "an exported model needs ONNX Runtime: pip install onnxruntime",
    "ctranslate2": "exporting as ctranslate2 needs ctranslate2: pip install 'seqsmith[ctranslate2]'",
    "torch": "a model that was not exported needs PyTorch: pip install torch",
}


def require(module: str) -> Any:
    if module == "onnxruntime":  # which otherwise reports its use to Microsoft
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(_NEEDS[module]) from None
