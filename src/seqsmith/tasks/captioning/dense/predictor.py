"""Finding and describing the events in videos."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.events import Event, to_webvtt
from seqsmith.generation.options import Decoding
from seqsmith.generation.outputs import write_outputs
from seqsmith.generation.phrases import Phrases
from seqsmith.generation.search import EnsembleMember
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.masked_transformer import MaskedTransformer
from seqsmith.tasks.captioning.dense.detection import Detection, MaskedWindows, detect, sure_enough
from seqsmith.tasks.captioning.dense.windows import VideoFeatures, load_video
from seqsmith.tasks.captioning.predictor import SEARCH_OPTIONS, parse_decoding
from seqsmith.tasks.captioning.schema import place_of, warn_unreadable
from seqsmith.tasks.captioning.settings import DenseCaptionSettings
from seqsmith.tasks.captioning.sources import VectorEncoding
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.text.tokenizer import Tokenizer

_IS_SUBTITLES = {"activitynet": False, "json": False, "webvtt": True, "vtt": True}
_VIDEOS_AT_ONCE = 64  # whose features are held in memory


class DensePredictor(Predictor):
    predict_options = (*SEARCH_OPTIONS, "threshold", "ban", "format")
    model_options: ClassVar[Mapping[str, str]] = {"lm": "lm"}
    settings: DenseCaptionSettings
    network: MaskedTransformer

    def __init__(
        self,
        settings: DenseCaptionSettings,
        tokenizer: Tokenizer,
        backbone: Backbone | None,  # None for a model of precomputed features
        network: MaskedTransformer,
    ) -> None:
        self.settings, self.tokenizer, self.backbone, self.network = settings, tokenizer, backbone, network

    @property
    def base_model(self) -> str | None:
        return None if self.backbone is None else self.backbone.name

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        """A video that cannot be read gets no events, a warning, and the cause under "error"."""
        if "nbest" in options:
            raise InputError("a dense captioner gives one list of events, so nbest does not apply.")
        subtitles = _IS_SUBTITLES.get(str(options.get("format", "json")).lower())
        if subtitles is None:
            raise InputError(
                f"events cannot be written as {options['format']}. Choose activitynet or webvtt."
            )
        threshold = options.get("threshold", float(self.network.threshold))
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise InputError(f"threshold must be between 0 and 1 (given {threshold!r})")
        decoding = parse_decoding(self.settings, options, self.tokenizer)
        records: list[Record] = [{"input": place_of(one), "output": []} for one in data["video"]]
        for first in range(0, len(data), _VIDEOS_AT_ONCE):
            videos, errors = self.load(data, range(first, min(first + _VIDEOS_AT_ONCE, len(data))))
            warn_unreadable(errors.values())
            for row, error in errors.items():
                records[row]["error"] = str(error)
            overlap = self.settings.video.overlap
            found = detect(self.network, list(videos.values()), overlap, decoding.batch_size)
            kept = {row: sure_enough(own, float(threshold)) for row, own in zip(videos, found, strict=True)}
            for row, events in self._described(data, kept, options, decoding).items():
                records[row] |= {"output": events, "duration": videos[row].duration}
        for record in records if subtitles else ():
            events = [Event(one["start"], one["end"], one["sentence"]) for one in record["output"]]
            record["output"] = to_webvtt(events)
        return records

    def score(self, data: Dataset, options: Options) -> list[Record]:
        raise InputError("a dense captioner gives no probability to a whole list of events. Use evaluate.")

    def files(self) -> dict[str, bytes]:
        return self.tokenizer.files("target") | (self.backbone.files() if self.backbone else {})

    def load(self, data: Dataset, rows: range) -> tuple[dict[int, VideoFeatures], dict[int, InputError]]:
        """By row, the features of these videos, and why the others cannot be used."""
        videos, errors = {}, {}
        for row in rows:
            video, duration = (
                data["video"][row],
                data["duration"][row] if "duration" in data.columns else None,
            )
            try:
                if isinstance(video, InputError):
                    raise video
                if video is not None:
                    videos[row] = load_video(video, self.backbone, self.settings.video, duration)
            except InputError as error:
                errors[row] = error
        return videos, errors

    def as_sources(
        self, data: Dataset, found: Mapping[int, list[Detection]]
    ) -> tuple[VectorEncoding, Dataset]:
        """What the search needs to describe the detections that were `found` for some rows of `data`."""
        names = [
            f"{place_of(data['video'][row])}, event {number}"
            for row, own in found.items()
            for number in range(1, len(own) + 1)
        ]
        owners = [row + 1 for row, own in found.items() for _ in own]
        columns: dict[str, list[Any]] = {"source": names, "targets": [[] for _ in names]}
        pairs = Dataset(columns, owners, "the input", "video", info=data.info)
        vectors = MaskedWindows(self.network, [one for own in found.values() for one in own])
        return VectorEncoding.of(self.tokenizer, self.settings.model.max_length, vectors, pairs), pairs

    def _described(
        self, data: Dataset, found: Mapping[int, list[Detection]], options: Options, decoding: Decoding
    ) -> dict[int, list[Any]]:
        encoding, pairs = self.as_sources(data, found)
        member = EnsembleMember(self.network, encoding)
        written = write_outputs([member], pairs, Phrases.read(pairs, options), decoding)
        sentences = (candidates[0]["output"] for candidates in written)
        return {
            row: [
                {
                    "start": one.start,
                    "end": one.end,
                    "sentence": next(sentences),
                    "confidence": one.confidence,
                }
                for one in own
            ]
            for row, own in found.items()
        }
