"""How large an encoder to train, and how, for a given amount of data and budget (docs/labelling.md)."""

import math

import torch

from seqsmith.architectures.assembly import applicable, complete_stack, fitting_heads, stack_settings_class
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.tasks.words.settings import WordTaskSettings
from seqsmith.training.budget import nominal_flops

_WIDTHS = (64, 96, 128, 192, 256, 384)
_FLOPS_PER_SQUARED_WIDTH = 270  # for a token
_FEWEST_EPOCHS, _OPEN_ENDED_SECONDS = 8, 1800
_FEWEST_STEPS = 300
_MOST_NETWORKS = 5


def chosen_settings(
    request: SettingsTree,
    given: WordTaskSettings,
    tokens: int,
    useful_epochs: int,
    device: torch.device,
    tuning: bool,
) -> SettingsTree:
    """The request, with sizes and a training recipe for that many tokens wherever it leaves them open."""
    training = given.training
    flops = nominal_flops(device) * (training.time or _OPEN_ENDED_SECONDS)

    def affordable_epochs(width: int) -> float:
        return flops / (_FLOPS_PER_SQUARED_WIDTH * width**2 * tokens)

    fitting = [
        one
        for one in _WIDTHS
        if affordable_epochs(one) >= _FEWEST_EPOCHS and one**2 <= max(tokens / 16, 128**2)
    ]
    width = request.get("model", {}).get("width", max(fitting, default=_WIDTHS[0]))
    batch = int(min(4000 if device.type == "cpu" else 8000, max(100, round(3 * math.sqrt(tokens), -2))))
    batch = request.get("training", {}).get("batch_tokens", batch)
    useful_epochs = max(useful_epochs, math.ceil(_FEWEST_STEPS / max(1, tokens / batch)))
    limits = [
        training.epochs or (math.inf if training.steps else useful_epochs),
        (training.steps or math.inf) * batch / tokens,
        affordable_epochs(width) if training.time else math.inf,
    ]
    dropout = round(min(0.4, max(0.0, 0.14 * math.log(min(limits)))), 2)
    recipe = {
        "batch_tokens": batch,
        "learning_rate": float(f"{0.005 * (128 / width) ** 0.5 * (0.3 if tuning else 1):.2g}"),
        "weight_decay": 0.0 if tuning else 0.1,
        "label_smoothing": 0.0,
        "sort_pool": 4,
        "patience": None if training.has_budget else 5,
        "epochs": useful_epochs if training.time and not training.steps else None,
    }
    model: SettingsTree = {"width": width, "dropout": dropout}
    # Time that one network cannot use goes to more of them. Each would store the pretrained vectors again.
    if "networks" in type(given.model).model_fields and not (
        training.epochs or training.steps or given.model.vectors
    ):
        model["networks"] = max(1, min(_MOST_NETWORKS, int(affordable_epochs(width) / useful_epochs)))
    tree = merge({"model": model, "training": recipe}, request)

    name = tree["encoder"]["name"]
    width = StackSettings.parse({"width": tree["encoder"].get("width", width)}, "encoder").width
    depth = 1 if name == "recurrent" else 2 * stack_settings_class("encoder", name).relative_depth
    suggested = {
        "width": width,
        "layers": math.ceil(depth * (1 if width < 256 else 2)),
        "dropout": tree["model"]["dropout"],
        "heads": fitting_heads(width, 32),
        "feed_forward": 2 * width,
        "unfold_ratio": 1,
    }
    return tree | {
        "encoder": complete_stack("encoder", applicable("encoder", name, suggested) | tree["encoder"])
    }
