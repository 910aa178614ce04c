"""`predict`, `evaluate` and `score` for classification."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.labelled import read_labelled, read_texts
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import Pairs
from seqsmith.metrics.classes import class_scores
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.classify.examples import usable
from seqsmith.tasks.classify.scoring import both_scores
from seqsmith.tasks.examples import error_about, warn_about
from seqsmith.tasks.options import FORM_OF_A_FILE, pop_count, split_options
from seqsmith.text.ngrams import split_words

_TEXTS_AT_ONCE = 4096  # whose n-grams are in memory


class ClassifyPredictor:
    """Tasks have `settings`, `lexicon`, `labels`, `label_set`, `ngrams` and a `LabelScorer` as `network`."""

    input_kind: ClassVar[InputKind] = "text"

    def __init__(self, tasks: Sequence[Any], weights: Sequence[float]) -> None:
        self._tasks, self._weights = tasks, weights
        self._settings, self._labels = tasks[0].settings, tasks[0].label_set
        if any(task.labels != tasks[0].labels for task in tasks):
            raise InputError("the models of an ensemble must have been trained on the same labels.")

    def _probabilities(self, texts: Sequence[str], batch_size: int | None) -> NDArray[np.float64]:
        """`[texts, labels]`: the mean over the models."""
        mean = np.zeros((len(texts), len(self._labels.names)))
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            sentences = [split_words(text) for text in texts[start : start + _TEXTS_AT_ONCE]]
            for task, weight in zip(self._tasks, self._weights, strict=True):
                ngrams = None if task.ngrams is None else task.ngrams.encode(sentences)
                both = both_scores(task.network, task.lexicon.encode(sentences), ngrams, batch_size)
                scores = both @ task.network.blend_weights()
                mean[start : start + _TEXTS_AT_ONCE] += weight * self._labels.probabilities(scores)
        return mean

    def _threshold(self, options: SettingsTree) -> float:
        given = options.pop("threshold", None)
        if given is None:
            return self._settings.threshold
        if not self._labels.multiple:
            raise InputError("threshold applies only to a model that gives several labels.")
        return self._settings.parse({"threshold": given}).threshold

    def _read(self, data: Any, options: SettingsTree) -> Pairs:
        (reading,) = split_options(options, ReadOptions.model_fields)
        stored = self._settings.data.model_dump(exclude=FORM_OF_A_FILE)
        examples = read_labelled(data, ReadOptions.parse(merge(stored, reading)))
        return usable(examples, self._labels.multiple)

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        nbest, batch_size = pop_count(options, "nbest"), pop_count(options, "batch_size")
        threshold, labels = self._threshold(options), self._labels
        (reading,) = split_options(options, ReadOptions.model_fields)
        texts = read_texts(inputs, ReadOptions.parse(reading), self._settings.data).sources
        probabilities, records = self._probabilities(texts, batch_size), []
        for text, row, chosen in zip(
            texts, probabilities, labels.choose(probabilities, threshold), strict=True
        ):
            ids = np.argsort(-row, kind="stable")[: None if text.strip() else 0]  # a blank text has no label
            ranked, chosen = {labels.names[id_]: float(row[id_]) for id_ in ids}, chosen if len(ids) else []
            record: dict[str, Any] = {"input": text, "output": "".join(chosen), "probabilities": ranked}
            if labels.multiple:
                record |= {"output": chosen, "formatted": "\t".join(chosen)}
            if nbest:
                record["nbest"] = [{"output": name, "score": ranked[name]} for name in list(ranked)[:nbest]]
            records.append(record)
        return records

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        batch_size, threshold = pop_count(options, "batch_size"), self._threshold(options)
        examples, known = self._read(data, options), self._labels.ids.keys()
        unseen = [index for index, labels in enumerate(examples.targets) if not known >= set(labels)]
        warn_about(examples, unseen, "a label never seen in training counts as an error.")
        outputs = self._labels.choose(self._probabilities(examples.sources, batch_size), threshold)
        return class_scores(outputs, examples.targets, self._labels.multiple) | {"examples": len(examples)}

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        batch_size = pop_count(options, "batch_size")
        examples = self._read(data, options)
        for index, labels in enumerate(examples.targets):
            if unseen := [label for label in labels if label not in self._labels.ids]:
                cause = f"the label {unseen[0]!r} was never seen in training, so it has no probability."
                raise error_about(examples, index, cause)
        probabilities = self._probabilities(examples.sources, batch_size)
        otherwise = 1 - probabilities if self._labels.multiple else 1
        terms = np.where(self._labels.encode(examples.targets), probabilities, otherwise)
        totals = np.log(np.maximum(terms, np.finfo(np.float64).tiny)).sum(1).tolist()
        return [
            {"source": text, "target": labels, "log_probability": total, "token_log_probabilities": []}
            for text, labels, total in zip(examples.sources, examples.targets, totals, strict=True)
        ]
