"""Packages that are optional, or slow to import, and what to say when one is missing."""

import importlib
import importlib.util
import os
import re
from typing import Any

from seqsmith.core.errors import InputError

_BACKBONE = "a pretrained model needs transformers: pip install 'seqsmith[vision]' or 'seqsmith[pretrained]'"
_SERVING = "serving needs FastAPI, Uvicorn and python-multipart: pip install 'seqsmith[serve]'"
_NEEDS = {
    **dict.fromkeys(("fastapi", "uvicorn", "python_multipart"), _SERVING),
    "PIL": "reading pictures needs Pillow: pip install 'seqsmith[vision]'",
    "av": "reading videos needs PyAV: pip install 'seqsmith[vision]'",
    "transformers": _BACKBONE,
    "huggingface_hub": _BACKBONE,
    "tokenizers": _BACKBONE,
    "onnx": "exporting as onnx needs onnx: pip install 'seqsmith[onnx]'",
    "onnxscript": "exporting as onnx needs onnxscript: pip install 'seqsmith[onnx]'",
    "onnxruntime": "an exported model needs ONNX Runtime: pip install onnxruntime",
    "ctranslate2": "exporting as ctranslate2 needs ctranslate2: pip install 'seqsmith[ctranslate2]'",
    "openpyxl": "Excel files need openpyxl: pip install 'seqsmith[excel]'",
    "pyarrow": "Parquet files need pyarrow: pip install 'seqsmith[parquet]'",
    "sklearn": "the estimator needs scikit-learn: pip install 'seqsmith[sklearn]'",
    "scipy": "reading .mat files needs SciPy: pip install 'seqsmith[matlab]'",
    "matplotlib": "drawing figures needs matplotlib: pip install 'seqsmith[plots]'",
    "py7zr": "reading a 7z archive needs py7zr: pip install 'seqsmith[7z]'",
    "numba": "the compiled engine needs Numba: pip install numba",
    "torch": "this needs PyTorch, which is not installed: pip install torch. Training needs it, and so does "
    "a model that the compiled engine cannot run. seqsmith's README names the right build for each machine.",
}
_PACKAGES = {"PIL": "pillow", "sklearn": "scikit-learn"}  # where a module has another name


def missing(module: str) -> str:
    """What to install for a module. Where PyTorch was left out, installing an extra would bring it in."""
    if module == "torch" or importlib.util.find_spec("torch") is not None:
        return _NEEDS[module]
    return re.sub("'seqsmith.*", _PACKAGES.get(module, module), _NEEDS[module])


def require(module: str, needed_for: str | None = None) -> Any:
    """Import a module. `needed_for` names the file that calls for it."""
    if module == "onnxruntime":  # which otherwise reports its use to Microsoft
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(missing(module.partition(".")[0]), needed_for) from None
