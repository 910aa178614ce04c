"""`predict`, `evaluate`, `score` and `generate` for models of binary frames.

As text, a frame is the numbers, from 0, of its channels that are on, with spaces between them.
"""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.data.formats.frames import FrameSource, parse_frames
from seqsmith.data.windows import Corpus, frame_inputs
from seqsmith.generation.stepper import on_host
from seqsmith.generation.steppers import average
from seqsmith.metrics.base import format_signature, perplexity
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.lm.generating import Generation
from seqsmith.tasks.lm.scoring import LanguageNetwork, corpus_log_probs
from seqsmith.tasks.options import pop_count, split_options

_USUAL_FRAMES = 64
_DRAWING = ("temperature", "seed", "max_length")


class FramePredictor:
    """Several models are mixed frame by frame."""

    input_kind: ClassVar[InputKind] = "frames"

    def __init__(self, networks: Sequence[LanguageNetwork], weights: Sequence[float], channels: int) -> None:
        self._networks, self._weights, self._channels = networks, weights, channels

    @classmethod
    def of_tasks(cls, tasks: Sequence[Any], weights: Sequence[float]) -> Self:
        channels = {getattr(task.settings, "channels", 0) for task in tasks}
        if len(channels) > 1:
            raise InputError("a model of frames can be combined only with others of frames of the same size.")
        return cls([task.network for task in tasks], weights, channels.pop() or 1)

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        """The next frame of each sequence, or `max_length` frames: the likeliest, or drawn if asked."""
        pop_count(options, "batch_size")
        reading, drawing = split_options(options, ("part",), _DRAWING)
        settings = Generation.parse({"max_length": 1, "temperature": float("seed" in drawing)} | drawing)
        random = np.random.default_rng(settings.seed)
        records = []
        for frames in FrameSource(inputs).read("test", reading.get("part"), self._channels).sequences:
            drawn = list(self._draw(frames, settings, random))
            formatted = " | ".join(map(_as_text, drawn))
            records.append(
                {"output": [np.flatnonzero(frame).tolist() for frame in drawn], "formatted": formatted}
            )
        return records

    def generate(self, prompt: str, **options: Any) -> Iterator[str]:
        """A frame on each line. The prompt's frames are separated by `|` or line breaks."""
        settings = Generation.parse(split_options(options, _DRAWING)[0])
        start = parse_frames(prompt, self._channels) if prompt else np.zeros((0, self._channels), np.bool_)
        drawn = self._draw(start, settings, np.random.default_rng(settings.seed))
        return (f"{_as_text(frame)}\n" for frames in (start, drawn) for frame in frames)

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        by_sequence = self._log_probs(data, options)
        log_probs = np.concatenate(by_sequence)
        nll = -float(log_probs.mean(dtype=np.float64))
        signature = format_signature(None, unit="frame", channels=str(self._channels), first="counted")
        scores = {"nll": nll, "perplexity": perplexity(nll)}
        counts = {"unit": "frame", "tokens": len(log_probs), "examples": len(by_sequence)}
        return scores | counts | {"signatures": dict.fromkeys(scores, signature)}

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        return [
            {
                "log_probability": float(values.sum(dtype=np.float64)),
                "token_log_probabilities": values.tolist(),
            }
            for values in self._log_probs(data, options)
        ]

    def _log_probs(self, data: Any, options: dict[str, Any]) -> list[NDArray[np.float32]]:
        batch_size = pop_count(options, "batch_size")
        (reading,) = split_options(options, ("part",))
        corpus = Corpus.of_frames(
            FrameSource(data).read("test", reading.get("part"), self._channels).sequences
        )
        mixed = average(
            [corpus_log_probs(network, corpus, batch_size) for network in self._networks], self._weights
        )
        return np.split(mixed, np.cumsum(corpus.lengths)[:-1])

    def _draw(
        self, start: NDArray[np.bool_], settings: Generation, random: np.random.Generator
    ) -> Iterator[NDArray[np.bool_]]:
        steppers = [network.stepper(frame_inputs(start)[None]) for network in self._networks]
        frame = np.zeros(self._channels, np.bool_)
        for position in range(settings.max_length or _USUAL_FRAMES):
            fed = np.append(frame, False)[None, None]
            log_odds = np.stack([on_host(stepper.step(fed, position))[0, 0] for stepper in steppers])
            if settings.temperature:
                member = random.choice(len(steppers), p=self._weights)
                frame = log_odds[member] > settings.temperature * random.logistic(size=self._channels)
            else:
                frame = np.dot(self._weights, np.tanh(log_odds / 2)) > 0  # a mean probability above a half
            yield frame


def _as_text(frame: NDArray[np.bool_]) -> str:
    return " ".join(map(str, np.flatnonzero(frame)))
