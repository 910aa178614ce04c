"""The tasks `tag` and `segment`."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from statistics import mode
from typing import TYPE_CHECKING, Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.checks import Check, labelled_checks
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import one_for_each
from seqsmith.data.reader import read
from seqsmith.data.sentences import TAGGED, Tagged, are_numbers, with_tag_names
from seqsmith.data.spans import OUTSIDE, TagSpelling, detect_scheme, standard_tags
from seqsmith.metrics.tagging import SPAN_METRICS, mark_spans, span_classes, tag_measures, word_measures
from seqsmith.pages.views import Findings
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.base import NEURAL, Baseline, Listing, Measures, Task
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.tasks.tagging.inference import LONGEST_SENTENCE
from seqsmith.tasks.tagging.pieces import in_pieces
from seqsmith.tasks.tagging.predictor import ChainPredictor, TagPredictor
from seqsmith.tasks.tagging.schema import UNTAGGED, Untagged
from seqsmith.tasks.tagging.segmented import SEGMENTED, UNSEGMENTED
from seqsmith.tasks.tagging.segmenter import SegmentPredictor, Units, by_syllables
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.tagging.tagset import in_standard_spelling, refuse_stray_tags, refuse_unnamed_tags
from seqsmith.text.scripts import graphemes
from seqsmith.text.segmentation import closed_up

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls

_RANKED = ("f1", "precision", "recall")
_REMEMBERED = {"column", "tag_names", "word_separator"}
_FEWEST_SENTENCES_TO_JUDGE = 11


class _Tagging(Task):
    """What the two tasks share."""

    unit = "sentences"
    _Predictor: ClassVar[type[ChainPredictor]]

    def remembered_options(self, predictor: Predictor | None, given: Mapping[str, Any]) -> ReadOptions:
        """The format is detected anew for each file."""
        stored = predictor.settings.data.model_dump(include=_REMEMBERED) if predictor else {}
        return self.schema.parse_options(merge(stored, given))

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        settings = TagSettings.parse(request)
        data = read(train, self.schema, settings.data)
        if valid is not None:
            return data, self._read_like(data.info, valid, settings.data)
        lengths = list(map(len, data["words"]))
        if max(lengths) > max(LONGEST_SENTENCE, sum(lengths) / 10):  # too much to be on one side
            data = in_pieces(data)
        keys = list(map(tuple, self._tokens(data)["words"]))
        return hold_out(data, keys, settings.seed, "sentence", "sentences")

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
        predictor.network = ExportedTagger(folder, threads, len(predictor.tags.names))
        return predictor

    def report(self, predictor: Any, data: Dataset, outputs: list[Any], measures: Measures) -> dict[str, Any]:
        ordered = {name: measures[name] for name in ("accuracy", *SPAN_METRICS) if name in measures}
        return super().report(predictor, data, outputs, ordered)


class Tag(_Tagging):
    """A tag for each word. In data to be scored, `info["spans"]` says whether spans are scored too."""

    name, input_kind = "tag", "words"
    schema, input_schema = TAGGED, UNTAGGED
    methods: ClassVar[Mapping[str, str]] = {NEURAL: "seqsmith.tasks.tagging.neural:TagMethod"}
    _Predictor = TagPredictor

    def _read_like(self, trained: Mapping[str, Any], data: Any, options: ReadOptions) -> Dataset:
        found = read(data, Tagged(trained.get("columns"), trained.get("column")), options)
        return with_tag_names(found, trained.get("tag_names"))

    def read(self, data: Any, options: ReadOptions, predictor: Any = None) -> Dataset:
        data = self._read_like(predictor.labels if predictor else {}, data, options)
        if predictor is None:
            return _to_score(data, mark_spans(data["tags"]))
        if not are_numbers([predictor.tags.names]):
            refuse_unnamed_tags(data)
        return _to_score(data, bool(predictor.tags.scheme), predictor.tags.spelling)

    def read_inputs(self, inputs: Any, options: ReadOptions, predictor: Any) -> Dataset:
        schema = Untagged(predictor.labels.get("columns"), predictor.labels.get("column"))
        return read(inputs, schema, options, predictor.settings.data)

    def reads_by_line(self, options: ReadOptions, predictor: Predictor) -> bool:
        return options.format == "lines"

    def predict(self, predictor: Any, data: Dataset, options: Options, details: bool) -> list[Record]:
        return predictor.predict(data, options, details)

    def outputs(self, predictor: TagPredictor, data: Dataset, options: Options) -> list[list[str]]:
        """Spans are written in the scheme of the references, and in the standard spelling."""
        scheme = predictor.tags.scheme and detect_scheme(data["tags"])
        tags = [predictor.tags.decode(path.ids, scheme) for path in predictor.paths(data["words"], options)]
        return standard_tags(tags) if data.info["spans"] and not predictor.tags.scheme else tags

    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        measures = tag_measures(outputs, data["tags"], data.info["spans"])
        return {name: measures[name] for name in self.rankable(data)}

    def report(self, predictor: Any, data: Dataset, outputs: list[Any], measures: Measures) -> dict[str, Any]:
        unseen = [row for row, tags in enumerate(data["tags"]) if predictor.tags.encode(tags) is None]
        if len(unseen) == len(data) >= _FEWEST_SENTENCES_TO_JUDGE:
            cause = "every sentence has a tag that the model never saw. Choose the right --column."
            raise InputError(cause, data.origin)
        data.warn(unseen, "a tag never seen in training counts as an error.")
        report = super().report(predictor, data, outputs, measures)
        details = {"classes": span_classes(outputs, data["tags"])} if data.info["spans"] else {}
        return {name: report[name] for name in report["signatures"]} | details | report

    def read_test(
        self, data: Any, options: ReadOptions, predictor: Predictor | None, train: Dataset | None
    ) -> Dataset:
        """The references alone decide whether spans are scored, since the systems may differ."""
        trained = getattr(predictor, "labels", None) or (train.info if train else {})
        data = self._read_like(trained, data, options)
        return _to_score(data, mark_spans(data["tags"]))

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        tags = list(
            chain.from_iterable(standard_tags(train["tags"]) if data.info["spans"] else train["tags"])
        )
        counts = Counter(zip(chain.from_iterable(train["words"]), tags, strict=True))
        usual, commonest = dict(sorted(counts, key=counts.__getitem__)), mode(tags)
        outputs = [[usual.get(word, commonest) for word in words] for words in data["words"]]
        return "gives each word its commonest tag", self.measure(data, outputs, {})

    def listing(self, data: Dataset) -> Listing:
        references = [[self.show(data, row, tags)] for row, tags in enumerate(data["tags"])]
        return Listing(list(map(" ".join, data.original("words"))), references, list(map(len, data["words"])))

    def rankable(self, data: Dataset) -> list[str]:
        return [*(_RANKED if data.info["spans"] else ()), "accuracy"]

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        found = self._read_like(data.info, given, options)
        for row, words in enumerate(one_for_each(list(found["words"]), given, data, self.unit)):
            if words != data["words"][row]:
                cause = f"these are not the words of sentence {row + 1} of {data.origin}."
                raise found.error(row, f"{cause} Tags can be compared only on the same words.")
        return list(
            (in_standard_spelling(found, data.info["spelling"]) if data.info["spans"] else found)["tags"]
        )

    def show(self, data: Dataset, row: int, output: Any) -> str:
        written = data.info["spelling"].written if data.info["spans"] else str
        pairs = zip(data.original("words")[row], output, strict=True)
        return " ".join(word if tag == OUTSIDE else f"{word}/{written(tag)}" for word, tag in pairs)

    def views(self, predictor: Any, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.tagging.views import tag_views

        return tag_views(predictor, example)


def _to_score(data: Dataset, spans: bool, usual: TagSpelling | None = None) -> Dataset:
    if spans:
        data = in_standard_spelling(data, usual)
        if detect_scheme(data["tags"]):
            refuse_stray_tags(data)
    return data.with_info(spans=spans)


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
        return {name: measures[name] for name in _RANKED}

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
        return list(_RANKED)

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
