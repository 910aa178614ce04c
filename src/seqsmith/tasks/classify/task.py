"""The task `classify`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from statistics import mode
from typing import TYPE_CHECKING, Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.data.checks import Check, Finding, empty_cells, labelled_checks
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.formats.labelled_lines import parse_fasttext
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import given_lines, one_for_each, origin_of
from seqsmith.data.reader import read
from seqsmith.data.remembered import as_trained
from seqsmith.data.table import as_texts
from seqsmith.metrics.classes import class_details, class_measures
from seqsmith.pages.views import Findings
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.base import NEURAL, Baseline, Listing, Measures, Task
from seqsmith.tasks.classify.predictor import ClassifyPredictor
from seqsmith.tasks.classify.schema import LABELLED, UNLABELLED, respelling
from seqsmith.tasks.classify.settings import ClassifySettings
from seqsmith.tasks.predictor import Options, Predictor, Record

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls


class Classify(Task):
    """Labels for a text. `info["multiple"]` says whether it has any number of them, or exactly one."""

    name = "classify"
    schema, input_schema = LABELLED, UNLABELLED
    methods: ClassVar[Mapping[str, str]] = {NEURAL: "seqsmith.tasks.classify.neural:ClassifyMethod"}

    def read(self, data: Any, options: ReadOptions, predictor: Any = None) -> Dataset:
        if predictor is None:
            return _read_usable(data, options, None)
        examples = _read_usable(data, options, predictor.label_set.multiple)
        return examples.mapped("labels", respelling(predictor.label_set.ids, examples))

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        settings = ClassifySettings.parse(request)
        data = _read_usable(train, settings.data, settings.multiple_labels)
        if valid is not None:
            return data, self.read_test(valid, as_trained(settings.data, data), None, data)
        kept, held = hold_out(data, data["text"], settings.seed, "text", "examples")
        # A held-out text is trained on too if its label would otherwise be lost.
        kept = Dataset.join([kept, held.select(_rows_with_other_labels(held, _labels_in(kept)))])
        return kept, held.with_info(held_out=True)

    def checks(self, thorough: bool) -> list[Check]:
        return [_empty_cells, *labelled_checks(LABELLED.columns, self.input_keys, answer=frozenset)]

    def digest(self, data: Dataset) -> str:
        return data.digest(in_blocks=True)

    def load_without_network(self, folder: ModelFolder) -> ClassifyPredictor:
        return ClassifyPredictor.from_files(folder.settings(), folder.read)

    def load_exported(self, folder: ModelFolder, threads: int) -> Predictor:
        from seqsmith.runtime.onnx.labellers import ExportedClassifier

        predictor = self.load_without_network(folder)
        predictor.network = ExportedClassifier(folder, threads, bool(predictor.ngrams))
        return predictor

    def predict(self, predictor: Any, data: Dataset, options: Options, details: bool) -> list[Record]:
        return predictor.predict(data, options, details)

    def calibrate(self, predictor: ClassifyPredictor, valid: Dataset) -> dict[str, bytes]:
        return predictor.calibrate(valid)

    def outputs(self, predictor: ClassifyPredictor, data: Dataset, options: Options) -> list[str]:
        """A line for each text, with tabs between several labels."""
        return list(map("\t".join, predictor.classify(data["text"], options)[0]))

    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        return {**class_measures(_split_labels(data, outputs), data["labels"], data.info["multiple"])}

    def report(self, predictor: Any, data: Dataset, outputs: list[Any], measures: Measures) -> dict[str, Any]:
        unseen = _rows_with_other_labels(data, set(predictor.label_set.names))
        data.warn(unseen, "a label never seen in training counts as an error.")
        report = super().report(predictor, data, outputs, measures)
        details = class_details(_split_labels(data, outputs), data["labels"], data.info["multiple"])
        return {name: report[name] for name in measures} | details | report

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        commonest = mode("\t".join(sorted(labels)) for labels in train["labels"])
        return "gives the commonest label", self.measure(data, [commonest] * len(data), {})

    def read_test(
        self, data: Any, options: ReadOptions, predictor: Predictor | None, train: Dataset | None
    ) -> Dataset:
        if predictor is None and train is not None:
            examples = _read_usable(data, options, train.info["multiple"])
            return examples.mapped("labels", respelling(_labels_in(train), examples))
        return self.read(data, options, predictor)

    def listing(self, data: Dataset) -> Listing:
        references = [[", ".join(labels)] for labels in data["labels"]]
        return Listing(list(data["text"]), references, [len(text.split()) for text in data["text"]])

    def rankable(self, data: Dataset) -> list[str]:
        return ["accuracy", "macro_f1", *["micro_f1"] * data.info["multiple"]]

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        if not isinstance(given, str | os.PathLike):
            listed = (one if isinstance(one, list | tuple | set) else [one] for one in given)
            given = ["\t".join(as_texts(labels) or map(str, labels)) for labels in listed]
        lines = one_for_each(given_lines(given, options), given, data, self.unit)
        lines, known = list(map(_without_marks, lines)), _labels_in(data)
        if data.info["multiple"]:  # as in a table that `predict` wrote
            separator = options.label_separator or ","
            lines = [
                line if known.issuperset(line.split("\t")) else line.replace(separator, "\t")
                for line in lines
            ]
        if all(map(known.isdisjoint, _split_labels(data, lines))):
            cause = f"none of its labels, such as {lines[0][:40]!r}, occurs in {data.origin}."
            raise InputError(f"{cause} Write only the predicted label on each line.", origin_of(given))
        return lines

    def classes(self, data: Dataset) -> Sequence[Sequence[str]]:
        return data["labels"]

    def class_pairs(self, data: Dataset, outputs: list[Any]) -> Iterable[tuple[str, str]]:
        """Of several labels, each missed one is taken for each wrong one, or else for none."""
        for true, found in zip(data["labels"], _split_labels(data, outputs), strict=True):
            yield from ((label, label) for label in true if label in found)
            missed, wrong = sorted({*true} - {*found}), sorted({*found} - {*true})
            yield from product(missed or [""], wrong or [""]) if missed or wrong else ()

    def confidences(self, predictor: ClassifyPredictor, data: Dataset) -> list[float]:
        return predictor.confidences(*predictor.classify(data["text"], {}))

    def show(self, data: Dataset, row: int, output: Any) -> str:
        return ", ".join(sorted(*_split_labels(data.select([row]), [output])))

    def views(self, predictor: Any, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.classify.views import class_views

        return class_views(predictor, example)


def _empty_cells(data: Dataset) -> Iterable[Finding]:
    """Where a text may have several labels, it may also have none."""
    multiple = data.info.get("multiple", any(len(labels) > 1 for labels in data["labels"]))
    return (found for found in empty_cells(data, LABELLED.columns) if not multiple or found.role == "text")


def _read_usable(given: Any, options: ReadOptions, multiple: bool | None) -> Dataset:
    """The examples that have a text and, unless `multiple`, one label. If that is None, the data decides."""
    data = read(given, LABELLED, options)
    several = [row for row, labels in enumerate(data["labels"]) if len(labels) > 1]
    if multiple is None:
        multiple = data.info.get("multiple", bool(several))
    examples = enumerate(zip(data["text"], data["labels"], strict=True))
    unusable = [row for row, (text, labels) in examples if not text.strip() or not (labels or multiple)]
    if len(unusable) == len(data):
        raise InputError("every example lacks its text or its label. Check the columns.", data.origin)
    if several and not multiple:
        cause = "this has several labels, but the model gives one. Train with multiple_labels=true."
        raise data.error(several[0], cause)
    remedy = "Fill them in or remove them, and check the columns."
    return data.without(unusable, "the text or the label is empty", remedy).with_info(multiple=multiple)


def _labels_in(data: Dataset) -> set[str]:
    return {label for labels in data["labels"] for label in labels}


def _rows_with_other_labels(data: Dataset, known: set[str]) -> list[int]:
    return [row for row, labels in enumerate(data["labels"]) if not known.issuperset(labels)]


def _split_labels(data: Dataset, lines: list[str]) -> list[list[str]]:
    split = (line.split("\t") if data.info["multiple"] else [line] for line in lines)
    respelled = respelling(_labels_in(data), data)
    return [respelled(filter(None, map(str.strip, labels))) for labels in split]


def _without_marks(line: str) -> str:
    """fastText writes `__label__a __label__b`."""
    rest, labels = parse_fasttext(line)
    return "\t".join(labels) if labels and not rest else line


CLASSIFY = Classify()
