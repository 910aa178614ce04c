"""The `lm` task, as two variants: on text, and on sequences of binary frames."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.core.symbols import UNKNOWN
from seqsmith.data.checks import STOCK_PHRASE, Check, repeats, wrong_script
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.frames import FRAMES, holds_frames, parse_frames, require_channels, split_frames
from seqsmith.data.formats.lines import PROMPTS, TEXT, require_text
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import origin_of
from seqsmith.data.seen import InputKey
from seqsmith.metrics.base import format_signature, perplexity
from seqsmith.metrics.measures import Measure
from seqsmith.pages.views import Findings
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.base import NEURAL, Baseline, Listing, Measures, Task
from seqsmith.tasks.lm.predictor import FramePredictor, NeuralTextPredictor, TextPredictor
from seqsmith.tasks.lm.scoring import LanguageNetwork
from seqsmith.tasks.lm.settings import FrameModellingSettings, SequenceSettings, TextModellingSettings
from seqsmith.tasks.lm.text import count_characters, count_words, spelling_costs, split_text
from seqsmith.tasks.predictor import Options, Predictor
from seqsmith.text.normal_form import noting_form
from seqsmith.text.scripts import lacks_word_spaces
from seqsmith.text.tokenizer import Tokenizer, sample

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls

_NGRAM = {"ngram": "seqsmith.tasks.lm.ngram:NgramMethod"}
_BY_TEXT: tuple[str, ...] = ("bits_per_character", "word_perplexity")  # whatever the tokens
_BASELINE_LINES = 100_000
_STREAM_RUNS = 100
_SPELLED = "spelled_bits_per_character"


class LanguageModelling(Task):
    """What the two variants share. Models are measured by their probabilities, not by their outputs."""

    name = "lm"

    def __str__(self) -> str:
        return f"{self.name} on {self.input_kind}"

    def variant(self, settings: SettingsTree, data: Any = None) -> Task:
        return FRAME_LM if "channels" in settings or holds_frames(data) else LM

    def output_options(self, predictor: Predictor) -> tuple[str, ...]:
        return predictor.score_options

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        raise InputError(
            "language models are compared by their probabilities, not by outputs. Give models with --model. "
            "`seqsmith train lm --arch ngram` imports an ARPA file.",
            origin_of(given),
        )

    def show(self, data: Dataset, row: int, output: Any) -> str:
        return ""


class TextModelling(LanguageModelling):
    unit, schema, input_schema = "lines", TEXT, PROMPTS
    methods = _NGRAM | {NEURAL: "seqsmith.tasks.lm.neural:TextMethod"}

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        kept, held = split_text(train, valid, TextModellingSettings.parse(request))
        return noting_form(kept, "text"), held

    def checks(self, thorough: bool) -> list[Check]:
        repeated = partial(repeats, inputs=self.input_keys, shortest=STOCK_PHRASE)
        return [repeated, partial(wrong_script, column=TEXT.columns[0])]

    def digest(self, data: Dataset) -> str:
        return data.digest(in_blocks=True)

    def load_without_network(self, folder: ModelFolder) -> NeuralTextPredictor:
        settings = TextModellingSettings.parse(folder.settings())
        return NeuralTextPredictor(settings, Tokenizer.from_files("text", folder.read, settings.text), None)

    def load_exported(self, folder: ModelFolder, threads: int) -> TextPredictor:
        predictor = self.load_without_network(folder)
        predictor.network = _exported_network(folder, threads, predictor.settings)
        return predictor

    def outputs(self, predictor: TextPredictor, data: Dataset, options: Options) -> list[Any]:
        """For each line: its nats and its number of tokens; the nats to spell its unknown tokens and
        their number; and whether it was read in a stream.
        """
        encoded, log_probs, joined = predictor.score_tokens(data, options)
        starts = np.cumsum(encoded.lengths) - encoded.lengths
        nats = -np.add.reduceat(log_probs, starts, dtype=np.float64)
        unknown = np.add.reduceat(encoded.ids == UNKNOWN, starts, dtype=np.int64)
        spelling = spelling_costs(predictor.tokenizer, data["text"], encoded, np.flatnonzero(unknown))
        columns = (column.tolist() for column in (nats, encoded.lengths, spelling, unknown))
        return [[*line, joined] for line in zip(*columns, strict=True)]

    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        texts = require_text(data)["text"]
        characters, words = count_characters(texts), count_words(texts)
        nats, tokens, spelling, *_ = np.array(outputs, np.float64).T

        def signature(unit: str, unknown: str = "token") -> str:
            return format_signature(None, unit=unit, ends="counted", unknown=unknown)

        measures: Measures = {
            _SPELLED: _per_unit(nats + spelling, characters, _bits, signature("character", "spelled")),
            "bits_per_character": _per_unit(nats, characters, _bits, signature("character")),
            "word_perplexity": _per_unit(nats, words, perplexity, signature("word")),
            "perplexity": _per_unit(nats, tokens, perplexity, signature("token")),
            "nll": _per_unit(nats, tokens, float, signature("token")),
        }
        if lacks_word_spaces(texts):
            del measures["word_perplexity"]
        return measures

    def report(
        self, predictor: TextPredictor, data: Dataset, outputs: list[Any], measures: Measures
    ) -> dict[str, Any]:
        """The signatures also describe the model's tokens, since no other model is there to be matched."""
        _, tokens, _, unknown, joined = np.sum(outputs, 0).tolist()
        kind, unknown_rate = predictor.tokenizer.settings.tokens, 100 * (unknown / tokens)
        units = {
            "perplexity": kind,
            "word_perplexity": "word",
            "bits_per_character": "character",
            "nll": kind,
        }
        if kind == "word" or "word_perplexity" not in measures:
            del units["word_perplexity"]
        how = {
            "ends": "counted",
            "vocabulary": str(len(predictor.tokenizer.pieces)),
            "unknown": f"{unknown_rate:.2f}%",
            "mode": "stream" if joined else "sentence",
        }
        return {name: measures[name].value for name in units} | {
            "unit": kind,
            "unknown_rate": unknown_rate,
            "tokens": int(tokens),
            "signatures": {name: format_signature(None, unit=unit, **how) for name, unit in units.items()},
            "examples": len(data),
        }

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        counts = Counter(
            character for text in sample(train["text"], _BASELINE_LINES) for character in f"{text}\n"
        )
        total = counts.total() + len(counts) + 1  # one more of each, and one for any other
        nats = [sum(math.log(total / (counts[one] + 1)) for one in f"{text}\n") for text in data["text"]]
        measures = self.measure(data, [[own, 1, 0] for own in nats], {})
        by_text: Measures = {name: measures[name] for name in _BY_TEXT if name in measures}
        return "knows only how often each character occurs", by_text

    def read_test(
        self, data: Any, options: ReadOptions, predictor: Predictor | None, train: Dataset | None
    ) -> Dataset:
        return require_text(self.read(data, options))

    def kept_together(self, data: Dataset, request: SettingsTree) -> list[Iterable[Hashable]]:
        """A stream is cut into runs. Lines that it repeats are then left out of the ranking, as seen."""
        if request.get("mode") == "stream":
            return [(row * _STREAM_RUNS // len(data) for row in range(len(data)))]
        return super().kept_together(data, request)

    def listing(self, data: Dataset) -> Listing:
        texts = list(data["text"])
        lengths, unit = [count - 1 for count in count_words(texts)], "words"
        if sum(lengths) < 1.5 * len(texts):
            lengths, unit = list(map(len, texts)), "characters"
        return Listing(texts, [[] for _ in texts], lengths, unit)

    def rankable(self, data: Dataset) -> list[str]:
        by_word = [] if lacks_word_spaces(data["text"]) else ["word_perplexity"]
        return [_SPELLED, "bits_per_character", *by_word, "perplexity", "nll"]

    def comparable(
        self, data: Dataset, runs: Sequence[Measures], settings: Sequence[SettingsTree]
    ) -> tuple[list[str], list[str]]:
        def column(name: str, index: int) -> NDArray:
            """`[runs, lines]`: the nats (0) or the units (1) behind a score."""
            return np.array(
                [one.statistics[:, index] for run in runs if isinstance(one := run[name], Measure)]
            )

        names: list[str] = [name for name in _BY_TEXT if name in runs[0]]
        notes = []
        if np.ptp(column("nll", 1), 0).any():
            notes.append("The models have different tokens, so perplexity per token is left out.")
        else:
            names += ["perplexity", "nll"]
        if np.ptp(column(_SPELLED, 0) - column("nll", 0), 0).max() > 1e-6:
            names.insert(0, _SPELLED)
            notes.append(
                "The models do not know the same words or characters, and one that knows fewer has less to "
                f"predict. {_SPELLED} makes each pay for spelling its unknown tokens, at the frequency of "
                "each character in the test text; the other scores do not. A trained speller would pay less, "
                "so the fair score lies between it and bits_per_character."
            )
        if len({one.get("mode") == "stream" for one in settings}) > 1:
            notes.append("Some models read each line after the one before, and others each line alone.")
        return names, notes

    def learning_curve(self, data: Dataset, outputs: list[Any], logged: dict[str, float]) -> dict[str, float]:
        """The log is in nats per token. The test text tells how many characters a token stands for."""
        rate = sum(tokens for _, tokens, *_ in outputs) / sum(count_characters(data["text"]))
        return {"bits_per_character": _bits(logged["loss"]) * rate} if "loss" in logged else {}

    def views(self, predictor: TextPredictor, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.lm.views import text_views

        return text_views(predictor, example)


class FrameModelling(LanguageModelling):
    input_kind, unit, schema, input_schema = "frames", "sequences", FRAMES, FRAMES
    methods = _NGRAM | {NEURAL: "seqsmith.tasks.lm.neural:FrameMethod"}  # the first only to refuse frames

    def remembered_options(self, predictor: Predictor | None, given: Mapping[str, Any]) -> ReadOptions:
        """The part that a model was trained on is not the one to score it on."""
        return self.schema.parse_options(given)

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        given = FrameModellingSettings.parse(request)
        return split_frames(train, valid, given.data.part, given.channels, given.seed)

    def digest(self, data: Dataset) -> str:
        digest = hashlib.sha256()
        for frames in data["frames"]:
            digest.update(str(frames.shape).encode() + np.packbits(frames).tobytes())
        return digest.hexdigest()

    def input_keys(self, data: Dataset) -> Iterable[InputKey]:
        return (frames.tobytes() for frames in data["frames"])

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        frames = np.concatenate(list(train["frames"]))
        rates = (frames.sum(0) + 1) / (len(frames) + 2)  # [channels]
        nats = [-float(np.log(np.where(own, rates, 1 - rates)).sum()) for own in data["frames"]]
        return "knows only how often each channel is on", self.measure(data, nats, {})

    def from_text(self, text: str, predictor: Predictor) -> NDArray[np.bool_]:
        return parse_frames(text, predictor.settings.channels)

    def reads_by_line(self, options: ReadOptions, predictor: Predictor) -> bool:
        return False

    def load_exported(self, folder: ModelFolder, threads: int) -> FramePredictor:
        settings = FrameModellingSettings.parse(folder.settings())
        return FramePredictor(settings, _exported_network(folder, threads, settings))

    def outputs(self, predictor: FramePredictor, data: Dataset, options: Options) -> list[float]:
        """The nats of each sequence."""
        return [-record["log_probability"] for record in predictor.score(data, options)]

    def measure(self, data: Dataset, outputs: list[float], options: Options) -> Measures:
        lengths, channels = list(map(len, data["frames"])), data["frames"][0].shape[1]
        signature = format_signature(None, unit="frame", channels=str(channels), first="counted")
        return {
            "nll": _per_unit(outputs, lengths, float, signature),
            "perplexity": _per_unit(outputs, lengths, perplexity, signature),
        }

    def report(
        self, predictor: Any, data: Dataset, outputs: list[float], measures: Measures
    ) -> dict[str, Any]:
        return {name: measure.value for name, measure in measures.items()} | {
            "unit": "frame",
            "tokens": sum(map(len, data["frames"])),
            "examples": len(data),
            "signatures": {name: measure.signature for name, measure in measures.items()},
        }

    def read_test(
        self, data: Any, options: ReadOptions, predictor: Predictor | None, train: Dataset | None
    ) -> Dataset:
        """If anything is trained, the option `part` chose the training data and does not apply here."""
        return require_channels(self.read(data, options if train is None else ReadOptions()))

    def listing(self, data: Dataset) -> Listing:
        lengths = list(map(len, data["frames"]))
        inputs = [f"Sequence {number}, of {count:,} frames" for number, count in enumerate(lengths, 1)]
        return Listing(inputs, [[] for _ in inputs], lengths, "frames")

    def rankable(self, data: Dataset) -> list[str]:
        return ["nll", "perplexity"]

    def learning_curve(self, data: Dataset, outputs: list[Any], logged: dict[str, float]) -> dict[str, float]:
        return {"nll": logged["loss"]} if "loss" in logged else {}

    def views(self, predictor: FramePredictor, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.lm.views import frame_views

        return frame_views(predictor, example)


LM, FRAME_LM = TextModelling(), FrameModelling()


def _exported_network(folder: ModelFolder, threads: int, settings: SequenceSettings) -> LanguageNetwork:
    from seqsmith.runtime.onnx.generators import ExportedLanguageModel

    # Exports of release 0.1 do not record it. Only their recurrent decoder carried its state.
    carries_state = folder.manifest()["export"].get("carries_state", settings.decoder["name"] == "recurrent")
    return ExportedLanguageModel(folder, threads, settings.model.window, carries_state)


def _per_unit(
    nats: ArrayLike, units: ArrayLike, convert: Callable[[float], float], signature: str
) -> Measure:
    """The measure that `convert` makes of the nats per unit. Lower is better."""
    statistics = np.stack([nats, units], 1).astype(np.float64)
    return Measure(statistics, lambda sums: convert(sums[0] / sums[1]), signature, False, math.inf)


def _bits(nats: float) -> float:
    return nats / math.log(2)
