"""What a task provides when its model is made by counting, and so needs no trainer."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.settings import Settings, SettingsTree, flatten
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.base import BaseTask
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.settings import Seconds

_FOR_NETWORKS = {
    "training.epochs": "--epochs",
    "training.steps": "--steps",
    "encoder.name": "--encoder",
    "decoder.name": "--decoder",
}


class TimeLimit(Settings):
    time: Seconds | None = Field(None, description="Time for the whole command, such as 10m, or seconds.")


class StatisticalSettings(Settings):
    seed: int = Field(1, ge=0, lt=2**32, description="Seeds the split and any random step.")
    training: TimeLimit = TimeLimit()

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str = "") -> Self:
        for key, _ in flatten(values):
            if flag := _FOR_NETWORKS.get(key):
                raise InputError(f"a counted model is no network, so {flag} does not apply. Leave it out.")
        return super().parse(values, section)


@dataclass(frozen=True)
class Resources:
    threads: int
    deadline: float | None  # on the monotonic clock


class StatisticalTask(BaseTask):
    """Its tables are arrays, stored where a network's weights would be."""

    Settings: ClassVar[type[StatisticalSettings]]
    settings: StatisticalSettings

    @classmethod
    @abstractmethod
    def fit(
        cls, request: SettingsTree, train: Any, valid: Any, resources: Resources
    ) -> tuple[Self, dict[str, float]]:
        """A finished model and its validation scores. What `request` leaves out is chosen for the data."""

    @classmethod
    @abstractmethod
    def restore(cls, settings: SettingsTree, read: ReadFile, arrays: Arrays) -> Self:
        """Rebuild from complete settings, stored `files` and `arrays`."""

    @abstractmethod
    def arrays(self) -> Arrays: ...
