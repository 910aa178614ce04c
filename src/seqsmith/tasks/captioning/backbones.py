"""A model's backbone: chosen for the device, and kept in its folder so that the folder is all it needs."""

from contextlib import suppress

import safetensors.torch
import torch

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.networks.backbone import Backbone
from seqsmith.text.tokenizer import ReadFile

_DESCRIPTION, _WEIGHTS = "backbone.json", "backbone.safetensors"


def suited_to(device: torch.device) -> SettingsTree:
    """A quarter of the usual pixels on a CPU. Both sizes are multiples of the common patches, 14 and 16."""
    return {"size": 112, "grid": 4} if device.type == "cpu" else {"size": 224, "grid": 7}


def backbone_files(backbone: Backbone, with_weights: bool = True) -> dict[str, bytes]:
    files = {_DESCRIPTION: backbone.description()}
    if with_weights:
        weights = {name: tensor.cpu().contiguous() for name, tensor in backbone.state_dict().items()}
        files[_WEIGHTS] = safetensors.torch.save(weights)
    return files


def restore_backbone(read: ReadFile, with_weights: bool = True) -> Backbone:
    backbone = read(_DESCRIPTION, Backbone.from_description)
    if not with_weights:
        return backbone
    stored = read(_WEIGHTS, bytes)
    with suppress(RuntimeError, safetensors.SafetensorError):
        backbone.load_state_dict(safetensors.torch.load(stored))
        return backbone
    raise InputError(f"{_WEIGHTS} is cut off, or belongs to another model. Copy the model folder again.")
