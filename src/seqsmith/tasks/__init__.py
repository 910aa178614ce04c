"""The tasks. Each is a folder that owns its reading, training, predicting, measuring and views."""

from seqsmith.core.registry import Registry
from seqsmith.tasks.base import Task

# Each is imported on first use, and none imports PyTorch until a network is trained or loaded.
TASKS = Registry[Task](
    "task",
    {
        "seq2seq": "seqsmith.tasks.seq2seq.task:SEQ2SEQ",
        "lm": "seqsmith.tasks.lm.task:LM",
        "tag": "seqsmith.tasks.tagging.task:TAG",
        "segment": "seqsmith.tasks.tagging.task:SEGMENT",
        "classify": "seqsmith.tasks.classify.task:CLASSIFY",
        "qa": "seqsmith.tasks.qa.task:QA",
        "caption": "seqsmith.tasks.captioning.task:CAPTION",
        "dense-caption": "seqsmith.tasks.captioning.dense.task:DENSE_CAPTION",
    },
)
