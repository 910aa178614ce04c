"""What a tagger or a segmenter makes of one input."""

from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.reader import read
from seqsmith.data.spans import OUTSIDE, split_tag
from seqsmith.networks.tracing import Calls, attention_views, trace
from seqsmith.pages.views import Choices, Findings, Table, Views
from seqsmith.tasks.tagging.predictor import TagPredictor
from seqsmith.tasks.tagging.schema import UNTAGGED, sentences_to_tag
from seqsmith.tasks.tagging.segmenter import SegmentPredictor
from seqsmith.tasks.views import ALTERNATIVES, given_text, likeliest, refuse_long


def tag_views(predictor: TagPredictor, given: Any) -> tuple[Findings, Calls]:
    """The probabilities of the tags and spans of a text or a list of words, and any attention."""
    if not (isinstance(given, list | tuple) and given):
        given = given_text(given, "a text or a list of words")
    data = read([given], UNTAGGED)
    (sentence,) = sentences_to_tag(data, predictor.split)
    if not (words := sentence.written):
        raise InputError("the text has no words.")
    refuse_long(len(words), unit="words")
    (record,) = predictor.predict(data, {})
    tags = [str(tag) for _, tag in record["output"]]
    chain, calls = trace(predictor.network, predictor.lexicon.encode([sentence.words]))

    def label(tag: str) -> str:
        """The kind of span, so that the probabilities of its B, I, E and S tags are added up."""
        return (split_tag(tag)[1] or OUTSIDE) if predictor.tags.scheme else tag

    labels = [predictor.tags.label(label(name)) for name in predictor.tags.names]
    found = [label(predictor.tags.spelling.standard(tag) if predictor.tags.scheme else tag) for tag in tags]
    names = list(dict.fromkeys(labels + found))
    marginals = chain.marginals.cpu().numpy() @ np.array([[one == name for name in names] for one in labels])
    chosen = list(map(names.index, found))
    choices = Choices(
        title="Tags",
        note=f"The probability of each word's {'kind of span' if predictor.tags.scheme else 'tag'}.",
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


def segment_views(predictor: SegmentPredictor, given: Any) -> tuple[Findings, Calls]:
    """The probability of each word of a text, and any attention."""
    text = given_text(given)
    data = Dataset.of(text=[text]).normalised()
    if not (
        characters := [data["text"][0][start:end] for start, end in predictor.units.find(data["text"][0])]
    ):
        raise InputError("the text has no words.")
    refuse_long(len(characters), unit="characters")
    (record,) = predictor.predict(data, {})
    _, calls = trace(predictor.network, predictor.lexicon.encode([characters]))
    words = Choices(
        title="Words",
        note="The probability that each has exactly these bounds.",
        tokens=record["words"],
        probabilities=record["confidences"],
        alternatives=[[] for _ in record["offsets"]],
    )
    return Findings(text, record["output"], {"tokens": words, **attention_views(calls, characters)}), calls
