"""What every task provides. The API, the commands, the trainer and the model folder know nothing more."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, runtime_checkable

from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.settings import Settings, SettingsTree
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.settings import TrainingSettings

if TYPE_CHECKING:
    import torch

    from seqsmith.training.objective import Objective

# What one input of `predict` is. A tagger's "words" are a text, a list of words, or a sentence in columns.
InputKind = Literal["text", "words", "story", "frames", "picture", "video"]
FILE_KINDS = ("picture", "video")


class TaskSettings(Settings):
    seed: int = Field(1, ge=0, lt=2**32, description="Seeds the split, the weights, the batches and dropout.")
    training: TrainingSettings = TrainingSettings()


class Examples(Protocol):
    def digest(self) -> str:
        """A hash of the content, by which a rerun recognises its data."""


class Predictor(Protocol):
    input_kind: ClassVar[InputKind]

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        """A record for each input, with the result under "output" and any alternatives under "nbest".

        If the command should write something other than the result, its lines are under "formatted".
        """

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]: ...

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]: ...


@runtime_checkable
class Generator(Protocol):
    """A predictor that can also write with no input."""

    def generate(self, prompt: str, **options: Any) -> Iterator[str]:
        """The prompt and its continuation, in pieces. Bad options are refused before the first."""


class UsableTask(ABC):
    """A model with everything needed to feed it and to read its results."""

    Settings: ClassVar[type[Settings]]
    settings: Any

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """What to store beside the settings and the weights."""

    def prepare_for_use(self) -> None:  # noqa: B027 - optional
        """Called once the weights are final and on their device."""

    @classmethod
    @abstractmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Predictor:
        """One model in use, or several as one. The weights are positive and add up to 1."""

    def export(self, format: str, path: Path) -> None:
        """Write the model in another tool's format."""
        raise InputError(f"a model of this kind cannot be exported as {format}.")


class BaseTask(UsableTask):
    """A kind of model that can be made from examples."""

    @classmethod
    def variant(cls, settings: SettingsTree, data: Any) -> type["BaseTask"]:
        """The class for these settings and, unless the model is being restored, this training data."""
        return cls

    @classmethod
    @abstractmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        """Refuse the user's settings if they are wrong whatever the data."""

    @classmethod
    @abstractmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Examples, Examples]:
        """Training and validation examples. With no `valid`, a part of `train` is held out."""


class Task(BaseTask):
    """A task whose model is a network, which the trainer trains."""

    Settings: ClassVar[type[TaskSettings]]
    settings: TaskSettings
    network: "torch.nn.Module"

    @classmethod
    @abstractmethod
    def create(cls, request: SettingsTree, train: Any, device: "torch.device", initial: Self | None) -> Self:
        """A new model, or one grown from `initial`. What `request` leaves out is chosen for the data."""

    @classmethod
    @abstractmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        """Rebuild from complete settings and stored `files`, all but the weights."""

    @abstractmethod
    def objective(self, train: Any, valid: Any) -> "Objective": ...

    def prepare_for_use(self) -> None:
        self.network.eval()
