"""From raw data to a model folder."""

import os
import tempfile
import time as clock
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import tomli_w
import torch

from seqsmith import __version__
from seqsmith.api.model import Model, restore_task
from seqsmith.api.request import INCIDENTAL_TRAINING, RunIdentity, gather_settings, normalise, weights_digest
from seqsmith.core.allocator import keep_freed_memory
from seqsmith.core.device import choose_device, using_threads
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import merge
from seqsmith.storage.claim import claim_folder
from seqsmith.storage.folder import RESUME, SETTINGS, ModelFolder
from seqsmith.tasks import TASKS, Task
from seqsmith.training.log import require_tensorboard
from seqsmith.training.meter import Progress
from seqsmith.training.trainer import Trainer

FilePath = str | os.PathLike[str]


def train(
    task: str,
    train: Any,
    valid: Any = None,
    *,
    out: FilePath | None = None,
    arch: str | None = None,
    encoder: str | None = None,
    decoder: str | None = None,
    time: str | float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    init: FilePath | None = None,
    config: FilePath | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    started: float | None = None,
) -> Model:
    """Train a model into the folder `out`, or resume doing so, and return it.

    `train` and `valid` are a file, a tuple of parallel files, a list of pairs or a data frame. `settings`
    holds any others by dotted or nested key, as `--set` does. Whatever is left out is chosen from the data
    and the budget. `time` counts from the call, or from `started`, a reading of `time.monotonic()`.
    Without `out`, nothing is kept on disk.
    """
    started = clock.monotonic() if started is None else started
    named = {"arch": arch, "encoder.name": encoder, "decoder.name": decoder, "seed": seed}
    budget = {"training": {"time": time, "epochs": epochs, "steps": steps}}
    task_class = TASKS[task]
    request = normalise(task_class, gather_settings(config, merge(settings or {}, named, budget)))
    given = task_class.Settings.parse(request)
    if given.training.tensorboard:
        require_tensorboard()
    chosen_device = choose_device(device)
    initial = None if init is None else restore_task(ModelFolder(init))
    if initial is not None and type(initial) is not task_class:
        raise InputError(f"the --init model was not trained for {task}.", init)
    task_class.check(request, initial)
    train, valid = task_class.read(train, valid, request)
    init_digest = None if init is None else weights_digest(ModelFolder(init))
    identity = RunIdentity(task, request, train.digest(), valid.digest(), init_digest)

    keep_freed_memory()
    with ExitStack() as scope:
        path = Path(scope.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        claim = scope.enter_context(claim_folder(path, overwrite, identity.difference))
        scope.enter_context(using_threads(threads))
        scope.enter_context(torch.random.fork_rng([]))  # the caller's random numbers go on undisturbed
        torch.manual_seed(given.seed)
        new = claim.state == "new"
        model = (
            task_class.create(request, train, chosen_device, initial) if new else restore_task(claim.folder)
        )
        model.network.to(chosen_device)
        if claim.state == "finished":
            logger.info(
                "%s is already trained with these data and settings; --overwrite trains it anew.", path
            )
        else:
            objective = model.objective(train, valid)
            manifest = {"seqsmith_version": __version__, **identity.record()}
            manifest |= {"files": sorted(model.files()), "finished": False}
            if new:
                _write_description(claim.folder, model, manifest)
            incidental = given.training.model_dump(include=set(INCIDENTAL_TRAINING), exclude_unset=True)
            training = model.settings.training.model_copy(update=incidental)
            state = Trainer(objective, training, claim.folder, given.seed, started, on_progress).run()
            result = {"steps": state.step, "best_step": state.best_step, "validation": state.best_scores}
            claim.folder.write_manifest(manifest | result | {"finished": True})
        claim.folder.remove(RESUME)
    return Model(None if out is None else path, task, model, threads)


def _write_description(folder: ModelFolder, model: Task, manifest: dict[str, Any]) -> None:
    """Everything but the weights. The manifest goes first: it marks the folder as a model's."""
    folder.write_manifest(manifest)
    folder.write(SETTINGS, tomli_w.dumps(model.settings.model_dump(exclude_none=True)).encode())
    for name, content in model.files().items():
        folder.write(name, content)
