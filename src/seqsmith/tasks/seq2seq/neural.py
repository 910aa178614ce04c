"""Training an encoder-decoder on pairs of texts."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqsmith.architectures.assembly import build_stacks
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.dataset import Dataset, spaced
from seqsmith.data.disk import extended
from seqsmith.data.pairs import first_targets
from seqsmith.generation.encoding import EncodedPairs, Encoding
from seqsmith.generation.masks import TreeActions
from seqsmith.generation.outputs import greedy_outputs
from seqsmith.generation.reranking import utility_metric
from seqsmith.generation.search import EnsembleMember, Translator, score_all
from seqsmith.metrics import compute
from seqsmith.networks.copying import WordCursor
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.base import Task
from seqsmith.tasks.method import Run
from seqsmith.tasks.neural import NeuralMethod, runner_for_validation
from seqsmith.tasks.predictor import Predictor
from seqsmith.tasks.seq2seq import sizing
from seqsmith.tasks.seq2seq.derived import Groundwork, derive_pairs, lay_groundwork
from seqsmith.tasks.seq2seq.edits import DELETE, KEEP, EditEncoding
from seqsmith.tasks.seq2seq.predictor import Seq2SeqPredictor, read_tokenizers, stored_profile
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.task import validation_sample
from seqsmith.tasks.seq2seq.teacher import SequenceTeacher
from seqsmith.tasks.seq2seq.text.job import TextJob
from seqsmith.tasks.seq2seq.text.learning import Study
from seqsmith.tasks.seq2seq.text.lessons import Pair
from seqsmith.tasks.seq2seq.text.profile import FILE
from seqsmith.tasks.seq2seq.text.settings import TextHandling
from seqsmith.text.token_cache import encode_corpus
from seqsmith.text.tokenizer import ReadFile, Tokenizer, sample
from seqsmith.training.budget import cores_on_machine
from seqsmith.training.fine_tuning import inherit_rows, start_from_vectors
from seqsmith.training.objective import Validation
from seqsmith.training.sizing import describe_stack, describe_training

ALONE = "give --init the folder members/network in it, for its network alone."
_COUNTED_TEXTS, _COUNTED_EDITS = 10_000, 1000


@dataclass(frozen=True)
class Seq2SeqObjective:
    """Cross-entropy under teacher forcing, validated by the scores of greedy outputs."""

    network: EncoderDecoder
    settings: Seq2SeqSettings
    valid_encoding: Encoding
    train: EncodedPairs
    valid: EncodedPairs
    valid_texts: Dataset
    job: TextJob  # of the validation sources
    runner: Callable[[], Translator]  # with the present weights
    unit: str = "tokens"

    @property
    def validation_cost(self) -> float:
        return float(self.valid.targets.lengths.sum()) * (0.4 if self.settings.metric == "loss" else 1.2)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        both_sides = self.train.sources.lengths + self.train.targets.lengths
        training = self.settings.training
        return training_batches(both_sides, 2 * training.batch_tokens, training.sort_pool, random)

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        source, target = (
            self.network.batch_of(side, batch) for side in (self.train.sources, self.train.targets)
        )
        loss = self.network.loss(source, target, self.settings.training.label_smoothing)
        return loss, target.layout.tokens

    def validate(self) -> Validation:
        log_probs = score_all(self.network, self.valid.sources, self.valid.targets)
        loss = -float(np.concatenate(log_probs).mean(dtype=np.float64))
        metric = self.settings.metric
        if metric == "loss" or not np.isfinite(loss):
            return Validation({"loss": loss}, -loss, loss)
        member = EnsembleMember(self.runner(), self.valid_encoding)
        sentences = self.job.sentences
        sources = self.valid_encoding.sources(sentences, warn_unseen=False)
        outputs = self.job.texts(greedy_outputs(member, sources, sentences, self.settings.search))
        shown = [metric, "exact_match"] if metric == "token_error_rate" else [metric]
        scores = {name: compute(name, outputs, self.valid_texts.original("targets")).value for name in shown}
        quality = -scores[metric] if metric == "token_error_rate" else scores[metric]
        return Validation({"loss": loss, **scores}, quality, loss)


class NeuralSeq2Seq(NeuralMethod):
    Settings = Seq2SeqSettings
    takes_teacher = True
    _study: Study

    def __init__(self, task: Task, groundwork: Groundwork | None = None) -> None:
        super().__init__(task)
        self._groundwork, self._derived = groundwork, 0  # the number of derived pairs, which come last

    def check(self, request: SettingsTree, initial: Seq2SeqPredictor | None) -> None:
        if initial and initial.parts:
            raise InputError(
                f"the --init model is a combination. Leave --arch out to continue all of it, or {ALONE}"
            )
        sizing.check(sizing.expand(request, initial.settings if initial else None))
        if "mbr_metric" in request.get("search", {}):
            utility_metric(request["search"]["mbr_metric"])

    def teacher(
        self, models: Sequence[tuple[Predictor, ModelFolder | None]], combined: Predictor
    ) -> SequenceTeacher:
        return SequenceTeacher(self.task, models, combined)

    def extend(self, train: Dataset, request: SettingsTree, run: Run) -> Dataset:
        """The main process derives the pairs, and keeps its study of the text for `create`."""
        pairs: list[Pair] = []
        # A run that release 0.1 began has no profile, and no derived pairs.
        if run.folder is not None and (not run.resuming or run.folder.has(FILE)):
            given, initial = Seq2SeqSettings.parse(request), cast(Seq2SeqPredictor | None, run.initial)
            groundwork = self._groundwork or lay_groundwork(train, given, initial, run.threads)
            pairs, self._study = derive_pairs(train, groundwork, given.seed)
        content = run.group.share(json.dumps(pairs).encode())
        rows = [(train.lines[0], source, [target]) for source, target in json.loads(content)]
        self._derived = len(rows)
        if not rows:
            return train
        more = Dataset.from_rows(("source", "targets"), rows, train.origin, train.unit)
        return extended(train, iter([more]), hashlib.sha256(content).hexdigest())

    def create(
        self, request: SettingsTree, train: Dataset, device: torch.device, initial: Seq2SeqPredictor | None
    ) -> Seq2SeqPredictor:
        request = sizing.for_format(sizing.expand(request, initial.settings if initial else None), train)
        profile, handling, _ = self._study
        request = merge(request, {"text": handling.model_dump()})
        if initial is None:
            request = sizing.choose_sharing(request, train)
            source, target = sizing.learn_tokenizers(request, train, device)
        else:
            source, target = sizing.grow_tokenizers(initial.encoding.source, initial.encoding.target, train)
        settings = sizing.complete(request, train, source, target, device, fine_tuning=initial is not None)
        network, model = _build_network(settings, source, target), settings.model
        predictor = Seq2SeqPredictor(settings, source, target, network, profile)
        if model.edits:
            network.set_prior(predictor.encoding.targets(spaced(train, _COUNTED_EDITS)).counts(len(target)))
        else:
            network.set_prior(_counts(target, first_targets(train)))
        if network.pointer is not None:
            network.pointer.set_word_dropout(_counts(source, train["source"]))
        if initial is not None:
            inherit_rows(network, initial.network, near_mean=True)
        else:
            for embedding, tokenizer, path in (
                (network.source_embedding, source, model.vectors),
                (network.target_embedding, target, model.target_vectors or model.vectors),
            ):
                if embedding is not None and path:
                    start_from_vectors(
                        embedding.weight, tokenizer.possible_words(), path, settings.data.encoding
                    )
        return predictor

    def restore(self, settings: SettingsTree, read: ReadFile) -> Seq2SeqPredictor:
        parsed = Seq2SeqSettings.parse(settings)
        source, target = read_tokenizers(parsed, read)
        network = _build_network(parsed, source, target)
        return Seq2SeqPredictor(parsed, source, target, network, stored_profile(parsed, source, read))

    def objective(self, predictor: Seq2SeqPredictor, train: Dataset, valid: Dataset) -> Seq2SeqObjective:
        valid = validation_sample(valid)
        training = _encode_for_training(
            predictor.encoding.able_to_copy(train), train, self._derived, predictor.settings.text
        )
        encoding = predictor.encoding.able_to_copy(valid)
        validation = EncodedPairs(
            encoding.sources(valid, warn_unseen=False), encoding.targets(valid, warn_unseen=False)
        )
        for line in _describe(predictor, len(training.targets) - self._derived, self._derived, len(valid)):
            logger.info("%s", line)
        job = TextJob(predictor, valid, {"truncate": True})
        runner = partial(runner_for_validation, predictor)
        return Seq2SeqObjective(
            predictor.network, predictor.settings, encoding, training, validation, valid, job, runner
        )

    def prepare(self, predictor: Seq2SeqPredictor) -> None:
        super().prepare(predictor)
        predictor.network.arrange_for_decoding()


def _build_network(settings: Seq2SeqSettings, source: Tokenizer, target: Tokenizer) -> EncoderDecoder:
    model, cursor = settings.model, None
    encoder, decoder = build_stacks(settings.encoder, settings.decoder)
    if target.settings.tokens == "tree":
        takes_word = TreeActions(target.pieces).takes.tolist()
        cursor = WordCursor(decoder.width, encoder.memory_shape.width, source.word_starts(), takes_word)
    elif model.edits:
        moves_on = [symbol in (KEEP, DELETE) for symbol in range(len(target))]
        cursor = WordCursor(decoder.width, encoder.memory_shape.width, [True] * len(source), moves_on)
    source_symbols = None if model.shared_vocabulary else len(source)
    return EncoderDecoder(
        encoder,
        decoder,
        source_symbols,
        len(target),
        model.tie_output,
        copying=model.copy_source,
        cursor=cursor,
    )


def _counts(tokenizer: Tokenizer, texts: Sequence[str]) -> NDArray[np.int64]:
    """How often each symbol occurs in a sample of the texts."""
    return tokenizer.encode(sample(texts, _COUNTED_TEXTS))[0].counts(len(tokenizer))


def _encode_for_training(
    encoding: Encoding, pairs: Dataset, derived: int, text: TextHandling
) -> EncodedPairs:
    """Pairs that are too long are left out: a cut one would teach the model to omit or invent."""
    sources = encode_corpus(encoding.source, pairs["source"], cores_on_machine())
    if isinstance(encoding, EditEncoding):
        targets = encoding.edits(pairs)
    else:
        targets = encode_corpus(encoding.target, first_targets(pairs), cores_on_machine())
    if text.truncate and sources.lengths.max() > encoding.max_length:
        sources = sources.take(np.arange(len(sources)), encoding.max_length)
    fits = np.maximum(sources.lengths, targets.lengths) <= encoding.max_length
    if fits.all():
        return EncodedPairs(sources, targets)
    cause = f"more than {encoding.max_length:,} tokens on a side (model.max_length)"
    remedy = "Raise that setting, or split the texts."
    if not fits.any():
        raise InputError(f"every pair has {cause}. {remedy}", pairs.origin)
    own = len(pairs) - derived
    pairs.select(np.arange(own)).check_loss(np.flatnonzero(~fits[:own]).tolist(), f"it has {cause}", remedy)
    return EncodedPairs(sources.view(np.flatnonzero(fits)), targets.view(np.flatnonzero(fits)))


def _describe(predictor: Seq2SeqPredictor, train: int, lessons: int, valid: int) -> list[str]:
    """The lines that tell the user what was chosen."""
    settings, network, encoding = predictor.settings, predictor.network, predictor.encoding
    model = settings.model
    target = f"{len(encoding.target):,} {'tree action' if encoding.writes_trees else settings.target.tokens}s"
    target = f"edits with {target}" if model.edits else target
    shared = f"{target} for both sides{', with copying' * model.copy_source}"
    source = f"{len(encoding.source):,} {settings.source.tokens}s"
    derived = f" and {lessons:,} derived ones" if lessons else ""
    parameters = sum(weight.numel() for weight in network.parameters())
    return [
        f"Data:     {train:,} pairs to train on{derived}, {valid:,} to validate by {settings.metric}",
        f"Tokens:   {shared if model.shared_vocabulary else f'{source} to {target}'}",
        f"Model:    {describe_stack(settings.encoder)} encoder, {describe_stack(settings.decoder)} decoder, "
        f"width {settings.decoder['width']}, {parameters:,} parameters",
        describe_training(settings.training, network, settings.decoder["dropout"]),
    ]
