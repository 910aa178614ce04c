"""The tasks `tag` and `segment`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.checks import Check, labelled_checks
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.formats.annotations import LABEL_STUDIO, TOOLS
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import one_for_each
from seqsmith.data.reader import read
from seqsmith.data.sentences import are_numbers, with_tag_names
from seqsmith.data.tag_columns import ALL, asks_for_several, column_names, each_column, side_by_side
from seqsmith.metrics.tagging import SPAN_METRICS, mark_spans, word_measures
from seqsmith.pages.views import Findings
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.base import NEURAL, Baseline, Listing, Measures, Task
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.tasks.tagging.annotations import (
    SpanSplitter,
    TaggedOrAnnotated,
    TaggerOutputs,
    is_annotated,
    overlapping_spans,
)
from seqsmith.tasks.tagging.columns import stored_columns
from seqsmith.tasks.tagging.inference import LONGEST_SENTENCE
from seqsmith.tasks.tagging.lemmas import holds_lemmas
from seqsmith.tasks.tagging.pieces import in_pieces
from seqsmith.tasks.tagging.predictor import ChainPredictor, TagPredictor
from seqsmith.tasks.tagging.records import CONLLU, written_lines
from seqsmith.tasks.tagging.schema import UNTAGGED, Untagged
from seqsmith.tasks.tagging.scoring import RANKED, scoring_for, to_score
from seqsmith.tasks.tagging.segmented import SEGMENTED, UNSEGMENTED
from seqsmith.tasks.tagging.segmenter import SegmentPredictor, Units, by_syllables
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.tagging.tagset import refuse_unnamed_tags
from seqsmith.text.scripts import graphemes
from seqsmith.text.segmentation import closed_up

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls

_REMEMBERED = {"column", "tag_names", "word_separator"}


class _Tagging(Task):
    """What the two tasks share."""

    unit = "sentences"
    _Predictor: ClassVar[type[ChainPredictor]]

    def remembered_options(self, predictor: Predictor | None, given: Mapping[str, Any]) -> ReadOptions:
        """The format is detected anew for each file."""
        stored = predictor.settings.data.model_dump(include=_REMEMBERED) if predictor else {}
        if predictor and stored["column"]:
            stored["column"] = _trained_choice(predictor)
        return self.schema.parse_options(merge(stored, given))

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        settings = TagSettings.parse(request)
        data = read(train, self.schema, settings.data)
        if valid is not None:
            return data, self._read_like(data.info, valid, settings.data)
        lengths = list(map(len, data["words"]))
        if max(lengths) > max(LONGEST_SENTENCE, sum(lengths) / 10):  # too much to be on one side
            data = SpanSplitter().in_sentences(data) if is_annotated(data) else in_pieces(data)
        keys = list(map(tuple, self._tokens(data)["words"]))
        noun = "text" if is_annotated(data) else "sentence"
        return hold_out(data, keys, settings.seed, noun, f"{noun}s")

    def _read_like(self, trained: Mapping[str, Any], data: Any, options: ReadOptions) -> Dataset:
        """Read more data. `trained` is the training data's `info`, or a model's `labels`."""
        return read(data, self.schema, options)

    def _tokens(self, data: Dataset) -> Dataset:
        return data

    def checks(self, thorough: bool) -> list[Check]:
        return labelled_checks(self.schema.columns, self.input_keys)

    def digest(self, data: Dataset) -> str:
        return self._tokens(data).digest()

    def load_without_network(self, folder: ModelFolder) -> ChainPredictor:
        return self._Predictor.from_files(folder.settings(), folder.read)

    def load_exported(self, folder: ModelFolder, threads: int) -> Predictor:
        from seqsmith.runtime.onnx.labellers import ExportedTagger

        predictor = self.load_without_network(folder)
        predictor.network = ExportedTagger(folder, threads, predictor.columns.chained_size)
        return predictor

    def report(self, predictor: Any, data: Dataset, outputs: list[Any], measures: Measures) -> dict[str, Any]:
        last = {name: measures[name] for name in ("accuracy", *SPAN_METRICS) if name in measures}
        by_column = {name: measure for name, measure in measures.items() if name not in last}
        return super().report(predictor, data, outputs, by_column | last)


class Tag(_Tagging):
    """A tag for each word, in one column or several."""

    name, input_kind = "tag", "words"
    schema, input_schema = TaggedOrAnnotated(), UNTAGGED
    methods: ClassVar[Mapping[str, str]] = {NEURAL: "seqsmith.tasks.tagging.neural:TagMethod"}
    _Predictor = TagPredictor

    def _read_like(
        self,
        trained: Mapping[str, Any],
        data: Any,
        options: ReadOptions,
        kind: type[TaggedOrAnnotated] = TaggedOrAnnotated,
    ) -> Dataset:
        columns = trained.get("tag_columns") or stored_columns(trained)
        if (options.column or "").lower() == ALL and columns[0].get("name"):  # this file may lack others
            options = options.model_copy(update={"column": ",".join(one["name"] for one in columns)})
        found = read(data, kind(trained.get("columns"), trained.get("column")), options)
        names = {one.get("name"): one.get("tag_names") for one in columns}
        return side_by_side(
            [
                with_tag_names(one, names.get(one.info.get("name"), trained.get("tag_names")))
                for one in each_column(found)
            ]
        )

    def read(self, data: Any, options: ReadOptions, predictor: Any = None) -> Dataset:
        if predictor is None:
            return self.read_test(data, options, None, None)
        data, columns = self._read_like(predictor.labels, data, options), []
        if is_annotated(data):
            return data
        for index, column in zip(predictor.columns.matching(data), each_column(data), strict=True):
            tags = predictor.columns[index]
            if not (tags.is_lemma or are_numbers([tags.names])):
                refuse_unnamed_tags(column)
            columns.append(to_score(column, bool(tags.scheme), tags.is_lemma, tags.spelling))
        return side_by_side(columns)

    def read_test(
        self, data: Any, options: ReadOptions, predictor: Predictor | None, train: Dataset | None
    ) -> Dataset:
        """The references alone decide whether spans are scored, since the systems may differ."""
        trained = getattr(predictor, "labels", None) or (train.info if train else {})
        if is_annotated(data := self._read_like(trained, data, options)):
            return data.with_info(spans=True, lemmas=False)
        columns = each_column(data)
        return side_by_side([to_score(one, mark_spans(one["tags"]), holds_lemmas(one)) for one in columns])

    def read_inputs(self, inputs: Any, options: ReadOptions, predictor: Any) -> Dataset:
        labels, trained = predictor.labels, predictor.settings.data
        trained = trained.model_copy(update={"column": _trained_choice(predictor)})
        text_name = labels.get("tool", {}).get("key")
        schema = Untagged(labels.get("columns"), labels.get("column"), len(predictor.columns), text_name)
        data = read(inputs, schema, options, trained)
        # Raw text that is given a format other than its own is written in that.
        is_output = options.format in (CONLLU, *TOOLS) and not any(data["frame"])
        return data.with_info(output_format=options.format) if is_output else data

    def reads_by_line(self, options: ReadOptions, predictor: Any) -> bool:
        return options.format == "lines" and predictor.labels.get("tool", {}).get("name") != LABEL_STUDIO

    def predict(self, predictor: Any, data: Dataset, options: Options, details: bool) -> list[Record]:
        return predictor.predict(data, options, details)

    def written(self, records: Sequence[Record]) -> Iterable[str]:
        return written_lines(records)

    def checks(self, thorough: bool) -> list[Check]:
        return [*super().checks(thorough), *[overlapping_spans] * thorough]

    def output_options(self, predictor: Predictor) -> tuple[str, ...]:
        return ("split",)

    def outputs(self, predictor: TagPredictor, data: Dataset, options: Options) -> list[Any]:
        return scoring_for(data).outputs(predictor, data, options)

    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        measures = scoring_for(data).measure(data, outputs)
        return {name: measures[name] for name in self.rankable(data)}

    def report(self, predictor: Any, data: Dataset, outputs: list[Any], measures: Measures) -> dict[str, Any]:
        details = scoring_for(data).details(predictor, data, outputs)
        report = super().report(predictor, data, outputs, measures)
        return {name: report[name] for name in report["signatures"]} | details | report

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        return "gives each word its commonest tag", self.measure(
            data, scoring_for(data).baseline(train, data), {}
        )

    def listing(self, data: Dataset) -> Listing:
        references = [[self.show(data, *one)] for one in enumerate(scoring_for(data).references(data))]
        inputs = data.extra.get("text") or map(" ".join, data.original("words"))
        return Listing(list(inputs), references, list(map(len, data["words"])))

    def rankable(self, data: Dataset) -> list[str]:
        return scoring_for(data).rankable(data)

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        return scoring_for(data).given_outputs(
            self._read_like(data.info, given, options, TaggerOutputs), data
        )

    def show(self, data: Dataset, row: int, output: Any) -> str:
        return scoring_for(data).show(data, row, output)

    def classes(self, data: Dataset) -> list[list[str]] | None:
        return [sorted(set(tags)) for tags in data["tags"]] if _has_classes(data) else None

    def class_pairs(self, data: Dataset, outputs: list[Any]) -> Iterable[tuple[str, str]]:
        return scoring_for(data).class_pairs(data, outputs) if _has_classes(data) else ()

    def confidences(self, predictor: TagPredictor, data: Dataset) -> list[float]:
        return scoring_for(data).confidences(predictor, data)

    def views(self, predictor: Any, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.tagging.views import tag_views

        return tag_views(predictor, example)


def _has_classes(data: Dataset) -> bool:
    """Lemmas are too many to be classes, and several columns have no one matrix."""
    return len(column_names(data)) < 2 and not data.info["lemmas"]


def _trained_choice(predictor: Any) -> str | None:
    """The option `column` of its training, in which `all` is spelled out."""
    choice, names = predictor.settings.data.column, [tags.name for tags in predictor.columns]
    return ",".join(names) if asks_for_several(choice) and all(names) else choice


class Segment(_Tagging):
    """Dividing text into words. What is measured is the list of them."""

    name = "segment"
    schema, input_schema = SEGMENTED, UNSEGMENTED
    methods: ClassVar[Mapping[str, str]] = {NEURAL: "seqsmith.tasks.tagging.neural:SegmentMethod"}
    _Predictor = SegmentPredictor

    def _tokens(self, data: Dataset) -> Dataset:
        return Units().tagged(data)

    def outputs(self, predictor: SegmentPredictor, data: Dataset, options: Options) -> list[list[str]]:
        texts = _unsegmented(data, predictor.units.syllables)
        return [record["words"] for record in predictor.predict(Dataset.of(text=texts), options)]

    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        measures = word_measures(*(list(map(closed_up, side)) for side in (outputs, data["words"])))
        return {name: measures[name] for name in RANKED}

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        syllables = by_syllables(train["words"])
        outputs = list(map(str.split if syllables else graphemes, _unsegmented(data, syllables)))
        return f"takes each {'syllable' if syllables else 'character'} as a word", self.measure(
            data, outputs, {}
        )

    def listing(self, data: Dataset) -> Listing:
        texts = _unsegmented(data, by_syllables(data["words"]))
        references = [[self.show(data, row, words)] for row, words in enumerate(data["words"])]
        return Listing(texts, references, list(map(len, texts)), "characters")

    def show(self, data: Dataset, row: int, output: Any) -> str:
        return (" | " if any(" " in word for word in (*output, *data["words"][row])) else " ").join(output)

    def rankable(self, data: Dataset) -> list[str]:
        return list(RANKED)

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        found = read(
            given, SEGMENTED, ReadOptions(encoding=options.encoding, word_separator=options.word_separator)
        )
        sentences = one_for_each(list(found["words"]), given, data, self.unit)
        for row, pair in enumerate(zip(sentences, data["words"], strict=True)):
            if len({"".join(words).replace(" ", "") for words in pair}) > 1:
                cause = f"these are not the characters of sentence {row + 1} of {data.origin}."
                raise found.error(row, f"{cause} Give segmentations of the same text.")
        return sentences

    def views(self, predictor: Any, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.tagging.views import segment_views

        return segment_views(predictor, example)


def _unsegmented(data: Dataset, syllables: bool) -> list[str]:
    """The texts as they are written when nobody marks their words."""
    return list(map((" " if syllables else "").join, data["words"]))


TAG, SEGMENT = Tag(), Segment()
