"""A tagger in use, and what a segmenter shares with it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.core.threads import Runner
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.conll import CONLLU_COLUMNS
from seqsmith.data.tag_columns import each_column, side_by_side
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.predictor import Options, Record
from seqsmith.tasks.tagging.annotations import SpanSplitter, is_annotated
from seqsmith.tasks.tagging.columns import TagColumns
from seqsmith.tasks.tagging.inference import EnsembleMember, Path, find_paths
from seqsmith.tasks.tagging.records import CONLLU, TAGS, RecordMaker
from seqsmith.tasks.tagging.schema import InputSentence, from_offsets, sentences_to_tag, unwrapped
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.tagging.tagset import in_standard_spelling
from seqsmith.tasks.words import Labels, WordPredictor
from seqsmith.text.lexicon import Lexicon, Sentence
from seqsmith.text.multiword import MultiwordTokens
from seqsmith.text.tokenizer import ReadFile
from seqsmith.text.word_splitter import WordSplitter
from seqsmith.text.words import split_words

_SPLITTER = "splitter.json"
_PLAIN_RULES = SpanSplitter()  # for sentences and paragraphs


class ChainPredictor(WordPredictor):
    """It gives each token a tag. Its `network` is a `TagScorer`."""

    Settings = TagSettings
    settings: TagSettings

    def __init__(self, settings: TagSettings, lexicon: Lexicon, labels: Labels) -> None:
        super().__init__(settings, lexicon, labels)
        self.columns = TagColumns(labels)
        self.tags = self.columns[0]
        if not self.tags.name and labels.get("columns") == len(CONLLU_COLUMNS):  # early models store no name
            choice = (settings.data.column or "upos").lower()
            self.tags.name = CONLLU_COLUMNS[int(choice) - 1] if choice.isdecimal() else choice

    @abstractmethod
    def tagged(self, data: Dataset) -> Dataset:
        """The examples as the network sees them: "words" with their "tags"."""

    def compile(self, arrays: Arrays, threads: int | None = None) -> Runner:
        from seqsmith.runtime.cpu.labellers import CompiledTagger, LabellerShape

        model = self.settings.model
        shape = LabellerShape(self.settings.encoder, self.lexicon, model.characters, self.columns.size)
        return CompiledTagger(shape, self.columns.allowed().tolist(), model.head == "crf", arrays, threads)

    def with_members(self, predictors: Sequence[Self], weights: Sequence[float]) -> Self:
        names = [tags.names for tags in self.columns]
        if any([tags.names for tags in other.columns] != names for other in predictors):
            raise InputError("the models of an ensemble must have been trained on the same tags.")
        return super().with_members(predictors, weights)

    def paths(
        self,
        sentences: Sequence[Sentence],
        options: Options,
        given: Sequence[Sequences] | None = None,
        forbidden: Callable[[Indices], NDArray[np.bool_]] | None = None,
    ) -> list[tuple[Path, ...]]:
        """As `find_paths`. An empty sentence gets an empty path; `given` and `forbidden` skip it."""
        if "nbest" in options:
            raise InputError("unknown option 'nbest'. This model gives only the best tags for a sentence.")
        filled = [words for words in sentences if words]
        members = [
            EnsembleMember(member.runner, member.lexicon.encode(filled), weight)
            for member, weight in self.members
        ]
        found = iter(find_paths(members, self.columns, filled, options.get("batch_size"), given, forbidden))
        return [next(found) if words else (Path.empty(),) * len(self.columns) for words in sentences]

    def encoded_tags(self, data: Dataset) -> list[Sequences]:
        """The ids in each column of `tagged` data. They are -1 where `TagSet.encode` or the data has none."""
        given = dict(zip(self.columns.matching(data), each_column(data), strict=True))
        return [
            Sequences.pack(map(tags.encode, given[index]["tags"], data["words"]))
            if index in given
            else Sequences.pack([-1] * len(words) for words in data["words"])
            for index, tags in enumerate(self.columns)
        ]

    def score(self, data: Dataset, options: Options) -> list[Record]:
        """A word's log-probability is the sum over the data's columns."""
        data = self.tagged(data)
        given, indices, columns = self.encoded_tags(data), self.columns.matching(data), each_column(data)
        for row in (row for index in indices for row in range(len(data)) if -1 in given[index][row]):
            raise data.error(row, "a tag never seen in training has no probability.")
        records = []
        for row, paths in enumerate(self.paths(data["words"], options, given)):
            by_word = np.sum([paths[index].conditional for index in indices], 0)
            tags = [column["tags"][row] for column in columns]
            records.append(
                {
                    "source": data["words"][row],
                    "target": list(map("/".join, zip(*tags, strict=True))),
                    "log_probability": float(by_word.sum()),
                    "token_log_probabilities": by_word.tolist(),
                }
            )
        return records


class TagPredictor(ChainPredictor):
    """Its labels have the "tool" and the "span_splitter" of any span annotations that it learned from."""

    predict_options = ("split", "output_format")
    splitter: WordSplitter | None = None  # a model with a lexicon of version 1 splits by fixed rules

    @classmethod
    def from_files(cls, settings: SettingsTree, read: ReadFile) -> Self:
        predictor = super().from_files(settings, read)
        if predictor.lexicon.version > 1:
            predictor.splitter = read(_SPLITTER, WordSplitter.from_json)
        return predictor

    def files(self) -> dict[str, bytes]:
        return super().files() | ({} if self.splitter is None else {_SPLITTER: self.splitter.to_json()})

    @cached_property
    def span_splitter(self) -> SpanSplitter | None:
        """What splits raw text in place of the `splitter`."""
        return SpanSplitter(**self.labels["span_splitter"]) if "span_splitter" in self.labels else None

    @property
    def multiword(self) -> MultiwordTokens:
        return self.splitter.multiword if self.splitter and not self.span_splitter else MultiwordTokens()

    def tagged(self, data: Dataset) -> Dataset:
        if is_annotated(data):
            data = (self.span_splitter or SpanSplitter()).in_sentences(data)
        own = [self.columns[index] for index in self.columns.matching(data)]
        return side_by_side(
            [
                in_standard_spelling(column, tags.spelling) if tags.scheme else column
                for tags, column in zip(own, each_column(data), strict=True)
            ]
        )

    def inputs(self, data: Dataset, options: Options) -> list[InputSentence]:
        """With the words of each raw text. A model from before there were sentences splits only if asked."""
        if not isinstance(by_sentence := options.get("split", self.labels.get("sentences", False)), bool):
            raise InputError(f"split must be true or false (given {by_sentence!r})")
        return sentences_to_tag(data, partial(self._split, by_sentence=by_sentence))

    def _split(self, text: str, original: str, by_sentence: bool) -> InputSentence:
        rules, multiword = self.span_splitter or _PLAIN_RULES, self.multiword
        if self.span_splitter:
            offsets = rules.split(text)
        else:
            offsets = (self.splitter.split if self.splitter else split_words)(text, self.lexicon.knows)
        found = from_offsets(text, original, offsets, multiword.expand if multiword.expansions else None)
        found.paragraphs, starts = rules.starts(original, found.offsets)
        found.starts = starts if by_sentence else found.paragraphs
        return found

    def tag(self, inputs: Sequence[InputSentence], options: Options) -> list[list[Path]]:
        """Each input's path in each column. Its sentences are tagged one by one."""
        paths = iter(self.paths([one.words[slice(*own)] for one in inputs for own in one.bounds], options))
        by_input = ([next(paths) for _ in one.starts] for one in inputs)
        return [
            [Path.joined([one[at] for one in own]) for at in range(len(self.columns))] for own in by_input
        ]

    def predict(self, data: Dataset, options: Options, details: bool = True) -> list[Record]:
        """Without `details`, the records have no offsets, confidences or spans."""
        asked, names = (
            options.get("output_format", data.info.get("output_format")),
            self.labels.get("tool", {}),
        )
        maker = RecordMaker(
            self.columns, self.multiword, names, asked or self._usual_format(data), bool(asked), details
        )
        if maker.format == CONLLU:  # which has no line for each input, and always has sentences
            data, options = unwrapped(data), {"split": True} | options
        inputs = self.inputs(data, options)
        return list(map(maker.record, inputs, self.tag(inputs, options)))

    def _usual_format(self, data: Dataset) -> str:
        """A file of columns comes back filled in. Other inputs may take the training data's form."""
        if any(data["frame"]):
            return TAGS
        if "tool" in self.labels:
            return data.info.get("tool") or self.labels["tool"]["name"]
        is_treebank = len(self.columns) > 1 and self.labels["columns"] == len(CONLLU_COLUMNS)
        return CONLLU if is_treebank else TAGS
