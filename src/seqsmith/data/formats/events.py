"""Reading and writing the timed sentences of videos.

A row is a video: its "name", its "duration" or None, and its "events" in file order.
"""

import html
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset, check_loss
from seqsmith.data.formats.json import parse_document
from seqsmith.data.io import DataFile, clean
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Schema, always
from seqsmith.data.subsets import choose_subset

_TIMES_KEY = re.compile(r'"(timestamps?|segment)"\s*:\s*\[')
_LAYOUT = '{"NAME": {"duration": 9.5, "timestamps": [[0, 4.2]], "sentences": ["A dog runs."]}}'


class Event(NamedTuple):
    """A sentence about a stretch of a video, in seconds."""

    start: float
    end: float
    sentence: str


def looks_like_events(text: str) -> bool:
    return bool(re.match(r"\s*\{", text) and _TIMES_KEY.search(text))


def events_by_name(videos: Dataset) -> dict[str, list[Event]]:
    """Each video's events, as the scores take them."""
    return dict(zip(videos["name"], videos["events"], strict=True))


def parse_videos(file: DataFile, *_: object) -> Dataset:
    """All videos as they are written, with the subset of each, or None, in `extra["subset"]`."""
    entries = _entries(parse_document(file), file.name)
    durations, events, subsets = [], [], []
    for name, entry in entries.items():
        place = f"{file.name}, video '{name}'"
        events.append(_events(entry, place))
        fields = entry if isinstance(entry, dict) else {}
        durations.append(_duration(fields.get("duration"), place))
        subsets.append(str(fields["subset"]) if fields.get("subset") else None)
    columns: dict[str, list[Any]] = {
        "name": list(map(clean, entries)),
        "duration": durations,
        "events": events,
    }
    return Dataset(columns, range(1, len(events) + 1), file.name, "item", extra={"subset": subsets})


def _entries(document: Any, origin: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InputError(f"this is not a file of timed sentences. Write it as {_LAYOUT}.", origin)
    for wrapper in ("database", "results"):
        inner = document.get(wrapper)
        if isinstance(inner, dict) and "timestamps" not in inner:  # else a video of that name
            document = inner
            break
    if not document:
        raise InputError(f"there are no videos. Write them as {_LAYOUT}.", origin)
    return document


def _events(entry: Any, place: str) -> list[Event]:
    records = entry.get("annotations") if isinstance(entry, dict) else entry
    if isinstance(records, list):
        written = [_times_and_sentence(record) for record in records]
    elif isinstance(entry, dict) and all(isinstance(entry.get(k), list) for k in ("timestamps", "sentences")):
        times, sentences = entry["timestamps"], entry["sentences"]
        if len(times) != len(sentences):
            counts = f"timestamps ({len(times):,}) and sentences ({len(sentences):,})"
            raise InputError(f"the numbers of {counts} differ. Give each sentence one [start, end].", place)
        written = list(zip(times, sentences, strict=True))
    else:
        raise InputError(f'it needs lists of "timestamps" and "sentences", as in {_LAYOUT}.', place)
    return [_event(*one, f"{place}, event {number}") for number, one in enumerate(written, 1)]


def _times_and_sentence(record: Any) -> tuple[Any, Any]:
    fields = record if isinstance(record, dict) else {}
    # A file of proposals has times alone.
    return fields.get("timestamp", fields.get("segment")), fields.get("sentence", "")


def _event(times: Any, sentence: Any, place: str) -> Event:
    start, end = map(_seconds, times) if isinstance(times, list) and len(times) == 2 else (None, None)
    if start is None or end is None:
        found = "missing" if times is None else _shown(times)
        raise InputError(f"its timestamp is {found}. Give [start, end] in seconds, such as [0, 4.2].", place)
    if not isinstance(sentence, str):
        raise InputError(f"its sentence is {_shown(sentence)}. Give one text.", place)
    return Event(start, end, clean(sentence).strip())


def _duration(value: Any, place: str) -> float | None:
    seconds = _seconds(value)
    if value is not None and (seconds is None or seconds <= 0):
        raise InputError(f"its duration is {_shown(value)}. Give seconds above 0, or leave it out.", place)
    return seconds


def _seconds(value: Any) -> float | None:
    try:
        seconds = float(value) if isinstance(value, str | float) else math.nan
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) else None


def _shown(value: Any) -> str:
    return re.sub(r'"(-?\d+)"', r"\1", json.dumps(value))[:60]


class Events(Schema):
    """The videos of a file, or of the subset that the option `part` names.

    Without that option, it is the subset whose name starts as `usual`, if that is given.
    """

    columns = ()
    options = ("encoding", "part")
    formats = (Format(always, parse_videos, (".json",)),)
    reads_tables = False

    def __init__(self, usual: tuple[str, ...] = ()) -> None:
        self._usual = usual

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        subsets = data.extra["subset"]
        part = choose_subset(subsets, options.part, self._usual, data.origin)
        return _repaired(data.select(row for row, own in enumerate(subsets) if part in (None, own)))


def _repaired(videos: Dataset) -> Dataset:
    """Keep the events that have a sentence and a length, cut to fit their video, and warn of the changes."""
    faults: defaultdict[str, list[str]] = defaultdict(list)  # the video of each occurrence
    repaired = []
    for name, duration, events in zip(videos["name"], videos["duration"], videos["events"], strict=True):
        kept = []
        for event in events:
            usable, fault = _repaired_event(event, duration)
            kept += [usable] if usable else []
            if fault:
                faults[fault].append(name)
        if not kept:
            faults["videos without events"].append(name)
        repaired.append(kept)
    total, cause = sum(map(len, videos["events"])), "an event has no sentence, or no time within its video"
    remedy = "Give each a sentence, and its times in seconds."
    check_loss(total - sum(map(len, repaired)), total, cause, remedy, videos.origin)
    for fault, names in faults.items():
        places = name_lines(list(dict.fromkeys(names)), "video", most=3)
        logger.warning("%s: %s: %s (%s).", videos.origin, fault, f"{len(names):,}", places)
    return videos.with_columns(events=repaired)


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
