"""Scoring captions in JSON files: COCO results, and the timed sentences of videos."""

from collections.abc import Collection, Sequence
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import suggest
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.coco import join_results, looks_like_coco
from seqsmith.data.formats.events import Event, events_by_name, looks_like_events, parse_videos
from seqsmith.data.io import DataFile
from seqsmith.data.output_files import is_table
from seqsmith.metrics import report
from seqsmith.metrics.captions import AUTO, CAPTION_METRICS
from seqsmith.metrics.events import EVENT_METRICS, PROPOSAL_METRICS, event_scores

_EVENT_OPTIONS = ["skip_missing", "tokenizer"]
_ONLY_FOR_CAPTIONS = {*CAPTION_METRICS, "soda_c"} - {"rouge_l"}


def score_caption_files(
    name: str, sources: Sequence[object], options: dict[str, Any]
) -> dict[str, Any] | None:
    """The score of the first file against the others, or None if they are to be scored line by line."""
    files = [source for source in sources if isinstance(source, DataFile) and not is_table(source)]
    named_json = [file for file in files if file.suffix == ".json"]
    if len(files) == len(sources) > 1 and (name in _ONLY_FOR_CAPTIONS or _is_document(files[1])):
        if any(looks_like_coco(file.text) for file in files[:2]):
            return _score_pictures(name, files, options)
        if looks_like_events(files[1].text) or name == "soda_c":
            return _score_videos(name, files, options)
    if name == "soda_c":
        raise InputError("soda_c needs JSON files of timed sentences: the predictions, then the references.")
    if named_json and name in _ONLY_FOR_CAPTIONS:
        cause = (
            "JSON is scored only against COCO, ActivityNet or YouCook2 annotations. "
            "Give the results first and the annotations second, or text files with a caption a line."
        )
        raise InputError(cause, named_json[-1].name)
    return None


def _is_document(file: DataFile) -> bool:
    """False for lines that each hold JSON, which a model may write and other scores take as text."""
    return file.suffix == ".json" and "\n{" not in file.text.strip()


def _score_pictures(name: str, files: list[DataFile], options: dict[str, Any]) -> dict[str, Any]:
    if name in EVENT_METRICS and name not in CAPTION_METRICS:
        raise InputError(f"pictures have no {name}. {suggest(name, list(CAPTION_METRICS))}", files[1].name)
    outputs, references, missing = join_results(files[0], files[1:])
    defaults = {"tokenizer": AUTO} if name in CAPTION_METRICS else {}
    scores = report([name], outputs, references, **defaults | options)
    if missing:  # a system that leaves out hard pictures gains by it
        scores["signatures"][name] += f"|pictures:{len(outputs)}/{len(outputs) + missing}"
    return scores | {"examples": len(outputs), "missing_pictures": missing}


def _score_videos(name: str, files: list[DataFile], options: dict[str, Any]) -> dict[str, Any]:
    if name not in EVENT_METRICS:
        raise InputError(
            f"timed sentences have no {name}. {suggest(name, list(EVENT_METRICS))}", files[1].name
        )
    for option in options:
        if option not in _EVENT_OPTIONS:
            raise InputError(f"'{option}' is not an option for videos. {suggest(option, _EVENT_OPTIONS)}")
    predicted = parse_videos(files[0])
    _check_events(predicted, name)
    references = [_references(file, set(predicted["name"]), name) for file in files[1:]]
    scores = event_scores(events_by_name(predicted), references, **options)
    details = ["by_tiou"] if name in PROPOSAL_METRICS else []
    return {key: scores[key] for key in (name, *details, "missing_videos")} | {
        "signatures": {name: scores["signatures"][name]},
        "examples": scores["videos"],
    }


def _references(file: DataFile, predicted: Collection[str], metric: str) -> dict[str, list[Event]]:
    """The subsets that hold predicted videos, under the names that the predictions use."""
    videos = parse_videos(file)
    names, subsets = videos["name"], videos.extra["subset"]
    # Copies of YouCook2 differ in whether names have ActivityNet's prefix.
    spellings = (names, [f"v_{name}" for name in names], [name.removeprefix("v_") for name in names])
    names = max(spellings, key=lambda spelled: sum(name in predicted for name in spelled))
    wanted = {subset for name, subset in zip(names, subsets, strict=True) if name in predicted} or {*subsets}
    if unused := {*subsets} - wanted:
        left_out = ", ".join(sorted(subset or "(unnamed)" for subset in unused))
        logger.warning("%s: subsets without any predicted video are left out: %s.", file.name, left_out)
    chosen = [index for index, subset in enumerate(subsets) if subset in wanted]
    _check_events(videos.select(chosen), metric)
    return {names[index]: videos["events"][index] for index in chosen}


def _check_events(videos: Dataset, metric: str) -> None:
    """Events are scored as written: repairing or dropping bad ones would flatter a system."""
    events = [event for own in videos["events"] for event in own]
    blank = 0 if metric in PROPOSAL_METRICS else sum(not event.sentence for event in events)
    if events and blank == len(events):
        cause = f'no event has a "sentence", so there is no {metric}. Use precision or recall.'
        raise InputError(cause, videos.origin)
    timeless = sum(event.end <= event.start for event in events)
    for count, fault in ((blank, "without a sentence"), (timeless, "that do not end after they start")):
        if count:
            logger.warning("%s: events %s, which match nothing: %s.", videos.origin, fault, f"{count:,}")
