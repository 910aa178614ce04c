"""The `seq2seq` task."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.pairs import Pairs, read_pairs
from seqsmith.data.tokenizer import ReadFile, Tokenizer, sample
from seqsmith.models.assembly import build_stacks
from seqsmith.models.encoder_decoder import EncoderDecoder
from seqsmith.tasks.base import Task
from seqsmith.tasks.seq2seq import defaults, examples
from seqsmith.tasks.seq2seq.consensus import check_metric
from seqsmith.tasks.seq2seq.encoding import EncodedPairs, Encoding
from seqsmith.tasks.seq2seq.objective import Seq2SeqObjective
from seqsmith.tasks.seq2seq.prediction import Member
from seqsmith.tasks.seq2seq.predictor import Seq2SeqPredictor
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.summary import describe
from seqsmith.tasks.seq2seq.tokenizers import grow_tokenizers, learn_tokenizers

_COUNTED_TARGETS = 10_000  # for the symbols' frequencies


class Seq2Seq(Task):
    Settings = Seq2SeqSettings
    settings: Seq2SeqSettings
    network: EncoderDecoder

    def __init__(self, settings: Seq2SeqSettings, source: Tokenizer, target: Tokenizer) -> None:
        self.settings, self.encoding = settings, Encoding(source, target, settings.model.max_length)
        self.network = EncoderDecoder(
            *build_stacks(settings.encoder, settings.decoder),
            None if settings.model.shared_vocabulary else len(source),
            len(target),
            settings.model.tie_output,
        )

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        defaults.check(defaults.expand(request, initial.settings if initial else None))
        check_metric(Seq2SeqSettings.parse(request).search.mbr_metric)

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Pairs, Pairs]:
        settings = Seq2SeqSettings.parse(request)
        pairs = examples.without_blanks(read_pairs(train, settings.data))
        if valid is None:
            return examples.hold_out(pairs, settings.seed)
        return pairs, examples.without_blanks(read_pairs(valid, settings.data))

    @classmethod
    def create(cls, request: SettingsTree, train: Pairs, device: torch.device, initial: Self | None) -> Self:
        request = defaults.expand(request, initial.settings if initial else None)
        if initial is None:
            readable = defaults.readable_characters(request, train, device)
            source, target = learn_tokenizers(request, train, readable)
        else:
            source, target = grow_tokenizers(initial.encoding.source, initial.encoding.target, train)
        settings = defaults.complete(request, train, source, target, device, fine_tuning=initial is not None)
        task = cls(settings, source, target)
        targets, _ = target.encode(sample(examples.first_targets(train), _COUNTED_TARGETS))
        task.network.set_prior(np.bincount(targets.ids, minlength=len(target)))
        if initial is not None:
            task.network.inherit(initial.network)
        return task

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        parsed = Seq2SeqSettings.parse(settings)
        target = Tokenizer.from_files("target", read, parsed.target)
        if parsed.model.shared_vocabulary:
            return cls(parsed, target, target)
        return cls(parsed, Tokenizer.from_files("source", read, parsed.source), target)

    def files(self) -> dict[str, bytes]:
        source, target = self.encoding.source, self.encoding.target
        return target.files("target") | ({} if source is target else source.files("source"))

    def objective(self, train: Pairs, valid: Pairs) -> Seq2SeqObjective:
        encoding, valid = self.encoding, examples.validation_sample(valid)
        training = encoding.for_training(train)
        checked = EncodedPairs(
            encoding.sources(valid, warn_unseen=False), encoding.targets(valid, warn_unseen=False)
        )
        for line in describe(self.settings, self.network, encoding, len(training.sources), len(valid)):
            logger.info("%s", line)
        return Seq2SeqObjective(self.network, self.settings, encoding.target, training, checked, valid)

    def prepare_for_use(self) -> None:
        super().prepare_for_use()
        self.network.arrange_for_decoding()

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Seq2SeqPredictor:
        members = [
            Member(task.network, task.encoding, weight) for task, weight in zip(tasks, weights, strict=True)
        ]
        return Seq2SeqPredictor(members, tasks[0].settings)
