"""The `qa` task: answering questions about a story."""

from collections.abc import Hashable, Iterable
from functools import partial
from statistics import mode
from typing import TYPE_CHECKING, Any

import numpy as np

from seqsmith.core.settings import SettingsTree
from seqsmith.data.checks import Check, empty_cells, labelled_checks
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.options import ReadOptions
from seqsmith.data.seen import InputKey
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.tagging import Accuracy
from seqsmith.pages.views import Findings
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.base import NEURAL, Baseline, Listing, Measures, Task
from seqsmith.tasks.predictor import Options, Predictor
from seqsmith.tasks.qa.encoding import VOCABULARY, Vocabulary, casing_of
from seqsmith.tasks.qa.predictor import AnswerPredictor
from seqsmith.tasks.qa.schema import OPEN_QUESTIONS, QUESTIONS, parse_question
from seqsmith.tasks.qa.settings import AnsweringSettings

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls


class QuestionAnswering(Task):
    """An output is the likeliest of the answers seen in training. Letter case does not count."""

    name, input_kind, unit = "qa", "story", "questions"
    schema, input_schema = QUESTIONS, OPEN_QUESTIONS
    methods = {NEURAL: "seqsmith.tasks.qa.neural:MemoryNetworkMethod"}  # noqa: RUF012

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        given = AnsweringSettings.parse(request)
        data = self.read(train, given.data)
        if valid is None:
            return hold_out(data, data.extra["story"], given.seed, "story", "questions")
        return data, self.read(valid, given.data)

    def input_keys(self, data: Dataset) -> Iterable[InputKey]:
        return (
            " ".join([*story, asked]) for story, asked in zip(data["story"], data["question"], strict=True)
        )

    def checks(self, thorough: bool) -> list[Check]:
        labelled = labelled_checks(QUESTIONS.columns, self.input_keys, answer=str.casefold)
        return [partial(empty_cells, columns=QUESTIONS.columns[1:]), *labelled]

    def from_text(self, text: str, predictor: Predictor) -> dict[str, Any]:
        return parse_question(text)

    def reads_by_line(self, options: ReadOptions, predictor: Predictor) -> bool:
        return False

    def load_exported(self, folder: ModelFolder, threads: int) -> AnswerPredictor:
        from seqsmith.runtime.onnx.labellers import ExportedMemoryNetwork

        settings = AnsweringSettings.parse(folder.settings())
        vocabulary = folder.read(VOCABULARY, Vocabulary.from_json)
        return AnswerPredictor(settings, vocabulary, ExportedMemoryNetwork(folder, threads))

    def outputs(self, predictor: AnswerPredictor, data: Dataset, options: Options) -> list[str]:
        log_probs, _ = predictor.answer(data, options)
        return [predictor.vocabulary.answers[number] for number in log_probs.argmax(1)]

    def measure(self, data: Dataset, outputs: list[str], options: Options) -> Measures:
        lower = casing_of(data).lower
        references = [[lower(answer)] for answer in data["answer"]]
        return {"accuracy": Measure.of(Accuracy("lines"), list(map(lower, outputs)), references)}

    def report(
        self, predictor: AnswerPredictor, data: Dataset, outputs: list[str], measures: Measures
    ) -> dict[str, Any]:
        unseen = np.flatnonzero(predictor.vocabulary.answer_numbers(data["answer"]) < 0)
        data.warn(unseen, "an answer never seen in training counts as an error.")
        return super().report(predictor, data, outputs, measures)

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        return "gives the commonest answer", self.measure(data, [mode(train["answer"])] * len(data), {})

    def listing(self, data: Dataset) -> Listing:
        told = zip(data["story"], data["question"], strict=True)
        inputs = [f"{question}\n{' '.join(story)}" for story, question in told]
        return Listing(
            inputs, [[answer] for answer in data["answer"]], list(map(len, data["story"])), "sentences"
        )

    def kept_together(self, data: Dataset, request: SettingsTree) -> list[Iterable[Hashable]]:
        return [*super().kept_together(data, request), data.extra["story"]]

    def classes(self, data: Dataset) -> list[list[str]]:
        return [[answer] for answer in map(casing_of(data).lower, data["answer"])]

    def class_pairs(self, data: Dataset, outputs: list[str]) -> Iterable[tuple[str, str]]:
        lower = casing_of(data).lower
        return zip(map(lower, data["answer"]), map(lower, outputs), strict=True)

    def confidences(self, predictor: AnswerPredictor, data: Dataset) -> list[float]:
        return np.exp(predictor.answer(data, {})[0].max(1)).tolist()

    def rankable(self, data: Dataset) -> list[str]:
        return ["accuracy"]

    def views(self, predictor: AnswerPredictor, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.qa.views import answer_views

        return answer_views(predictor, example), {}


QA = QuestionAnswering()
