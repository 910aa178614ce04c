"""Scoring `seq2seq` systems example by example."""

import inspect
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from seqsmith.api.model import Model
from seqsmith.comparison.scorer import Measures, Scorer
from seqsmith.core.settings import SettingsTree
from seqsmith.data.formats.treebank import split_output_trees
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import read_pairs
from seqsmith.metrics.base import Metric, format_signature, perplexity
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.registry import METRICS

_BY_SOURCE = ("exact_match", "token_error_rate")
_ALWAYS = ("bleu", "chrf", *_BY_SOURCE, "rouge_1", "rouge_2", "rouge_l")
_FOR_FORMAT = {"trees": ("bracket_f1", "well_formed"), "conversations": ("distinct_1", "distinct_2")}


class PairScorer(Scorer):
    """A model's output for a conversation is its reply and the log-probability of the references."""

    options = ("beam", "tokenizer", "lowercase")

    def read(self, test: Any) -> None:
        train, reading = self.context.train, self.context.reading
        if train is not None and train.format != "pairs":
            reading = {"format": train.format} | reading
        self.examples = rows = read_pairs(test, ReadOptions.parse(reading, "data"))
        self.inputs, self.references = rows.sources, rows.targets
        self.lengths = [len(text.split()) for text in rows.sources]
        if sum(self.lengths) < 1.5 * len(rows):
            self.lengths, self.length_unit = list(map(len, rows.sources)), "characters"
        self._metrics = {name: self._metric(name) for name in _ALWAYS + _FOR_FORMAT.get(rows.format, ())}

        # As in `evaluate`, rows that give one source different targets count once for right and wrong.
        left: Counter[str] = Counter()
        for (source, _), repeats in Counter(zip(rows.sources, map(tuple, rows.targets), strict=True)).items():
            left[source] = max(left[source], repeats)
        grouped = rows.grouped()
        pooled = dict(zip(grouped.sources, grouped.targets, strict=True))
        self._pooled, self._counted = [pooled[source] for source in rows.sources], np.zeros((len(rows), 1))
        for row, source in enumerate(rows.sources):
            self._counted[row], left[source] = left[source] > 0, left[source] - 1

    def _metric(self, name: str) -> Any:
        known = set(inspect.signature(METRICS[name]).parameters) - (
            set() if name == "bleu" else {"tokenizer"}
        )
        return METRICS[name](**{key: value for key, value in self.context.options.items() if key in known})

    def predict(self, model: Model, count: int | None) -> list[Any]:
        sources = self.inputs[:count]
        # A repeated source is decoded once. It keeps its place, so that warnings name the right example.
        first = {source: at for at, source in reversed(list(enumerate(sources)))}
        asked = [source if first[source] == at else "" for at, source in enumerate(sources)]
        outputs = model.predict(asked, detokenize=False, **self.search(model))
        found = {source: outputs[at] for source, at in first.items()}
        if self.examples.format != "conversations":
            return [found[source] for source in sources]
        totals = (one["log_probability"] for one in model.score(self.examples.select(range(len(sources)))))
        return [
            [found[source], sum(next(totals) for _ in targets)]
            for source, targets in zip(sources, self.references, strict=False)
        ]

    def read_outputs(self, given: Any) -> list[Any]:
        if self.examples.format != "trees":
            return super().read_outputs(given)
        return self.line_each(split_output_trees(self.lines(given), len(self.inputs)), given)

    def shown(self, index: int, output: Any) -> str:
        return output if isinstance(output, str) else output[0]

    def rankable(self) -> list[str]:
        names = [name for name, metric in self._metrics.items() if isinstance(metric, Metric)]
        return names + ["perplexity"] * (self.examples.format == "conversations")

    def measures(self, outputs: list[Any]) -> Measures:
        texts = [self.shown(*numbered) for numbered in enumerate(outputs)]
        found: Measures = {}
        for name, metric in self._metrics.items():
            if not isinstance(metric, Metric):
                found[name] = metric.corpus_score(texts, self.references)
                continue
            references = self._pooled if name in _BY_SOURCE else self.references
            found[name] = measure = self.measure(name, metric, texts, references)
            measure.suits_one_example = name != "bleu"
            if name in _BY_SOURCE:
                measure.statistics *= self._counted
        if not isinstance(outputs[0], str):
            words = [sum(len(text.split()) + 1 for text in targets) for targets in self.references]
            found["perplexity"] = Measure(
                np.array([(-total, count) for (_, total), count in zip(outputs, words, strict=True)]),
                lambda sums: perplexity(sums[0] / sums[1]),
                format_signature([[""]], unit="word", ends="counted"),
                higher_is_better=False,
                most=math.inf,
            )
        return found

    def choose(
        self, runs: Sequence[Measures], settings: Sequence[SettingsTree]
    ) -> tuple[list[str], list[str]]:
        """The score by which all the networks were validated, or else the one that suits the references."""
        names, notes = super().choose(runs, settings)
        validated = {one["metric"] for one in settings if "metric" in one}
        if len(validated) == 1 and validated <= set(names):
            first = validated.pop()
        elif "bracket_f1" in names:
            first = "bracket_f1"
        else:
            spaces = sum(targets[0].count(" ") for targets in self.references)
            first = "bleu" if spaces >= 4 * len(self.references) else "chrf"
        return list(dict.fromkeys([first, *names])), notes
