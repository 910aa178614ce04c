"""The test data of a comparison, and how every system is run and scored on it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.api.model import Model
from seqsmith.core.errors import InputError
from seqsmith.core.notices import Notice, held_notices, release
from seqsmith.data.dataset import Dataset
from seqsmith.data.seen import SeenInputs
from seqsmith.metrics.significance import Folds
from seqsmith.tasks.base import Listing, Measures, Task
from seqsmith.tasks.predictor import Options


@dataclass(frozen=True)
class TestSet:
    """Examples that were read once for all systems. `options` are among the task's `compare_options`."""

    task: Task
    data: Dataset
    options: Options
    folds: Folds | None = None
    _notices: set[Notice] = field(default_factory=set)

    @cached_property
    def listing(self) -> Listing:
        return self.task.listing(self.data)

    @cached_property
    def digest(self) -> str:
        return self.task.digest(self.data)

    @property
    def measure_options(self) -> Options:
        return {name: value for name, value in self.options.items() if name in self.task.measure_options}

    def seen_by(self, record: SeenInputs) -> NDArray[np.bool_]:
        return record.among(self.task.input_keys(self.data))

    def search_options(self, model: Model) -> Options:
        """The beam is given only to networks, since a statistical model's has another meaning."""
        has_network = model._predictor.has_network
        return {"beam": self.options["beam"]} if "beam" in self.options and has_network else {}

    def outputs(self, model: Model, count: int | None = None) -> list[Any]:
        """A model's outputs for the first `count` examples, or for all."""
        if model._task is not self.task:
            cause = f"its task is {model._task}, but the test data is for {self.task}. Leave it out."
            raise InputError(cause, model.folder)
        data = self.data if count is None else self.data.select(range(min(count, len(self.data))))
        with model._using_threads():
            return self.task.outputs(model._predictor, data, self.search_options(model))

    def measure(self, outputs: list[Any]) -> Measures:
        """The scores of one run. A notice that an earlier run's scoring gave is not repeated."""
        with held_notices() as notices:
            measures = self.task.measure(self.data, outputs, self.measure_options)
        release(notice for notice in notices if notice not in self._notices)
        self._notices.update(notices)
        return measures
