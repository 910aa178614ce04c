"""Building and training a tagger or a segmenter."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from seqsmith.blocks.crf import CRF
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Indices, Sequences, training_batches
from seqsmith.data.dataset import Dataset
from seqsmith.data.normalising import clean
from seqsmith.data.spans import detect_scheme
from seqsmith.generation.viterbi import TagChain
from seqsmith.kernels.packed import to_device
from seqsmith.metrics.tagging import tag_measures
from seqsmith.networks.labellers import Tagger
from seqsmith.tasks.tagging.inference import EnsembleMember, by_sentence, over_chains
from seqsmith.tasks.tagging.pieces import in_pieces
from seqsmith.tasks.tagging.predictor import ChainPredictor, TagPredictor
from seqsmith.tasks.tagging.segmented import refuse_unsegmented
from seqsmith.tasks.tagging.segmenter import SegmentPredictor, Units, learn_segmenting
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.tagging.tagset import learn_tags, refuse_unnamed_tags
from seqsmith.tasks.word_method import WordMethod, describe, word_encoder
from seqsmith.tasks.words import Labels
from seqsmith.text.lexicon import Sentence
from seqsmith.text.word_splitter import WordSplitter
from seqsmith.training.objective import Validation


class _ChainMethod(WordMethod):
    Settings = TagSettings
    useful_epochs = 40

    def build(self, predictor: ChainPredictor) -> Tagger:
        tags, learned = predictor.tags, predictor.settings.model.head == "crf"
        allowed = torch.tensor(tags.allowed())
        return Tagger(word_encoder(predictor), CRF(len(tags.names), allowed, learned=learned))

    def objective(self, predictor: ChainPredictor, train: Dataset, valid: Dataset) -> "TaggingObjective":
        tags = predictor.tags
        scheme = f"spans in {tags.scheme.upper()}" if tags.scheme else "plain tags"
        data = f"{len(train):,} sentences to train on, {len(valid):,} to validate; {scheme}"
        describe(predictor, data, f"{predictor.settings.model.head} over {len(tags.names):,} tags")
        return TaggingObjective(predictor, *(in_pieces(predictor.tagged(part)) for part in (train, valid)))


class TagMethod(_ChainMethod):
    Predictor = TagPredictor

    def sentences(self, data: Dataset, labels: Labels) -> Sequence[Sentence]:
        return data["words"]

    def learn_labels(self, train: Dataset, known: Labels | None) -> tuple[Labels, SettingsTree]:
        refuse_unnamed_tags(train)
        labels = learn_tags(train, known, detect_scheme(train["tags"]))
        if not labels["scheme"]:
            return labels, {"model.head": "softmax"}
        # Spans are mostly made of rare words, which are easier to memorise than to recognise.
        return labels, {
            "model.head": "crf",
            "model.word_dropout": 4,
            "training.weight_decay": None if known else 0.5,
        }

    def initialise(
        self,
        predictor: TagPredictor,
        train: Dataset,
        sentences: Sequence[Sentence],
        initial: TagPredictor | None,
    ) -> None:
        """Also learn how raw text is split. An `--init` model keeps its way."""
        super().initialise(predictor, train, sentences, initial)
        if initial is None or initial.splitter is not None:
            contracted = (
                list(map(clean, parts)) for parts in itertools.chain(*train.extra.get("contracted", ()))
            )
            learned = WordSplitter.learn(sentences, contracted)
            predictor.splitter = (
                learned.continuing(initial.splitter) if initial and initial.splitter else learned
            )


class SegmentMethod(_ChainMethod):
    Predictor = SegmentPredictor

    def sentences(self, data: Dataset, labels: Labels) -> Sequence[Sentence]:
        return Units(**labels["units"]).tagged(data)["words"]

    def learn_labels(self, train: Dataset, known: Labels | None) -> tuple[Labels, SettingsTree]:
        refuse_unsegmented(train)
        model = {"features": ["word", "shape", "pair_before", "pair_after"], "characters": False}
        labels = learn_segmenting(train, known)
        return learn_tags(Units(**labels["units"]).tagged(train), known, "bioes") | labels, {"model": model}


class TaggingObjective:
    """The loss of a CRF or of a softmax at each token. Validation is by F1 for spans, else by accuracy."""

    unit = "tokens"

    def __init__(self, predictor: ChainPredictor, train: Dataset, valid: Dataset) -> None:
        lexicon, tags = predictor.lexicon, predictor.tags
        self.network, self._training = predictor.network, predictor.settings.training
        self._tags, self._references = tags, valid["tags"]
        self._words, self._valid = lexicon.encode(train["words"]), lexicon.encode(valid["words"])
        self._targets = Sequences.pack(tags.encode(own) or [] for own in train["tags"])
        # A sentence with a tag that training lacks counts in the scores, but has no loss.
        self._wanted = Sequences.pack(tags.encode(own) or [-1] * len(own) for own in valid["tags"])
        self.validation_cost = 0.7 * float(self._valid.lengths.sum())

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        return training_batches(
            self._words.lengths, self._training.batch_tokens, self._training.sort_pool, random
        )

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        chain, smoothing = self.network(self._words.take(batch)), self._training.label_smoothing
        targets = to_device(self._targets.take(batch).ids, chain.scores.device, torch.int64)
        if self.network.crf.table is None:
            loss = functional.cross_entropy(chain.scores, targets, reduction="sum", label_smoothing=smoothing)
        else:
            loss = (1 - smoothing) * chain.loss(targets)
            loss = loss - smoothing * chain.scores.log_softmax(1).mean(1).sum()
        return loss, len(targets)

    def _decode(self, chain: TagChain, batch: Indices) -> list[tuple[NDArray, ...]]:
        """For each sentence: the best tags, the wanted ones, and the log-probabilities of those."""
        best, wanted = chain.best(), self._wanted.take(batch)
        _, conditional = chain.log_probs(np.where(wanted.ids < 0, best, wanted.ids))
        return by_sentence(wanted.lengths, best, wanted.ids, conditional)

    def validate(self) -> Validation:
        decoded = over_chains([EnsembleMember(self.network, self._valid)], self._decode)
        scored = [conditional for _, wanted, conditional in decoded if wanted[0] >= 0]
        loss = -sum(float(own.sum()) for own in scored) / max(1, sum(map(len, scored)))
        outputs = [self._tags.decode(best.tolist()) for best, _, _ in decoded]
        name = "f1" if self._tags.scheme else "accuracy"
        quality = tag_measures(outputs, self._references, spans=bool(self._tags.scheme))[name].value
        return Validation({"loss": loss, name: quality}, quality, loss)
