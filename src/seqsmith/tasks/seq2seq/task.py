"""The `seq2seq` task: a text for each text, as in translation, parsing and conversation."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.checks import Check, empty_cells, wrong_script
from seqsmith.data.dataset import Dataset, hold_out
from seqsmith.data.formats.treebank import split_output_trees
from seqsmith.data.large import read_training_pairs
from seqsmith.data.options import ReadOptions
from seqsmith.data.output_files import given_lines, one_for_each
from seqsmith.data.pairs import PAIRS, SOURCES, first_targets, grouped_by_source, kind_of, without_blanks
from seqsmith.data.reader import read
from seqsmith.data.remembered import as_trained
from seqsmith.metrics.base import CorpusMetric, Metric, format_signature, perplexity, without_reference
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.registry import METRICS
from seqsmith.metrics.text import note_normal_forms
from seqsmith.pages.views import Findings
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.base import NEURAL, Baseline, Listing, Measures, Task
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.tasks.seq2seq.auto.settings import AUTO
from seqsmith.tasks.seq2seq.predictor import Seq2SeqPredictor, read_tokenizers, stored_profile
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.text.job import TextJob, calibrated
from seqsmith.text.scripts import graphemes, lacks_word_spaces

if TYPE_CHECKING:
    from seqsmith.networks.tracing import Calls
    from seqsmith.tasks.method import Method

_MOST_VALIDATED = 2000
_BY_ROW = ("bleu", "chrf", "rouge_1", "rouge_2", "rouge_l")
_BY_SOURCE = ("exact_match", "token_error_rate")
_BY_KIND = {"trees": ("bracket_f1", "well_formed"), "conversations": ("distinct_1", "distinct_2")}
_LISTED_FIRST = ("bleu", "chrf", *_BY_SOURCE)  # in a comparison


class Seq2Seq(Task):
    """An output is a text; for a network on conversations, also the references' log-probability."""

    name = "seq2seq"
    schema, input_schema = PAIRS, SOURCES
    methods: ClassVar[Mapping[str, str]] = {
        NEURAL: "seqsmith.tasks.seq2seq.neural:NeuralSeq2Seq",
        "phrase": "seqsmith.tasks.seq2seq.phrase.method:PhraseBased",
        AUTO: "seqsmith.tasks.seq2seq.auto.method:Auto",
    }
    measure_options = ("tokenizer", "lowercase")
    compare_options = ("beam", *measure_options)
    translates = follows_target = True

    def method(self, settings: SettingsTree) -> "Method":
        return super().method({"arch": AUTO} | settings)

    # Reading. The encoding is kept with the data, since it also holds for a glossary and files of phrases.

    def read(self, data: Any, options: ReadOptions, predictor: Predictor | None = None) -> Dataset:
        return super().read(data, options).with_info(encoding=options.encoding)

    def read_inputs(self, inputs: Any, options: ReadOptions, predictor: Any) -> Dataset:
        if options.detokenize and predictor.writes_trees:
            raise InputError("detokenize would change the words of the trees. Leave it out.")
        return super().read_inputs(inputs, options, predictor).with_info(encoding=options.encoding)

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        options = PAIRS.parse_options(request.get("data", {}), "data")
        pairs = without_blanks(read_training_pairs(train, options))
        if valid is None:
            return hold_out_pairs(pairs, request.get("seed", Seq2SeqSettings().seed))
        options = options.model_copy(update={"format": "trees"} if kind_of(pairs) == "trees" else {})
        return pairs, without_blanks(read(valid, PAIRS, as_trained(options, pairs)))

    def prepare_ahead(self, train: Any, valid: Any, request: SettingsTree) -> None:
        from seqsmith.tasks.seq2seq.text.learning import study

        given = Seq2SeqSettings.parse({key: request[key] for key in ("text", "training") if key in request})
        study(self.split(train, valid, request)[0], given.text, given.training.seconds_to_prepare_for)

    def digest(self, data: Dataset) -> str:
        return data.digest(in_blocks=True)

    def checks(self, thorough: bool) -> list[Check]:
        from seqsmith.tasks.seq2seq.checks import duplicates, misaligned, untranslated

        scripts = (partial(wrong_script, column=column) for column in PAIRS.columns)
        quick: list[Check] = [partial(empty_cells, columns=PAIRS.columns), duplicates, untranslated, *scripts]
        return [*quick, misaligned] if thorough else quick

    def reads_by_line(self, options: ReadOptions, predictor: Predictor) -> bool:
        return (options.format or predictor.settings.data.format) != "trees"

    # Predicting

    def predict(self, predictor: Any, data: Dataset, options: Options, details: bool) -> list[Record]:
        job = TextJob(predictor, data, options)
        if not (details or "nbest" in options):
            return job.bare_records(predictor.outputs(job.sentences, job.options))
        predict = predictor.predict if details else predictor.ranked_outputs
        return job.records(predict(job.sentences, job.options), details)

    def calibrate(self, predictor: Any, valid: Dataset) -> dict[str, bytes]:
        if predictor.settings.text.split is None:
            return {}  # a run that release 0.1 began
        predictor.profile = calibrated(predictor, valid)
        return predictor.profile.files()

    def combine(self, predictors: Sequence[Any], weights: Sequence[float]) -> Predictor:
        if all(predictor.has_network and not predictor.writes_edits for predictor in predictors):
            return super().combine(predictors, weights)
        from seqsmith.tasks.seq2seq.auto.predictor import Combination

        return Combination.of(predictors, weights)

    def load_without_network(self, folder: ModelFolder) -> Seq2SeqPredictor:
        settings = Seq2SeqSettings.parse(folder.settings())
        source, target = read_tokenizers(settings, folder.read)
        return Seq2SeqPredictor(settings, source, target, None, stored_profile(settings, source, folder.read))

    def load_members(
        self, folder: ModelFolder, load_member: Callable[[ModelFolder], Predictor]
    ) -> Predictor | None:
        if folder.settings().get("arch") != AUTO:
            return None
        from seqsmith.tasks.seq2seq.auto.predictor import Combination

        return Combination.load(folder, load_member)

    def load_exported(self, folder: ModelFolder, threads: int) -> Predictor:
        from seqsmith.runtime.onnx.generators import ExportedTranslator

        predictor = self.load_without_network(folder)
        has_shortlist = bool(folder.manifest()["export"]["shortlist"])
        predictor.network = ExportedTranslator(folder, threads, len(predictor.encoding.target), has_shortlist)
        return predictor

    # Measuring

    def outputs(self, predictor: Any, data: Dataset, options: Options) -> list[Any]:
        job = TextJob(predictor, data, options)
        job.require_all()
        texts = job.texts(predictor.best_outputs(job.sentences, job.options))
        if kind_of(data) != "conversations" or not predictor.has_network:
            return texts
        totals = (record["log_probability"] for record in predictor.score(data, options))
        return [
            [text, sum(total for target, total in zip(own, totals, strict=False) if target.strip())]
            for text, own in zip(texts, data["targets"], strict=True)
        ]

    def check_measure_options(self, options: Options) -> None:
        _metric("bleu", options)

    def measure(self, data: Dataset, outputs: list[Any], options: Options) -> Measures:
        """Overlap scores go row by row, as other tools compute them.

        For exact match and the error rate, rows that give one source different targets are alternatives and
        count once, as a dictionary's do. Identical rows each count.
        """
        texts = [self.show(data, row, output) for row, output in enumerate(outputs)]
        alternatives, counted = _alternatives(data)
        written = data.original("targets")
        note_normal_forms(texts, written)
        measures: Measures = {}
        for name in _score_names(data):
            metric, references = _metric(name, options), alternatives if name in _BY_SOURCE else written
            if not isinstance(metric, Metric):
                measures[name] = metric.score(texts, references)
                continue
            measures[name] = measure = Measure.of(metric, texts, references)
            measure.suits_one_example = name != "bleu"
            if name in _BY_SOURCE:
                measure.statistics *= counted[:, None]
        if not isinstance(outputs[0], str):
            measures["perplexity"] = _perplexity(data, [total for _, total in outputs])
        return measures

    def report(self, predictor: Any, data: Dataset, outputs: list[Any], measures: Measures) -> dict[str, Any]:
        if (counted := int(_alternatives(data)[1].sum())) < len(data):
            message = (
                "%s: some sources have several targets, so %s count %s examples, and accept any of them."
            )
            logger.info(message, data.origin, " and ".join(_BY_SOURCE), f"{counted:,}")
        left_out = without_reference(data["targets"])
        scored = {"examples": len(data) - sum(left_out.values()), **left_out}
        return super().report(predictor, data, outputs, measures) | scored

    def baseline(self, train: Dataset, data: Dataset) -> Baseline:
        return "copies the source", self.measure(data, list(data.original("source")), {})

    # Comparing

    def read_test(
        self, data: Any, options: ReadOptions, predictor: Predictor | None, train: Dataset | None
    ) -> Dataset:
        if train is not None and kind_of(train) != "pairs":
            options = options.model_copy(update={"format": options.format or kind_of(train)})
        return self.read(data, options, predictor)

    def listing(self, data: Dataset) -> Listing:
        sources, references = list(data["source"]), list(data["targets"])
        words = [len(text.split()) for text in sources]
        if sum(words) < 1.5 * len(data):
            return Listing(sources, references, list(map(len, sources)), "characters")
        return Listing(sources, references, words)

    def rankable(self, data: Dataset) -> list[str]:
        names = dict.fromkeys([*_LISTED_FIRST, *_score_names(data)])
        summed = [name for name in names if isinstance(METRICS[name](), Metric)]
        return summed + ["perplexity"] * (kind_of(data) == "conversations")

    def read_outputs(self, given: Any, data: Dataset, options: ReadOptions) -> list[Any]:
        if kind_of(data) != "trees":
            return super().read_outputs(given, data, options)
        trees = split_output_trees(given_lines(given, options), len(data))
        return one_for_each(trees, given, data, self.unit)

    def show(self, data: Dataset, row: int, output: Any) -> str:
        return output if isinstance(output, str) else output[0]

    def comparable(
        self, data: Dataset, runs: Sequence[Measures], settings: Sequence[SettingsTree]
    ) -> tuple[list[str], list[str]]:
        """First the score by which all the networks were validated, or else one that suits the references."""
        names, notes = super().comparable(data, runs, settings)
        for count in without_reference(data["targets"]).values():
            notes.append(f"Examples without a reference, which are left out: {count:,}.")
        validated = {one["metric"] for one in settings if "metric" in one}
        if len(validated) == 1 and validated <= set(names):
            first = validated.pop()
        else:
            first = "bracket_f1" if "bracket_f1" in names else overlap_metric(first_targets(data))
        return list(dict.fromkeys([first, *_LISTED_FIRST, *names])), notes

    def views(self, predictor: Any, example: Any) -> tuple[Findings, "Calls"]:
        from seqsmith.tasks.seq2seq.views import views_of

        return views_of(self, predictor, example)


SEQ2SEQ = Seq2Seq()


def hold_out_pairs(pairs: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Split at random, keeping all pairs with the same source, or of the same conversation, together."""
    whole_conversations = kind_of(pairs) == "conversations" and len(set(pairs.lines)) > 1
    keys = pairs.lines if whole_conversations else pairs["source"]
    train, valid = hold_out(pairs, keys, seed, "source", "pairs")
    return train, valid.with_info(held_out=True)


def validation_sample(valid: Dataset) -> Dataset:
    """Each source once, with all its targets; and few enough to check often."""
    valid = grouped_by_source(valid)
    if len(valid) <= _MOST_VALIDATED:
        return valid
    logger.info(
        "Validating on a fixed sample of %s of %s sources.", f"{_MOST_VALIDATED:,}", f"{len(valid):,}"
    )
    return valid.select(np.sort(np.random.default_rng(0).choice(len(valid), _MOST_VALIDATED, replace=False)))


def overlap_metric(targets: Sequence[str]) -> str:
    """BLEU for sentences with spaces between their words; otherwise chrF."""
    return "bleu" if sum(text.count(" ") for text in targets) >= 4 * len(targets) else "chrf"


def _score_names(data: Dataset) -> tuple[str, ...]:
    return (*_BY_ROW, *_BY_KIND.get(kind_of(data), ()), *_BY_SOURCE)


def _metric(name: str, options: Options) -> CorpusMetric:
    """The metric with those of the options that it has. The tokenizer is BLEU's alone."""
    known = inspect.signature(METRICS[name]).parameters.keys() - (() if name == "bleu" else ("tokenizer",))
    return METRICS[name](**{key: value for key, value in options.items() if key in known})


def _alternatives(data: Dataset) -> tuple[list[list[str]], NDArray[np.bool_]]:
    """For each row, all the targets of its source; and whether the row counts in the scores by source.

    A source counts as often as its most frequent row is repeated.
    """
    sources, left = data["source"], Counter[str]()
    for (source, _), repeats in Counter(zip(sources, map(tuple, data["targets"]), strict=True)).items():
        left[source] = max(left[source], repeats)
    counted = np.zeros(len(data), bool)
    for row, source in enumerate(sources):
        counted[row], left[source] = left[source] > 0, left[source] - 1
    grouped = grouped_by_source(data)
    targets = dict(zip(grouped["source"], grouped["targets"], strict=True))
    return [targets[source] for source in sources], counted


def _perplexity(data: Dataset, log_probabilities: Sequence[float]) -> Measure:
    """Per word or grapheme, with one more for each end, so that models with different subwords compare."""
    unit, split = ("grapheme", graphemes) if lacks_word_spaces(first_targets(data)) else ("word", str.split)
    units = [sum(len(split(text)) + 1 for text in targets if text.strip()) for targets in data["targets"]]
    return Measure(
        np.column_stack([np.negative(log_probabilities), units]),
        lambda sums: perplexity(sums[0] / sums[1]),
        format_signature([[""]], unit=unit, ends="counted"),  # each reference is scored on its own
        higher_is_better=False,
        most=math.inf,
    )
