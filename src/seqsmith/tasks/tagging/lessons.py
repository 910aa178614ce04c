"""A teacher's tags for unlabelled text, as examples like a student's training data."""

from dataclasses import replace
from typing import Any

from seqsmith.data.dataset import Dataset
from seqsmith.data.spans import Span
from seqsmith.data.tag_columns import each_column, side_by_side
from seqsmith.tasks.tagging.annotations import SpanSplitter, is_annotated
from seqsmith.tasks.tagging.columns import TagColumns
from seqsmith.tasks.tagging.inference import Path
from seqsmith.tasks.tagging.predictor import TagPredictor
from seqsmith.tasks.tagging.schema import InputSentence
from seqsmith.tasks.word_teacher import refuse_other_labels
from seqsmith.tasks.words import Labels


class TagLessons:
    """An answer is a sentence's words and its tags in each column, or else a text and its spans."""

    def __init__(self, teacher: TagPredictor, train: Dataset, labels: Labels) -> None:
        self._teacher, self._train = teacher, train
        self._columns = list(zip(TagColumns(labels), teacher.columns.matching(train), strict=True))
        for own, index in self._columns:
            if not (own.is_lemma and teacher.columns[index].is_lemma):
                refuse_other_labels(own.names, teacher.columns[index].names, train)

    def answers(self, inputs: Dataset) -> list[Any]:
        texts = self._teacher.inputs(inputs, {"split": True})
        answer = self._spans if is_annotated(self._train) else self._sentences
        tagged = zip(texts, self._teacher.tag(texts, {}), strict=True)
        return [one for text, paths in tagged if text.words for one in answer(text, paths)]

    def _spans(self, text: InputSentence, paths: list[Path]) -> list[Any]:
        ((own, index),), places = self._columns, text.offsets
        found = self._teacher.columns[index].spans(paths[index].ids)
        return [
            [
                text.text,
                [(own.label(one), places[first][0], places[after - 1][1]) for one, first, after in found],
            ]
        ]

    def _sentences(self, text: InputSentence, paths: list[Path]) -> list[Any]:
        answers = []
        for first, after in text.bounds:
            words = text.words[first:after]
            columns = (
                own.written(
                    self._teacher.columns[index].decode(paths[index].ids[first:after], words, own.scheme)
                )
                for own, index in self._columns
            )
            answers.append([words, *columns])
        return answers

    def examples(self, answers: list[Any]) -> Dataset:
        extra: dict[str, Any] = {name: [()] * len(answers) for name in self._train.extra}
        blank = Dataset.of("the teacher's tags", words=[answer[0] for answer in answers])
        if is_annotated(self._train):
            extra |= {"text": blank["words"], "spans": [[Span(*one) for one in own] for _, own in answers]}
            return SpanSplitter().tagged(replace(blank, extra=extra))
        columns = [
            replace(blank.with_columns(tags=[answer[at] for answer in answers]), extra=extra, info=own.info)
            for at, own in enumerate(each_column(self._train), 1)
        ]
        return side_by_side(columns).normalised()
