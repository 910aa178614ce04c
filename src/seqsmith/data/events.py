"""Reading and writing the timed sentences of videos."""

import html
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.core.settings import suggest
from seqsmith.data.event_formats import parse_videos
from seqsmith.data.event_types import Event, Videos
from seqsmith.data.text import DataFile, FilePath

__all__ = ["Event", "Videos", "read_events", "subsets_of", "to_activitynet", "to_webvtt"]


def read_events(path: FilePath, subset: str | None = None, encoding: str | None = None) -> Videos:
    """The videos of a file, or of one of its subsets.

    Every event given has a sentence and a length, and lies inside its video. Repairs are warned of.
    """
    videos, subsets = parse_videos(DataFile(path, encoding))
    if subset is not None:
        if subset not in subsets:
            known = _distinct(subsets)
            remedy = suggest(subset, known) if known else "It has no subsets, so name none."
            raise InputError(f"no video is in the subset '{subset}'. {remedy}", videos.origin)
        videos = videos.select(index for index, own in enumerate(subsets) if own == subset)
    return _repaired(videos)


def subsets_of(path: FilePath, encoding: str | None = None) -> list[str]:
    """Such as `training` and `validation`, in file order. Empty if the file names none."""
    return _distinct(parse_videos(DataFile(path, encoding))[1])


def _distinct(subsets: list[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, subsets)))


def _repaired(videos: Videos) -> Videos:
    faults: defaultdict[str, list[str]] = defaultdict(list)  # the video of each occurrence
    repaired = []
    for name, duration, events in zip(videos.names, videos.durations, videos.events, strict=True):
        kept = []
        for event in events:
            usable, fault = _repaired_event(event, duration)
            kept += [usable] if usable else []
            if fault:
                faults[fault].append(name)
        if not kept:
            faults["videos without events"].append(name)
        repaired.append(kept)
    for fault, names in faults.items():
        places = name_lines(list(dict.fromkeys(names)), "video", most=3)
        logger.warning("%s: %s: %s (%s).", videos.origin, fault, f"{len(names):,}", places)
    return replace(videos, events=repaired)


def _repaired_event(event: Event, duration: float | None) -> tuple[Event | None, str | None]:
    first, last = sorted(event[:2])
    inside = Event(max(first, 0.0), min(last, duration or last), event.sentence)
    if not event.sentence:
        return None, "events without a sentence, left out"
    if inside.start >= inside.end:
        return None, f"events {'of no length' if first == last else 'outside their video'}, left out"
    if event.start > event.end:
        return inside, "events that end before they start, turned round"
    return inside, None if inside == event else "events that reach beyond their video, cut to fit"


def to_activitynet(names: Sequence[str], events: Sequence[Iterable[Event]]) -> dict[str, Any]:
    """A submission to ActivityNet Captions, ready for `json.dump`. Times are rounded to milliseconds."""
    results: dict[str, list[dict[str, Any]]] = {}
    for name, own in zip(names, events, strict=True):
        if name in results:
            raise InputError(f"two videos are named '{name}', and results are listed by name. Rename one.")
        results[name] = [
            {"sentence": sentence, "timestamp": [round(float(start), 3), round(float(end), 3)]}
            for start, end, sentence in own
        ]
    # The official scorer demands `external_data`. Only the user knows what to declare there.
    return {"version": "VERSION 1.0", "results": results, "external_data": {}}


def to_webvtt(events: Iterable[Event]) -> str:
    """One video's subtitles, in order of time, each on one line."""
    blocks = ["WEBVTT\n"]
    for start, end, sentence in sorted(events):
        first = max(round(float(start) * 1000), 0)
        last = max(round(float(end) * 1000), first + 1)  # a cue must have a length
        # An empty line would end the cue. Escaping `>` also disarms `-->`.
        text = html.escape(" ".join(filter(None, sentence.splitlines())), quote=False)
        blocks.append(f"{_clock(first)} --> {_clock(last)}\n{text}\n")
    return "\n".join(blocks)


def _clock(milliseconds: int) -> str:
    seconds = milliseconds // 1000
    return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}.{milliseconds % 1000:03d}"
