"""Language models in use: of text, alone or interpolated, and of binary frames."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.symbols import END, START
from seqsmith.core.threads import Runner
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.frames import format_frames, parse_frames, require_channels
from seqsmith.data.windows import Corpus, frame_inputs
from seqsmith.generation import SearchSettings, Stepper
from seqsmith.generation.options import Decoding
from seqsmith.generation.outputs import as_records
from seqsmith.generation.stepper import on_host
from seqsmith.generation.steppers import Average, average
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.lm.generating import Generation, TextModel, continue_prompts, generate_text
from seqsmith.tasks.lm.scoring import LanguageNetwork, corpus_log_probs
from seqsmith.tasks.lm.settings import FrameModellingSettings, TextModellingSettings
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.text.tokenizer import Tokenizer, same_tokens

_USUAL_FRAMES = 64


class Mixture:
    """The `TextModel` that interpolates its members' probabilities token by token."""

    def __init__(self, members: Sequence[tuple[TextModel, float]]) -> None:
        self._models, self._weights = [model for model, _ in members], [weight for _, weight in members]
        self.tokenizer, self.stream = self._models[0].tokenizer, any(model.stream for model in self._models)

    def token_log_probs(self, lines: Sequences, joined: bool, batch_size: int | None) -> NDArray[np.float32]:
        each = [model.token_log_probs(lines, joined and model.stream, batch_size) for model in self._models]
        return average(each, self._weights)

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper:
        steppers = [model.stepper(prompts) for model in self._models]
        return steppers[0] if len(steppers) == 1 else Average(steppers, self._weights)


class TextPredictor(Predictor):
    """A subclass is the `TextModel` of one network or n-gram model. `model` is that of all the members."""

    predict_options = (
        *("beam", "length_penalty", "min_length", "max_length", "no_repeat_ngram"),
        *("sample", "temperature", "top_k", "top_p", "seed"),
    )
    score_options = ("stream",)
    generate_options = tuple(Generation.model_fields)

    tokenizer: Tokenizer
    stream = False

    @abstractmethod
    def token_log_probs(
        self, lines: Sequences, joined: bool, batch_size: int | None
    ) -> NDArray[np.float32]: ...

    @abstractmethod
    def stepper(self, prompts: NDArray[np.int64]) -> Stepper: ...

    @property
    def first_input(self) -> int:
        """The symbol before a line. In a stream, that is the end of the line before."""
        return END if self.stream else START

    @property
    def model(self) -> TextModel:
        return Mixture(self.members)

    def files(self) -> dict[str, bytes]:
        return self.tokenizer.files("text")

    def with_members(self, predictors: Sequence[Any], weights: Sequence[float]) -> Self:
        if not all(same_tokens(self.tokenizer, other.tokenizer) for other in predictors):
            raise InputError(
                "language models can be combined only if they have the same tokens. "
                "Train the others with --set text.like=FIRST_MODEL."
            )
        return super().with_members(predictors, weights)

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        found = continue_prompts(self.model, data, Decoding.parse(SearchSettings(), options))
        return as_records(data["text"], found, "nbest" in options)

    def generate(self, prompt: str, options: Options) -> Iterator[str]:
        return generate_text(self.model, prompt, Generation.parse(options))

    def score(self, data: Dataset, options: Options) -> list[Record]:
        encoded, log_probs, _ = self.score_tokens(data, options)
        by_line = np.split(log_probs, np.cumsum(encoded.lengths))
        return [
            {
                "text": text,
                "log_probability": float(values.sum(dtype=np.float64)),
                "tokens": self.tokenizer.spell(encoded[row]),
                "token_log_probabilities": values.tolist(),
            }
            for row, (text, values) in enumerate(zip(data["text"], by_line, strict=False))
        ]

    def score_tokens(self, data: Dataset, options: Options) -> tuple[Sequences, NDArray[np.float32], bool]:
        """The ids of the lines, the log-probability of each id, and whether they were read as one stream."""
        model = self.model
        joined = bool(options.get("stream", model.stream))
        if joined and not model.stream:
            raise InputError(
                "this model was trained on single lines, so it cannot read a stream. Leave stream out."
            )
        encoded, _ = self.tokenizer.encode(data["text"])
        if not data:
            return encoded, np.zeros(0, np.float32), joined
        return encoded, model.token_log_probs(encoded, joined, options.get("batch_size")), joined


class NeuralTextPredictor(TextPredictor):
    can_compile = True
    settings: TextModellingSettings

    def __init__(
        self, settings: TextModellingSettings, tokenizer: Tokenizer, network: LanguageNetwork | None
    ) -> None:
        self.settings, self.tokenizer, self.network = settings, tokenizer, network
        self.stream = settings.mode == "stream"

    def token_log_probs(self, lines: Sequences, joined: bool, batch_size: int | None) -> NDArray[np.float32]:
        return corpus_log_probs(self.runner, Corpus.of_text(lines, self.first_input, joined), batch_size)

    def stepper(self, prompts: NDArray[np.int64]) -> Stepper:
        return self.runner.stepper(np.pad(prompts, ((0, 0), (1, 0)), constant_values=self.first_input))

    def compile(self, arrays: Arrays, threads: int | None = None) -> Runner:
        from seqsmith.runtime.cpu.language_model import CompiledLanguageModel, LanguageShape

        model, symbols = self.settings.model, len(self.tokenizer)
        shape = LanguageShape(self.settings.decoder, model.window, symbols, model.tiers, model.tie_output)
        return CompiledLanguageModel(shape, arrays, threads)


class FramePredictor(Predictor):
    """A model of binary frames. An ensemble mixes its members frame by frame."""

    predict_options = generate_options = ("temperature", "seed", "max_length")
    settings: FrameModellingSettings

    def __init__(self, settings: FrameModellingSettings, network: LanguageNetwork) -> None:
        self.settings, self.network, self.channels = settings, network, settings.channels or 1

    @property
    def kept_text(self) -> list[str]:
        return []

    def files(self) -> dict[str, bytes]:
        return {}

    def with_members(self, predictors: Sequence[Any], weights: Sequence[float]) -> Self:
        if any(other.channels != self.channels for other in predictors):
            raise InputError("a model of frames can be combined only with others of frames of the same size.")
        return super().with_members(predictors, weights)

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        """The next frame of each sequence, or `max_length` frames: the likeliest, or drawn if asked."""
        if "nbest" in options:
            raise InputError("a model of frames gives one continuation of each sequence. Leave nbest out.")
        drawing = {name: options[name] for name in options if name in self.predict_options}
        settings = Generation.parse({"max_length": 1, "temperature": float("seed" in drawing)} | drawing)
        random, records = np.random.default_rng(settings.seed), []
        for frames in require_channels(data, self.channels)["frames"]:
            drawn = list(self._draw(frames, settings, random))
            output = [np.flatnonzero(frame).tolist() for frame in drawn]
            records.append({"output": output, "formatted": format_frames(drawn)})
        return records

    def generate(self, prompt: str, options: Options) -> Iterator[str]:
        """A frame on each line. The prompt's frames are separated by `|` or line breaks."""
        settings = Generation.parse(options)
        start = parse_frames(prompt, self.channels) if prompt else np.zeros((0, self.channels), np.bool_)
        drawn = self._draw(start, settings, np.random.default_rng(settings.seed))
        return (f"{format_frames([frame])}\n" for frames in (start, drawn) for frame in frames)

    def score(self, data: Dataset, options: Options) -> list[Record]:
        corpus = Corpus.of_frames(require_channels(data, self.channels)["frames"])
        each = [
            corpus_log_probs(member.network, corpus, options.get("batch_size")) for member, _ in self.members
        ]
        mixed = average(each, [weight for _, weight in self.members])
        return [
            {
                "log_probability": float(values.sum(dtype=np.float64)),
                "token_log_probabilities": values.tolist(),
            }
            for values in np.split(mixed, np.cumsum(corpus.lengths)[:-1])
        ]

    def _draw(
        self, start: NDArray[np.bool_], settings: Generation, random: np.random.Generator
    ) -> Iterator[NDArray[np.bool_]]:
        steppers = [member.network.stepper(frame_inputs(start)[None]) for member, _ in self.members]
        weights, frame = [weight for _, weight in self.members], np.zeros(self.channels, np.bool_)
        for position in range(settings.max_length or _USUAL_FRAMES):
            fed = np.append(frame, False)[None, None]
            log_odds = np.stack([on_host(stepper.step(fed, position))[0, 0] for stepper in steppers])
            if settings.temperature:
                chosen = random.choice(len(steppers), p=weights)
                frame = log_odds[chosen] > settings.temperature * random.logistic(size=self.channels)
            else:
                frame = np.dot(weights, np.tanh(log_odds / 2)) > 0  # a mean probability above a half
            yield frame
