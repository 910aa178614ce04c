"""fairseq 0.12.2 as a benchmark peer on Multi30k de-en, run in its own environment on two threads."""

from .environment import ALLOCATOR, THREADS
from .measure import (
    DecodingSpeed,
    TimeToBleu,
    TrainedModel,
    TrainingSpeed,
    decoding_speed,
    time_to_bleu,
    trained_transformer,
    training_speed,
)

__all__ = [
    "ALLOCATOR",
    "THREADS",
    "DecodingSpeed",
    "TimeToBleu",
    "TrainedModel",
    "TrainingSpeed",
    "decoding_speed",
    "time_to_bleu",
    "trained_transformer",
    "training_speed",
]
