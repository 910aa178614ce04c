"""What `inspect` shows of one picture or video."""

import os
from pathlib import Path
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.media.pictures import as_picture
from seqsmith.data.reader import read
from seqsmith.networks.tracing import Calls, attention_views
from seqsmith.pages.views import Findings, Matrix, PictureAttention, Timeline, Views
from seqsmith.tasks.captioning.dense.predictor import DensePredictor
from seqsmith.tasks.captioning.predictor import CaptionPredictor, as_pairs
from seqsmith.tasks.captioning.schema import VIDEOS
from seqsmith.tasks.output_views import follow_output
from seqsmith.tasks.views import START_NAME

_SHOWN_SIZE = 224


def picture_views(predictor: CaptionPredictor, given: Any) -> tuple[Findings, Calls]:
    """For a path, a file's content, a PIL image or an array."""
    picture = as_picture(given)
    pixels, data = picture.pixels(_SHOWN_SIZE), Dataset.of("the input", "picture", picture=[picture])
    output = predictor.predict(data, {})[0]["output"]
    pairs = as_pairs(data.with_columns(captions=[[output]]))
    (member,), _ = predictor.search_members(pairs)
    choices, calls = follow_output(member, member.encoding.sources(pairs), pairs, predictor.settings.search)
    side = predictor.backbone.grid
    cells = [f"{row + 1},{column + 1}" for row in range(side) for column in range(side)]
    inner = attention_views(calls, ["whole", *cells], [START_NAME, *choices.tokens[:-1]], choices.tokens)
    views: Views = {}
    if side and isinstance(attention := inner.get("attention"), Matrix):
        views["picture"] = PictureAttention(
            title="Attention over the picture",
            note="Bright where the model looks as it writes each token: the mean of all layers and heads.",
            pixels=pixels,
            tokens=choices.tokens,
            weights=attention.averaged().weights[0, 0, :, 1:].reshape(-1, side, side),
        )
    return Findings(picture.name, output, views | {"tokens": choices} | inner), calls


def video_views(predictor: DensePredictor, given: Any) -> Findings:
    """For a path, a file's content, or an array of features."""
    data = read([given], VIDEOS)
    if len(data) != 1 or data["video"][0] is None:
        raise InputError("the input must be one video. Name its file.")
    (record,) = predictor.predict(data, {})
    if "error" in record:
        raise InputError(record["error"])
    events = record["output"]
    timeline = Timeline(
        title="Events",
        duration=record["duration"],
        starts=[event["start"] for event in events],
        ends=[event["end"] for event in events],
        sentences=[event["sentence"] for event in events],
        confidences=[event["confidence"] for event in events],
    )
    name = Path(given).name if isinstance(given, str | os.PathLike) else "the video"
    return Findings(name, events, {"events": timeline}, "\n".join(timeline.sentences))
