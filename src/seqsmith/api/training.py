"""From raw data to a model folder."""

import tempfile
import time as clock
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
import torch

from seqsmith import __version__
from seqsmith.api.model import Model
from seqsmith.api.request import INCIDENTAL_TRAINING, RunIdentity, gather_settings, normalise, weights_digest
from seqsmith.api.restoring import restore_task
from seqsmith.api.sharing import require_same_run, share_task
from seqsmith.core.allocator import keep_freed_memory
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.text import FilePath
from seqsmith.kernels.device import using_threads
from seqsmith.storage.folder import RESUME, SETTINGS, WEIGHTS, ModelFolder
from seqsmith.storage.lock import FolderLock, lock_folder
from seqsmith.tasks import BaseTask, Task, task_class
from seqsmith.tasks.seq2seq.defaults import for_student
from seqsmith.tasks.seq2seq.teacher import GivenTeacher, Teacher
from seqsmith.tasks.statistical import Resources, StatisticalTask
from seqsmith.training.distributed import ProcessGroup, join_process_group
from seqsmith.training.progress import Progress
from seqsmith.training.reporting import require_tensorboard
from seqsmith.training.trainer import Trainer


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
    teacher: GivenTeacher | Sequence[GivenTeacher] | None = None,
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
    Without `out`, the model is not kept on disk.

    A `seq2seq` model with a `teacher`, or a list of them as an ensemble, also learns its outputs.
    Under `torchrun`, the processes train one model. Each gets it back, and rank 0 alone writes `out`.
    """
    started = clock.monotonic() if started is None else started
    named = {"arch": arch, "encoder.name": encoder, "decoder.name": decoder, "seed": seed}
    budget = {"training": {"time": time, "epochs": epochs, "steps": steps}}
    keep_freed_memory()
    with join_process_group(device) as (team, chosen_device):
        gathered = gather_settings(config, merge(settings or {}, named, budget))
        kind = task_class(task, gathered, train)
        request = normalise(kind, gathered)
        _refuse_misfits(task, kind, request, team, teacher is not None)
        initial = _checked_start(task, kind, request, init) if team.is_main else None
        teaching = None if teacher is None else Teacher(teacher, device, threads)
        if teaching is not None and out is not None:
            teaching.refuse_replacing(Path(out))
        train, valid = kind.read(train, valid, request)
        init_digest = None if init is None or initial is None else weights_digest(ModelFolder(init))
        teacher_digest = None if teaching is None else teaching.digest(train)
        identity = RunIdentity(task, request, train.digest(), valid.digest(), init_digest, teacher_digest)
        require_same_run(identity, team)

        with ExitStack() as scope:
            claim = None
            if team.is_main:
                path = Path(scope.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
                claim = scope.enter_context(lock_folder(path, overwrite, identity.difference))
            scope.enter_context(using_threads(threads))
            scope.enter_context(torch.random.fork_rng([]))  # the caller's random numbers go on undisturbed
            run = _Run(claim, identity, train, valid, started, team, chosen_device)
            if team.exchange(claim is not None and claim.state == "finished").any():
                model = run.reopen(kind)
                logger.info(
                    "%s is already trained with these data and settings; --overwrite trains it anew.", out
                )
            elif issubclass(kind, StatisticalTask):
                model = run.count(kind)
            else:
                assert issubclass(kind, Task)
                model = run.descend(kind, initial, teaching, on_progress)
            if claim is not None:
                claim.folder.remove(RESUME)
        if isinstance(model, Task):  # the others wait here until the folder is complete
            team.copy(model.network.to(chosen_device).state_dict().values())
        return Model(Path(out) if out is not None and team.is_main else None, task, model, threads)


def _refuse_misfits(
    task: str, kind: type[BaseTask], request: SettingsTree, team: ProcessGroup, taught: bool
) -> None:
    training = request.get("training", {})
    if training.get("tensorboard"):
        require_tensorboard()
    if taught and (task != "seq2seq" or not issubclass(kind, Task)):
        raise InputError("only a neural seq2seq model can have a teacher. Leave --teacher out.")
    if team.size > 1 and not issubclass(kind, Task):
        raise InputError("a statistical model is counted by one process. Start it without torchrun.")


def _checked_start(task: str, kind: type[BaseTask], request: SettingsTree, init: FilePath | None) -> Any:
    """The model to fine-tune, if any, once the request is known to fit."""
    initial = None if init is None else restore_task(ModelFolder(init))
    if initial is not None and (isinstance(initial, StatisticalTask) or issubclass(kind, StatisticalTask)):
        raise InputError("statistical models are counted anew, not fine-tuned. Leave --init out.", init)
    if initial is not None and type(initial) is not kind:
        raise InputError(f"the --init model was not trained for {task}.", init)
    kind.check(request, initial)
    return initial


@dataclass(frozen=True)
class _Run:
    """A training run that has its data and, in the process that leads, its folder."""

    claim: FolderLock | None
    identity: RunIdentity
    train: Any
    valid: Any
    started: float
    team: ProcessGroup
    device: torch.device

    @property
    def _folder(self) -> ModelFolder:
        assert self.claim is not None
        return self.claim.folder

    def reopen(self, kind: type[BaseTask]) -> BaseTask:
        """The finished model."""
        model: Any = restore_task(self._folder) if self.team.is_main else None
        return share_task(kind, model, self.team) if issubclass(kind, Task) else model

    def descend(
        self,
        kind: type[Task],
        initial: Any,
        teacher: Teacher | None,
        on_progress: Callable[[Progress], None] | None,
    ) -> BaseTask:
        """Train a network, or go on training it."""
        identity, team, train = self.identity, self.team, self.train
        given, new = kind.Settings.parse(identity.request), self.claim and self.claim.state == "new"
        if teacher is not None:
            train = teacher.extend(train, [identity.teacher_digest or "", identity.train_digest], team)
        torch.manual_seed(given.seed)
        own: Any = None
        if new:
            request = merge({"training.accumulate": team.size if team.size > 1 else None}, identity.request)
            if teacher is not None and initial is None:
                request = for_student(request, train, self.device, teacher.width)
            own = kind.create(request, train, self.device, initial)
        elif team.is_main:
            own = restore_task(self._folder)
        model = share_task(kind, own, team)
        model.network.to(self.device)
        objective = model.objective(train, self.valid)
        if new:
            self._describe(model)
        incidental = given.training.model_dump(include=set(INCIDENTAL_TRAINING), exclude_unset=True)
        training = model.settings.training.model_copy(update=incidental)
        folder = self._folder if team.is_main else None
        state = Trainer(objective, training, folder, given.seed, self.started, on_progress, team).run()
        if team.is_main:
            self._finish(steps=state.step, best_step=state.best_step, validation=state.best_scores)
        return model

    def count(self, kind: type[StatisticalTask]) -> BaseTask:
        """Make a statistical model. It is written only once it is whole, so a stopped run starts again."""
        seconds = kind.Settings.parse(self.identity.request).training.time
        resources = Resources(torch.get_num_threads(), seconds and self.started + seconds)
        model, validation = kind.fit(self.identity.request, self.train, self.valid, resources)
        self._describe(model)
        self._folder.write_arrays(WEIGHTS, model.arrays())
        self._finish(seconds=round(clock.monotonic() - self.started, 1), validation=validation)
        return model

    def _manifest(self, files: Iterable[str]) -> dict[str, Any]:
        return {"seqsmith_version": __version__, **self.identity.record(), "files": sorted(files)}

    def _describe(self, model: BaseTask) -> None:
        """Everything but the weights. The manifest goes first: it marks the folder as a model's."""
        folder, files = self._folder, model.files()
        folder.write_manifest(self._manifest(files) | {"finished": False})
        folder.write(SETTINGS, tomli_w.dumps(model.settings.model_dump(exclude_none=True)).encode())
        for name, content in files.items():
            folder.write(name, content)

    def _finish(self, **result: Any) -> None:
        files = self._folder.manifest()["files"]
        self._folder.write_manifest(self._manifest(files) | result | {"finished": True})
