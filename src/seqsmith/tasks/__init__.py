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

# For model cards: what each task's models are, and the nearest task of the Hugging Face Hub.
PURPOSES = {
    "seq2seq": ("a model that writes one text from another, as in translation", "translation"),
    "lm": ("a language model", "text-generation"),
    "tag": ("a tagger, which labels the words or spans of a text", "token-classification"),
    "segment": ("a segmenter, which finds the words of a text", "token-classification"),
    "classify": ("a classifier of texts", "text-classification"),
    "qa": ("a model that answers questions about a short story", "question-answering"),
    "caption": ("a model that describes pictures", "image-to-text"),
    "dense-caption": ("a model that finds and describes the events of a video", "video-text-to-text"),
}
