"""What can be said of a model without an input: its parts, its sizes and how its training went."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, cast

from torch import nn

from seqsmith.api.model import Model
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder
from seqsmith.networks.tracing import find_stacks
from seqsmith.pages.views import Curves, Table, Views
from seqsmith.storage.folder import ModelFolder, logged_scores
from seqsmith.tasks.method import StatisticalMethod


def describe_model(model: Model) -> Views:
    predictor, settings = model._predictor.neural_part(), model.settings
    facts: list[list[Any]] = [["Task", model.task]]
    if "arch" in settings:
        facts.append(["Architecture", settings["arch"]])
    views: Views = {"summary": Table(title="Summary", header=[], rows=facts)}
    if predictor.has_module:
        facts.append(["Parameters", _count(predictor.network)])
        if (backbone := getattr(predictor, "backbone", None)) is not None:
            facts.append(["Backbone", f"{backbone.name}, {_count(backbone):,} parameters"])
        window = getattr(predictor.network, "window", None)
        for role, stack in find_stacks(predictor.network).items():
            facts.append([f"Receptive field of the {role}", _receptive_field(stack, window)])
            window = None  # it limits what is read, not what a decoder writes about that
        rows = list(_parts(predictor.network, ""))
        views["parts"] = Table(title="Parts", header=["Part", "Parameters", "Kind"], rows=rows)
    else:
        if "ngram" in settings:
            facts.append(["Receptive field", settings["ngram"]["order"] - 1])
        sizes: Counter[str] = Counter()
        method = cast("StatisticalMethod", model._task.method(settings))
        for name, array in method.arrays(predictor).items():
            sizes[name.partition(".")[0]] += array.size
        views["parts"] = Table(
            title="Parts", header=["Part", "Numbers"], rows=[list(one) for one in sizes.items()]
        )
    if model.folder is not None and (folder := ModelFolder(model.folder)).path.is_dir():
        manifest = folder.manifest()
        steps = {"steps": "Steps trained", "best_step": "Step of the kept weights"}
        facts += [[name, manifest[key]] for key, name in steps.items() if manifest.get(key)]
        facts += [[f"Validation {name}", value] for name, value in (manifest.get("validation") or {}).items()]
        views |= _training_curves(folder)
    return views


def _count(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _parts(module: nn.Module, prefix: str) -> Iterator[list[Any]]:
    """Modules are opened as far as the encoders and decoders in them."""
    for name, child in module.named_children():
        if find_stacks(child) and not isinstance(child, Encoder | Decoder):
            yield from _parts(child, f"{prefix}{name}.")
        elif _count(child):
            yield [prefix + name, _count(child), type(child).__name__]
    for name, weight in module.named_parameters(recurse=False):
        yield [prefix + name, weight.numel(), "Parameter"]


def _receptive_field(stack: Encoder | Decoder, window: int | None) -> int | str:
    """A recurrent decoder carries its state from window to window. Other stacks see only one."""
    limits = [stack.receptive_field, None if getattr(stack, "carries_state", False) else window]
    return min(filter(None, limits), default=0) or "unlimited"


def _training_curves(folder: ModelFolder) -> Views:
    records = folder.log()

    def curve(event: str, name: str) -> tuple[list[float], list[float]]:
        own = [one for one in records if one.get("event") == event and isinstance(one.get(name), int | float)]
        return [one["step"] for one in own], [one[name] for one in own]

    names = dict.fromkeys(
        name for one in records if one.get("event") == "valid" for name in logged_scores(one)
    )
    scores = {name: curve("valid", name) for name in names if name != "loss"}
    losses = {"training": curve("train", "loss"), "validation": curve("valid", "loss")}
    views: Views = {}
    if losses := {name: points for name, points in losses.items() if points[0]}:
        note = "The training loss includes dropout and label smoothing."
        views["loss"] = Curves(title="Loss", note=note, x_label="step", y_label="loss", series=losses)
    if scores := {name: points for name, points in scores.items() if len(points[0]) > 1}:
        views["validation"] = Curves(title="Validation", x_label="step", y_label="score", series=scores)
    return views
