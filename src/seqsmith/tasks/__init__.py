"""Tasks: how examples are read, what the loss is, and how results are produced and scored."""

from seqsmith.core.registry import Registry
from seqsmith.tasks.base import Task
from seqsmith.tasks.seq2seq.task import Seq2Seq

TASKS = Registry[type[Task]]("task", {"seq2seq": Seq2Seq})
