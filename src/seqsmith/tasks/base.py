"""The contract of a task. The API, the commands, the server and comparisons know nothing more of one."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.data.checks import Check, repeats
from seqsmith.data.dataset import Dataset
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import read_output_lines
from seqsmith.data.reader import read
from seqsmith.data.schema import Schema
from seqsmith.data.seen import InputKey
from seqsmith.metrics.base import Score
from seqsmith.metrics.measures import Measure
from seqsmith.pages.views import Findings
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.text.scripts import match_key

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls
    from seqsmith.tasks.method import Method

# What one input of `predict` is. A tagger's "words" are a text, a list of words, or a sentence in columns.
InputKind = Literal["text", "words", "story", "frames", "picture", "video"]
FILE_KINDS = ("picture", "video")
NEURAL = "neural"
# A `Score` is computed from all outputs together, so it has no confidence interval.
Measures = dict[str, Measure | Score]
Baseline = tuple[str, Measures]  # what it does, as in "copies the source"; and its scores


@dataclass(frozen=True)
class Listing:
    """Test examples as a comparison's report shows them."""

    inputs: list[str]
    references: list[list[str]]
    lengths: list[int]  # by which the scores are broken down
    length_unit: str = "words"
    length_of: str = "input"


class Task(ABC):
    """What a kind of example looks like, and how outputs for it are made, measured and shown.

    A task has no state and imports no PyTorch. Its methods train and load the models.
    """

    name: ClassVar[str]
    input_kind: ClassVar[InputKind] = "text"
    unit: ClassVar[str] = "examples"  # what messages call its examples
    schema: ClassVar[Schema]  # of examples with their references
    input_schema: ClassVar[Schema]  # of what `predict` takes
    # Each as `module:Class`, by the architecture that chooses it. NEURAL serves all other architectures.
    methods: ClassVar[Mapping[str, str]]
    measure_options: ClassVar[tuple[str, ...]] = ()  # such as BLEU's `tokenizer`
    compare_options: ClassVar[tuple[str, ...]] = ()  # those of `compare` that apply
    caches_features: ClassVar[bool] = False  # so the first use of some data is slower than later ones
    translates: ClassVar[bool] = False  # whether its output can take its input's place in a document
    follows_target: ClassVar[bool] = False  # whether `views` also takes a pair of an input and its target

    def __str__(self) -> str:
        return self.name

    def variant(self, settings: SettingsTree, data: Any = None) -> "Task":
        """The task that serves these settings and this data, where one name covers several."""
        return self

    def method(self, settings: SettingsTree) -> "Method":
        """The method that the architecture in `settings` calls for."""
        return pkgutil.resolve_name(self.methods.get(str(settings.get("arch")), self.methods[NEURAL]))(self)

    # Reading

    def remembered_options(self, predictor: Predictor | None, given: Mapping[str, Any]) -> ReadOptions:
        """The reading options that were given, over those with which a model's training data was read."""
        return self.schema.over_trained(predictor.settings.data if predictor else ReadOptions(), given)

    def read(self, data: Any, options: ReadOptions, predictor: Predictor | None = None) -> Dataset:
        """Examples with their references, to be scored; by `predictor`, if one is given."""
        return read(data, self.schema, options)

    def read_inputs(self, inputs: Any, options: ReadOptions, predictor: Predictor) -> Dataset:
        """What `predict` is given. `options` are only those that the caller gave."""
        return read(inputs, self.input_schema, options, predictor.settings.data)

    @abstractmethod
    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        """Read the training and validation data. Without `valid`, a part of `train` is held out.

        Given its own results, or any selection of their rows, it returns them unchanged.
        """

    def prepare_ahead(self, train: Any, valid: Any, request: SettingsTree) -> None:  # noqa: B027
        """In another process and without PyTorch, do the work that training passes through `taken_over`."""

    def digest(self, data: Dataset) -> str:
        """The hash by which a rerun recognises its data. Model folders store it, so it never changes."""
        return data.digest()

    def input_keys(self, data: Dataset) -> Iterable[InputKey]:
        """What makes two examples the same to a model. By default, the text or words of the first column."""
        return (
            cell if isinstance(cell, str) else " ".join(cell) for cell in data[self.schema.columns[0].role]
        )

    def checks(self, thorough: bool) -> list[Check]:
        """What finds faulty examples. Training runs only the quick ones, that are not `thorough`."""
        return [partial(repeats, inputs=self.input_keys)]

    def from_text(self, text: str, predictor: Predictor) -> Any:
        """The input that a person means by one typed text, in the form that `predict` takes."""
        return text

    def reads_by_line(self, options: ReadOptions, predictor: Predictor) -> bool:
        """Whether each line of a plain file is an input of its own, so that the file can be streamed."""
        return True

    # Predicting

    def predict(self, predictor: Any, data: Dataset, options: Options, details: bool) -> list[Record]:
        """A record for each input. Without `details`, only the outputs in them are used."""
        return predictor.predict(data, options)

    def calibrate(self, predictor: Any, valid: Dataset) -> dict[str, bytes]:
        """Fit a finished model's confidence to validation data. Returns those of its files that changed."""
        return {}

    def combine(self, predictors: Sequence[Any], weights: Sequence[float]) -> Predictor:
        """Several single models as an ensemble. The weights are positive and add up to 1."""
        return predictors[0].with_members(predictors, weights)

    def load_without_network(self, folder: ModelFolder) -> Predictor | None:
        """A neural model's predictor, for the engine to give it a network. None if it runs no such model."""
        return None

    def load_members(
        self, folder: ModelFolder, load_member: Callable[[ModelFolder], Predictor]
    ) -> Predictor | None:
        """The combination in `folder`, trained or exported. None if it holds a single model."""
        return None

    def load_exported(self, folder: ModelFolder, threads: int) -> Predictor:
        """The predictor around the ONNX graphs in `folder`."""
        raise InputError("it was exported by a later seqsmith. Upgrade seqsmith.", folder.path)

    def written(self, records: Sequence[Record]) -> Iterable[str]:
        """The lines that `seqsmith predict` writes for the records of one call."""
        for record in records:
            yield from record["formatted"].split("\n") if "formatted" in record else [record["output"]]

    # Measuring

    def output_options(self, predictor: Predictor) -> tuple[str, ...]:
        """The options that `outputs` takes, beside `batch_size`."""
        return predictor.predict_options

    @abstractmethod
    def outputs(self, predictor: Any, data: Dataset, options: Options) -> list[Any]:
        """What `measure` needs from a model, for each example, as values that survive a trip through JSON."""

    @abstractmethod
    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        """The scores of these outputs. `options` are among `measure_options`."""

    def check_measure_options(self, options: Options) -> None:  # noqa: B027 - optional
        """Refuse bad options before slow outputs are made."""

    def report(self, predictor: Any, data: Dataset, outputs: list[Any], measures: Measures) -> dict[str, Any]:
        """The result of `evaluate`."""
        signatures = {name: measure.signature for name, measure in measures.items()}
        values = {name: measure.value for name, measure in measures.items()}
        return values | {"signatures": signatures, "examples": len(data)}

    def baseline(self, train: Dataset, data: Dataset) -> Baseline | None:
        """How a trivial system with this training data does on `data`."""
        return None

    # Comparing

    def read_test(
        self, data: Any, options: ReadOptions, predictor: Predictor | None, train: Dataset | None
    ) -> Dataset:
        """The test data of a comparison, read to suit its first given model or its training data."""
        return self.read(data, options, predictor)

    @abstractmethod
    def listing(self, data: Dataset) -> Listing: ...

    @abstractmethod
    def rankable(self, data: Dataset) -> list[str]:
        """The scores on this data that have confidence intervals."""

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        """Another system's outputs for `data`, from a file or a list, in the form of `outputs`."""
        return read_output_lines(given, data, self.unit, options, self.listing(data).references)

    def kept_together(self, data: Dataset, request: SettingsTree) -> list[Iterable[Hashable]]:
        """Kinds of keys. Examples that share one stay in one fold: duplicates, and those of one line."""
        inputs = (match_key(key) if isinstance(key, str) else key for key in self.input_keys(data))
        places = [(data.file_of(row), line) for row, line in enumerate(data.lines)]
        return [inputs, places] if len(set(places)) > 1 else [inputs]

    def classes(self, data: Dataset) -> Sequence[Sequence[str]] | None:
        """The true classes of each example, by which folds are stratified. None if it has no classes."""
        return None

    def class_pairs(self, data: Dataset, outputs: list[Any]) -> Iterable[tuple[str, str]]:
        """The true and the predicted class of each decision, for a confusion matrix."""
        return ()

    def confidences(self, predictor: Any, data: Dataset) -> list[float] | None:
        """How sure a model is of each of its `outputs`, by which a report orders its mistakes."""
        return None

    def show(self, data: Dataset, row: int, output: Any) -> str:
        """One of `outputs`, as a person reads it."""
        return str(output)

    def picture(self, data: Dataset, row: int) -> str | None:
        """An input as a `data:` address, if it is a picture."""
        return None

    def comparable(
        self, data: Dataset, runs: Sequence[Measures], settings: Sequence[SettingsTree]
    ) -> tuple[list[str], list[str]]:
        """The scores by which these runs can be compared, the best for ranking first; and any notes."""
        return [name for name in runs[0] if all(name in run for run in runs)], []

    def learning_curve(self, data: Dataset, outputs: list[Any], logged: dict[str, float]) -> dict[str, float]:
        """The scores of one logged validation, in units that compare across models."""
        return logged

    # Inspecting

    @abstractmethod
    def views(self, predictor: Any, example: Any) -> tuple[Findings, "Calls"]:
        """What one model, not exported, makes of one input; and how its stacks were called for it."""
