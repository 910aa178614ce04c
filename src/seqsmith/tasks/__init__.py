"""Tasks: how examples are read, what the loss is, and how results are produced and scored."""

from seqsmith.core.registry import Registry
from seqsmith.tasks.base import Task
from seqsmith.tasks.classify.task import Classify
from seqsmith.tasks.qa.task import Answering
from seqsmith.tasks.seq2seq.task import Seq2Seq
from seqsmith.tasks.tagging.segment import Segment
from seqsmith.tasks.tagging.task import Tag

TASKS = Registry[type[Task]](
    "task", {"seq2seq": Seq2Seq, "tag": Tag, "segment": Segment, "classify": Classify, "qa": Answering}
)
