"""The `caption` task."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from seqsmith.architectures.assembly import expand_one_side, parse_stack
from seqsmith.architectures.registry import DECODERS
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.captions import Captioned, read_captioned
from seqsmith.data.dataset import hold_out, spaced_sample
from seqsmith.data.media.feature_cache import describe_cache
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.captioner import Captioner, GridEncoder
from seqsmith.tasks.base import Task
from seqsmith.tasks.captioning import backbones, defaults
from seqsmith.tasks.captioning.inputs import warn_unreadable
from seqsmith.tasks.captioning.objective import CaptionObjective, Split
from seqsmith.tasks.captioning.predictor import CaptionPredictor, Looker, as_pairs
from seqsmith.tasks.captioning.settings import CaptionSettings
from seqsmith.tasks.captioning.sources import NamedSources, PictureSources
from seqsmith.tasks.seq2seq.sizing import Corpus
from seqsmith.text.tokenizer import ReadFile, Tokenizer
from seqsmith.training.fine_tuning import inherit_rows, keep_structure
from seqsmith.training.sizing import describe_decoder, describe_training

_STRUCTURE = {"arch", "backbone", "target", "model", "decoder"}
_MOST_VALIDATED = 1000  # pictures


def _expand(request: SettingsTree, initial: CaptionSettings | None) -> SettingsTree:
    expanded = expand_one_side(request, CaptionSettings().arch, "decoder")
    decoder = expanded["decoder"]
    if (
        decoder["name"] == "bytenet"
        or decoder.get("attention") == "none"
        or decoder.get("initial_state") == "final"
    ):
        raise InputError(
            "a captioner reads its picture by attention, which this decoder lacks. "
            "Choose transformer, lstm, gru, convcap, convs2s or tcn."
        )
    if initial is None:
        return expanded
    structure = initial.model_dump(mode="json", include=_STRUCTURE, exclude_none=True)
    return keep_structure(structure, request, expanded, ("dropout", "tune_after", "rate"), ("max_length",))


class Caption(Task):
    Settings = CaptionSettings
    settings: CaptionSettings
    network: Captioner

    def __init__(self, settings: CaptionSettings, tokenizer: Tokenizer, backbone: Backbone) -> None:
        self.settings, self.tokenizer, self.backbone = settings, tokenizer, backbone
        stack = parse_stack("decoder", settings.decoder)
        encoder = GridEncoder(StackSettings(width=stack.width, dropout=stack.dropout), backbone.width)
        decoder = DECODERS[settings.decoder["name"]](stack, encoder.memory_shape)
        self.network = Captioner(encoder, decoder, len(tokenizer), settings.model.tie_output)
        if settings.backbone.tune_after is not None:
            self.network.tune(backbone, settings.backbone.rate)

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        expanded = _expand(request, initial.settings if initial else None)
        defaults.sized(
            CaptionSettings, expanded, defaults.IMAGINARY_CORPUS, torch.device("cpu"), tuning=False
        )

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Captioned, Captioned]:
        given = CaptionSettings.parse(request)
        captioned = read_captioned(train, given.data)
        if valid is not None:
            return captioned, read_captioned(valid, given.data)
        return hold_out(captioned, captioned.pictures, given.seed, "picture", "pictures")

    @classmethod
    def create(
        cls, request: SettingsTree, train: Captioned, device: torch.device, initial: Self | None
    ) -> Self:
        request = merge(
            {"backbone": backbones.suited_to(device)}, _expand(request, initial.settings if initial else None)
        )
        wanted = CaptionSettings.parse(request).backbone
        backbone = (
            initial.backbone if initial else Backbone.from_pretrained(wanted.name, wanted.size, wanted.grid)
        )
        captions = [text for texts in train.captions for text in texts]
        tokenizer = defaults.caption_tokenizer(request, captions, initial.tokenizer if initial else None)
        encoded, _ = tokenizer.encode(captions)
        request = defaults.from_captions(request, tokenizer, encoded.lengths)
        corpus = Corpus(len(captions), len(encoded.ids), len(tokenizer))
        task = cls(
            defaults.sized(CaptionSettings, request, corpus, device, initial is not None), tokenizer, backbone
        )
        task.network.set_prior(np.bincount(encoded.ids, minlength=len(tokenizer)))
        if initial is not None:
            initial.network.backbone = None  # it is already this model's
            inherit_rows(task.network, initial.network)
        return task

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        parsed = CaptionSettings.parse(settings)
        backbone = backbones.restore_backbone(read, with_weights=parsed.backbone.tune_after is None)
        return cls(parsed, Tokenizer.from_files("target", read, parsed.target), backbone)

    def files(self) -> dict[str, bytes]:
        frozen = self.network.backbone is None  # a tuned one is among the network's weights
        return self.tokenizer.files("target") | backbones.backbone_files(self.backbone, frozen)

    def objective(self, train: Captioned, valid: Captioned) -> CaptionObjective:
        settings, backbone = self.settings, self._placed_backbone()
        valid = spaced_sample(valid, _MOST_VALIDATED, "pictures")
        training, checked = self._split(train, "train"), self._split(valid, "validate")
        for line in (
            f"Data:     {len(training.texts):,} pictures with {len(training.encoded.targets):,} captions "
            f"to train on, {len(checked.texts):,} to validate by {settings.metric}",
            f"Backbone: {backbone.name} at {backbone.size} pixels, a grid of {backbone.grid} a side",
            describe_cache(),
            f"Tokens:   {len(self.tokenizer):,} {settings.target.tokens}s",
            describe_decoder(settings.decoder, self.network),
            describe_training(settings.training, self.network, settings.decoder["dropout"]),
        ):
            logger.info("%s", line)
        return CaptionObjective(self.network, settings, training, checked)

    def _split(self, captioned: Captioned, purpose: str) -> Split:
        pictures, pairs = PictureSources.through(self.backbone, captioned.pictures), as_pairs(captioned)
        if len(pictures.failures) == len(captioned):
            cause = f"no picture to {purpose} on can be read. {pictures.failures[0]}"
            raise InputError(cause, captioned.origin)
        warn_unreadable(pictures.failures.values(), "It is left out.")
        encoding = NamedSources.of(self.tokenizer, self.settings.model.max_length, pictures, pairs.sources)
        return Split.of(
            pictures, encoding, pairs.select(at for at in range(len(pairs)) if at not in pictures.failures)
        )

    def _placed_backbone(self) -> Backbone:
        return self.backbone.to(self.network.prior.device)

    def prepare_for_use(self) -> None:
        super().prepare_for_use()
        self.network.arrange_for_decoding()

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> CaptionPredictor:
        lookers = [
            Looker(task.network, task._placed_backbone(), task.tokenizer, weight)
            for task, weight in zip(tasks, weights, strict=True)
        ]
        return CaptionPredictor(lookers, tasks[0].settings)
