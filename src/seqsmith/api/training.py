"""From raw data to a model folder."""

import os
import tempfile
import time as clock
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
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
from seqsmith.storage.claim import Claim, claim_folder
from seqsmith.storage.folder import RESUME, SETTINGS, WEIGHTS, ModelFolder
from seqsmith.tasks import BaseTask, Task, task_class
from seqsmith.tasks.statistical import Resources, StatisticalTask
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
    gathered = gather_settings(config, merge(settings or {}, named, budget))
    kind = task_class(task, gathered, train)
    request = normalise(kind, gathered)
    if request.get("training", {}).get("tensorboard"):
        require_tensorboard()
    chosen_device = choose_device(device)
    initial = None if init is None else restore_task(ModelFolder(init))
    if initial is not None and (isinstance(initial, StatisticalTask) or issubclass(kind, StatisticalTask)):
        raise InputError("statistical models are counted anew, not fine-tuned. Leave --init out.", init)
    if initial is not None and type(initial) is not kind:
        raise InputError(f"the --init model was not trained for {task}.", init)
    kind.check(request, initial)
    train, valid = kind.read(train, valid, request)
    init_digest = None if init is None else weights_digest(ModelFolder(init))
    identity = RunIdentity(task, request, train.digest(), valid.digest(), init_digest)

    keep_freed_memory()
    with ExitStack() as scope:
        path = Path(scope.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        claim = scope.enter_context(claim_folder(path, overwrite, identity.difference))
        scope.enter_context(using_threads(threads))
        scope.enter_context(torch.random.fork_rng([]))  # the caller's random numbers go on undisturbed
        run = _Run(claim, identity, train, valid, started)
        if claim.state == "finished":
            model = restore_task(claim.folder)
            logger.info(
                "%s is already trained with these data and settings; --overwrite trains it anew.", path
            )
        elif issubclass(kind, StatisticalTask):
            model = run.count(kind)
        else:
            assert issubclass(kind, Task)
            model = run.descend(kind, chosen_device, initial, on_progress)
        if isinstance(model, Task):
            model.network.to(chosen_device)
        claim.folder.remove(RESUME)
    return Model(None if out is None else path, task, model, threads)


@dataclass(frozen=True)
class _Run:
    """A training run that has its data and its folder."""

    claim: Claim
    identity: RunIdentity
    train: Any
    valid: Any
    started: float

    def descend(
        self,
        kind: type[Task],
        device: torch.device,
        initial: Any,
        on_progress: Callable[[Progress], None] | None,
    ) -> BaseTask:
        """Train a network, or go on training it."""
        folder, new = self.claim.folder, self.claim.state == "new"
        given = kind.Settings.parse(self.identity.request)
        torch.manual_seed(given.seed)
        model = (
            kind.create(self.identity.request, self.train, device, initial) if new else restore_task(folder)
        )
        assert isinstance(model, Task)
        model.network.to(device)
        objective = model.objective(self.train, self.valid)
        if new:
            self._describe(model)
        incidental = given.training.model_dump(include=set(INCIDENTAL_TRAINING), exclude_unset=True)
        training = model.settings.training.model_copy(update=incidental)
        state = Trainer(objective, training, folder, given.seed, self.started, on_progress).run()
        self._finish(model, steps=state.step, best_step=state.best_step, validation=state.best_scores)
        return model

    def count(self, kind: type[StatisticalTask]) -> BaseTask:
        """Make a statistical model. It is written only once it is whole, so a stopped run starts again."""
        seconds = kind.Settings.parse(self.identity.request).training.time
        resources = Resources(torch.get_num_threads(), seconds and self.started + seconds)
        model, validation = kind.fit(self.identity.request, self.train, self.valid, resources)
        self._describe(model)
        self.claim.folder.write_arrays(WEIGHTS, model.arrays())
        self._finish(model, seconds=round(clock.monotonic() - self.started, 1), validation=validation)
        return model

    def _manifest(self, files: Iterable[str]) -> dict[str, Any]:
        return {"seqsmith_version": __version__, **self.identity.record(), "files": sorted(files)}

    def _describe(self, model: BaseTask) -> None:
        """Everything but the weights. The manifest goes first: it marks the folder as a model's."""
        folder, files = self.claim.folder, model.files()
        folder.write_manifest(self._manifest(files) | {"finished": False})
        folder.write(SETTINGS, tomli_w.dumps(model.settings.model_dump(exclude_none=True)).encode())
        for name, content in files.items():
            folder.write(name, content)

    def _finish(self, model: BaseTask, **result: Any) -> None:
        self.claim.folder.write_manifest(self._manifest(model.files()) | result | {"finished": True})
