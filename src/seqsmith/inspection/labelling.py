"""Inspecting the models that label: tags, word boundaries, classes and answers."""

import os
from typing import Any

import numpy as np

from seqsmith.api.model import Model
from seqsmith.blocks.pooling import Pooling
from seqsmith.core.errors import InputError
from seqsmith.data.spans import OUTSIDE, split_tag
from seqsmith.inspection.inputs import story_and_question
from seqsmith.networks.tracing import Calls, attention_views, trace
from seqsmith.pages.views import Bars, Choices, Findings, Matrix, Table, Views
from seqsmith.tasks.classify.task import Classify
from seqsmith.tasks.qa.task import Answering
from seqsmith.tasks.tagging.segment import Segment
from seqsmith.tasks.tagging.task import Tag
from seqsmith.tasks.views import ALTERNATIVES, given_text, likeliest, refuse_long
from seqsmith.text.ngrams import split_words

_MOST_LABELS = 10
_SUREST = 1 - 1e-12  # keeps log-odds finite


def inspect_tags(model: Model, task: Tag, given: Any) -> tuple[Findings, Calls]:
    """A text, or a list of words."""
    given = (
        given if isinstance(given, list | tuple) and given else given_text(given, "a text or a list of words")
    )
    (record,) = model.predict([given], details=True)
    words, tags = map(list, zip(*record["output"], strict=True))
    refuse_long(len(words), unit="words")
    chain, calls = trace(task.network, task.lexicon.encode([words]))

    def label(tag: str) -> str:
        """The model has tags of its own for the places in a span, so they are added up."""
        return (split_tag(tag)[1] or OUTSIDE) if task.tags.scheme else tag

    labels = [label(name) for name in task.tags.names]
    names = list(dict.fromkeys(labels + [label(tag) for tag in tags]))
    marginals = chain.marginals.cpu().numpy() @ np.array([[one == name for name in names] for one in labels])
    chosen = [names.index(label(tag)) for tag in tags]
    choices = Choices(
        title="Tags",
        note=f"The probability of each word's {'kind of span' if task.tags.scheme else 'tag'}.",
        words=words,
        tokens=tags,
        probabilities=[min(1.0, float(row[own])) for row, own in zip(marginals, chosen, strict=True)],
        alternatives=[
            [(names[other], float(row[other])) for other in likeliest(row, ALTERNATIVES, without=own)]
            for row, own in zip(marginals, chosen, strict=True)
        ],
    )
    views: Views = {"tokens": choices}
    if record.get("spans"):
        rows = [[span["text"], span["label"], span["confidence"]] for span in record["spans"]]
        views["spans"] = Table(title="Spans", header=["Text", "Label", "Probability"], rows=rows)
    shown = " ".join(f"{word}/{tag}" for word, tag in record["output"])
    return Findings(record["input"], record["output"], views | attention_views(calls, words), shown), calls


def inspect_segments(model: Model, task: Segment, given: Any) -> tuple[Findings, Calls]:
    text = given_text(given)
    characters = [character for character in text if not character.isspace()]
    refuse_long(len(characters), unit="characters")
    record = model.predict(text, details=True)
    _, calls = trace(task.network, task.lexicon.encode([characters]))
    words = Choices(
        title="Words",
        note="The probability that each has exactly these bounds.",
        tokens=[record["input"][start:end] for start, end in record["offsets"]],
        probabilities=record["confidences"],
        alternatives=[[] for _ in record["offsets"]],
    )
    return Findings(text, record["output"], {"tokens": words, **attention_views(calls, characters)}), calls


def inspect_classes(model: Model, task: Classify, given: Any) -> tuple[Findings, Calls]:
    text = given_text(given)
    words = split_words(text)
    refuse_long(len(words), unit="words")
    record = model.predict(text, details=True)
    labels = list(record["probabilities"])[:_MOST_LABELS]
    views: Views = {
        "labels": Bars(
            title="The likeliest labels",
            labels=labels,
            values=[record["probabilities"][one] for one in labels],
        )
    }
    if len(words) > 1:
        views["influence"] = _influence(model, words, labels[0])
    _, calls = trace(task.network, task.lexicon.encode([words]))
    if (pooled := _pooling_weights(task, calls)) is not None:
        views["pooling"] = Bars(title="Attention of the pooling", labels=words, values=pooled, unit="weight")
    shown = record["output"] if isinstance(record["output"], str) else ", ".join(record["output"])
    return Findings(text, record["output"], views | attention_views(calls, words), shown), calls


def _pooling_weights(task: Classify, calls: Calls) -> list[float] | None:
    pooling = next(module for module in task.network.modules() if isinstance(module, Pooling))
    if pooling.kind != "attention":
        return None
    vectors = calls["encoder"].outputs(calls["encoder"].inputs.clone())
    return (pooling.key(vectors).tanh() @ pooling.query).softmax(0).tolist()


def _influence(model: Model, words: list[str], label: str) -> Bars:
    """Leaving words out covers the whole classifier, whose n-grams have no attention and no gradient."""
    texts = [" ".join(words), *(" ".join(words[:at] + words[at + 1 :]) for at in range(len(words)))]
    found = [record["probabilities"][label] for record in model.predict(texts, details=True)]
    probabilities = np.clip(found, 1 - _SUREST, _SUREST)
    log_odds = np.log(probabilities / (1 - probabilities))
    return Bars(
        title="What each word adds",
        note=f"How far the log-odds of “{label}” fall when the word is left out.",
        labels=words,
        values=(log_odds[0] - log_odds[1:]).tolist(),
        unit="log-odds",
    )


def inspect_answer(model: Model, task: Answering, given: Any) -> tuple[Findings, Calls]:
    """A pair of story and question, or one text that ends in the question."""
    if isinstance(given, str):
        given = story_and_question(given_text(given))
    if (
        not isinstance(given, tuple | list)
        or len(given) != 2
        or any(isinstance(one, os.PathLike) for one in given)
    ):
        raise InputError("the input must be (story, question), or one text that ends in the question.")
    (record,) = model.predict([{"story": given[0], "question": given[1]}], details=True, nbest=_MOST_LABELS)
    views: Views = {}
    if record["story"]:
        views["hops"] = Matrix(
            title="Memory hops",
            note="What each hop reads. Weight that is missing from a column went to empty memories.",
            rows=record["story"],
            columns=[str(hop) for hop in range(1, len(record["hops"]) + 1)],
            row_label="story",
            column_label="hop",
            weights=np.array(record["hops"], np.float32).T[None, None],
        )
    views["labels"] = Bars(
        title="The likeliest answers",
        labels=[one["output"] for one in record["nbest"]],
        values=[one["score"] for one in record["nbest"]],
    )
    return Findings(" ".join([*record["story"], record["input"]]), record["output"], views), {}
