"""Writes an aligner to a model folder, and reads it back."""

import json
from functools import partial
from typing import Any

import numpy as np
import tomli_w

from seqsmith import __version__
from seqsmith.core.errors import InputError
from seqsmith.statistical.alignment.bitext import Vocabulary
from seqsmith.statistical.alignment.expectation import Counts
from seqsmith.statistical.alignment.grid import Entries
from seqsmith.statistical.alignment.model import POSITIONS, AlignmentModel
from seqsmith.statistical.alignment.settings import AlignmentSettings
from seqsmith.statistical.checking import checked_array
from seqsmith.storage.folder import MANIFEST, SETTINGS, WEIGHTS, Arrays, ModelFolder

TASK = "align"
WORDS = "words.json"

_REMEDY = "Name the --save folder of `seqsmith align`."
_SIDES, _DIRECTIONS = ("source", "target"), ("forward", "reverse")


def write_aligner(folder: ModelFolder, model: AlignmentModel, data_digest: str) -> None:
    manifest = {"seqsmith_version": __version__, "task": TASK, "files": [WORDS], "data": data_digest}
    folder.write_manifest(manifest | {"finished": False})  # it goes first: it marks the folder as a model's
    folder.write(SETTINGS, tomli_w.dumps(model.settings.complete()).encode())
    words = {name: side.words for name, side in zip(_SIDES, model.sides, strict=True)}
    folder.write(WORDS, json.dumps(words, ensure_ascii=False).encode())
    arrays: Arrays = {
        "starts": model.entries.starts,
        "targets": model.entries.targets,
        "counts": model.counts.entries,
    }
    for index, (side, direction) in enumerate(zip(_SIDES, _DIRECTIONS, strict=True)):
        arrays[f"{side}.frequencies"] = model.sides[index].frequencies
        arrays[f"{direction}.nulls"] = model.counts.nulls[index]
        arrays[f"{direction}.positions"] = model.positions[index].parameters
    folder.write_arrays(WEIGHTS, arrays)
    folder.write_manifest(manifest | {"finished": True})


def stored_difference(folder: ModelFolder, settings: AlignmentSettings, data_digest: str) -> str | None:
    """Return how a folder's model differs from the aligner of these settings and data, or None."""
    manifest = folder.manifest()
    if manifest.get("task") != TASK:
        return "it is not an aligner"
    stored = _read_settings(folder).complete()
    for key, value in settings.complete().items():
        if stored[key] != value:
            return f"{key} was {stored[key]!r}"
    return None if manifest.get("data") == data_digest else "on other data"


def _read_settings(folder: ModelFolder) -> AlignmentSettings:
    stored = folder.settings()
    try:
        return AlignmentSettings.parse(stored)
    except InputError as error:
        raise InputError(error.cause, folder.locate(SETTINGS)) from None


def read_aligner(folder: ModelFolder) -> AlignmentModel:
    if not folder.has(MANIFEST):
        cause = f"it has no {MANIFEST}" if folder.path.is_dir() else "there is no such folder"
        raise InputError(f"not an aligner: {cause}. {_REMEDY}", folder.path)
    with folder.reading(MANIFEST):
        task = folder.manifest()["task"]
    if task != TASK:
        raise InputError(f"this is a {task} model. {_REMEDY}", folder.path)
    folder.verify()
    settings = _read_settings(folder)
    words = folder.read(
        WORDS, lambda content: [_distinct_texts(json.loads(content)[side]) for side in _SIDES]
    )
    checked = partial(checked_array, folder.read_arrays(WEIGHTS)[0])
    with folder.reading(WEIGHTS):
        starts = checked("starts", np.int64, len(words[0]) + 1)
        targets = checked("targets", np.int32, starts[-1])
        if starts[0] or np.any(np.diff(starts) < 0) or np.any(targets >= len(words[1])):
            raise ValueError("its pairs of words are out of range")
        kind = POSITIONS[settings.method]
        shapes = [kind.initial(len(known)).parameters.shape for known in words[::-1]]
        return AlignmentModel(
            settings,
            [
                Vocabulary(known, checked(f"{side}.frequencies", np.int64, len(known)))
                for side, known in zip(_SIDES, words, strict=True)
            ],
            Entries(starts, targets),
            Counts(
                checked("counts", np.float32, len(targets), 1 if settings.trains_by_agreement else 2),
                [
                    checked(f"{direction}.nulls", np.float32, len(known))
                    for direction, known in zip(_DIRECTIONS, words[::-1], strict=True)
                ],
            ),
            [
                kind(checked(f"{direction}.positions", np.float32, *shape))
                for direction, shape in zip(_DIRECTIONS, shapes, strict=True)
            ],
        )


def _distinct_texts(words: Any) -> list[str]:
    if not isinstance(words, list) or set(map(type, words)) - {str} or len(set(words)) < len(words):
        raise ValueError("the words are not distinct texts")
    return words
