"""Scoring captions of pictures and of videos, example by example."""

import base64
import io
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from statistics import median_low
from typing import Any

import numpy as np

from seqsmith.api.model import Model
from seqsmith.comparison.scorer import Measures, Scorer, origin_of
from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger, name_lines
from seqsmith.core.settings import SettingsTree
from seqsmith.data.captions import read_captioned
from seqsmith.data.formats.coco import results_by_annotation
from seqsmith.data.formats.events import parse_videos
from seqsmith.data.io import DataFile, as_paths, format_suffix
from seqsmith.data.media.pixels import decode_picture
from seqsmith.data.options import ReadOptions
from seqsmith.metrics import coco
from seqsmith.metrics.captions import CaptionReader, Cider, CocoBleu, CocoRougeL
from seqsmith.metrics.events import EVENT_METRICS, event_scores
from seqsmith.metrics.measures import Measure
from seqsmith.tasks.captioning.dense.examples import read_annotated
from seqsmith.tasks.captioning.dense.predictor import DensePredictor
from seqsmith.tasks.captioning.dense.settings import EventReadSettings

_THUMBNAIL = 192  # pixels


class _VisionScorer(Scorer):
    options = ("beam", "tokenizer")
    caches_features = True

    @property
    def _tokenizer(self) -> str:
        return self.context.options.get("tokenizer", "coco")

    def choose(
        self, runs: Sequence[Measures], settings: Sequence[SettingsTree]
    ) -> tuple[list[str], list[str]]:
        notes = ["Times and speeds leave out the backbone, whose features are cached."]
        return self.rankable(), notes if any("name" in one.get("backbone", {}) for one in settings) else []


class CaptionScorer(_VisionScorer):
    unit, length_unit, length_of = "pictures", "words", "references"

    def read(self, test: Any) -> None:
        self._reader, self._paths = CaptionReader(self._tokenizer), as_paths(test)
        self.examples = read_captioned(test, ReadOptions.parse(self.context.reading, "data"))
        self.inputs, self.references = [one.place for one in self.examples.pictures], self.examples.captions
        self.lengths = [median_low(len(text.split()) for text in texts) for texts in self.references]

    def predict(self, model: Model, count: int | None) -> list[Any]:
        return model.predict(self.examples.pictures[:count], **self.search(model))

    def read_outputs(self, given: Any) -> list[Any]:
        """COCO results, lines of a picture's name and its caption, or lines in the order of the test data."""
        found: dict[Any, str]
        keys: Sequence[Any]
        if isinstance(given, str | os.PathLike) and format_suffix(given) == ".json":
            if not self._paths or self.examples.unit != "annotation":
                cause = "COCO results need COCO annotations as the test data. Give a caption a line instead."
                raise InputError(cause, given)
            annotations = DataFile(self._paths[0], self.context.reading.get("encoding"))
            found, keys = results_by_annotation(DataFile(given), annotations), self.examples.lines
        elif (lines := self.lines(given)) and all("\t" in line for line in lines):
            found = {PureWindowsPath(line.partition("\t")[0]).name: line.partition("\t")[2] for line in lines}
            keys = [PureWindowsPath(place).name for place in self.inputs]  # it splits at both slashes
            if len(set(keys)) < len(keys) or len(found) < len(set(lines)):
                cause = "some pictures have the same file name. Give only the captions, in the test's order."
                raise InputError(cause, origin_of(given))
        else:
            return self.one_each(lines, given)
        for key, place in zip(keys, self.inputs, strict=True):
            if key not in found:
                raise InputError(
                    f"it has no caption for {place}. Give one for each picture.", origin_of(given)
                )
        return [found[key] for key in keys]

    def rankable(self) -> list[str]:
        return ["cider", "bleu_4", "rouge_l", "bleu_1", "bleu_2", "bleu_3"]

    def measures(self, outputs: list[Any]) -> Measures:
        examples, how = (
            list(map(self._reader.example, outputs, self.references)),
            {"tokenizer": self._tokenizer},
        )
        statistics = np.array([coco.bleu_statistics(*example) for example in examples], np.float64)
        bleu = Measure(
            statistics, sum, CocoBleu(1, **how).signature(self.references), suits_one_example=False
        )
        rouge = [100 * coco.rouge_l(*example) for example in examples]
        return {
            "cider": Measure.mean(
                coco.cider_of_each(examples), Cider(**how).signature(self.references), math.inf
            ),
            "rouge_l": Measure.mean(rouge, CocoRougeL(**how).signature(self.references)),
            **{f"bleu_{order}": replace(bleu, total=CocoBleu(order).total) for order in coco.ORDERS},
        }

    def picture(self, index: int) -> str | None:
        picture, written = self.examples.pictures[index], io.BytesIO()
        try:
            pixels = decode_picture(picture.read(), picture.place, _THUMBNAIL)
        except InputError:  # its name is still shown
            return None
        require("PIL.Image").fromarray(pixels).save(written, "JPEG", quality=80)
        return f"data:image/jpeg;base64,{base64.b64encode(written.getvalue()).decode()}"


class EventScorer(_VisionScorer):
    """An output lists a video's events, each as its start, its end and its sentence."""

    unit, length_unit = "videos", "seconds"

    def read(self, test: Any) -> None:
        CaptionReader(self._tokenizer)
        reading = self.context.data | ({} if self.context.train is None else {"part": None})
        self.examples = read_annotated(test, EventReadSettings.parse(reading, "data"), "val")
        videos = self.examples.videos
        self.inputs = [video.name for video in videos]
        self.references = [
            [self.shown(0, events) for events in video.annotations if events] for video in videos
        ]
        self.lengths = [math.ceil(video.seconds) for video in videos]

    def predict(self, model: Model, count: int | None) -> list[Any]:
        assert isinstance(model._predictor, DensePredictor)
        found = model._predictor.events_of(self.examples.videos[:count], **self.search(model))
        return [list(map(list, events)) for events in found]  # as they come back from JSON

    def read_outputs(self, given: Any) -> list[Any]:
        if not isinstance(given, str | os.PathLike):
            raise InputError("give the predicted events as a JSON file in ActivityNet's format.")
        by_name = parse_videos(DataFile(given))[0].by_name()
        found = {name.removeprefix("v_"): events for name, events in by_name.items()}
        missing = [name for name in self.inputs if name.removeprefix("v_") not in found]
        if len(missing) == len(self.inputs):
            raise InputError(
                f"it has none of the test videos, such as '{missing[0]}'. Check their names.", given
            )
        if missing:
            logger.warning(
                "%s has no events for %s, which score 0.", given, name_lines(missing, "video", most=3)
            )
        return [found.get(name.removeprefix("v_"), []) for name in self.inputs]

    def shown(self, index: int, output: Any) -> str:
        return "\n".join(f"{start:.1f}–{end:.1f} {sentence}" for start, end, sentence in sorted(output))

    def rankable(self) -> list[str]:
        return list(dict.fromkeys(["soda_c", "cider", "bleu_4", *EVENT_METRICS]))

    def measures(self, outputs: list[Any]) -> Measures:
        each = [
            event_scores({"": events}, [{"": own} for own in video.annotations], tokenizer=self._tokenizer)
            for events, video in zip(outputs, self.examples.videos, strict=True)
        ]
        return {
            name: Measure.mean([one[name] for one in each], signature, math.inf if name == "cider" else 100)
            for name, signature in each[0]["signatures"].items()
        }
