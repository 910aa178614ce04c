"""Training a decoder to caption pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqsmith.architectures.assembly import build_decoder, expand_one_side, parse_stack, stack_settings_class
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.dataset import Dataset, spaced_sample
from seqsmith.data.media.feature_cache import describe_cache
from seqsmith.data.pairs import one_target_each
from seqsmith.generation.encoding import EncodedPairs
from seqsmith.generation.outputs import greedy_outputs
from seqsmith.generation.search import EnsembleMember, score_all
from seqsmith.metrics import compute
from seqsmith.metrics.captions import AUTO
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.captioner import Captioner, GridEncoder
from seqsmith.tasks.captioning import sizing
from seqsmith.tasks.captioning.predictor import CaptionPredictor, as_pairs
from seqsmith.tasks.captioning.schema import check_unreadable
from seqsmith.tasks.captioning.settings import CaptionSettings
from seqsmith.tasks.captioning.sources import PictureSources, VectorEncoding
from seqsmith.tasks.neural import NeuralMethod
from seqsmith.text.tokenizer import ReadFile, Tokenizer
from seqsmith.training.fine_tuning import inherit_rows, keep_structure
from seqsmith.training.objective import Validation
from seqsmith.training.plan import Corpus
from seqsmith.training.sizing import describe_decoder, describe_training

_STRUCTURE = {"arch", "backbone", "target", "model", "decoder"}
_MOST_VALIDATED = 1000  # pictures


@dataclass(frozen=True)
class EncodedPictures:
    """The training or the validation data."""

    pictures: PictureSources
    encoding: VectorEncoding
    texts: Dataset  # a row for each picture that could be read
    encoded: EncodedPairs  # a row for each of their captions


class CaptionObjective:
    """Cross-entropy under teacher forcing, validated by the score of greedy captions."""

    unit = "tokens"

    def __init__(
        self, network: Captioner, settings: CaptionSettings, train: EncodedPictures, valid: EncodedPictures
    ) -> None:
        self.network, self._settings, self._train, self._valid = network, settings, train, valid
        self.carried: dict[str, Tensor] = {"captions_read": torch.zeros((), dtype=torch.int64)}

    @property
    def validation_cost(self) -> float:
        return 0.6 * float(self._valid.encoded.targets.lengths.sum())

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        training = self._settings.training
        lengths = self._train.encoded.targets.lengths
        return training_batches(lengths, training.batch_tokens, training.sort_pool, random)

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        self._choose_features_or_pixels()
        encoded = self._train.encoded
        source, target = (self.network.batch_of(side, batch) for side in (encoded.sources, encoded.targets))
        loss = self.network.loss(source, target, self._settings.training.label_smoothing)
        return loss, target.layout.tokens

    def advance(self, examples: int) -> None:
        self.carried["captions_read"] += examples

    def validate(self) -> Validation:
        self._choose_features_or_pixels()
        valid, metric = self._valid, self._settings.metric
        log_probs = score_all(self.network, valid.encoded.sources, valid.encoded.targets)
        loss = -float(np.concatenate(log_probs).mean(dtype=np.float64))
        if metric == "loss" or not np.isfinite(loss):
            return Validation({"loss": loss}, -loss, loss)
        member, sources = EnsembleMember(self.network, valid.encoding), valid.encoding.sources(valid.texts)
        outputs = greedy_outputs(member, sources, valid.texts, self._settings.search)
        score = compute(metric, outputs, valid.texts["targets"], tokenizer=AUTO).value
        return Validation({"loss": loss, metric: score}, score, loss)

    def _choose_features_or_pixels(self) -> None:
        """The cached features serve until the backbone's training starts."""
        after = self._settings.backbone.tune_after
        epochs = int(self.carried["captions_read"]) / len(self._train.encoded.targets)
        is_tuned = after is not None and epochs >= after
        self._train.pictures.as_pixels = self._valid.pictures.as_pixels = is_tuned


class CaptionMethod(NeuralMethod):
    Settings = CaptionSettings

    def check(self, request: SettingsTree, initial: CaptionPredictor | None) -> None:
        sizing.check(CaptionSettings, _expand(request, initial))

    def create(
        self, request: SettingsTree, train: Dataset, device: torch.device, initial: CaptionPredictor | None
    ) -> CaptionPredictor:
        request = merge({"backbone": sizing.backbone_defaults(device)}, _expand(request, initial))
        given = CaptionSettings.parse(request).backbone
        backbone = (
            initial.backbone if initial else Backbone.from_pretrained(given.name, given.size, given.grid)
        )
        captions = [text for texts in train["captions"] for text in texts]
        request, tokenizer, encoded = sizing.tokenize(
            request, captions, initial.tokenizer if initial else None, train.origin
        )
        corpus = Corpus(len(captions), len(encoded.ids), len(tokenizer))
        settings = sizing.sized(CaptionSettings, request, corpus, device, fine_tuning=initial is not None)
        predictor = _build(settings, tokenizer, backbone)
        predictor.network.set_prior(np.bincount(encoded.ids, minlength=len(tokenizer)))
        if initial is not None:
            initial.network.backbone = None  # it is already the new model's
            inherit_rows(predictor.network, initial.network)
        return predictor

    def restore(self, settings: SettingsTree, read: ReadFile) -> CaptionPredictor:
        parsed = CaptionSettings.parse(settings)
        backbone = Backbone.from_files(read, with_weights=parsed.backbone.tune_after is None)
        return _build(parsed, Tokenizer.from_files("target", read, parsed.target), backbone)

    def objective(self, predictor: CaptionPredictor, train: Dataset, valid: Dataset) -> CaptionObjective:
        settings, network, backbone = predictor.settings, predictor.network, predictor.backbone
        backbone.to(network.prior.device)
        valid = spaced_sample(valid, _MOST_VALIDATED, "pictures")
        training, validation = _encode(predictor, train, "train"), _encode(predictor, valid, "validate")
        for line in (
            f"Data:     {len(training.texts):,} pictures with {len(training.encoded.targets):,} captions "
            f"to train on, {len(validation.texts):,} to validate by {settings.metric}",
            f"Backbone: {backbone.name} at {backbone.size} pixels, a grid of {backbone.grid} a side",
            describe_cache(),
            f"Tokens:   {len(predictor.tokenizer):,} {settings.target.tokens}s",
            describe_decoder(settings.decoder, network),
            describe_training(settings.training, network, settings.decoder["dropout"]),
        ):
            logger.info("%s", line)
        return CaptionObjective(network, settings, training, validation)

    def prepare(self, predictor: CaptionPredictor) -> None:
        super().prepare(predictor)
        predictor.network.arrange_for_decoding()
        predictor.backbone.to(predictor.network.prior.device)


def _expand(request: SettingsTree, initial: CaptionPredictor | None) -> SettingsTree:
    """The request, with the settings that follow from its architecture or from the model to fine-tune."""
    expanded = expand_one_side(request, CaptionSettings().arch, "decoder")
    if not stack_settings_class("decoder", expanded["decoder"]["name"]).can_caption(expanded["decoder"]):
        raise InputError(
            "a captioner reads its picture by attention, which this decoder lacks. "
            "Choose transformer, lstm, gru, convcap, convs2s or tcn."
        )
    if initial is None:
        return expanded
    structure = initial.settings.model_dump(mode="json", include=_STRUCTURE, exclude_none=True)
    return keep_structure(structure, request, expanded, ("dropout", "tune_after", "rate"), ("max_length",))


def _build(settings: CaptionSettings, tokenizer: Tokenizer, backbone: Backbone) -> CaptionPredictor:
    stack = parse_stack("decoder", settings.decoder)
    encoder = GridEncoder(StackSettings(width=stack.width, dropout=stack.dropout), backbone.width)
    decoder = build_decoder(settings.decoder, encoder.memory_shape)
    network = Captioner(encoder, decoder, len(tokenizer), settings.model.tie_output)
    if settings.backbone.tune_after is not None:
        network.tune(backbone, settings.backbone.rate)
    return CaptionPredictor(settings, tokenizer, backbone, network)


def _encode(predictor: CaptionPredictor, data: Dataset, purpose: str) -> EncodedPictures:
    """Pictures that cannot be read are left out."""
    pictures, pairs = PictureSources.through(predictor.backbone, data["picture"]), as_pairs(data)
    check_unreadable(list(pictures.failures.values()), data, "picture", purpose)
    encoding = VectorEncoding.of(predictor.tokenizer, predictor.settings.model.max_length, pictures, pairs)
    texts = pairs.select(row for row in range(len(pairs)) if row not in pictures.failures)
    spread = one_target_each(texts)
    encoded = EncodedPairs(encoding.sources(spread), encoding.targets(spread, warn_unseen=False))
    return EncodedPictures(pictures, encoding, texts, encoded)
