"""`predict`, `evaluate` and `score` for segmenting."""

import unicodedata
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import read_inputs
from seqsmith.data.segmented import read_segmented
from seqsmith.data.spans import Span, tags_of
from seqsmith.data.tagged import Tagged
from seqsmith.metrics import report
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.options import pop_count, split_options
from seqsmith.tasks.tagging.inference import Path, find_paths
from seqsmith.tasks.tagging.predictor import TagPredictor

_FREE, _STARTS_WORD, _CONTINUES_WORD = range(3)
_ZERO_WIDTH_JOINER = "\u200d"


def _place(text: str, offset: int) -> int:
    """What the text itself says: a space parts words, and a combining mark stays with its letter."""
    if not offset or text[offset - 1].isspace():
        return _STARTS_WORD
    attached = (
        unicodedata.category(text[offset])[0] == "M" or _ZERO_WIDTH_JOINER in text[offset - 1 : offset + 1]
    )
    return _CONTINUES_WORD if attached else _FREE


class SegmentPredictor(TagPredictor):
    input_kind: ClassVar[InputKind] = "text"

    @staticmethod
    def read_examples(data: Any, settings: ReadOptions) -> Tagged:
        sentences = read_segmented(data, settings)
        characters, tags = [], []
        for words in sentences.words:
            ends = np.cumsum([len(word) for word in words]).tolist()
            spans = [Span("", end - len(word), end) for word, end in zip(words, ends, strict=True)]
            characters.append(list("".join(words)))
            tags.append(tags_of(spans, len(characters[-1]), "bioes"))
        return replace(sentences, words=characters, tags=tags)

    def _segment(self, texts: list[str], batch_size: int | None) -> list[dict[str, Any]]:
        offsets = [[at for at, character in enumerate(text) if not character.isspace()] for text in texts]
        filled = [(text, own) for text, own in zip(texts, offsets, strict=True) if own]
        places = Sequences.pack([_place(text, at) for at in own] for text, own in filled)
        starts = np.array([name in ("B", "S") for name in self._tags.names])
        by_place = np.stack([np.zeros_like(starts), ~starts, starts])

        def forbidden(batch: Indices) -> NDArray[np.bool_]:
            return by_place[places.take(batch).ids]

        members = self._members([[text[at] for at in own] for text, own in filled])
        paths = iter(find_paths(members, batch_size, forbidden=forbidden))
        records = []
        for text, own in zip(texts, offsets, strict=True):
            path = next(paths) if own else Path.empty()
            spans = self._tags.spans(path.ids)
            bounds = [(own[span.start], own[span.end - 1] + 1) for span in spans]
            confidences = [path.probability(span.start, span.end) for span in spans]
            output = " ".join(text[start:end] for start, end in bounds)
            records.append({"input": text, "output": output, "offsets": bounds, "confidences": confidences})
        return records

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        batch_size = pop_count(options, "batch_size")
        (reading,) = split_options(options, ["encoding"])
        lines = read_inputs(inputs, ReadOptions.parse(reading | {"format": "pairs"}))
        return self._segment(lines.sources, batch_size)

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        reading, batch_size = self._options(options)
        references = [" ".join(words) for words in read_segmented(data, reading).words]
        records = self._segment(["".join(line.split()) for line in references], batch_size)
        outputs, wanted = [record["output"] for record in records], [[line] for line in references]
        scores = report(("precision", "recall", "f1"), outputs, wanted, unit="words")
        return scores | {"examples": len(wanted)}
