"""The contract of a way to make and load a task's models, and the base of those that count, not train."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import tomli_w
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.settings import Settings, SettingsTree, flatten
from seqsmith.data.dataset import Dataset
from seqsmith.data.options import ReadOptions
from seqsmith.data.seen import NOT_RECORDED, SEEN, SeenInputs
from seqsmith.storage.folder import SETTINGS, WEIGHTS, Arrays, ModelFolder
from seqsmith.tasks.base import Task
from seqsmith.tasks.predictor import Predictor
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.progress import Progress
from seqsmith.training.settings import Seconds, TrainingSettings

if TYPE_CHECKING:
    import torch

    from seqsmith.training.distributed import ProcessGroup

_NETWORK_FLAGS = {
    "training.epochs": "--epochs",
    "training.steps": "--steps",
    "encoder.name": "--encoder",
    "decoder.name": "--decoder",
}


class NeuralSettings(Settings):
    """What the settings of every network have."""

    seed: int = Field(1, ge=0, lt=2**32, description="Seeds the split, the weights, the batches and dropout.")
    training: TrainingSettings = TrainingSettings()
    data: ReadOptions = ReadOptions()


class TimeLimit(Settings):
    time: Seconds | None = Field(None, description="Time for the whole command, such as 10m, or seconds.")


class StatisticalSettings(Settings):
    """What the settings of every counted model have."""

    seed: int = Field(1, ge=0, lt=2**32, description="Seeds the split and any random step.")
    training: TimeLimit = TimeLimit()
    data: ReadOptions = ReadOptions()

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str = "") -> Self:
        for key, _ in flatten(values):
            if flag := _NETWORK_FLAGS.get(key):
                raise InputError(f"a counted model is no network, so {flag} does not apply. Leave it out.")
        return super().parse(values, section)


class Teacher(Protocol):
    """A model whose outputs a student learns."""

    def digest(self, train: Dataset) -> str:
        """A hash by which a rerun recognises its teacher."""

    def extend(self, train: Dataset, key: Sequence[str], group: "ProcessGroup") -> Dataset:
        """The training data and the teacher's outputs for it. `key` identifies both, for the cache."""

    def student_request(self, request: SettingsTree, train: Dataset, device: "torch.device") -> SettingsTree:
        """The request, with the defaults that suit a new student."""


class LabellingTeacher(Teacher, Protocol):
    """That of a method with the setting `unlabelled`."""

    def take(self, inputs: Any) -> None:
        """Label these inputs in memory, in place of that setting's file."""


@dataclass(frozen=True)
class Run:
    """Where, with what and since when a method fits."""

    folder: ModelFolder | None  # only the main process has one
    identity: Mapping[str, Any]  # what the manifest says of the command and its data
    started: float  # on the monotonic clock
    device: "torch.device"
    threads: int
    group: "ProcessGroup"
    resuming: bool = False
    initial: Predictor | None = None  # the model to fine-tune
    teacher: Teacher | None = None
    on_progress: Callable[[Progress], None] | None = None
    seen: SeenInputs = NOT_RECORDED  # the inputs that the model will have been trained on

    def store(self, predictor: Predictor) -> None:
        """Write all but the weights. The manifest goes first, since it marks the folder as a model's."""
        assert self.folder is not None
        files = predictor.files() | {SEEN: self.seen.dump()}
        self._write_manifest(files, finished=False)
        self.folder.write(SETTINGS, tomli_w.dumps(predictor.settings.stored()).encode())
        for name, content in files.items():
            self.folder.write(name, content)

    def finish(self, **result: Any) -> None:
        """Mark the model as finished, with its validation scores and the like."""
        assert self.folder is not None
        self._write_manifest(self.folder.manifest()["files"], **result, finished=True)

    def _write_manifest(self, files: Iterable[str], **state: Any) -> None:
        assert self.folder is not None
        self.folder.write_manifest({**self.identity, "files": sorted(files), **state})


class Method(ABC):
    """One way to fit a task, such as a network or a phrase table.

    A `request` holds the settings that the user gave. The method chooses the rest for the data and budget.
    """

    Settings: ClassVar[type[Settings]]
    trains_network: ClassVar[bool] = False  # and so takes steps, epochs, `--init` and several processes
    takes_teacher: ClassVar[bool] = False

    def __init__(self, task: Task) -> None:
        self.task = task

    @abstractmethod
    def check(self, request: SettingsTree, initial: Any) -> None:
        """Refuse settings that are wrong whatever the data. `initial` is the model to fine-tune, or None."""

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        """As `Task.split`, for a method that reads its data another way."""
        return self.task.split(train, valid, request)

    def digest(self, train: Dataset, request: SettingsTree) -> str:
        """As `Task.digest`, for a method that also learns from files that its settings name."""
        return self.task.digest(train)

    def teacher(self, models: Sequence[tuple[Predictor, ModelFolder | None]], combined: Predictor) -> Teacher:
        """The teacher that `combined`, the ensemble of these models of the same task, makes."""
        raise NotImplementedError

    @abstractmethod
    def fit(self, train: Dataset, valid: Dataset, request: SettingsTree, run: Run) -> Predictor:
        """Make the model in the run's folder, or resume doing so, and return it ready for use."""

    @abstractmethod
    def load(self, folder: ModelFolder) -> Predictor:
        """The model as it was trained, on the CPU."""

    def ready(self, predictor: Any, device: "torch.device", group: "ProcessGroup | None" = None) -> Predictor:
        """A loaded model, ready for use on `device`. In a `group`, only the main process has loaded it."""
        return predictor


@dataclass(frozen=True)
class Resources:
    threads: int
    deadline: float | None  # on the monotonic clock


class StatisticalMethod(Method):
    """A method that counts. Its tables are arrays, stored where a network's weights would be."""

    Settings: ClassVar[type[StatisticalSettings]]

    @abstractmethod
    def estimate(
        self, train: Dataset, valid: Dataset, request: SettingsTree, resources: Resources
    ) -> tuple[Predictor, dict[str, float]]:
        """A finished model and its validation scores."""

    @abstractmethod
    def arrays(self, predictor: Any) -> Arrays: ...

    @abstractmethod
    def restore(self, settings: SettingsTree, read: ReadFile, arrays: Arrays) -> Predictor:
        """Rebuild a model from its complete settings, its `files` and its `arrays`."""

    def fit(self, train: Dataset, valid: Dataset, request: SettingsTree, run: Run) -> Predictor:
        """The model is written only once it is whole, so a stopped run starts again."""
        seconds = self.Settings.parse(request).training.time
        resources = Resources(run.threads, seconds and run.started + seconds)
        predictor, validation = self.estimate(train, valid, request, resources)
        self.task.calibrate(predictor, valid)
        self.store(predictor, run, validation)
        return predictor

    def store(self, predictor: Predictor, run: Run, validation: Mapping[str, float]) -> None:
        assert run.folder is not None
        run.store(predictor)
        run.folder.write_arrays(WEIGHTS, self.arrays(predictor))
        run.finish(seconds=round(time.monotonic() - run.started, 1), validation=validation)

    def load(self, folder: ModelFolder) -> Predictor:
        return self.restore(folder.settings(), folder.read, folder.read_arrays(WEIGHTS)[0])
