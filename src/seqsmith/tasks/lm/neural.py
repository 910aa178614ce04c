"""Training a neural language model: the objective, and the methods for text and for frames."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from seqsmith.architectures.assembly import parse_stack
from seqsmith.architectures.registry import DECODERS
from seqsmith.blocks.stack import MemoryShape
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.core.symbols import UNKNOWN
from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.dataset import Dataset
from seqsmith.data.windows import Corpus, Spans, cut, stream_batches
from seqsmith.decoders import Decoder
from seqsmith.kernels.packed import Layout, to_device
from seqsmith.metrics.base import perplexity
from seqsmith.networks.adaptive_softmax import AdaptiveSoftmax
from seqsmith.networks.language_model import BinaryFrames, LanguageModel
from seqsmith.tasks.lm import sizing
from seqsmith.tasks.lm.predictor import FramePredictor, NeuralTextPredictor
from seqsmith.tasks.lm.scoring import corpus_log_probs
from seqsmith.tasks.lm.settings import FrameModellingSettings, TextModellingSettings
from seqsmith.tasks.lm.text import check_text_settings, describe_tokens, learn_tokenizer
from seqsmith.tasks.neural import NeuralMethod
from seqsmith.text.token_cache import encode_corpus
from seqsmith.text.tokenizer import ReadFile, Tokenizer
from seqsmith.training.budget import cores_on_machine
from seqsmith.training.fine_tuning import inherit_rows, start_from_vectors
from seqsmith.training.launch import process_count
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.sizing import CHARACTERS_PER_SUBWORD, describe_decoder, describe_training

_MOST_VALIDATED = 200_000  # tokens
_VALIDATED_IN_A_ROW = 512  # a longer stream is validated in parts side by side, which is much faster


class LanguageObjective:
    """On a `stream`, a recurrent model carries its state between batches: truncated backpropagation."""

    def __init__(
        self,
        network: LanguageModel,
        training: TrainingSettings,
        train: Corpus,
        valid: Corpus,
        stream: bool,
        unit: str,
    ) -> None:
        self.network, self.unit = network, unit
        self._training, self._train, self._stream = training, train, stream
        self._valid = _validation_part(valid, max(_VALIDATED_IN_A_ROW, 2 * network.window))
        self._rows = max(1, round(min(training.batch_tokens, len(train)) / network.window))
        state = network.zero_state(self._rows) if stream else None
        self.carried: dict[str, Tensor] = {} if state is None else {"state": state}

    @property
    def validation_cost(self) -> float:
        return len(self._valid) * (0.4 if self.network.recurrent else 0.7)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        """An example is a span's start and length, and on a stream the row of the state that it continues."""
        window, total = self.network.window, len(self._train)
        if self.carried:
            # Each process goes on with its own rows of a batch that is as many times as high.
            shares = np.arange(self._rows * process_count()).reshape(-1, self._rows)
            joined = stream_batches(total, shares.size, window, random)
            rows = np.arange(self._rows)
            return [np.stack([*batch.take(share), rows], 1) for batch in joined for share in shares]
        whole = self._train.spans
        if self._stream:
            whole = whole._replace(starts=whole.starts + random.integers(total))
        pieces, _ = cut(whole, window, window)
        chosen = training_batches(
            pieces.lengths, self._training.batch_tokens, self._training.sort_pool, random
        )
        return [np.stack(pieces.take(indices), 1) for indices in chosen]

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        network, spans = self.network, Spans(batch[:, 0].copy(), batch[:, 1].copy())
        rows = spans.rows() % len(self._train)
        continued = to_device(batch[:, 2].copy(), network.device) if self.carried else None
        inputs, layout = network.tensor(self._train.inputs[rows]), Layout(spans.lengths, network.device)
        state = None if continued is None else self.carried["state"][continued]
        hidden, after = network(inputs, layout, state)
        if state is not None and after is not None:
            self.carried["state"][continued] = after.detach().to(state).nan_to_num(0.0, 0.0, 0.0)
        targets = network.tensor(self._train.targets[rows])
        return network.symbols.loss(hidden, targets, self._training.label_smoothing), len(rows)

    def validate(self) -> Validation:
        loss = -float(corpus_log_probs(self.network, self._valid).mean(dtype=np.float64))
        shown = {"perplexity": perplexity(loss)} if self.unit == "tokens" and math.isfinite(loss) else {}
        return Validation({"loss": loss, **shown}, -loss, loss)


def _validation_part(valid: Corpus, longest: int) -> Corpus:
    """The sequences in pieces of at most `longest`; of a large corpus, a fixed sample of those."""
    pieces, _ = cut(valid.spans, longest, longest)
    if len(valid) <= _MOST_VALIDATED:
        return replace(valid, lengths=pieces.lengths)
    count = math.ceil(len(pieces.lengths) * _MOST_VALIDATED / len(valid))
    pieces = pieces.take(np.sort(np.random.default_rng(0).choice(len(pieces.lengths), count, replace=False)))
    rows = pieces.rows()
    logger.info("Validating on a fixed sample of %s of %s tokens.", f"{len(rows):,}", f"{len(valid):,}")
    return Corpus(valid.inputs[rows], valid.targets[rows], pieces.lengths)


def build_decoder(tree: SettingsTree) -> Decoder:
    """A decoder that reads no source."""
    settings = parse_stack("decoder", merge(tree, sizing.without_source(tree)))
    return DECODERS[tree["name"]](settings, MemoryShape(0))


class TextMethod(NeuralMethod):
    Settings = TextModellingSettings

    def check(self, request: SettingsTree, initial: NeuralTextPredictor | None) -> None:
        sizing.check(TextModellingSettings, sizing.expand(request, initial.settings if initial else None))
        if initial is None:
            check_text_settings(request.get("text", {}))

    def create(
        self, request: SettingsTree, train: Dataset, device: torch.device, initial: NeuralTextPredictor | None
    ) -> NeuralTextPredictor:
        request = sizing.expand(request, initial.settings if initial else None)
        given, texts = TextModellingSettings.parse(request), train["text"]
        if initial is None:
            guess = sizing.Amount(math.ceil(sum(map(len, texts)) / CHARACTERS_PER_SUBWORD), 4000, 50)
            readable = CHARACTERS_PER_SUBWORD * sizing.expected_tokens(guess, given, device)
            tokenizer = learn_tokenizer(request.get("text", {}), texts, readable)
        else:  # a model that shares another's tokens must keep exactly those
            tokenizer = initial.tokenizer if given.text.like else initial.tokenizer.grown(texts)
        encoded = encode_corpus(tokenizer, texts, cores_on_machine())
        amount = sizing.Amount.of(encoded.lengths, len(tokenizer), given.mode == "stream")
        request = merge(request, {"text": tokenizer.settings.model_dump()})
        settings = sizing.complete(TextModellingSettings, request, amount, device, tuning=initial is not None)
        predictor = self._build(settings, tokenizer)
        softmax = predictor.network.symbols
        softmax.set_frequencies(encoded.counts(len(tokenizer)), len(initial.tokenizer) if initial else 0)
        if initial is not None:
            inherit_rows(predictor.network, initial.network)
        elif given.model.vectors:
            start_from_vectors(softmax.embedding.weight, tokenizer.possible_words(), given.model.vectors)
        return predictor

    def restore(self, settings: SettingsTree, read: ReadFile) -> NeuralTextPredictor:
        parsed = TextModellingSettings.parse(settings)
        return self._build(parsed, Tokenizer.from_files("text", read, parsed.text))

    def objective(self, predictor: NeuralTextPredictor, train: Dataset, valid: Dataset) -> LanguageObjective:
        settings, tokenizer, network = predictor.settings, predictor.tokenizer, predictor.network
        encoded = [encode_corpus(tokenizer, part["text"], cores_on_machine()) for part in (train, valid)]
        training, checked = (Corpus.of_text(ids, predictor.first_input, predictor.stream) for ids in encoded)
        unknown = encoded[0].counts(len(tokenizer))[UNKNOWN] / len(training)
        sizes = (f"{len(training):,}", f"{len(checked):,}", settings.mode)
        logger.info("Data:     %s tokens to train on and %s to validate on, in %s mode", *sizes)
        logger.info("%s", describe_tokens(tokenizer, float(unknown)))
        logger.info("%s, windows of %s", describe_decoder(settings.decoder, network), f"{network.window:,}")
        logger.info("%s", describe_training(settings.training, network, settings.decoder["dropout"]))
        return LanguageObjective(network, settings.training, training, checked, predictor.stream, "tokens")

    def _build(self, settings: TextModellingSettings, tokenizer: Tokenizer) -> NeuralTextPredictor:
        model, decoder, symbols = settings.model, build_decoder(settings.decoder), len(tokenizer)
        if model.tiers and model.tiers[-1] >= symbols:
            raise InputError(f"model.tiers must stay below the vocabulary's {symbols:,} symbols.")
        softmax = AdaptiveSoftmax(symbols, decoder.width, model.tiers, model.tie_output, model.word_dropout)
        return NeuralTextPredictor(settings, tokenizer, LanguageModel(softmax, decoder, model.window))


class FrameMethod(NeuralMethod):
    Settings = FrameModellingSettings

    def check(self, request: SettingsTree, initial: FramePredictor | None) -> None:
        sizing.check(FrameModellingSettings, sizing.expand(request, initial.settings if initial else None))

    def create(
        self, request: SettingsTree, train: Dataset, device: torch.device, initial: FramePredictor | None
    ) -> FramePredictor:
        request = sizing.expand(request, initial.settings if initial else None)
        sequences, channels = train["frames"], train["frames"][0].shape[1]
        if request.setdefault("channels", channels) != channels:
            cause = f"its frames have {channels} values, and the --init model's {request['channels']}."
            raise InputError(cause, train.origin)
        amount = sizing.Amount.of(np.array([len(frames) for frames in sequences]), channels)
        settings = sizing.complete(
            FrameModellingSettings, request, amount, device, tuning=initial is not None
        )
        predictor = self._build(settings)
        if initial is None:
            predictor.network.symbols.set_frequencies(np.concatenate(sequences))
        else:
            inherit_rows(predictor.network, initial.network)
        return predictor

    def restore(self, settings: SettingsTree, read: ReadFile) -> FramePredictor:
        return self._build(FrameModellingSettings.parse(settings))

    def objective(self, predictor: FramePredictor, train: Dataset, valid: Dataset) -> LanguageObjective:
        settings, network = predictor.settings, predictor.network
        training, checked = (Corpus.of_frames(part["frames"]) for part in (train, valid))
        sizes = (f"{len(training):,}", predictor.channels, f"{len(checked):,}")
        logger.info("Data:     %s frames of %d values to train on, %s to validate on", *sizes)
        logger.info("%s", describe_decoder(settings.decoder, network))
        logger.info(
            "%s", describe_training(settings.training, network, settings.decoder["dropout"], "frames")
        )
        return LanguageObjective(network, settings.training, training, checked, False, "frames")

    def _build(self, settings: FrameModellingSettings) -> FramePredictor:
        decoder = build_decoder(settings.decoder)
        frames = BinaryFrames(settings.channels or 1, decoder.width)
        return FramePredictor(settings, LanguageModel(frames, decoder, settings.model.window))
