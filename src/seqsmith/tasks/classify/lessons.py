"""A teacher's labels for unlabelled texts, as examples like a student's training data."""

from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.tasks.classify.predictor import ClassifyPredictor
from seqsmith.tasks.word_teacher import refuse_other_labels
from seqsmith.tasks.words import Labels


class ClassifyLessons:
    """An answer is a text and its labels."""

    def __init__(self, teacher: ClassifyPredictor, train: Dataset, labels: Labels) -> None:
        if teacher.label_set.multiple and not labels["multiple"]:
            raise InputError(
                "the teacher gives several labels to a text. Set multiple_labels=true.", train.origin
            )
        refuse_other_labels(labels["names"], teacher.label_set.names, train)
        self._teacher = teacher

    def answers(self, inputs: Dataset) -> list[Any]:
        texts = [text for text in inputs["text"] if text.strip()]
        return list(zip(texts, self._teacher.classify(texts, {})[0], strict=True))

    def examples(self, answers: list[Any]) -> Dataset:
        texts, labels = ([answer[at] for answer in answers] for at in range(2))
        return Dataset.of("the teacher's labels", text=texts, labels=labels)
