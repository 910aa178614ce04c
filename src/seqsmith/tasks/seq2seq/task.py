"""The `seq2seq` task."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from seqsmith.architectures.assembly import build_stacks
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.large import read_training_pairs
from seqsmith.data.pairs import Pairs, read_pairs
from seqsmith.generation.encoding import EncodedPairs, Encoding, read_tokenizers
from seqsmith.generation.masks import TreeActions
from seqsmith.generation.reranking import utility_metric
from seqsmith.networks.copying import WordCursor
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.tasks.base import Task
from seqsmith.tasks.seq2seq import defaults, examples
from seqsmith.tasks.seq2seq.objective import Seq2SeqObjective, encode_for_training
from seqsmith.tasks.seq2seq.predictor import Seq2SeqPredictor
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.summary import describe
from seqsmith.tasks.seq2seq.tokenizers import choose_sharing, grow_tokenizers, learn_tokenizers
from seqsmith.text.tokenizer import ReadFile, Tokenizer, sample
from seqsmith.training.fine_tuning import inherit_rows, start_from_vectors

_COUNTED_TEXTS = 10_000


def _counts(tokenizer: Tokenizer, texts: Sequence[str]) -> NDArray[np.int64]:
    """How often each symbol occurs in a sample of the texts."""
    return tokenizer.encode(sample(texts, _COUNTED_TEXTS))[0].counts(len(tokenizer))


class Seq2Seq(Task):
    Settings = Seq2SeqSettings
    settings: Seq2SeqSettings
    network: EncoderDecoder

    def __init__(self, settings: Seq2SeqSettings, source: Tokenizer, target: Tokenizer) -> None:
        model = settings.model
        self.settings, self.encoding = settings, Encoding(source, target, model.max_length, model.copy_source)
        encoder, decoder = build_stacks(settings.encoder, settings.decoder)
        cursor = None
        if self.encoding.writes_trees:
            takes_word = TreeActions(target.pieces).takes.tolist()
            cursor = WordCursor(decoder.width, encoder.memory_shape.width, source.word_starts(), takes_word)
        self.network = EncoderDecoder(
            encoder,
            decoder,
            None if model.shared_vocabulary else len(source),
            len(target),
            model.tie_output,
            copying=model.copy_source,
            cursor=cursor,
        )

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        defaults.check(defaults.expand(request, initial.settings if initial else None))
        if "mbr_metric" in request.get("search", {}):
            utility_metric(request["search"]["mbr_metric"])

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Pairs, Pairs]:
        settings = Seq2SeqSettings.parse(request)
        pairs = examples.without_blanks(read_training_pairs(train, settings.data))
        if valid is None:
            return examples.split(pairs, settings.seed)
        as_trained = settings.data.model_copy(update={"format": "trees"} if pairs.format == "trees" else {})
        return pairs, examples.without_blanks(read_pairs(valid, as_trained))

    @classmethod
    def create(cls, request: SettingsTree, train: Pairs, device: torch.device, initial: Self | None) -> Self:
        request = defaults.expand(request, initial.settings if initial else None)
        request = defaults.for_format(request, train)
        if initial is None:
            request = choose_sharing(request, train)
            readable = defaults.readable_characters(request, train, device)
            source, target = learn_tokenizers(request, train, readable)
        else:
            source, target = grow_tokenizers(initial.encoding.source, initial.encoding.target, train)
        settings = defaults.complete(request, train, source, target, device, fine_tuning=initial is not None)
        task = cls(settings, source, target)
        task.network.set_prior(_counts(target, examples.first_targets(train)))
        if task.network.pointer is not None:
            task.network.pointer.set_word_dropout(_counts(source, train.sources))
        if initial is not None:
            inherit_rows(task.network, initial.network, near_mean=True)
        else:
            task._start_from_vectors()
        return task

    def _start_from_vectors(self) -> None:
        model, network = self.settings.model, self.network
        for embedding, tokenizer, path in (
            (network.source_embedding, self.encoding.source, model.vectors),
            (network.target_embedding, self.encoding.target, model.target_vectors or model.vectors),
        ):
            if embedding is not None and path:
                start_from_vectors(embedding.weight, tokenizer.possible_words(), path)

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        parsed = Seq2SeqSettings.parse(settings)
        return cls(parsed, *read_tokenizers(parsed, read))

    def files(self) -> dict[str, bytes]:
        source, target = self.encoding.source, self.encoding.target
        return target.files("target") | ({} if source is target else source.files("source"))

    def objective(self, train: Pairs, valid: Pairs) -> Seq2SeqObjective:
        valid = examples.validation_sample(valid)
        training = encode_for_training(self.encoding.able_to_copy(train), train)
        encoding = self.encoding.able_to_copy(valid)
        checked = EncodedPairs(
            encoding.sources(valid, warn_unseen=False), encoding.targets(valid, warn_unseen=False)
        )
        for line in describe(self.settings, self.network, self.encoding, len(training.targets), len(valid)):
            logger.info("%s", line)
        return Seq2SeqObjective(self.network, self.settings, encoding, training, checked, valid)

    def prepare_for_use(self) -> None:
        super().prepare_for_use()
        self.network.arrange_for_decoding()

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> Seq2SeqPredictor:
        return Seq2SeqPredictor.of_tasks(tasks, weights)
