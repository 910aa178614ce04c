"""Weights and the resume state, to and from a model folder."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from seqsmith.core.errors import InputError
from seqsmith.storage.folder import RESUME, WEIGHTS, Arrays, ModelFolder

RESUME_VERSION = 1  # raise it when the tensors or the fields of `RunState` change


@dataclass
class RunState:
    """Everything but tensors that a stopped run needs. Randomness follows from the seed and the step."""

    step: int = 0
    epoch: int = 0
    batch: int = 0  # batches of this epoch that are done
    tokens: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    validated_at: tuple[int, float] = (0, 0.0)  # step and progress
    validation_seconds: float = 0.0  # what the last one took
    best_rank: tuple[float, float] = (-math.inf, -math.inf)  # quality, and minus the loss
    best_scores: dict[str, float] = field(default_factory=dict)
    best_step: int = 0
    lowest_loss: float = math.inf
    stale_validations: int = 0
    cooldown: tuple[int, int] | None = None  # first and last step of an early stop
    log_size: int = 0

    @classmethod
    def of(cls, parsed: dict[str, Any]) -> Self:
        """From JSON, which has no tuples."""
        tuples: dict[str, Any] = {key: tuple(one) for key, one in parsed.items() if isinstance(one, list)}
        return cls(**parsed | tuples)


def _arrays(tensors: Mapping[str, Tensor], prefix: str = "") -> Arrays:
    return {prefix + name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}


def weight_arrays(network: nn.Module) -> Arrays:
    """A network's weights as they are stored. On a CPU, they may share its memory."""
    return _arrays(network.state_dict())


def save_weights(folder: ModelFolder, network: nn.Module) -> None:
    folder.write_arrays(WEIGHTS, weight_arrays(network))


def load_weights(folder: ModelFolder, network: nn.Module) -> None:
    arrays, _ = folder.read_arrays(WEIGHTS)
    with folder.reading(WEIGHTS):
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def save_resume_state(
    folder: ModelFolder, parts: Mapping[str, Mapping[str, Tensor]], state: RunState
) -> None:
    arrays = {
        name: array for part, tensors in parts.items() for name, array in _arrays(tensors, f"{part}/").items()
    }
    folder.write_arrays(RESUME, arrays, {"version": RESUME_VERSION, **asdict(state)})


def load_resume_state(folder: ModelFolder, parts: Mapping[str, Mapping[str, Tensor]]) -> RunState:
    """Fill the tensors of `parts` in place. A part `name.rank` that was not saved is filled from `name`."""
    arrays, note = folder.read_arrays(RESUME)
    with folder.reading(RESUME):
        if (version := note.pop("version", 1)) > RESUME_VERSION:
            raise InputError(
                f"this resume state has version {version}, and this seqsmith reads up to {RESUME_VERSION}. "
                "Upgrade seqsmith to resume, or change --out to train anew.",
                folder.locate(RESUME),
            )
        for part, tensors in parts.items():
            for name, tensor in tensors.items():
                saved = part if f"{part}/{name}" in arrays else part.partition(".")[0]
                tensor.copy_(torch.from_numpy(arrays[f"{saved}/{name}"]))
        return RunState.of(note)
