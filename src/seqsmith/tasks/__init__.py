"""Tasks: how examples are read, what the loss is, and how results are produced and scored."""

from seqsmith.core.errors import InputError
from seqsmith.core.registry import Registry
from seqsmith.tasks.base import BaseTask, Task
from seqsmith.tasks.classify.task import Classify
from seqsmith.tasks.qa.task import Answering
from seqsmith.tasks.seq2seq.task import Seq2Seq
from seqsmith.tasks.statistical import StatisticalTask
from seqsmith.tasks.tagging.segment import Segment
from seqsmith.tasks.tagging.task import Tag

TASKS = Registry[type[Task]](
    "task", {"seq2seq": Seq2Seq, "tag": Tag, "segment": Segment, "classify": Classify, "qa": Answering}
)

# By task and architecture.
STATISTICAL: dict[tuple[str, str], type[StatisticalTask]] = {}


def task_class(name: str, arch: object) -> type[BaseTask]:
    """The class that serves a task with this architecture."""
    neural = TASKS[name]
    for (served, known), statistical in STATISTICAL.items():
        if known == arch and served == name:
            return statistical
        if known == arch:
            raise InputError(f"the architecture {arch} serves only the task {served}. Choose another --arch.")
    return neural
