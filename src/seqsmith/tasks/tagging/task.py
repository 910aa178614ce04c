"""The tasks `tag` and `segment`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import one_for_each
from seqsmith.data.reader import read
from seqsmith.data.sentences import TAGGED
from seqsmith.data.spans import OUTSIDE, detect_scheme
from seqsmith.metrics.tagging import SPAN_METRICS, mark_spans, span_classes, tag_measures, word_measures
from seqsmith.pages.views import Findings
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.base import NEURAL, Listing, Measures, Task
from seqsmith.tasks.predictor import Options, Predictor
from seqsmith.tasks.tagging.predictor import SegmentPredictor, TagPredictor
from seqsmith.tasks.tagging.schema import SEGMENTED, UNSEGMENTED, UNTAGGED, Untagged
from seqsmith.tasks.tagging.settings import TagSettings

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls

_RANKED = ("f1", "precision", "recall")
_FEWEST_SENTENCES_TO_JUDGE = 11


class _Tagging(Task):
    """What the two tasks share."""

    unit = "sentences"
    _Predictor: ClassVar[type[TagPredictor]]

    def remembered_options(self, predictor: Predictor | None, given: Mapping[str, Any]) -> ReadOptions:
        """A model remembers its tag column. The format is detected anew for each file."""
        return self.schema.parse_options(
            merge({"column": predictor and predictor.settings.data.column}, given)
        )

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        settings = TagSettings.parse(request)
        data = read(train, self.schema, settings.data)
        if valid is not None:
            return data, read(valid, self.schema, settings.data)
        keys = list(map(tuple, self._Predictor.tagged(data)["words"]))
        return hold_out(data, keys, settings.seed, "sentence", "sentences")

    def digest(self, data: Dataset) -> str:
        return self._Predictor.tagged(data).digest()

    def load_exported(self, folder: ModelFolder, threads: int) -> Predictor:
        from seqsmith.runtime.onnx.labellers import ExportedTagger

        predictor = self._Predictor.from_files(folder.settings(), folder.read)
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

    def read(self, data: Any, options: ReadOptions, predictor: Any = None) -> Dataset:
        data = read(data, TAGGED, options)
        return data.with_info(spans=bool(predictor.tags.scheme) if predictor else mark_spans(data["tags"]))

    def read_inputs(self, inputs: Any, options: ReadOptions, predictor: Any) -> Dataset:
        return read(inputs, Untagged(predictor.labels.get("columns")), options, predictor.settings.data)

    def reads_by_line(self, options: ReadOptions, predictor: Predictor) -> bool:
        return options.format == "lines"

    def outputs(self, predictor: TagPredictor, data: Dataset, options: Options) -> list[list[str]]:
        """Spans are written in the scheme of the references."""
        scheme = predictor.tags.scheme and detect_scheme(data["tags"])
        return [predictor.tags.decode(path.ids, scheme) for path in predictor.paths(data["words"], options)]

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
        return self.read(data, options)

    def listing(self, data: Dataset) -> Listing:
        references = [[self.show(data, row, tags)] for row, tags in enumerate(data["tags"])]
        return Listing(list(map(" ".join, data["words"])), references, list(map(len, data["words"])))

    def rankable(self, data: Dataset) -> list[str]:
        return [*(_RANKED if data.info["spans"] else ()), "accuracy"]

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        found = read(given, TAGGED, options)
        for row, words in enumerate(one_for_each(list(found["words"]), given, data, self.unit)):
            if words != data["words"][row]:
                cause = f"these are not the words of sentence {row + 1} of {data.origin}."
                raise found.error(row, f"{cause} Tags can be compared only on the same words.")
        return list(found["tags"])

    def show(self, data: Dataset, row: int, output: Any) -> str:
        pairs = zip(data["words"][row], output, strict=True)
        return " ".join(word if tag == OUTSIDE else f"{word}/{tag}" for word, tag in pairs)

    def views(self, predictor: Any, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.tagging.views import tag_views

        return tag_views(predictor, example)


class Segment(_Tagging):
    """Dividing text into words. An output is the text with spaces between them."""

    name = "segment"
    schema, input_schema = SEGMENTED, UNSEGMENTED
    methods: ClassVar[Mapping[str, str]] = {NEURAL: "seqsmith.tasks.tagging.neural:SegmentMethod"}
    _Predictor = SegmentPredictor

    def outputs(self, predictor: SegmentPredictor, data: Dataset, options: Options) -> list[str]:
        return [record["output"] for record in predictor.predict(Dataset.of(text=_joined(data)), options)]

    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        measures = word_measures(outputs, _joined(data, " "))
        return {name: measures[name] for name in _RANKED}

    def listing(self, data: Dataset) -> Listing:
        texts = _joined(data)
        return Listing(texts, [[line] for line in _joined(data, " ")], list(map(len, texts)), "characters")

    def rankable(self, data: Dataset) -> list[str]:
        return list(_RANKED)

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        found = read(given, SEGMENTED, ReadOptions(encoding=options.encoding))
        lines = one_for_each(_joined(found, " "), given, data, self.unit)
        for row, (text, wanted) in enumerate(zip(_joined(found), _joined(data), strict=True)):
            if text != wanted:
                cause = f"these are not the characters of sentence {row + 1} of {data.origin}."
                raise found.error(row, f"{cause} Give segmentations of the same text.")
        return lines

    def views(self, predictor: Any, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.tagging.views import segment_views

        return segment_views(predictor, example)


def _joined(data: Dataset, separator: str = "") -> list[str]:
    return list(map(separator.join, data["words"]))


TAG, SEGMENT = Tag(), Segment()
