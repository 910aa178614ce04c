"""Annotated videos, the inputs of `predict`, and what becomes of those that cannot be read."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.captions import Captions
from seqsmith.data.dataset import Dataset, check_loss
from seqsmith.data.formats.events import Event, Events, events_by_name
from seqsmith.data.io import NumberedLines, as_paths, format_suffix, read_lines
from seqsmith.data.media.pictures import Picture, as_picture, find_pictures
from seqsmith.data.media.videos import find_videos, is_features, videos_in
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import read
from seqsmith.data.schema import Schema
from seqsmith.data.subsets import TRAINING, VALIDATION

_LIST_SUFFIXES = (".txt", ".lst", ".list")
_USAGE = "Give one or more JSON files of timed sentences, then the folders of their videos or features."


class AnnotatedVideos(Schema):
    """Files of timed sentences, joined to the videos that they name.

    The columns are "name", "video" (a path), "duration" (or None) and "annotations": the events that each
    file gives the video. Of a file with subsets, `usual` chooses one as in `Events`.
    """

    columns = ()
    options = Events.options

    def __init__(self, usual: tuple[str, ...]) -> None:
        self._events = Events(usual)

    def paths(self, data: Any, options: ReadOptions) -> list[str]:
        """Without other places, the videos are looked for in the first file's folder."""
        paths = as_paths(data) or []
        if not any(map(_is_json, paths)):
            raise InputError(f"there is no .json file among the data. {_USAGE}", next(iter(paths), None))
        return [*paths, str(Path(paths[0]).parent)] if all(map(_is_json, paths)) else paths

    def from_parallel(self, paths: list[str], options: ReadOptions) -> Dataset:
        files = [read(path, self._events, options) for path in paths if _is_json(path)]
        found = find_videos([path for path in paths if not _is_json(path)])
        by_file, origin = list(map(events_by_name, files)), files[0].origin
        durations = {
            name: seconds
            for file in files
            for name, seconds in zip(file["name"], file["duration"], strict=True)
            if seconds
        }
        annotated = list(dict.fromkeys(name for events in by_file for name in events if events[name]))
        names = _names_found(annotated, found, origin)
        videos = [found[name] for name in names]
        if odd := [path for path in videos if is_features(path) != is_features(videos[0])]:
            cause = f"videos and features cannot be mixed, as {videos[0]} and this are. Give one kind."
            raise InputError(cause, odd[0])
        return Dataset.of(
            origin,
            name=names,
            video=videos,
            duration=[durations.get(name) for name in names],
            annotations=[[events.get(name, []) for events in by_file] for name in names],
        )


TRAINING_VIDEOS, VALIDATION_VIDEOS = AnnotatedVideos(TRAINING), AnnotatedVideos(VALIDATION)
TRAINING_CAPTIONS, VALIDATION_CAPTIONS = Captions(TRAINING), Captions(VALIDATION)


def all_events(videos: Dataset) -> list[Event]:
    return [event for annotations in videos["annotations"] for events in annotations for event in events]


def video_seconds(videos: Dataset) -> list[float]:
    """Each video's annotated duration, or else the end of its last event."""
    return [
        duration or max(event.end for events in annotations for event in events)
        for duration, annotations in zip(videos["duration"], videos["annotations"], strict=True)
    ]


def _is_json(path: str) -> bool:
    return format_suffix(path) == ".json"


def _names_found(names: list[str], found: Mapping[str, Path], origin: str) -> list[str]:
    """The names that have a file. The others are warned of."""
    if not names:
        raise InputError("there are no events in it.", origin)
    missing = [name for name in names if name not in found]
    if len(missing) == len(names):
        cause = f"none of its videos, such as '{names[0]}', is among the files, such as '{next(iter(found))}'"
        raise InputError(f"{cause}. {_USAGE}", origin)
    if missing:
        cause = f"a video such as '{missing[0]}' is not found"
        check_loss(len(missing), len(names), cause, "Add them, or remove their annotations.", origin)
        counts, first = f"{len(missing):,} of the {len(names):,} videos", name_lines(missing, "video", most=3)
        logger.warning("%s: left out %s, which were not found (%s).", origin, counts, first)
    return [name for name in names if name in found]


class VideoInMemory(NamedTuple):
    place: str  # what messages call it
    content: bytes | np.ndarray  # of a video file, or features of [frames, width]


class _MediaInputs(Schema, ABC):
    """Files, folders, objects in memory, and text files or standard input that list paths.

    The one column holds an `InputError` for an input that failed, and None for a blank line.
    `extra["in_collection"]` marks what was found in a folder or a tar file.
    """

    role: ClassVar[str]
    columns = ()
    options = ("encoding",)
    is_input = True

    @abstractmethod
    def find(self, path: str) -> Sequence[Any]:
        """The inputs at a path."""

    @abstractmethod
    def wrap(self, value: Any, place: str) -> Any:
        """The input that an object in memory holds."""

    def paths(self, data: Any, options: ReadOptions) -> None:
        return None

    def from_memory(self, data: Any, options: ReadOptions) -> Dataset:
        given = [data] if isinstance(data, os.PathLike) else data
        if isinstance(given, Mapping) or not isinstance(given, Iterable):
            raise InputError(f"give a list of inputs, not {type(given).__name__}.")
        found: list[tuple[Any, bool]] = []
        for one in _with_lists_expanded(given, options.encoding):
            try:
                if not isinstance(one, str | os.PathLike):
                    found.append((self.wrap(_without_tensors(one), f"{self.role} {len(found) + 1}"), False))
                elif (path := os.fspath(one)).strip():
                    found += [(own, Path(place_of(own)) != Path(path)) for own in self.find(path)]
                else:
                    found.append((None, False))
            except InputError as error:
                found.append((error, False))
        first = data.first if isinstance(data, NumberedLines) else 1
        return Dataset(
            {self.role: [one for one, _ in found]},
            range(first, first + len(found)),
            "the input",
            self.role,
            extra={"in_collection": [is_inside for _, is_inside in found]},
            info={"encoding": options.encoding},
        )


class _PictureInputs(_MediaInputs):
    role = "picture"

    def find(self, path: str) -> list[Picture]:
        return find_pictures(path)

    def wrap(self, value: Any, place: str) -> Picture:
        return as_picture(value, place)


class _VideoInputs(_MediaInputs):
    role = "video"

    def find(self, path: str) -> list[Path]:
        return videos_in(path)

    def wrap(self, value: Any, place: str) -> VideoInMemory:
        if isinstance(value, bytes | bytearray | memoryview):
            return VideoInMemory(place, bytes(value))
        with suppress(ValueError, TypeError), np.errstate(over="ignore"):
            features = np.asarray(value).astype(np.float32, casting="same_kind")
            if features.ndim == 2 and features.size and np.isfinite(features).all():
                return VideoInMemory(place, features)
        cause = "give a path, a video file's bytes, or finite features of shape [frames, width]."
        raise InputError(cause, place)


PICTURES, VIDEOS = _PictureInputs(), _VideoInputs()


def place_of(given: Picture | Path | VideoInMemory | InputError | None) -> str:
    """What records and messages call an input."""
    if isinstance(given, Picture | VideoInMemory):
        return given.place
    return str((given.path if isinstance(given, InputError) else given) or "")


def warn_unreadable(errors: Iterable[InputError], outcome: str = "It gets no output.") -> None:
    for error in errors:
        logger.warning("%s %s", error, outcome)


def check_unreadable(errors: Sequence[InputError], data: Dataset, kind: str, purpose: str) -> None:
    """Training goes on without a few of its pictures or videos, and stops without more."""
    if len(errors) == len(data):
        raise InputError(f"no {kind} to {purpose} on can be read. {errors[0]}", data.origin)
    warn_unreadable(errors, "It is left out.")
    if errors:
        check_loss(
            len(errors), len(data), f"a {kind} cannot be read", f"The first is {errors[0]}", data.origin
        )


def _with_lists_expanded(inputs: Iterable[Any], encoding: str | None) -> Iterator[Any]:
    for given in inputs:
        is_path = isinstance(given, str | os.PathLike)
        if isinstance(inputs, NumberedLines):  # a part of a list
            yield given.strip()
        elif is_path and (os.fspath(given) == "-" or format_suffix(given) in _LIST_SUFFIXES):
            yield from _listed_paths(os.fspath(given), encoding)
        else:
            yield given


def _listed_paths(path: str, encoding: str | None) -> list[str]:
    """A relative path counts from the working folder, or else from the list's."""
    lines = [line.strip() for line in read_lines(path, encoding)]
    beside = (Path(path).parent / line for line in lines)
    return [
        str(near) if line and not os.path.lexists(line) and os.path.lexists(near) else line
        for line, near in zip(lines, beside, strict=True)
    ]


def _without_tensors(value: Any) -> Any:
    """A PyTorch tensor as an array. NumPy takes none that is on a GPU, in bfloat16, or has a gradient."""
    if not hasattr(value, "is_floating_point"):
        return value
    return (value.float() if value.is_floating_point() else value).numpy(force=True)
