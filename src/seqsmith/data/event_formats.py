"""The JSON of ActivityNet Captions, of YouCook2 and of predictions, parsed as it is written."""

import json
import math
import re
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.event_types import Event, Videos
from seqsmith.data.json_document import parse_document
from seqsmith.data.text import DataFile, clean

_TIMES_KEY = re.compile(r'"(timestamps?|segment)"\s*:\s*\[')
_LAYOUT = '{"NAME": {"duration": 9.5, "timestamps": [[0, 4.2]], "sentences": ["A dog runs."]}}'


def looks_like_events(text: str) -> bool:
    return bool(re.match(r"\s*\{", text) and _TIMES_KEY.search(text))


def parse_videos(file: DataFile) -> tuple[Videos, list[str | None]]:
    """All videos, and the subset of each."""
    entries = _entries(parse_document(file), file.name)
    durations, events, subsets = [], [], []
    for name, entry in entries.items():
        place = f"{file.name}, video '{name}'"
        events.append(_events(entry, place))
        fields = entry if isinstance(entry, dict) else {}
        durations.append(_duration(fields.get("duration"), place))
        subsets.append(str(fields["subset"]) if fields.get("subset") else None)
    names = [clean(name) for name in entries]
    return Videos(names, durations, events, list(range(1, len(names) + 1)), file.name), subsets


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
