"""Inputs that are not plain text, typed as one text: on the command line, or in the server's page."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.data.stories import split_sentences


def story_and_question(text: str) -> tuple[list[str], str]:
    """The last sentence is the question."""
    sentences = split_sentences(text)
    if not sentences:
        raise InputError("there is no question. Write a story, and end it with the question.")
    return sentences[:-1], sentences[-1]


def parse_frames(text: str, channels: int) -> NDArray[np.bool_]:
    """`[frames, channels]` from the channels that are on in each frame: `3 7 | 3 8`."""
    texts = text.strip("\n").replace("\n", "|").split("|")
    frames = np.zeros((len(texts), channels), np.bool_)
    for frame, own in zip(frames, texts, strict=True):
        for word in own.split():
            if not (word.isdecimal() and len(word) < 10 and int(word) < channels):
                remedy = f"Write frames as channels from 0 to {channels - 1}, as in '0 1 | 1'."
                raise InputError(f"{word[:20]!r} is not a channel. {remedy}")
            frame[int(word)] = True
    return frames
