"""Tasks: how examples are read, what the loss is, and how results are produced and scored."""

import pkgutil
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.registry import Registry
from seqsmith.core.settings import SettingsTree
from seqsmith.tasks.base import BaseTask, Task, UsableTask
from seqsmith.tasks.statistical import StatisticalTask

__all__ = ["STATISTICAL", "TASKS", "BaseTask", "StatisticalTask", "Task", "UsableTask", "task_class"]

# Each is imported on first use, so that an exported model can use the predictors without torch.
TASKS = Registry[type[Task]](
    "task",
    {
        "seq2seq": "seqsmith.tasks.seq2seq.task:Seq2Seq",
        "lm": "seqsmith.tasks.lm.task:TextModelling",
        "tag": "seqsmith.tasks.tagging.task:Tag",
        "segment": "seqsmith.tasks.tagging.segment:Segment",
        "classify": "seqsmith.tasks.classify.task:Classify",
        "qa": "seqsmith.tasks.qa.task:Answering",
        "caption": "seqsmith.tasks.captioning.task:Caption",
        "dense-caption": "seqsmith.tasks.captioning.dense.task:DenseCaption",
    },
)

# By task and architecture.
STATISTICAL = {
    ("lm", "ngram"): "seqsmith.tasks.lm.ngram:NgramModelling",
    ("seq2seq", "phrase"): "seqsmith.tasks.seq2seq.phrase.method:PhraseBased",
}


def task_class(name: str, settings: SettingsTree, data: Any = None) -> type[BaseTask]:
    """The class that serves a task with these settings, and with this training data."""
    neural, arch = TASKS[name], settings.get("arch")
    for (served, known), statistical in STATISTICAL.items():
        if known == arch and served == name:
            return pkgutil.resolve_name(statistical)
        if known == arch:
            raise InputError(f"the architecture {arch} serves only the task {served}. Choose another --arch.")
    return neural.variant(settings, data)
