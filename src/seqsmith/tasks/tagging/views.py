"""What a tagger or a segmenter makes of one input."""

import unicodedata
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.blocks.crf import Chain
from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.reader import read
from seqsmith.data.spans import OUTSIDE, split_tag
from seqsmith.networks.tracing import Calls, attention_views, trace
from seqsmith.pages.views import Choices, Findings, Table, Views
from seqsmith.tasks.tagging.lemmas import LemmaSet
from seqsmith.tasks.tagging.predictor import TagPredictor
from seqsmith.tasks.tagging.schema import UNTAGGED
from seqsmith.tasks.tagging.segmenter import SegmentPredictor
from seqsmith.tasks.views import ALTERNATIVES, given_text, refuse_long


def tag_views(predictor: TagPredictor, given: Any) -> tuple[Findings, Calls]:
    """The probabilities of the tags and spans of a text or a list of words, and any attention.

    Of several columns they are the first one's, and the attention is that in the first sentence.
    """
    if not (isinstance(given, list | tuple) and given):
        given = given_text(given, "a text or a list of words")
    data = read([given], UNTAGGED)
    (sentence,) = predictor.inputs(data, {})
    if not (words := sentence.written):
        raise InputError("the text has no words.")
    refuse_long(len(words), unit="words")
    (record,) = predictor.predict(data, {})
    column, tags = predictor.tags, [str(word[1]) for word in record["output"]]
    traced = [
        trace(predictor.network, predictor.lexicon.encode([sentence.words[slice(*own)]]))
        for own in sentence.bounds
    ]
    calls, by_tag = traced[0][1], np.concatenate([_marginals(chain, predictor) for chain, _ in traced])

    def label(tag: str) -> str:
        """The kind of span, so that the probabilities of its B, I, E and S tags are added up."""
        return (split_tag(tag)[1] or OUTSIDE) if column.scheme else tag

    found = [label(column.spelling.standard(tag) if column.scheme else tag) for tag in tags]
    by_label: list[Any] = [Counter({own: 0.0}) for own in found]
    for word, row, sums in zip(sentence.words, by_tag.tolist(), by_label, strict=True):
        for id_, (name, probability) in enumerate(zip(column.names, row, strict=True)):
            # Several edit scripts may give one lemma.
            own = column.lemma(word, id_) if isinstance(column, LemmaSet) else column.label(label(name))
            sums[own] += probability if own else 0
    choices = Choices(
        title="Tags",
        note=f"The probability of each word's {'kind of span' if predictor.tags.scheme else 'tag'}.",
        words=words,
        tokens=tags,
        probabilities=[min(1.0, sums.pop(own)) for sums, own in zip(by_label, found, strict=True)],
        alternatives=[[one for one in sums.most_common(ALTERNATIVES) if one[0]] for sums in by_label],
    )
    views: Views = {"tokens": choices}
    if record.get("spans"):
        rows = [[span["text"], span["label"], span["confidence"]] for span in record["spans"]]
        views["spans"] = Table(title="Spans", header=["Text", "Label", "Probability"], rows=rows)
    if len(predictor.columns) > 1:
        rows = [list(map(str, word)) for word in record["output"]]
        views["columns"] = Table(title="Columns", header=["Word", *record["columns"]], rows=rows)
    shown = " ".join(_with_tags(*word) for word in record["output"])
    views |= attention_views(calls, words[: sentence.bounds[0][1]])
    return Findings(record["input"], record["output"], views, shown), calls


def _with_tags(word: str, *tags: object) -> str:
    """A right-to-left word is isolated with its tags, or its neighbour would come between them."""
    text = "/".join(map(str, (word, *tags)))
    is_right_to_left = not {"R", "AL"}.isdisjoint(map(unicodedata.bidirectional, word))
    return f"\u200f\u2067{text}\u2069\u200f" if is_right_to_left else text


def _marginals(whole: Chain, predictor: TagPredictor) -> NDArray[np.float32]:
    """`[tokens, tags]`, of the first column."""
    tags = predictor.tags
    scores = whole.scores[:, tags.rows].detach()
    if tags not in predictor.columns.chained:
        return scores.softmax(1).cpu().numpy()
    return Chain(scores, whole.transitions[tags.links], whole.layout).marginals.cpu().numpy()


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
