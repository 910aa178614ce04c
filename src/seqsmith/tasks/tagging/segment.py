"""The `segment` task: a character is tagged as the beginning, inside or end of a word, or as a whole one."""

from typing import Any

from seqsmith.core.settings import SettingsTree
from seqsmith.data.tagged import Tagged
from seqsmith.tasks.tagging.segment_predictor import SegmentPredictor
from seqsmith.tasks.tagging.tagset import learn_tags
from seqsmith.tasks.tagging.task import Tag


class Segment(Tag):
    Predictor = SegmentPredictor

    @classmethod
    def learn_labels(cls, train: Tagged, known: dict[str, Any] | None) -> tuple[dict[str, Any], SettingsTree]:
        model = {"features": ["word", "shape", "pair_before", "pair_after"], "characters": False}
        return learn_tags(train, known, "bioes"), {"model": model}
