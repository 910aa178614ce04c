"""What a classifier makes of one text."""

from dataclasses import replace
from typing import Any

import numpy as np

from seqsmith.blocks.pooling import Pooling
from seqsmith.data.dataset import Dataset
from seqsmith.data.normalising import clean
from seqsmith.networks.tracing import Calls, attention_views, trace
from seqsmith.pages.views import Bars, Findings, Matrix, Views
from seqsmith.tasks.classify.predictor import ClassifyPredictor
from seqsmith.tasks.classify.scoring import split_texts
from seqsmith.tasks.views import given_text, refuse_long
from seqsmith.text.scripts import graphemes

_MOST_LABELS = 10
_SUREST = 1 - 1e-12  # keeps log-odds finite


def class_views(predictor: ClassifyPredictor, given: Any) -> tuple[Findings, Calls]:
    """The likeliest labels, how much each word adds to the first, and any attention."""
    text = given_text(given)
    (words,) = split_texts([text], predictor.labels)
    refuse_long(len(words), unit="words")
    (record,) = predictor.predict(Dataset.of(text=[text]), {})
    labels = list(record["probabilities"])[:_MOST_LABELS]
    views: Views = {
        "labels": Bars(
            title="The likeliest labels",
            labels=labels,
            values=[record["probabilities"][one] for one in labels],
        )
    }
    shown_words, starts = _whole_graphemes(words)
    if len(shown_words) > 1:
        views["influence"] = _influence(predictor, shown_words, labels[0])
    _, calls = trace(predictor.network, predictor.lexicon.encode([words]))
    if (pooled := _pooling_weights(predictor, calls)) is not None:
        sums = np.add.reduceat(pooled, starts).tolist()
        views["pooling"] = Bars(
            title="Attention of the pooling", labels=shown_words, values=sums, unit="weight"
        )
    for name, view in attention_views(calls, words).items():
        if isinstance(view, Matrix) and view.rows == words:
            view = _merged(view, shown_words, starts)
        views[name] = view
    shown = str(record.get("formatted", record["output"])).replace("\t", ", ")
    return Findings(text, record["output"], views, shown), calls


def _whole_graphemes(words: list[str]) -> tuple[list[str], list[int]]:
    """The words as a reader sees them, and where each starts among the model's, which may split an emoji."""
    whole: list[str] = []
    starts = []
    for at, word in enumerate(words):
        if whole and len(graphemes(whole[-1] + word)) < len(graphemes(whole[-1])) + len(graphemes(word)):
            whole[-1] += word
        else:
            whole.append(word)
            starts.append(at)
    return whole, starts


def _merged(view: Matrix, words: list[str], starts: list[int]) -> Matrix:
    """The attention to a word's parts is summed, and that from them is averaged."""
    sums = np.add.reduceat(np.add.reduceat(view.weights, starts, 3), starts, 2)
    parts = np.diff([*starts, len(view.rows)])
    return replace(view, rows=words, columns=words, weights=(sums / parts[:, None]).astype(np.float32))


def _pooling_weights(predictor: ClassifyPredictor, calls: Calls) -> list[float] | None:
    pooling = next(module for module in predictor.network.modules() if isinstance(module, Pooling))
    if pooling.kind != "attention":
        return None
    vectors = calls["encoder"].outputs(calls["encoder"].inputs.clone())
    return (pooling.key(vectors).tanh() @ pooling.query).softmax(0).tolist()


def _influence(predictor: ClassifyPredictor, words: list[str], label: str) -> Bars:
    """Leaving words out covers the whole classifier, whose n-grams have no attention and no gradient."""
    texts = [" ".join(words), *(" ".join(words[:at] + words[at + 1 :]) for at in range(len(words)))]
    found = predictor.probabilities(texts, {})[:, predictor.label_set.ids[clean(label)]]
    probabilities = np.clip(found, 1 - _SUREST, _SUREST)
    log_odds = np.log(probabilities / (1 - probabilities))
    return Bars(
        title="What each word adds",
        note=f"How far the log-odds of “{label}” fall when the word is left out.",
        labels=words,
        values=(log_odds[0] - log_odds[1:]).tolist(),
        unit="log-odds",
    )
