"""Train sequence models from scratch on your own files."""

import importlib
from typing import TYPE_CHECKING, Any

from seqsmith.core.errors import InputError, SeqsmithError, TrainingError

if TYPE_CHECKING:
    from seqsmith.api.aligning import Aligner, align, load_aligner
    from seqsmith.api.checking import check
    from seqsmith.api.extending import register_architecture, register_decoder, register_encoder
    from seqsmith.api.model import Model, ensemble, load
    from seqsmith.api.recipes import run_recipe
    from seqsmith.api.scoring import metric
    from seqsmith.api.training import train
    from seqsmith.comparison.comparing import compare
    from seqsmith.comparison.result import Comparison
    from seqsmith.inspection.inspecting import Inspection, inspect
    from seqsmith.storage.cache import clear_cache, list_cache
    from seqsmith.training.progress import Progress

__version__ = "0.3.2"

__all__ = [
    "Aligner",
    "Comparison",
    "InputError",
    "Inspection",
    "Model",
    "Progress",
    "SeqsmithError",
    "TrainingError",
    "align",
    "check",
    "clear_cache",
    "compare",
    "ensemble",
    "inspect",
    "list_cache",
    "load",
    "load_aligner",
    "metric",
    "register_architecture",
    "register_decoder",
    "register_encoder",
    "run_recipe",
    "train",
]

# Imported on first use, so that `seqsmith --help` and `seqsmith metric` never wait for torch.
_HOMES = {
    "Aligner": "api.aligning",
    "Comparison": "comparison.comparing",
    "Inspection": "inspection.inspecting",
    "Model": "api.model",
    "Progress": "training.progress",
    "align": "api.aligning",
    "check": "api.checking",
    "clear_cache": "storage.cache",
    "compare": "comparison.comparing",
    "ensemble": "api.model",
    "inspect": "inspection.inspecting",
    "list_cache": "storage.cache",
    "load": "api.model",
    "load_aligner": "api.aligning",
    "metric": "api.scoring",
    "register_architecture": "api.extending",
    "register_decoder": "api.extending",
    "register_encoder": "api.extending",
    "run_recipe": "api.recipes",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqsmith' has no attribute '{name}'")
    return getattr(importlib.import_module(f"seqsmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
