"""Scores of timed sentences: the ActivityNet Captions protocol (Krishna et al. 2017) and SODA_c."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.metrics import coco
from seqsmith.metrics.base import format_signature
from seqsmith.metrics.captions import AUTO, CaptionReader
from seqsmith.metrics.coco import ORDERS, Sentence
from seqsmith.metrics.measures import Measure

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
PROPOSAL_METRICS = ("precision", "recall")
_PAIR_METRICS = (*(f"bleu_{order}" for order in ORDERS), "cider")
EVENT_METRICS = (*PROPOSAL_METRICS, *_PAIR_METRICS, "soda_c")

Events = Sequence[tuple[float, float, str]]
EventsByVideo = Mapping[str, Events]
_Matrix = NDArray[np.float64]  # [predicted, reference]

_UNMATCHABLE = Sentence([" "])  # no token is a space


@dataclass(eq=False)
class EventMeasure(Measure):
    """A mean over videos. All but SODA_c are also means over the thresholds."""

    by_tiou: dict[str, float] = field(default_factory=dict)


def event_measures(
    predicted: Sequence[Events],
    annotations: Sequence[Sequence[Events]],
    tokenizer: str = AUTO,
    skip_missing: bool = False,
) -> dict[str, EventMeasure]:
    """All scores of each video's events. `annotations[video]` has a list of events from each annotator.

    `skip_missing` only states, for the signatures, that videos without predictions were left out.
    """
    sentences = (event[2] for video in annotations for events in video for event in events)
    reader, averaged = CaptionReader(tokenizer, sentences), PROPOSAL_METRICS + _PAIR_METRICS
    table, soda = np.zeros((len(predicted), len(THRESHOLDS), len(averaged))), np.zeros(len(predicted))
    for row, (events, references) in enumerate(zip(predicted, annotations, strict=True)):
        if events:
            video = _Video(events, [own for own in references if own], reader)
            table[row], soda[row] = video.protocol_scores(), video.soda_c()

    def measure(values: NDArray[np.float64], most: float = 100.0, **fields: str) -> EventMeasure:
        shared = {"nrefs": str(len(annotations[0])), "missing": "skip" if skip_missing else "zero"}
        mean = Measure.mean(values, format_signature(None, **shared, **fields))
        return EventMeasure(mean.statistics, mean.total, mean.signature, most=most)

    tiou, measures = [str(threshold) for threshold in THRESHOLDS], {}
    for name, values in zip(averaged, table.transpose(2, 0, 1), strict=True):  # [videos, thresholds]
        fields = {} if name in PROPOSAL_METRICS else {**reader.fields, "protocol": "activitynet-2018"}
        most = math.inf if name == "cider" else 100.0
        measures[name] = measure(values.mean(1), most, tiou=",".join(tiou), **fields)
        measures[name].by_tiou = dict(zip(tiou, values.mean(0).tolist(), strict=True))
    return measures | {"soda_c": measure(soda, 100.0, **reader.fields, similarity="rouge_l")}


def event_report(measures: Mapping[str, EventMeasure], missing: int = 0) -> dict[str, Any]:
    """The scores by name, with precision and recall at each threshold, counts and signatures."""
    return {name: measure.value for name, measure in measures.items()} | {
        "by_tiou": {
            tiou: {name: measures[name].by_tiou[tiou] for name in PROPOSAL_METRICS}
            for tiou in map(str, THRESHOLDS)
        },
        "videos": len(measures["soda_c"]),
        "missing_videos": missing,
        "signatures": {name: measure.signature for name, measure in measures.items()},
    }


def event_scores(
    predicted: EventsByVideo,
    references: Sequence[EventsByVideo],
    *,
    skip_missing: bool = False,
    tokenizer: str = AUTO,
) -> dict[str, Any]:
    """Means over the videos of the references, which are one or more sets of annotations.

    A video that `predicted` lacks scores 0, or with `skip_missing` is left out. Both are warned of.
    """
    names, missing = _videos_to_score(predicted, references, skip_missing)
    annotations = [[videos.get(name, ()) for videos in references] for name in names]
    found = [predicted.get(name, ()) for name in names]
    return event_report(event_measures(found, annotations, tokenizer, skip_missing), missing)


def temporal_iou(predicted: Events, reference: Events) -> _Matrix:
    """Intersection over union of every pair. An empty, reversed or NaN event overlaps nothing."""
    first = np.array([event[:2] for event in predicted], float).reshape(-1, 1, 2)
    second = np.array([event[:2] for event in reference], float).reshape(1, -1, 2)
    later, earlier = np.maximum(first, second), np.minimum(first, second)
    intersection, span = earlier[..., 1] - later[..., 0], later[..., 1] - earlier[..., 0]
    # The official scorer's 1e-8 puts an overlap of exactly the threshold below it.
    return np.fmax(intersection, 0) / (np.fmax(span, 0) + 1e-8)


def best_ordered_matching(gains: _Matrix) -> float:
    """The greatest sum over one-to-one pairs that keep the order of both rows and columns."""
    best = np.zeros(len(gains) + 1)  # by how many rows are used
    for column in gains.T:
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + column))
    return float(best[-1])


class _Video:
    """One video's predictions, against each set of annotations that has it."""

    def __init__(self, predicted: Events, annotations: list[Events], reader: CaptionReader) -> None:
        predicted, annotations = sorted(predicted), [sorted(events) for events in annotations]
        sentence = cache(reader.sentence)
        self._outputs = [sentence(event[2]) for event in predicted]
        self._references = [[sentence(event[2]) for event in events] for events in annotations]
        self._overlaps = [temporal_iou(predicted, events) for events in annotations]

    def protocol_scores(self) -> NDArray[np.float64]:
        """`[threshold, proposal and pair metrics]`"""
        rows: dict[bytes, list[float]] = {}  # thresholds often give the same pairs
        table = []
        for threshold in THRESHOLDS:
            hits = [overlaps >= threshold for overlaps in self._overlaps]
            paired = np.hstack(hits)
            if (key := paired.tobytes()) not in rows:
                precision = max(100 * np.count_nonzero(one.any(1)) / one.shape[0] for one in hits)
                recall = max(100 * np.count_nonzero(one.any(0)) / one.shape[1] for one in hits)
                rows[key] = [precision, recall, *self._pair_scores(paired.tolist())]
            table.append(rows[key])
        return np.array(table)

    def _pair_scores(self, paired: list[list[bool]]) -> list[float]:
        references = [sentence for sentences in self._references for sentence in sentences]
        examples = []
        for output, hits in zip(self._outputs, paired, strict=True):
            matched = [reference for reference, hit in zip(references, hits, strict=True) if hit]
            examples += [(output, [reference]) for reference in matched or [_UNMATCHABLE]]
        return [*coco.bleu_scores(examples).values(), coco.cider(examples)]

    def soda_c(self) -> float:
        """The F-score of the best ordered matching by overlap times similarity (Fujita et al. 2020)."""
        best = 0.0
        for references, overlaps in zip(self._references, self._overlaps, strict=True):
            gains = overlaps.copy()
            for row, column in np.argwhere(overlaps).tolist():
                gains[row, column] *= coco.rouge_l(self._outputs[row], [references[column]])
            best = max(best, 200 * best_ordered_matching(gains) / sum(gains.shape))
        return best


def _videos_to_score(
    predicted: EventsByVideo, references: Sequence[EventsByVideo], skip_missing: bool
) -> tuple[list[str], int]:
    """The videos, and how many annotated ones have no predictions."""
    if not all(isinstance(videos, Mapping) for videos in (predicted, *references)):
        raise InputError("give the predicted events by video, and a list of such mappings as references.")
    listed = dict.fromkeys(name for videos in references for name in videos)
    annotated = dict.fromkeys(name for name in listed if any(videos.get(name) for videos in references))
    if not annotated:
        raise InputError("the references have no events to score against.")
    missing = [name for name in annotated if name not in predicted]
    if len(missing) == len(annotated):
        given = f"such as '{next(iter(predicted))}'" if predicted else "there are none"
        raise InputError(
            f"no video of the predictions ({given}) is among the references (such as '{missing[0]}'). "
            "Give the references of the same videos, under the same names."
        )
    outcome = "are left out" if skip_missing else "score 0 (--skip-missing leaves them out)"
    for names, fact in (
        (missing, f"of the {len(annotated):,} annotated videos have no predictions and {outcome}"),
        ([name for name in predicted if name not in listed], "predicted videos have no references"),
        ([name for name in listed if name not in annotated], "videos have no reference events to score"),
    ):
        if names:
            logger.warning("%s %s: %s.", f"{len(names):,}", fact, name_lines(names, "video", most=3))
    return [name for name in annotated if name in predicted or not skip_missing], len(missing)
