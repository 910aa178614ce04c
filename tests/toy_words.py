"""Toy data and tiny models for the tasks that label words and texts."""

import random

import seqsmith
from seqsmith.data.spans import Span, tags_of

SMALL = {
    "model.width": 32,
    "encoder.layers": 1,
    "training.validate_every": 999,
    "training.learning_rate": 0.02,
}


def train(task, data, valid=None, steps=40, settings=(), **options):
    return seqsmith.train(task, data, valid, steps=steps, settings=SMALL | dict(settings), **options)


def sentences(count, seed=0, scheme="bio"):
    """Names are known only by their capitals, and people and places by the word before them."""
    draw, found = random.Random(seed), []
    for _ in range(count):
        names = ["".join(draw.choices("aeiklmno", k=4)).title() for _ in range(3)]
        person = names[: draw.randint(1, 2)]
        words = ["ask", *person, "in", names[2], "."]
        spans = [Span("PER", 1, 1 + len(person)), Span("LOC", len(words) - 2, len(words) - 1)]
        found.append((words, tags_of(spans, len(words), scheme)))
    return found


def reviews(count, seed=0):
    draw, moods = random.Random(seed), {"good": ["fine", "great"], "bad": ["awful", "poor"], "odd": ["weird"]}
    labels = sorted(draw.choices(list(moods), k=count))
    return [
        (f"the {draw.randrange(99)} film is {draw.choice(moods[label])}, I think", label) for label in labels
    ]


def segmented(count, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.choices(["中国", "人", "大学生", "学", "喜欢", "。"], k=6)) for _ in range(count)]


def succeed(command, *words, **named):
    """The standard output of a command line that must not fail."""
    status, output, errors = command(*words, **named)
    assert status == 0, errors
    return output
