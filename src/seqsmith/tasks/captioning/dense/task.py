"""The `dense-caption` task."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any, ClassVar, cast

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.core.settings import SettingsTree
from seqsmith.data.cache import file_digest
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.formats.events import Event, events_by_name, parse_videos, to_activitynet
from seqsmith.data.io import DataFile
from seqsmith.data.media.videos import is_features
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import read
from seqsmith.data.seen import InputKey
from seqsmith.metrics.events import EVENT_METRICS, EventMeasure, event_measures, event_report
from seqsmith.pages.views import Findings
from seqsmith.tasks.base import NEURAL, Baseline, Listing, Measures
from seqsmith.tasks.captioning.schema import TRAINING_VIDEOS, VALIDATION_VIDEOS, VIDEOS, video_seconds
from seqsmith.tasks.captioning.settings import DenseCaptionSettings
from seqsmith.tasks.captioning.task import CaptioningTask, without_part
from seqsmith.tasks.predictor import Options, Predictor, Record

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls
    from seqsmith.tasks.captioning.dense.predictor import DensePredictor

_RARE_BREAKS = re.compile("[\x85\u2028\u2029]")  # JSON allows them, but some line readers split there


class DenseCaption(CaptioningTask):
    """The events in each video. An output lists them, each as its start, its end and its sentence."""

    name = "dense-caption"
    input_kind = "video"
    unit = "videos"
    schema, input_schema = VALIDATION_VIDEOS, VIDEOS
    methods: ClassVar = {NEURAL: "seqsmith.tasks.captioning.dense.neural:DenseMethod"}

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        given = DenseCaptionSettings.parse(request)
        data = read(train, TRAINING_VIDEOS, given.data)
        if valid is not None:
            return data, read(valid, VALIDATION_VIDEOS, without_part(given.data))
        return hold_out(data, data["name"], given.seed, "video", "videos")

    def digest(self, data: Dataset) -> str:
        """It hashes a `repr`, so `Event` must keep its name and its fields."""
        files = map(_fingerprint, data["video"])
        rows = list(zip(data["name"], files, data["duration"], data["annotations"], strict=True))
        return hashlib.sha256(repr(rows).encode()).hexdigest()

    def input_keys(self, data: Dataset) -> Iterable[InputKey]:
        """A video's size tells too little without its name."""
        for name, video in zip(data["name"], data["video"], strict=True):
            yield f"{'' if is_features(video) else name} {_fingerprint(video) or name}"

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        sentence = mode(event.sentence for own in train["annotations"] for events in own for event in events)
        outputs = [[[0.0, seconds, sentence]] for seconds in video_seconds(data)]
        return "takes each video as one event, with the commonest sentence", self.measure(data, outputs, {})

    def reads_by_line(self, options: ReadOptions, predictor: Predictor) -> bool:
        return False  # the events of all videos are written as one document

    def combine(self, predictors: Sequence[Any], weights: Sequence[float]) -> Predictor:
        raise InputError("dense captioners cannot be combined, as each finds events of its own.")

    def written(self, records: Sequence[Record]) -> Iterable[str]:
        """One ActivityNet document, or a video's subtitles. Those of several come each after its name."""
        records = [record for record in records if record["input"]]
        if all(isinstance(record["output"], list) for record in records):
            names = [Path(record["input"]).stem for record in records]
            names = names if len(set(names)) == len(names) else [record["input"] for record in records]
            events = {
                name: [Event(*one) for one in _as_lists(record["output"])]
                for name, record in zip(names, records, strict=True)
            }
            document = json.dumps(to_activitynet(list(events), list(events.values())), ensure_ascii=False)
            return [_RARE_BREAKS.sub(lambda match: json.dumps(match[0])[1:-1], document)]
        if len(records) == 1:
            return records[0]["output"].removesuffix("\n").split("\n")
        return "\n".join(f"==> {record['input']} <==\n{record['output']}" for record in records).split("\n")

    def output_options(self, predictor: Predictor) -> tuple[str, ...]:
        return tuple(name for name in predictor.predict_options if name != "format")

    def outputs(self, predictor: Predictor, data: Dataset, options: Options) -> list[Any]:
        return list(map(_as_lists, super().outputs(predictor, data, options)))

    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        return {**event_measures(outputs, data["annotations"], **options)}

    def report(self, predictor: Any, data: Dataset, outputs: list[Any], measures: Measures) -> dict[str, Any]:
        return event_report(cast(dict[str, EventMeasure], measures))

    def listing(self, data: Dataset) -> Listing:
        references = [
            [self.show(data, row, events) for events in annotations if events]
            for row, annotations in enumerate(data["annotations"])
        ]
        return Listing(list(data["name"]), references, list(map(math.ceil, video_seconds(data))), "seconds")

    def rankable(self, data: Dataset) -> list[str]:
        return list(dict.fromkeys(["soda_c", "cider", "bleu_4", *EVENT_METRICS]))

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        if not isinstance(given, str | os.PathLike):
            raise InputError("give the predicted events as a JSON file in ActivityNet's format.")
        by_name = events_by_name(parse_videos(DataFile(given, options.encoding)))
        found = {name.removeprefix("v_"): events for name, events in by_name.items()}
        missing = [name for name in data["name"] if name.removeprefix("v_") not in found]
        if len(missing) == len(data):
            cause = f"it has none of the test videos, such as '{missing[0]}'. Check their names."
            raise InputError(cause, given)
        if missing:
            names = name_lines(missing, "video", most=3)
            logger.warning("%s has no events for %s, which score 0.", given, names)
        return [found.get(name.removeprefix("v_"), []) for name in data["name"]]

    def show(self, data: Dataset, row: int, output: Any) -> str:
        return "\n".join(f"{start:.1f}–{end:.1f} {sentence}" for start, end, sentence in sorted(output))

    def views(self, predictor: "DensePredictor", example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.captioning.views import video_views

        return video_views(predictor, example), {}


DENSE_CAPTION = DenseCaption()


def _as_lists(events: list[Record]) -> list[list[Any]]:
    return [[one["start"], one["end"], one["sentence"]] for one in events]


def _fingerprint(path: Path) -> int | str | None:
    """A video's size, which spares reading hours of it; or a hash of features, whose size tells nothing."""
    try:
        return file_digest(path) if is_features(path) else path.stat().st_size
    except OSError:  # reported when it is read
        return None
