"""A tagger and a segmenter in use. A segmenter tags each character with its place in a word (BIOES)."""

import unicodedata
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.spans import Span, tags_of
from seqsmith.tasks.predictor import Options, Record
from seqsmith.tasks.tagging.inference import EnsembleMember, Path, find_paths
from seqsmith.tasks.tagging.schema import InputSentence, sentences_to_tag
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.tagging.tagset import TagSet
from seqsmith.tasks.words import Labels, WordPredictor
from seqsmith.text.lexicon import Lexicon, Sentence

_FREE, _STARTS_WORD, _CONTINUES_WORD = range(3)
_ZERO_WIDTH_JOINER = "\u200d"


class TagPredictor(WordPredictor):
    """Its `network` is a `TagScorer`."""

    Settings = TagSettings
    settings: TagSettings

    def __init__(self, settings: TagSettings, lexicon: Lexicon, labels: Labels) -> None:
        super().__init__(settings, lexicon, labels)
        self.tags = TagSet(labels)

    @staticmethod
    def tagged(data: Dataset) -> Dataset:
        """The examples as the network sees them: "words" with their "tags"."""
        return data

    def with_members(self, predictors: Sequence[Self], weights: Sequence[float]) -> Self:
        if any(other.tags.names != self.tags.names for other in predictors):
            raise InputError("the models of an ensemble must have been trained on the same tags.")
        return super().with_members(predictors, weights)

    def paths(
        self,
        sentences: Sequence[Sentence],
        options: Options,
        given: Sequences | None = None,
        forbidden: Callable[[Indices], NDArray[np.bool_]] | None = None,
    ) -> list[Path]:
        """As `find_paths`. An empty sentence gets an empty path; `given` and `forbidden` skip it."""
        if "nbest" in options:
            raise InputError("unknown option 'nbest'. This model gives only the best tags for a sentence.")
        filled = [words for words in sentences if words]
        members = [
            EnsembleMember(member.network, member.lexicon.encode(filled), weight)
            for member, weight in self.members
        ]
        found = iter(find_paths(members, options.get("batch_size"), given, forbidden))
        return [next(found) if words else Path.empty() for words in sentences]

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        sentences = sentences_to_tag(data, self.lexicon.knows)
        return list(map(self._record, sentences, self.paths([one.words for one in sentences], options)))

    def _record(self, sentence: InputSentence, path: Path) -> Record:
        tags = self.tags.decode(path.ids)
        record: Record = {
            "input": sentence.text,
            "output": list(zip(sentence.words, tags, strict=True)),
            "offsets": sentence.offsets,
            "confidences": path.confidences(),
            "formatted": sentence.filled(tags),
        }
        if self.tags.scheme:
            record["spans"] = []
            for label, first, after in self.tags.spans(path.ids):
                start, end = sentence.offsets[first][0], sentence.offsets[after - 1][1]
                place = {"text": sentence.text[start:end], "start": start, "end": end}
                record["spans"].append(
                    {"label": label, **place, "confidence": path.probability(first, after)}
                )
        return record

    def score(self, data: Dataset, options: Options) -> list[Record]:
        data = self.tagged(data)
        given = [self.tags.encode(tags) or [] for tags in data["tags"]]
        if [] in given:
            raise data.error(given.index([]), "a tag never seen in training has no probability.")
        paths = self.paths(data["words"], options, Sequences.pack(given))
        return [
            {
                "source": words,
                "target": tags,
                "log_probability": float(path.conditional.sum()),
                "token_log_probabilities": path.conditional.tolist(),
            }
            for words, tags, path in zip(data["words"], data["tags"], paths, strict=True)
        ]


class SegmentPredictor(TagPredictor):
    @staticmethod
    def tagged(data: Dataset) -> Dataset:
        characters, tags = [], []
        for words in data["words"]:
            spans = [Span("", *bounds) for bounds in pairwise(accumulate(map(len, words), initial=0))]
            characters.append(list("".join(words)))
            tags.append(tags_of(spans, len(characters[-1]), "bioes"))
        return data.with_columns(words=characters, tags=tags)

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        texts = data["text"]
        offsets = [[at for at, character in enumerate(text) if not character.isspace()] for text in texts]
        located = list(zip(texts, offsets, strict=True))
        constraints = Sequences.pack([_constraint(text, at) for at in own] for text, own in located if own)
        starts = np.array([name in ("B", "S") for name in self.tags.names])
        forbidden = np.stack([np.zeros_like(starts), ~starts, starts])  # [constraints, tags]
        characters = [[text[at] for at in own] for text, own in located]
        paths = self.paths(
            characters, options, forbidden=lambda batch: forbidden[constraints.take(batch).ids]
        )
        records = []
        for text, own, path in zip(texts, offsets, paths, strict=True):
            spans = self.tags.spans(path.ids)
            bounds = [(own[span.start], own[span.end - 1] + 1) for span in spans]
            confidences = [path.probability(span.start, span.end) for span in spans]
            output = " ".join(text[start:end] for start, end in bounds)
            records.append({"input": text, "output": output, "offsets": bounds, "confidences": confidences})
        return records


def _constraint(text: str, offset: int) -> int:
    """A character after a space starts a word, and a combining mark stays with its letter."""
    if not offset or text[offset - 1].isspace():
        return _STARTS_WORD
    attached = (
        unicodedata.category(text[offset])[0] == "M" or _ZERO_WIDTH_JOINER in text[offset - 1 : offset + 1]
    )
    return _CONTINUES_WORD if attached else _FREE
