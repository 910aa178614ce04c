"""`predict`, `evaluate` and `score` for tagging."""

from collections.abc import Sequence
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.batching import Sequences
from seqsmith.data.options import ReadOptions
from seqsmith.data.spans import detect_scheme
from seqsmith.data.tagged import Tagged, Untagged, read_tagged, read_untagged
from seqsmith.metrics.tagging import tag_scores
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.examples import error_about, warn_about
from seqsmith.tasks.options import pop_count, split_options
from seqsmith.tasks.tagging.inference import Member, Path, find_paths
from seqsmith.text.lexicon import Sentence


class TagPredictor:
    """Each task has `settings`, `lexicon`, `labels`, `tags` and a `network` that is a `TagScorer`."""

    input_kind: ClassVar[InputKind] = "words"

    def __init__(self, tasks: Sequence[Any], weights: Sequence[float]) -> None:
        self._tasks, self._weights, self._task, self._tags = tasks, weights, tasks[0], tasks[0].tags
        if any(task.tags.names != self._tags.names for task in tasks):
            raise InputError("the models of an ensemble must have been trained on the same tags.")

    @staticmethod
    def read_examples(data: Any, settings: ReadOptions) -> Tagged:
        return read_tagged(data, settings)

    def _members(self, sentences: Sequence[Sentence]) -> list[Member]:
        pairs = zip(self._tasks, self._weights, strict=True)
        return [Member(task.network, task.lexicon.encode(sentences), weight) for task, weight in pairs]

    def _options(self, options: SettingsTree) -> tuple[ReadOptions, int | None]:
        """The tag column is that of training, unless another is named."""
        batch_size = pop_count(options, "batch_size")
        (reading,) = split_options(options, ReadOptions.model_fields)
        return ReadOptions.parse(merge({"column": self._task.settings.data.column}, reading)), batch_size

    def _read(self, data: Any, options: SettingsTree) -> tuple[Tagged, int | None]:
        reading, batch_size = self._options(options)
        return self.read_examples(data, reading), batch_size

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        reading, batch_size = self._options(options)
        sentences = read_untagged(inputs, reading, self._task.lexicon.knows, self._task.labels.get("columns"))
        paths = iter(find_paths(self._members([one.words for one in sentences if one.words]), batch_size))
        return [self._record(one, next(paths) if one.words else Path.empty()) for one in sentences]

    def _record(self, sentence: Untagged, path: Path) -> dict[str, Any]:
        tags = self._tags.decode(path.ids)
        record: dict[str, Any] = {
            "input": sentence.text,
            "output": list(zip(sentence.words, tags, strict=True)),
            "offsets": sentence.offsets,
            "confidences": path.confidences(),
            "formatted": sentence.filled(tags),
        }
        if self._tags.scheme:
            record["spans"] = []
            for label, first, after in self._tags.spans(path.ids):
                start, end = sentence.offsets[first][0], sentence.offsets[after - 1][1]
                place = {"text": sentence.text[start:end], "start": start, "end": end}
                record["spans"].append(
                    {"label": label, **place, "confidence": path.probability(first, after)}
                )
        return record

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        examples, batch_size = self._read(data, options)
        unseen = [index for index, tags in enumerate(examples.tags) if self._tags.encode(tags) is None]
        if len(unseen) == len(examples) > 10:
            cause = "every sentence has a tag that the model never saw. Choose the right --column."
            raise InputError(cause, examples.origin)
        warn_about(examples, unseen, "a tag never seen in training counts as an error.")
        scheme = self._tags.scheme and (detect_scheme(examples.tags) or self._tags.scheme)
        paths = find_paths(self._members(examples.words), batch_size)
        outputs = [self._tags.decode(path.ids, scheme) for path in paths]
        return tag_scores(outputs, examples.tags, spans=bool(scheme)) | {"examples": len(examples)}

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        examples, batch_size = self._read(data, options)
        given = [self._tags.encode(tags) or [] for tags in examples.tags]
        if [] in given:
            raise error_about(examples, given.index([]), "a tag never seen in training has no probability.")
        paths = find_paths(self._members(examples.words), batch_size, Sequences.pack(given))
        return [
            {
                "source": words,
                "target": tags,
                "log_probability": float(path.in_turn.sum()),
                "token_log_probabilities": path.in_turn.tolist(),
            }
            for words, tags, path in zip(examples.words, examples.tags, paths, strict=True)
        ]
