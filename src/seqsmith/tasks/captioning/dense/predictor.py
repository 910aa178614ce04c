"""`predict` and `evaluate` for videos."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.data.formats.events import Event, to_webvtt
from seqsmith.data.media.videos import videos_in
from seqsmith.generation.options import Decoding
from seqsmith.generation.outputs import Member, write_outputs
from seqsmith.generation.phrases import Phrases
from seqsmith.metrics.events import event_scores
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.masked_transformer import MaskedTransformer
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.captioning.dense.detection import detect, sure_enough
from seqsmith.tasks.captioning.dense.examples import AnnotatedVideo, read_annotated
from seqsmith.tasks.captioning.dense.footage import Upload, VideoFeatures, load_footage
from seqsmith.tasks.captioning.dense.narration import as_sources
from seqsmith.tasks.captioning.dense.settings import DenseCaptionSettings, EventReadSettings
from seqsmith.tasks.captioning.inputs import gather_inputs, warn_unreadable
from seqsmith.tasks.captioning.predictor import SEARCH_OPTIONS, check_scoring, parse_search
from seqsmith.tasks.options import pop_count, split_options
from seqsmith.text.tokenizer import Tokenizer

_DESCRIBING = (*SEARCH_OPTIONS, "threshold", "ban")
_FORMATS = {"activitynet": False, "json": False, "webvtt": True, "vtt": True}  # whether each is subtitles
_VIDEOS_AT_ONCE = 64  # whose features are held in memory


@dataclass(frozen=True)
class _Request:
    decoding: Decoding
    threshold: float
    ban: Any


@dataclass(frozen=True)
class DensePredictor:
    """A video that cannot be read gets no events, a warning, and the cause under "error"."""

    input_kind: ClassVar[InputKind] = "video"

    network: MaskedTransformer
    backbone: Backbone | None
    tokenizer: Tokenizer
    settings: DenseCaptionSettings

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        batch_size = pop_count(options, "batch_size")
        form, describing = split_options(options, ("encoding", "format"), _DESCRIBING)
        subtitles = _FORMATS.get(str(form.get("format", "json")).lower())
        if subtitles is None:
            raise InputError(f"events cannot be written as {form['format']}. Choose activitynet or webvtt.")
        request = self._request(describing, batch_size)
        given = gather_inputs(inputs, form.get("encoding"), videos_in, _upload)
        records = self._records(given, [None] * len(given), request, "It has no events.")
        for record in records if subtitles else ():
            record["output"] = to_webvtt(_events(record))
        return records

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        batch_size = pop_count(options, "batch_size")
        reading, describing, scoring = split_options(
            options, EventReadSettings.model_fields, _DESCRIBING, ("tokenizer",)
        )
        request = self._request(describing, batch_size)
        check_scoring(scoring)
        annotated = read_annotated(data, EventReadSettings.parse(reading), "val")
        found = self._events_of(annotated.videos, request)
        predicted = {video.name: events or [] for video, events in zip(annotated.videos, found, strict=True)}
        scores = event_scores(predicted, annotated.references(), **scoring)
        return scores | {"unreadable": found.count(None)}

    def events_of(self, videos: Sequence[AnnotatedVideo], **options: Any) -> list[list[Event]]:
        """What `evaluate` scores. Unlike `predict`, it spreads precomputed features over their durations."""
        batch_size = pop_count(options, "batch_size")
        (describing,) = split_options(options, _DESCRIBING)
        request = self._request(describing, batch_size)
        return [events or [] for events in self._events_of(videos, request)]

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        raise InputError("a dense captioner gives no probability to a whole list of events. Use evaluate.")

    def _request(self, options: SettingsTree, batch_size: int | None) -> _Request:
        threshold, ban = options.pop("threshold", float(self.network.threshold)), options.pop("ban", None)
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise InputError(f"threshold must be between 0 and 1 (given {threshold!r})")
        return _Request(
            parse_search(self.settings.search, options, self.tokenizer, 1, batch_size), float(threshold), ban
        )

    def _events_of(self, videos: Sequence[AnnotatedVideo], request: _Request) -> list[list[Event] | None]:
        """None for a video that cannot be read."""
        paths, durations = [one.path for one in videos], [one.duration for one in videos]
        records = self._records(paths, durations, request, "It is scored with no events.")
        return [None if "error" in record else _events(record) for record in records]

    def _records(
        self,
        given: Sequence[Path | Upload | InputError | None],
        durations: Sequence[float | None],
        request: _Request,
        outcome: str,
    ) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = [{"input": _place(one), "output": []} for one in given]
        for first in range(0, len(given), _VIDEOS_AT_ONCE):
            loaded: dict[int, VideoFeatures] = {}
            for index, source in enumerate(given[first : first + _VIDEOS_AT_ONCE], first):
                try:
                    if isinstance(source, InputError):
                        raise source
                    if source is not None:
                        loaded[index] = load_footage(
                            source, self.backbone, self.settings.video, durations[index]
                        )
                except InputError as error:
                    warn_unreadable([error], outcome)
                    records[index]["error"] = str(error)
            places = {index + 1: records[index]["input"] for index in loaded}
            for index, events in zip(
                loaded, self._described(places, list(loaded.values()), request), strict=True
            ):
                records[index] |= {"output": events, "duration": loaded[index].duration}
        return records

    def _described(
        self, places: dict[int, str], videos: list[VideoFeatures], request: _Request
    ) -> list[list[dict[str, Any]]]:
        found = detect(self.network, videos, self.settings.video.overlap, request.decoding.batch_size)
        kept = [sure_enough(own, request.threshold) for own in found]
        encoding, pairs = as_sources(
            self.network, self.tokenizer, self.settings.model.max_length, places, kept
        )
        phrases = Phrases.read(pairs, ban=request.ban)
        written = iter(write_outputs([Member(self.network, encoding)], pairs, phrases, request.decoding))
        return [
            [
                {
                    "start": one.start,
                    "end": one.end,
                    "sentence": next(written)[0]["output"],
                    "confidence": one.confidence,
                }
                for one in own
            ]
            for own in kept
        ]


def _upload(value: Any, number: int) -> Path | Upload:
    place = f"video {number}"
    if isinstance(value, bytes | bytearray | memoryview):
        return Upload(place, bytes(value))
    with suppress(ValueError, TypeError), np.errstate(over="ignore"):
        features = np.asarray(value).astype(np.float32, casting="same_kind")
        if features.ndim == 2 and features.size and np.isfinite(features).all():
            return Upload(place, features)
    raise InputError("give a path, a video file's bytes, or finite features of shape [frames, width].", place)


def _place(source: Path | Upload | InputError | None) -> str:
    if isinstance(source, InputError):
        return str(source.path or "")
    return source.place if isinstance(source, Upload) else str(source or "")


def _events(record: dict[str, Any]) -> list[Event]:
    return [Event(one["start"], one["end"], one["sentence"]) for one in record["output"]]
