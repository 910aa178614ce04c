"""Building and training a tagger or a segmenter."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.blocks.crf import CRF, Chain
from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.dataset import Dataset
from seqsmith.data.normalising import clean
from seqsmith.data.tag_columns import each_column
from seqsmith.kernels.packed import to_device
from seqsmith.networks.labellers import Tagger
from seqsmith.tasks.tagging.annotations import SpanSplitter, is_annotated
from seqsmith.tasks.tagging.columns import learn_columns, stored_columns
from seqsmith.tasks.tagging.inference import EnsembleMember, find_paths
from seqsmith.tasks.tagging.lessons import TagLessons
from seqsmith.tasks.tagging.pieces import in_pieces
from seqsmith.tasks.tagging.predictor import ChainPredictor, TagPredictor
from seqsmith.tasks.tagging.scoring import column_measures, score_name
from seqsmith.tasks.tagging.segmented import refuse_unsegmented
from seqsmith.tasks.tagging.segmenter import SegmentPredictor, Units, learn_segmenting
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.tagging.tagset import TagSet, learn_tags
from seqsmith.tasks.word_method import WordMethod, describe, word_encoder
from seqsmith.tasks.words import Labels
from seqsmith.text.lexicon import Sentence
from seqsmith.text.word_splitter import WordSplitter
from seqsmith.training.objective import Validation


class _ChainMethod(WordMethod):
    Settings = TagSettings
    useful_epochs = 40

    def build(self, predictor: ChainPredictor) -> Tagger:
        columns, learned = predictor.columns, predictor.settings.model.head == "crf"
        crf = CRF(columns.chained_size, torch.from_numpy(columns.allowed()), learned=learned)
        return Tagger(word_encoder(predictor), crf, columns.size)

    def objective(self, predictor: ChainPredictor, train: Dataset, valid: Dataset) -> "TaggingObjective":
        columns, train, valid = predictor.columns, predictor.tagged(train), predictor.tagged(valid)
        kinds = ", ".join(f"{tags.name}: " * (len(columns) > 1) + _kind(tags) for tags in columns)
        data = f"{len(train):,} {self.task.unit} to train on, {len(valid):,} to validate; {kinds}"
        sizes = " + ".join(f"{len(tags.names):,}" for tags in columns)
        describe(predictor, data, f"{predictor.settings.model.head} over {sizes} tags")
        return TaggingObjective(predictor, in_pieces(train), in_pieces(valid))


def _kind(tags: TagSet) -> str:
    return (
        f"spans in {tags.scheme.upper()}"
        if tags.scheme
        else "edit scripts"
        if tags.is_lemma
        else "plain tags"
    )


class TagMethod(_ChainMethod):
    Predictor = TagPredictor
    takes_teacher = True

    def lessons(self, teacher: TagPredictor, train: Dataset, labels: Labels) -> TagLessons:
        return TagLessons(teacher, train, labels)

    def sentences(self, data: Dataset, labels: Labels) -> Sequence[Sentence]:
        if is_annotated(data):
            data = SpanSplitter(**labels.get("span_splitter", {})).in_sentences(data)
        return data["words"]

    def learn_labels(self, train: Dataset, known: Labels | None) -> tuple[Labels, SettingsTree]:
        labels: Labels = {key: known[key] for key in ("tool", "span_splitter") if known and key in known}
        if is_annotated(train):
            if not any(train.extra["spans"]):
                raise InputError("no text has a span, so there is nothing to learn.", train.origin)
            splitter = SpanSplitter.learn(train, SpanSplitter(**labels.get("span_splitter", {})))
            labels = {"tool": train.info["tool"], "span_splitter": asdict(splitter)}
            splitter.note_misfits(train)
            train = splitter.in_sentences(train)
        labels = learn_columns(train, known) | labels | {"sentences": True}
        if not any(column["scheme"] for column in stored_columns(labels)):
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
        if initial is not None and len(initial.columns) > 1:
            _inherit_columns(predictor, initial)
        if initial is None or initial.splitter is not None:
            given = chain(*train.extra.get("ranges", ()))
            ranges = [(clean(form), list(map(clean, parts))) for form, parts in given]
            learned = WordSplitter.learn(sentences, ranges)
            predictor.splitter = (
                learned.continuing(initial.splitter) if initial and initial.splitter else learned
            )


@torch.no_grad()
def _inherit_columns(predictor: TagPredictor, initial: TagPredictor) -> None:
    """New tags in one column move the rows of the next, so each column's rows are taken on their own."""
    for name in ("output.weight", "bias"):
        new, old = (one.network.get_parameter(name) for one in (predictor, initial))
        new.zero_()
        for tags, earlier in zip(predictor.columns, initial.columns, strict=True):
            new[tags.rows][: len(earlier.names)] = old[earlier.rows]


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
    """The loss of a CRF or of a softmax at each token. Validation is by F1 for spans, else by accuracy.

    Both are the mean over the columns.
    """

    unit = "tokens"

    def __init__(self, predictor: ChainPredictor, train: Dataset, valid: Dataset) -> None:
        lexicon, columns = predictor.lexicon, predictor.columns
        self.network, self._training = predictor.network, predictor.settings.training
        self._columns, self._references = columns, valid
        self._words, self._valid = lexicon.encode(train["words"]), lexicon.encode(valid["words"])
        self._targets = dict(zip(columns, predictor.encoded_tags(train), strict=True))
        # A sentence with a tag that training lacks counts in the scores, but has no loss.
        self._wanted = predictor.encoded_tags(valid)
        self.validation_cost = 0.7 * float(self._valid.lengths.sum())

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        return training_batches(
            self._words.lengths, self._training.batch_tokens, self._training.sort_pool, random
        )

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        whole, columns = self.network(self._words.take(batch)), self._columns.in_layer
        parts = whole.scores.split([len(tags.names) for tags in columns], 1)
        losses = [self._loss(tags, scores, whole, batch) for tags, scores in zip(columns, parts, strict=True)]
        return torch.stack(losses).mean(), len(whole.scores)

    def _loss(self, tags: TagSet, scores: Tensor, whole: Chain, batch: Indices) -> Tensor:
        smoothing = self._training.label_smoothing
        targets = to_device(self._targets[tags].take(batch).ids, scores.device, torch.int64)
        if self.network.crf.table is None or tags not in self._columns.chained or tags.is_lemma:
            return functional.cross_entropy(
                scores, targets, ignore_index=-1, reduction="sum", label_smoothing=smoothing
            )
        loss = Chain(scores, whole.transitions[tags.links], whole.layout).loss(targets)
        return (1 - smoothing) * loss - smoothing * scores.log_softmax(1).mean(1).sum()

    def validate(self) -> Validation:
        members, sentences = [EnsembleMember(self.network, self._valid)], self._references["words"]
        found = zip(*find_paths(members, self._columns, sentences, given=self._wanted), strict=True)
        losses, scores = [], {}
        for tags, paths, wanted, data in zip(
            self._columns, found, self._wanted, each_column(self._references), strict=True
        ):
            scored = np.concatenate([path.conditional for path in paths])[wanted.ids >= 0]
            losses.append(-float(scored.sum(dtype=np.float64)) / max(1, len(scored)))
            outputs = [tags.decode(path.ids, words) for path, words in zip(paths, sentences, strict=True)]
            name = "f1" if tags.scheme else "accuracy"
            measures = column_measures(data.with_info(spans=bool(tags.scheme), lemmas=tags.is_lemma), outputs)
            scores[score_name(tags.name, name) if len(self._columns) > 1 else name] = measures[name].value
        return Validation({"loss": fmean(losses), **scores}, fmean(scores.values()), fmean(losses))
