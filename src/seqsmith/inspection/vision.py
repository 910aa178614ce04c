"""Inspecting the models that describe pictures and videos."""

import os
from pathlib import Path
from typing import Any

from seqsmith.api.model import Model
from seqsmith.core.errors import InputError
from seqsmith.data.media.pictures import as_picture
from seqsmith.data.media.pixels import decode_picture
from seqsmith.data.pair_types import Pairs
from seqsmith.inspection.writing import follow_output
from seqsmith.networks.tracing import Calls, attention_views
from seqsmith.pages.views import Findings, Matrix, PictureAttention, Timeline, Views
from seqsmith.tasks.captioning.dense.task import DenseCaption
from seqsmith.tasks.captioning.sources import NamedSources, PictureSources
from seqsmith.tasks.captioning.task import Caption
from seqsmith.tasks.views import START_NAME

_SHOWN_SIZE = 224


def inspect_picture(model: Model, task: Caption, given: Any) -> tuple[Findings, Calls]:
    """A path, a file's content, a PIL image or an array."""
    picture = as_picture(given)
    pixels = decode_picture(picture.read(), picture.place, _SHOWN_SIZE)
    (output,) = model.predict([picture])
    pairs = Pairs([picture.place], [[output]], [1], "the input", "picture")
    features = PictureSources.through(task.backbone, [picture], store=not picture.in_memory)
    encoding = NamedSources.of(task.tokenizer, task.settings.model.max_length, features, pairs.sources)
    choices, calls = follow_output(task, encoding, encoding.sources(pairs), pairs)
    side = task.backbone.grid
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


def inspect_video(model: Model, task: DenseCaption, given: Any) -> tuple[Findings, Calls]:
    """A path, a file's content, or an array of features."""
    records = model.predict([given], details=True)
    if len(records) == 1 and "error" in records[0]:
        raise InputError(records[0]["error"])
    if len(records) != 1 or "duration" not in records[0]:
        raise InputError("the input must be one video. Name its file.")
    events = records[0]["output"]
    timeline = Timeline(
        title="Events",
        duration=records[0]["duration"],
        starts=[event["start"] for event in events],
        ends=[event["end"] for event in events],
        sentences=[event["sentence"] for event in events],
        confidences=[event["confidence"] for event in events],
    )
    name = Path(given).name if isinstance(given, str | os.PathLike) else "the video"
    return Findings(name, events, {"events": timeline}, "\n".join(timeline.sentences)), {}
