"""A tagger in use, and what a segmenter shares with it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.core.threads import Runner
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.sentences import NUMBERS
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.predictor import Options, Record
from seqsmith.tasks.tagging.inference import EnsembleMember, Path, find_paths
from seqsmith.tasks.tagging.schema import InputSentence, sentences_to_tag
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.tagging.tagset import TagSet, in_standard_spelling
from seqsmith.tasks.words import Labels, WordPredictor
from seqsmith.text.lexicon import Lexicon, Sentence
from seqsmith.text.scripts import Offsets
from seqsmith.text.tokenizer import ReadFile
from seqsmith.text.word_splitter import WordSplitter
from seqsmith.text.words import split_words

_SPLITTER = "splitter.json"


class ChainPredictor(WordPredictor):
    """It gives each token a tag. Its `network` is a `TagScorer`."""

    Settings = TagSettings
    settings: TagSettings

    def __init__(self, settings: TagSettings, lexicon: Lexicon, labels: Labels) -> None:
        super().__init__(settings, lexicon, labels)
        self.tags = TagSet(labels)

    @abstractmethod
    def tagged(self, data: Dataset) -> Dataset:
        """The examples as the network sees them: "words" with their "tags"."""

    def compile(self, arrays: Arrays, threads: int | None = None) -> Runner:
        from seqsmith.runtime.cpu.labellers import CompiledTagger, LabellerShape

        model = self.settings.model
        shape = LabellerShape(self.settings.encoder, self.lexicon, model.characters, len(self.tags.names))
        return CompiledTagger(shape, self.tags.allowed(), model.head == "crf", arrays, threads)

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
            EnsembleMember(member.runner, member.lexicon.encode(filled), weight)
            for member, weight in self.members
        ]
        found = iter(find_paths(members, options.get("batch_size"), given, forbidden))
        return [next(found) if words else Path.empty() for words in sentences]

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


class TagPredictor(ChainPredictor):
    splitter: WordSplitter | None = None  # a model with a lexicon of version 1 splits by fixed rules

    @classmethod
    def from_files(cls, settings: SettingsTree, read: ReadFile) -> Self:
        predictor = super().from_files(settings, read)
        if predictor.lexicon.version > 1:
            predictor.splitter = read(_SPLITTER, WordSplitter.from_json)
        return predictor

    def files(self) -> dict[str, bytes]:
        return super().files() | ({} if self.splitter is None else {_SPLITTER: self.splitter.to_json()})

    def tagged(self, data: Dataset) -> Dataset:
        return in_standard_spelling(data, self.tags.spelling) if self.tags.scheme else data

    def split(self, text: str) -> Offsets:
        """Where the words of a raw text are."""
        return (self.splitter.split if self.splitter else split_words)(text, self.lexicon.knows)

    def predict(self, data: Dataset, options: Options, details: bool = True) -> list[Record]:
        """Without `details`, the records have no offsets, confidences or spans."""
        sentences = sentences_to_tag(data, self.split)
        paths = self.paths([one.words for one in sentences], options)
        return [
            self._record(sentence, path, details) for sentence, path in zip(sentences, paths, strict=True)
        ]

    def _record(self, sentence: InputSentence, path: Path, details: bool) -> Record:
        tags = self.tags.written(self.tags.decode(path.ids))
        keeps_numbers = self.labels.get("tag_names") == [NUMBERS]
        record: Record = {
            "input": sentence.text,
            "output": list(zip(sentence.written, map(int, tags) if keeps_numbers else tags, strict=True)),
        }
        if details:
            record |= {"offsets": sentence.offsets, "confidences": path.confidences()}
        record["formatted"] = sentence.filled(tags)
        if details and self.tags.scheme:
            record["spans"] = []
            for label, first, after in self.tags.spans(path.ids):
                start, end = sentence.offsets[first][0], sentence.offsets[after - 1][1]
                place = {"text": sentence.text[start:end], "start": start, "end": end}
                record["spans"].append(
                    {"label": self.tags.label(label), **place, "confidence": path.probability(first, after)}
                )
        return record
