"""Scoring systems that tag, segment, classify or answer, example by example."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from seqsmith.api.model import Model
from seqsmith.comparison.scorer import Measures, Scorer, origin_of
from seqsmith.core.errors import InputError
from seqsmith.data.formats.labelled_lines import parse_fasttext
from seqsmith.data.labelled import read_labelled
from seqsmith.data.options import ReadOptions
from seqsmith.data.segmented import read_segmented
from seqsmith.data.spans import detect_scheme, spans_of, tags_of
from seqsmith.data.stories import read_questions
from seqsmith.data.tagged import Tagged, read_tagged
from seqsmith.metrics.classes import class_scores, compared_labels
from seqsmith.metrics.measures import ClassMeasure, Measure
from seqsmith.metrics.tagging import Accuracy, SpanScore, mark_spans
from seqsmith.tasks.classify.task import Classify
from seqsmith.tasks.examples import error_about

_SPAN_SCORES = ("f1", "precision", "recall")


def _line(tags: list[str]) -> str:
    """A space inside a tag would split it."""
    return " ".join("\xa0".join(tag.split()) for tag in tags)


def _without_marks(line: str) -> str:
    """fastText writes `__label__a __label__b`."""
    rest, labels = parse_fasttext(line)
    return "\t".join(labels) if labels and not rest else line


class TagScorer(Scorer):
    unit = "sentences"

    def read(self, test: Any) -> None:
        self._reading = ReadOptions.parse(self.context.reading, "data")
        self.examples = examples = read_tagged(test, self._reading)
        self.inputs, self.lengths = list(map(" ".join, examples.words)), list(map(len, examples.words))
        self.references = [[self.shown(*numbered)] for numbered in enumerate(examples.tags)]
        self._spans, self._scheme = mark_spans(examples.tags), detect_scheme(examples.tags)

    def predict(self, model: Model, count: int | None) -> list[Any]:
        records = model.predict(self.examples.words[:count], details=True)
        found = [[tag for _, tag in record["output"]] for record in records]
        if self._scheme and "spans" in records[0]:
            return [tags_of(spans_of(tags), len(tags), self._scheme) for tags in found]
        return found

    def read_outputs(self, given: Any) -> list[Any]:
        found = read_tagged(given, self._reading)
        for index, words in enumerate(self.one_each(found.words, given)):
            if words != self.examples.words[index]:
                cause = f"these are not the words of sentence {index + 1} of {self.examples.origin}."
                raise error_about(found, index, f"{cause} Tags can be compared only on the same words.")
        return found.tags

    def shown(self, index: int, output: Any) -> str:
        pairs = zip(self.examples.words[index], output, strict=True)
        return " ".join(word if tag == "O" else f"{word}/{tag}" for word, tag in pairs)

    def rankable(self) -> list[str]:
        return [*(_SPAN_SCORES if self._spans else ()), "accuracy"]

    def measures(self, outputs: list[Any]) -> Measures:
        lines, wanted = list(map(_line, outputs)), [[_line(tags)] for tags in self.examples.tags]
        found: Measures = {}
        if self._spans:
            spans = self.measure("f1", SpanScore("f1", "spans"), lines, wanted)
            for name in _SPAN_SCORES:
                found[name] = replace(spans, total=SpanScore(name).total, suits_one_example=False)
        return found | {"accuracy": self.measure("accuracy", Accuracy("tags"), lines, wanted)}


class SegmentScorer(Scorer):
    unit, length_unit = "sentences", "characters"

    def read(self, test: Any) -> None:
        self._reading = ReadOptions.parse(self.context.reading, "data")
        self.examples = read_segmented(test, self._reading)
        self.references = [[" ".join(words)] for words in self.examples.words]
        self.inputs = ["".join(line.split()) for (line,) in self.references]
        self.lengths = list(map(len, self.inputs))

    def predict(self, model: Model, count: int | None) -> list[Any]:
        return model.predict(self.inputs[:count])

    def read_outputs(self, given: Any) -> list[Any]:
        found = read_segmented(given, ReadOptions(encoding=self._reading.encoding))
        lines = self.one_each(list(map(" ".join, found.words)), given)
        for index, line in enumerate(lines):
            if "".join(line.split()) != self.inputs[index]:
                cause = f"these are not the characters of sentence {index + 1} of {self.examples.origin}."
                raise error_about(found, index, f"{cause} Give segmentations of the same text.")
        return lines

    def rankable(self) -> list[str]:
        return list(_SPAN_SCORES)

    def measures(self, outputs: list[Any]) -> Measures:
        words = self.measure("f1", SpanScore("f1", "words"), outputs, self.references)
        return {name: replace(words, total=SpanScore(name).total) for name in _SPAN_SCORES}

    @staticmethod
    def trainable(examples: Tagged) -> Tagged:
        """The task has made characters of the words."""
        words = [
            ["".join(characters[span.start : span.end]) for span in spans_of(tags)]
            for characters, tags in zip(examples.words, examples.tags, strict=True)
        ]
        return replace(examples, words=words, tags=[[] for _ in words])


class ClassScorer(Scorer):
    """An output is a line, with tabs between several labels."""

    def read(self, test: Any) -> None:
        model, train = self.context.model, self.context.train
        examples = read_labelled(test, ReadOptions.parse(self.context.reading, "data"))
        if model is not None and isinstance(model._task, Classify):
            self._multiple = model._task.label_set.multiple
        elif train is not None:
            self._multiple = Classify.learn_labels(train, None)[0]["multiple"]
        else:
            self._multiple = any(len(labels) > 1 for labels in examples.targets)
        self.examples = Classify.usable(examples, self._multiple)
        self.inputs, self.references = (
            self.examples.sources,
            [[", ".join(one)] for one in self.examples.targets],
        )
        self.lengths = [len(text.split()) for text in self.inputs]

    def predict(self, model: Model, count: int | None) -> list[Any]:
        return [one if isinstance(one, str) else "\t".join(one) for one in model.predict(self.inputs[:count])]

    def read_outputs(self, given: Any) -> list[Any]:
        if not isinstance(given, str | os.PathLike):
            given = [
                "\t".join(map(str, one)) if isinstance(one, list | tuple | set) else str(one) for one in given
            ]
        lines = list(map(_without_marks, self.line_each(self.lines(given), given)))
        known = {label for labels in self.examples.targets for label in labels}
        if not any(known.intersection(self._labels(line)) for line in lines):
            cause = f"none of its labels, such as {lines[0][:40]!r}, occurs in {self.examples.origin}."
            raise InputError(f"{cause} Write only the predicted label on each line.", origin_of(given))
        return lines

    def _labels(self, line: str) -> list[str]:
        return [label.strip() for label in (line.split("\t") if self._multiple else [line]) if label.strip()]

    def shown(self, index: int, output: Any) -> str:
        return ", ".join(sorted(self._labels(output)))

    def rankable(self) -> list[str]:
        return ["accuracy", "macro_f1", *["micro_f1"] * self._multiple]

    def measures(self, outputs: list[Any]) -> Measures:
        pairs = compared_labels(list(map(self._labels, outputs)), self.examples.targets, self._multiple)
        signatures = class_scores([], [], self._multiple)["signatures"]
        found: Measures = {
            "accuracy": Measure.mean(
                [100 * (given == true) for given, true in pairs], signatures["accuracy"]
            ),
            "macro_f1": ClassMeasure(
                [one for one, _ in pairs], [one for _, one in pairs], signatures["macro_f1"]
            ),
        }
        if self._multiple:
            counts = np.array([(len(given & true), len(given), len(true)) for given, true in pairs], float)
            found["micro_f1"] = Measure(counts, SpanScore("f1").total, signatures["micro_f1"])
        return found


class AnswerScorer(Scorer):
    unit, length_unit = "questions", "sentences"

    def read(self, test: Any) -> None:
        self.examples = examples = read_questions(test, self.context.data.get("encoding"))
        told = zip(examples.stories, examples.questions, strict=True)
        self.inputs = [f"{question}\n{' '.join(story)}" for story, question in told]
        self.references = [[answer.lower()] for answer in examples.answers]
        self.lengths = list(map(len, examples.stories))

    def predict(self, model: Model, count: int | None) -> list[Any]:
        return model.predict(self.examples.select(range(len(self.inputs[:count]))))

    def rankable(self) -> list[str]:
        return ["accuracy"]

    def measures(self, outputs: list[Any]) -> Measures:
        answers = [output.lower() for output in outputs]
        return {"accuracy": self.measure("accuracy", Accuracy("lines"), answers, self.references)}
