"""What a comparison needs to know of a task."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

from seqsmith.api.model import Model
from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.io import DataFile
from seqsmith.data.lines import Lines
from seqsmith.data.output_files import file_lines, warn_of_markup, without_blank_end
from seqsmith.metrics.base import Metric, References
from seqsmith.metrics.measures import Measure
from seqsmith.tasks import StatisticalTask
from seqsmith.tasks.options import FORM_OF_A_FILE

# A plain number is a score of all outputs together, which has no interval.
Measures = dict[str, Measure | float]


@dataclass(frozen=True)
class Context:
    """What tells how to read and score the test data."""

    data: SettingsTree  # the reading settings that the user gave
    options: dict[str, Any]  # those of `Scorer.options` that the user gave
    train: Any = None  # the training examples, if anything is trained
    model: Model | None = None  # the first of the trained models that were given

    @property
    def reading(self) -> SettingsTree:
        """As `evaluate` reads for that model, unless the user says otherwise."""
        stored = self.model.settings.get("data", {}) if self.model else {}
        return merge({key: stored[key] for key in stored.keys() - FORM_OF_A_FILE}, self.data)


class Scorer(ABC):
    """A test set. Each system gives it a list of outputs, one for each example, that JSON can hold."""

    options: ClassVar[tuple[str, ...]] = ()
    unit: ClassVar[str] = "examples"
    caches_features: ClassVar[bool] = False  # which the first system would pay for
    length_unit, length_of = "words", "input"

    examples: Any  # with `digest` and `origin`
    inputs: list[str]  # these two as the report shows them
    references: list[list[str]]
    lengths: list[int]

    def __init__(self, test: Any, context: Context) -> None:
        self.context = context
        self._signatures: dict[str, str] = {}
        self.read(test)

    @abstractmethod
    def read(self, test: Any) -> None:
        """Set `examples`, `inputs`, `references` and `lengths`."""

    @abstractmethod
    def predict(self, model: Model, count: int | None) -> list[Any]:
        """The outputs for the first `count` examples, or for all, as `evaluate` would score them."""

    @abstractmethod
    def measures(self, outputs: list[Any]) -> Measures:
        """The scores of `evaluate`, the usual one first."""

    @abstractmethod
    def rankable(self) -> list[str]:
        """The names of those that have intervals."""

    def read_outputs(self, given: Any) -> list[Any]:
        """Another system's outputs, from a file or a list."""
        lines = self.line_each(self.lines(given), given)
        warn_of_markup(lines, chain.from_iterable(self.references), origin_of(given))
        return lines

    def shown(self, index: int, output: Any) -> str:
        return str(output)

    def picture(self, index: int) -> str | None:
        """The input as a `data:` address, if it is a picture."""
        return None

    @cached_property
    def digest(self) -> str:
        return self.examples.digest()

    def choose(
        self, runs: Sequence[Measures], settings: Sequence[SettingsTree]
    ) -> tuple[list[str], list[str]]:
        """The scores by which these runs can be compared, the best for ranking first; and any notes."""
        return [name for name in runs[0] if all(name in run for run in runs)], []

    def validation(self, scores: dict[str, Any], outputs: list[Any]) -> dict[str, float]:
        """The validation scores of a run that gave these outputs, in the units of its learning curve."""
        return scores

    @staticmethod
    def trainable(examples: Any) -> Any:
        """Examples that the task has read, in a form that it reads again unchanged."""
        return examples

    def search(self, model: Model) -> dict[str, Any]:
        """A statistical model's beam is another thing, and stays as it is."""
        beam = self.context.options.get("beam")
        return {"beam": beam} if beam and not isinstance(model._task, StatisticalTask) else {}

    def lines(self, given: Any) -> list[str]:
        if isinstance(given, str | os.PathLike):
            return file_lines(DataFile(given, self.context.data.get("encoding")))
        return Lines.of_texts(given).texts

    def line_each(self, lines: list[str], given: Any) -> list[str]:
        if isinstance(given, str | os.PathLike):
            lines = without_blank_end(lines, len(self.inputs), origin_of(given))
        return self.one_each(lines, given)

    def one_each(self, outputs: list[Any], given: Any) -> list[Any]:
        if len(outputs) != len(self.inputs):
            cause = (
                f"there are {len(outputs):,} outputs for the {len(self.inputs):,} {self.unit} of "
                f"{self.examples.origin}. Give one for each, in the same order."
            )
            raise InputError(cause, origin_of(given))
        return outputs

    def measure(self, name: str, metric: Metric, outputs: Sequence[str], references: References) -> Measure:
        if name not in self._signatures:  # once, since it may warn
            self._signatures[name] = metric.signature(references)
        return Measure.of(metric, outputs, references, self._signatures[name])


def origin_of(given: Any) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "the predictions"
