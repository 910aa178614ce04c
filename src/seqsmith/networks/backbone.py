"""A pretrained vision network that turns pictures into a whole-picture vector and a grid of vectors."""

import hashlib
import inspect
import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import portable_name
from seqsmith.networks import backbone_files

_NETWORK = "network."
_DESCRIPTION_FILE, _WEIGHTS_FILE = "backbone.json", "backbone.safetensors"
_LARGEST_SIZE = 2048


@dataclass(frozen=True)
class _Description:
    name: str
    config: dict[str, Any]
    size: int
    grid: int
    mean: list[float]
    std: list[float]
    bgr: bool = False  # a model that was stored without it was trained on RGB


class Backbone(nn.Module):
    """A vision model from `transformers`, with its preprocessing.

    Its state dict has the names of published checkpoints, which stay when that library renames modules.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, description: _Description, weights: Path | None) -> None:
        super().__init__()
        self._description, self.name, self.size = description, description.name, description.size
        self.network = backbone_files.build_network(description.config, self.name, weights)
        for name, values in (("mean", description.mean), ("std", description.std)):
            self.register_buffer(name, 255 * torch.tensor(values), persistent=False)
        resizes = "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}
        self._check_size()
        self.width, own_grid = self._probe()
        self.grid = min(description.grid, own_grid)
        self.cells = self.grid**2
        self._known_digest: tuple[list[int], str] = ([], "")
        self.register_state_dict_post_hook(_publish_names)
        self.register_load_state_dict_pre_hook(_adopt_names)

    @classmethod
    def from_pretrained(cls, hub_name_or_folder: str | os.PathLike[str], size: int, grid: int) -> Self:
        """Load a model for square pictures of `size`, with a grid of at most `grid` cells a side."""
        name = os.fspath(hub_name_or_folder)
        if size < 1 or grid < 0:
            raise InputError(
                f"the picture size must be positive and the grid not negative (given {size}, {grid})."
            )
        folder = backbone_files.find_folder(name)
        config = backbone_files.read_config(folder)
        preprocessing = backbone_files.read_preprocessing(folder, config)
        backbone = cls(_Description(name, config, size, grid, *preprocessing), folder)
        if backbone.grid < grid:
            logger.info("At size %d, %s has a grid of only %d a side.", size, name, backbone.grid)
        return backbone

    @classmethod
    def from_description(cls, description: bytes) -> Self:
        """Build the backbone offline, with random weights. Raise `ValueError` if the JSON is damaged."""
        described = _Description(**json.loads(description))
        if not (1 <= described.size <= _LARGEST_SIZE and described.grid >= 0):
            raise ValueError("the size or the grid is impossible")
        return cls(described, None)

    def description(self) -> bytes:
        """Return JSON that describes everything but the weights."""
        described = asdict(self._description) | {"name": portable_name(self.name)}
        return json.dumps(described, indent=1, sort_keys=True).encode()

    @classmethod
    def from_files(cls, read: Callable[..., Any], with_weights: bool = True) -> Self:
        """Restore the backbone from a model folder's `files`."""
        backbone = read(_DESCRIPTION_FILE, cls.from_description)
        if not with_weights:
            return backbone
        stored = read(_WEIGHTS_FILE, bytes)
        with suppress(RuntimeError, safetensors.SafetensorError):
            backbone.load_state_dict(safetensors.torch.load(stored))
            return backbone
        raise InputError(
            f"{_WEIGHTS_FILE} is cut off, or belongs to another model. Copy the model folder again."
        )

    def files(self, with_weights: bool = True) -> dict[str, bytes]:
        """Return what a model folder stores, so that it needs nothing else."""
        files = {_DESCRIPTION_FILE: self.description()}
        if with_weights:
            weights = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
            files[_WEIGHTS_FILE] = safetensors.torch.save(weights)
        return files

    def digest(self) -> str:
        """Return a hash of all that decides the features: the weights, the network and the preprocessing."""
        # Checksums are several times faster than the hash, and tell whether it still holds.
        tensors = self.network.state_dict().values()
        checksums = [int(one.float().view(torch.int32).sum(dtype=torch.int32)) for one in tensors]
        if checksums != self._known_digest[0]:
            described = asdict(self._description) | {"name": None, "grid": self.grid}
            digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
            for name, tensor in sorted(self.state_dict().items()):
                digest.update(name.encode())
                digest.update(tensor.float().cpu().contiguous().numpy().data)
            self._known_digest = checksums, digest.hexdigest()
        return self._known_digest[1]

    def train(self, mode: bool = True) -> Self:
        """The network stays in evaluation mode: batch statistics are frozen, and there is no dropout."""
        self.training = mode
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        """Encode uint8 `[n, size, size, 3]` as `[n, 1 + cells, width]`: the whole, then the grid by rows."""
        whole, grid = self._run(pixels)
        if not self.grid:
            return whole[:, None]
        if grid.shape[-1] > self.grid:
            # Apple's GPUs cannot pool to a side that does not divide the grid's, such as 16 to 7.
            grid = functional.adaptive_avg_pool2d(grid.cpu() if grid.is_mps else grid, self.grid).to(
                grid.device
            )
        return torch.cat([whole[:, None], grid.flatten(2).transpose(1, 2)], dim=1)

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the whole pictures' vectors, `[n, width]`, and the grids, `[n, width, rows, columns]`."""
        normal = (torch.as_tensor(pixels).to(self.mean.device) - self.mean) / self.std
        normal = normal.flip(-1) if self._description.bgr else normal
        # Only the axes move, so the memory stays channels-last, in which convolutions are fastest.
        states = self.network(pixel_values=normal.permute(0, 3, 1, 2), **self._options).last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3)), states
        side = math.isqrt(states.shape[1])
        if isinstance(patch := self._description.config.get("patch_size"), int):
            side = min(side, self.size // patch)
        leading = states.shape[1] - side**2  # a class token, then any registers
        whole = states[:, 0] if leading else states.mean(dim=1)
        return whole, states[:, leading:].unflatten(1, (side, side)).permute(0, 3, 1, 2)

    def _check_size(self) -> None:
        patch = getattr(self.network.config, "patch_size", None)
        if isinstance(patch, int) and self.size % patch:
            lower = max(self.size // patch, 1) * patch
            cause = f"its patches of {patch} pixels would cut off the edge of a picture of size {self.size}."
            raise InputError(f"{cause} Choose a size such as {lower} or {lower + patch}.", self.name)

    def _probe(self) -> tuple[int, int]:
        """Run a blank picture, and return the width and the side of the model's own grid."""
        try:
            with torch.no_grad():
                _, grid = self._run(torch.zeros(1, self.size, self.size, 3, dtype=torch.uint8))
        except (RuntimeError, ValueError, TypeError, AttributeError) as error:
            cause = (
                f"it gives no grid for a picture of size {self.size} ({backbone_files.first_line(error)})."
            )
            raise InputError(f"{cause} Choose another size or backbone.", self.name) from None
        return grid.shape[1], grid.shape[-1]


def _take_weights(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}


def _publish_names(backbone: Backbone, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    weights = backbone_files.published_weights(backbone.network, _take_weights(state, prefix + _NETWORK))
    state.update({prefix + _NETWORK + key: tensor for key, tensor in weights.items()})


def _adopt_names(backbone: Backbone, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    weights = _take_weights(state, prefix + _NETWORK)
    if weights and weights.keys() != backbone.network.state_dict().keys():
        weights = backbone_files.build_network(
            backbone._description.config, backbone.name, weights
        ).state_dict()
    state.update({prefix + _NETWORK + key: tensor for key, tensor in weights.items()})
