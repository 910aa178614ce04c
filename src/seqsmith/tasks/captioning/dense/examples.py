"""Annotation files joined to the videos that they name."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.cache import file_digest
from seqsmith.data.dataset import hold_out
from seqsmith.data.formats.events import Event, Videos, read_events, subsets_of
from seqsmith.data.io import as_paths, format_suffix
from seqsmith.data.media.videos import find_videos, is_features
from seqsmith.tasks.captioning.dense.settings import EventReadSettings

_USAGE = "Give one or more JSON files of timed sentences, then the folders of their videos or features."


@dataclass(frozen=True)
class AnnotatedVideo:
    name: str
    path: Path
    duration: float | None
    annotations: list[list[Event]]  # from each file; empty where a file lacks the video

    @property
    def seconds(self) -> float:
        return self.duration or max(event.end for events in self.annotations for event in events)


@dataclass(frozen=True)
class AnnotatedVideos:
    videos: list[AnnotatedVideo]
    lines: list[int]
    origin: str
    unit: str = "item"

    def __len__(self) -> int:
        return len(self.videos)

    def select(self, indices: Iterable[int]) -> Self:
        chosen = list(indices)
        return replace(
            self, videos=[self.videos[at] for at in chosen], lines=[self.lines[at] for at in chosen]
        )

    def digest(self) -> str:
        known = [(one.name, _mark(one.path), one.duration, one.annotations) for one in self.videos]
        return hashlib.sha256(repr(known).encode()).hexdigest()

    @property
    def precomputed(self) -> bool:
        return is_features(self.videos[0].path)

    def events(self) -> list[Event]:
        return [event for video in self.videos for events in video.annotations for event in events]

    def references(self) -> list[dict[str, list[Event]]]:
        """As the scores take them."""
        files = range(len(self.videos[0].annotations))
        return [{one.name: one.annotations[at] for one in self.videos if one.annotations[at]} for at in files]


def _mark(path: Path) -> int | str | None:
    """A video is known by its size, which spares reading hours of it. Features keep theirs when remade."""
    try:
        return file_digest(path) if is_features(path) else path.stat().st_size
    except OSError:  # reported when it is read
        return None


def read_annotated(data: Any, settings: EventReadSettings, purpose: str) -> AnnotatedVideos:
    """Of a file with subsets, it takes `settings.part`, or else the one whose name starts with `purpose`."""
    if isinstance(data, AnnotatedVideos):
        return data
    files, places = _divided(data)
    sets = [
        read_events(file, settings.part or _subset_for(purpose, file, settings), settings.encoding)
        for file in files
    ]
    found = find_videos(places or [Path(files[0]).parent])
    by_name = [one.by_name() for one in sets]
    durations = {
        name: seconds
        for one in sets
        for name, seconds in zip(one.names, one.durations, strict=True)
        if seconds
    }
    names = list(dict.fromkeys(name for events in by_name for name in events if events[name]))
    _report_missing([name for name in names if name not in found], len(names), sets[0], next(iter(found)))
    videos = [
        AnnotatedVideo(name, found[name], durations.get(name), [events.get(name, []) for events in by_name])
        for name in names
        if name in found
    ]
    if odd := [one.path for one in videos if is_features(one.path) != is_features(videos[0].path)]:
        raise InputError(
            f"videos and features cannot be mixed, as {videos[0].path} and this are. Give one kind.", odd[0]
        )
    return AnnotatedVideos(videos, list(range(1, len(videos) + 1)), sets[0].origin)


def read_training_videos(
    train: Any, valid: Any, settings: EventReadSettings, seed: int
) -> tuple[AnnotatedVideos, AnnotatedVideos]:
    training = read_annotated(train, settings, "train")
    if valid is None:
        return hold_out(training, [video.name for video in training.videos], seed, "video", "videos")
    return training, read_annotated(valid, EventReadSettings(encoding=settings.encoding), "val")


def _divided(data: Any) -> tuple[list[str], list[str]]:
    paths = as_paths(data) or []
    files = [path for path in paths if format_suffix(path) == ".json"]
    if not files:
        raise InputError(f"there is no .json file among the data. {_USAGE}", next(iter(paths), None))
    return files, [path for path in paths if path not in files]


def _subset_for(purpose: str, file: str, settings: EventReadSettings) -> str | None:
    subsets = subsets_of(file, settings.encoding)
    if len(subsets) < 2:
        return None
    fitting = [name for name in subsets if name.lower().startswith(purpose)]
    if len(fitting) != 1:
        raise InputError(f"it has the subsets {', '.join(subsets)}. Choose one with --part.", file)
    logger.info("%s: reading the subset '%s'. --part chooses another.", file, fitting[0])
    return fitting[0]


def _report_missing(missing: list[str], total: int, annotations: Videos, present: str) -> None:
    if not total:
        raise InputError("there are no events in it.", annotations.origin)
    if len(missing) == total:
        cause = f"none of its videos, such as '{missing[0]}', is among the files, such as '{present}'."
        raise InputError(f"{cause} {_USAGE}", annotations.origin)
    if missing:
        counts, first = f"{len(missing):,} of the {total:,} videos", name_lines(missing, "video", most=3)
        logger.warning("%s: left out %s, which were not found (%s).", annotations.origin, counts, first)
