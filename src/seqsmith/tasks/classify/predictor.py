"""A classifier in use."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.core.threads import Runner
from seqsmith.data.dataset import Dataset, spaced
from seqsmith.data.remembered import typed_label
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.classify.calibration import (
    EVEN_ODDS,
    Calibration,
    calibrated,
    fit_platt,
    fit_sets,
    fit_temperature,
    fit_threshold,
    set_confidences,
)
from seqsmith.tasks.classify.probe import Probe
from seqsmith.tasks.classify.scoring import LabelSet, both_scores, split_texts
from seqsmith.tasks.classify.settings import ClassifySettings
from seqsmith.tasks.predictor import Options, Record
from seqsmith.tasks.words import Labels, WordPredictor
from seqsmith.text.lexicon import Lexicon
from seqsmith.text.ngrams import NGrams
from seqsmith.text.tokenizer import ReadFile

_NGRAMS, PROBE = "ngrams.json", "probe.safetensors"
_TEXTS_AT_ONCE = 4096  # whose n-grams are in memory
_MOST_CALIBRATED_SCORES = 200_000


class ClassifyPredictor(WordPredictor):
    """Its `network` is a `LabelScorer`."""

    Settings = ClassifySettings
    predict_options = ("threshold",)
    settings: ClassifySettings
    ngrams: NGrams | None = None  # the features of the linear model, if there is one
    probe: Probe | None = None  # of a model with a pretrained encoder

    def __init__(self, settings: ClassifySettings, lexicon: Lexicon, labels: Labels) -> None:
        super().__init__(settings, lexicon, labels)
        self.label_set = LabelSet(labels)

    @classmethod
    def from_files(cls, settings: SettingsTree, read: ReadFile) -> Self:
        predictor = super().from_files(settings, read)
        if predictor.settings.model.ngrams:
            predictor.ngrams = read(_NGRAMS, NGrams.from_json)
        if predictor.settings.pretrained is not None:
            predictor.probe = read(PROBE, Probe.load)
        return predictor

    def files(self) -> dict[str, bytes]:
        ngrams = {} if self.ngrams is None else {_NGRAMS: self.ngrams.to_json()}
        return super().files() | ngrams | ({} if self.probe is None else {PROBE: self.probe.dump()})

    def compile(self, arrays: Arrays, threads: int | None = None) -> Runner:
        from seqsmith.runtime.cpu.labellers import CompiledClassifier, LabellerShape

        model, ngrams = self.settings.model, len(self.ngrams or ())
        shape = LabellerShape(
            self.settings.encoder, self.lexicon, model.characters, len(self.label_set.names)
        )
        return CompiledClassifier(shape, model.networks, model.pooling, ngrams, arrays, threads)

    def with_members(self, predictors: Sequence[Self], weights: Sequence[float]) -> Self:
        if any(
            other.labels[key] != self.labels[key] for key in ("names", "multiple") for other in predictors
        ):
            raise InputError("the models of an ensemble must have been trained on the same labels.")
        return super().with_members(predictors, weights)

    def scores(self, texts: Sequence[str], batch_size: int | None) -> NDArray[np.float32]:
        """`[texts, labels]`: those of this one model, before calibration."""
        sentences = split_texts(texts, self.labels)
        ngrams = None if self.ngrams is None else self.ngrams.encode(sentences)
        words = self.lexicon.encode(sentences)
        both = both_scores(self.runner, self.label_set, words, ngrams, batch_size, self.probe)
        return both @ self.runner.blend_weights()

    def calibrate(self, valid: Dataset) -> dict[str, bytes]:
        """Returns the file that changed. With several labels, balanced weights are meant to overrate some."""
        labels = self.label_set
        if valid:
            valid = spaced(valid, min(_TEXTS_AT_ONCE, 1 + _MOST_CALIBRATED_SCORES // len(labels.names)))
            scores, belongs = (
                self.scores(valid["text"], None).astype(np.float64),
                labels.encode(valid["labels"]),
            )
            found: Calibration = {"scale": [1.0], "shift": [0.0]}
            if not (labels.multiple and self.settings.model.class_weights == "balanced"):
                found = (fit_platt if labels.multiple else fit_temperature)(scores, belongs)
            if labels.multiple:
                probabilities = labels.probabilities(calibrated(scores, found))
                threshold = self.settings.threshold
                if threshold is None:
                    threshold = found["threshold"] = fit_threshold(probabilities, belongs)
                found["sets"] = fit_sets(probabilities, probabilities >= threshold, belongs)
            self.labels["calibration"] = found
        return self.labels_file()

    def probabilities(self, texts: Sequence[str], options: Options) -> NDArray[np.float64]:
        """`[texts, labels]`: the mean over the models."""
        mean = np.zeros((len(texts), len(self.label_set.names)))
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            part = slice(start, start + _TEXTS_AT_ONCE)
            for member, weight in self.members:
                scores = member.scores(texts[part], options.get("batch_size"))
                scores = calibrated(scores, member.labels.get("calibration"))
                mean[part] += weight * self.label_set.probabilities(scores)
        return mean

    @property
    def threshold(self) -> float:
        """With several labels: the one that is set, or else the one that calibration chose."""
        return self.settings.threshold or self.labels.get("calibration", {}).get("threshold", EVEN_ODDS)

    def classify(self, texts: Sequence[str], options: Options) -> tuple[list[list[str]], NDArray[np.float64]]:
        """The chosen labels of each text, and the `probabilities` of all."""
        threshold = self.threshold
        if "threshold" in options:
            if not self.label_set.multiple:
                raise InputError("threshold applies only to a model that gives several labels.")
            threshold = ClassifySettings.parse({"threshold": options["threshold"]}).threshold or threshold
        probabilities = self.probabilities(texts, options)
        return self.label_set.choose(probabilities, threshold), probabilities

    def confidences(self, chosen: list[list[str]], probabilities: NDArray[np.float64]) -> list[float]:
        """For what `classify` gave: the probability that each text has exactly those labels."""
        if not self.label_set.multiple:
            return probabilities.max(1).tolist()
        return set_confidences(
            probabilities, self.label_set.encode(chosen), self.labels.get("calibration")
        ).tolist()

    def _written(self, label: str) -> str:
        """A label in the Unicode form that the training data had."""
        return self.labels.get("forms", {}).get(label, label)

    def _typed(self, label: str) -> str | int | bool:
        return typed_label(self._written(label), self.settings.data)

    def predict(self, data: Dataset, options: Options, details: bool = True) -> list[Record]:
        """Without `details`, the records lack "confidence" and "probabilities"."""
        names, records, nbest = self.label_set.names, [], options.get("nbest")
        is_typed, written = self.settings.data.label_type is not None, list(map(self._written, names))
        found = self.classify(data["text"], options)
        for text, chosen, row, confidence in zip(data["text"], *found, self.confidences(*found), strict=True):
            ranked, shares = [], []
            if not text.strip():
                chosen = []
            elif details or nbest:
                ranked, shares = np.argsort(-row, kind="stable").tolist(), row.tolist()
            output, formatted = list(map(self._typed, chosen)), "\t".join(map(self._written, chosen))
            record: Record = {
                "input": text,
                "output": output if self.label_set.multiple else next(iter(output), None if is_typed else ""),
            }
            if details:
                record["confidence"] = confidence if text.strip() else 0.0
                record["probabilities"] = {written[id_]: shares[id_] for id_ in ranked}
            if self.label_set.multiple or is_typed:
                record["formatted"] = formatted
            if nbest:
                record["nbest"] = [
                    {"output": self._typed(names[id_]), "score": shares[id_]} for id_ in ranked[:nbest]
                ]
            records.append(record)
        return records

    def score(self, data: Dataset, options: Options) -> list[Record]:
        for row, labels in enumerate(data["labels"]):
            if unseen := [label for label in labels if label not in self.label_set.ids]:
                cause = f"the label {unseen[0]!r} was never seen in training, so it has no probability."
                raise data.error(row, cause)
        probabilities = self.probabilities(data["text"], options)
        otherwise = 1 - probabilities if self.label_set.multiple else 1
        terms = np.where(self.label_set.encode(data["labels"]), probabilities, otherwise)
        totals = np.log(np.maximum(terms, np.finfo(np.float64).tiny)).sum(1).tolist()
        return [
            {
                "source": text,
                "target": list(map(self._typed, labels)),
                "log_probability": total,
                "token_log_probabilities": [],
            }
            for text, labels, total in zip(data["text"], data["labels"], totals, strict=True)
        ]
