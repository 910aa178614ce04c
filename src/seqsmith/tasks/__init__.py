"""Tasks: how examples are read, what the loss is, and how results are produced and scored."""

from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.registry import Registry
from seqsmith.core.settings import SettingsTree
from seqsmith.tasks.base import BaseTask, Task
from seqsmith.tasks.caption.task import Caption
from seqsmith.tasks.classify.task import Classify
from seqsmith.tasks.dense_caption.task import DenseCaption
from seqsmith.tasks.lm.ngram import NgramModelling
from seqsmith.tasks.lm.task import TextModelling
from seqsmith.tasks.phrase.task import PhraseBased
from seqsmith.tasks.qa.task import Answering
from seqsmith.tasks.seq2seq.task import Seq2Seq
from seqsmith.tasks.statistical import StatisticalTask
from seqsmith.tasks.tagging.segment import Segment
from seqsmith.tasks.tagging.task import Tag

TASKS = Registry[type[Task]](
    "task",
    {
        "seq2seq": Seq2Seq,
        "lm": TextModelling,
        "tag": Tag,
        "segment": Segment,
        "classify": Classify,
        "qa": Answering,
        "caption": Caption,
        "dense-caption": DenseCaption,
    },
)

# By task and architecture.
STATISTICAL: dict[tuple[str, str], type[StatisticalTask]] = {
    ("lm", "ngram"): NgramModelling,
    ("seq2seq", "phrase"): PhraseBased,
}


def task_class(name: str, settings: SettingsTree, data: Any = None) -> type[BaseTask]:
    """The class that serves a task with these settings, and with this training data."""
    neural, arch = TASKS[name], settings.get("arch")
    for (served, known), statistical in STATISTICAL.items():
        if known == arch and served == name:
            return statistical
        if known == arch:
            raise InputError(f"the architecture {arch} serves only the task {served}. Choose another --arch.")
    return neural.variant(settings, data)
