"""The scorer of each task."""

from typing import Any

from seqsmith.comparison.labels import AnswerScorer, ClassScorer, SegmentScorer, TagScorer
from seqsmith.comparison.language import FrameScorer, TextScorer
from seqsmith.comparison.pairs import PairScorer
from seqsmith.comparison.scorer import Scorer
from seqsmith.comparison.vision import CaptionScorer, EventScorer
from seqsmith.core.errors import InputError
from seqsmith.core.settings import suggest
from seqsmith.data.formats.frames import holds_frames

SCORERS: dict[str, type[Scorer]] = {
    "seq2seq": PairScorer,
    "lm": TextScorer,
    "tag": TagScorer,
    "segment": SegmentScorer,
    "classify": ClassScorer,
    "qa": AnswerScorer,
    "caption": CaptionScorer,
    "dense-caption": EventScorer,
}


def scorer_class(task: str, test: Any) -> type[Scorer]:
    if task not in SCORERS:
        raise InputError(f"cannot compare on the task '{task}'. {suggest(str(task), list(SCORERS))}")
    return FrameScorer if task == "lm" and holds_frames(test) else SCORERS[task]
