"""Making, storing and loading a phrase-based model: `seq2seq` with `--arch phrase`."""

import hashlib
import json
import math
import os
import time
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.dataset import Dataset
from seqsmith.data.io import STANDARD_INPUT, display_name, read_bytes
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import first_targets, kind_of, without_blanks
from seqsmith.data.remembered import as_trained
from seqsmith.metrics import compute
from seqsmith.statistical.packing import pack, unpack
from seqsmith.statistical.phrase.features import FEATURES, LANGUAGE_MODELS, LanguageModel
from seqsmith.statistical.phrase.table import PhraseTable
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.method import Resources, StatisticalMethod
from seqsmith.tasks.seq2seq.phrase.building import Progress, build, compacted
from seqsmith.tasks.seq2seq.phrase.continuing import continued_weights, merge_systems
from seqsmith.tasks.seq2seq.phrase.corpus import Corpus
from seqsmith.tasks.seq2seq.phrase.language import Language
from seqsmith.tasks.seq2seq.phrase.predictor import FEATURE_WEIGHTS, PhrasePredictor
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import System
from seqsmith.tasks.seq2seq.phrase.weights import initial_weights, tuned_weights, with_tuning
from seqsmith.tasks.seq2seq.settings import ModelSettings
from seqsmith.tasks.seq2seq.supplements import Supplements
from seqsmith.tasks.seq2seq.task import hold_out_pairs, validation_sample
from seqsmith.tasks.seq2seq.text.learning import study
from seqsmith.tasks.seq2seq.text.predictor import read_profile
from seqsmith.tasks.seq2seq.text.profile import Profile
from seqsmith.text.scripts import word_offsets
from seqsmith.text.tokenizer import ReadFile

_LONGEST = ModelSettings().max_length  # words on a side, since aligning takes time by their product
_MOST_UNKNOWN = 0.5  # share of the validation sources' words that may be unknown without a warning


class PhraseBased(StatisticalMethod):
    Settings = PhraseSettings

    def check(self, request: SettingsTree, initial: None) -> None:
        settings = PhraseSettings.parse(request)
        table, lm = settings.table, settings.lm
        if table.moses_reordering is not None and (table.moses is None or not table.reordering):
            raise InputError("table.moses_reordering needs table.moses and table.reordering. Leave it out.")
        if table.moses is not None and table.unit == "word":
            raise InputError("table.moses is used as it is, so table.unit does not apply. Leave one out.")
        cuts = settings.source.subwords, settings.source.stem, settings.target.subwords
        if any(cuts) and table.moses is not None:
            raise InputError(
                "table.moses is used as it is, so subwords and stems do not apply. Leave them out."
            )
        if all(cuts[:2]) or (settings.target.subwords and lm.arpa):
            other = "source.stem and source.subwords" if all(cuts[:2]) else "lm.arpa and target.subwords"
            raise InputError(f"{other} each decide what a token is. Leave one out.")
        if settings.monolingual and lm.monolingual:
            raise InputError("monolingual and lm.monolingual are the same setting. Leave one out.")
        if settings.noisy_channel and lm.arpa and (settings.monolingual or lm.monolingual):
            raise InputError("the noisy channel has one language model. Give lm.arpa or lm.monolingual.")
        initial_weights(settings)
        for path in _named_files(settings):
            if path == STANDARD_INPUT or (os.path.exists(path) and not os.path.isfile(path)):  # noqa: PTH110, PTH113
                cause = (
                    "a table, an ARPA model or monolingual text is read twice, so it must be a regular file."
                )
                raise InputError(f"{cause} Name one; it may be compressed.", display_name(path))

    def split(self, train: Any, valid: Any, request: SettingsTree) -> tuple[Dataset, Dataset]:
        """The pairs are held in memory, however many they are."""
        settings = PhraseSettings.parse(request)
        pairs = self._read(train, settings.data)
        return (
            hold_out_pairs(pairs, settings.seed)
            if valid is None
            else (pairs, self._read(valid, as_trained(settings.data, pairs)))
        )

    def _read(self, data: Any, options: ReadOptions) -> Dataset:
        pairs = self.task.read(data, options)
        if kind_of(pairs) != "pairs":
            cause = f"a phrase-based model translates pairs of texts, and these are {kind_of(pairs)}."
            raise InputError(f"{cause} Choose another --arch, or give --format pairs.", pairs.origin)
        return without_blanks(pairs)

    def digest(self, train: Dataset, request: SettingsTree) -> str:
        files = _named_files(PhraseSettings.parse(request))
        return "+".join(
            [self.task.digest(train), *(hashlib.sha256(read_bytes(path)).hexdigest() for path in files)]
        )

    def estimate(
        self, train: Dataset, valid: Dataset, request: SettingsTree, resources: Resources
    ) -> tuple[PhrasePredictor, dict[str, float]]:
        settings, valid = PhraseSettings.parse(request), validation_sample(valid)
        train = train.without(too_long(train), f"a side has over {_LONGEST:,} words", "Split the texts.")
        logger.info("Data:     %s pairs to train on, %s to validate", f"{len(train):,}", f"{len(valid):,}")
        named = settings.model_copy(update={"monolingual": settings.monolingual or settings.lm.monolingual})
        supplements = Supplements.read(named, train, settings.data.encoding)
        profile, handling, _ = study(train, settings.text, settings.training.time)
        corpus = Corpus(train, supplements, settings, resources.threads)
        settings = settings.model_copy(update={"text": handling})
        predictor = self.make(corpus, valid, settings, supplements.known_to(profile), resources)
        if (unknown := predictor.translator.reader.unknown_share(valid["source"])) > _MOST_UNKNOWN:
            logger.warning(
                "%.0f%% of the words in the validation sources are unknown. Add pairs, set "
                "source.subwords and target.subwords, or choose another --arch.",
                100 * unknown,
            )
        if resources.deadline and time.monotonic() > resources.deadline:
            return predictor, {}
        scores = overlap_scores(self.task.outputs(predictor, valid, {}), valid)
        logger.info("Validation: BLEU %.2f, chrF %.2f", scores["bleu"], scores["chrf"])
        return predictor, scores

    def make(
        self,
        corpus: Corpus,
        valid: Dataset,
        settings: PhraseSettings,
        profile: Profile,
        resources: Resources,
        earlier: PhrasePredictor | None = None,
    ) -> PhrasePredictor:
        """A model that is counted from the corpus, on top of any `earlier` one, and tuned on `valid`."""
        say, valid = Progress(), valid.select(np.delete(np.arange(len(valid)), too_long(valid)))
        system, settings = build(corpus, settings, resources, say)
        weights: dict[str, float] = {}
        if earlier is not None:
            system = merge_systems(earlier.system, system)
            weights = continued_weights(settings.weights or earlier.weights, system)
        predictor = PhrasePredictor(with_tuning(settings, len(valid)), compacted(system), weights, profile)
        predictor.weights = tuned_weights(predictor, valid, resources, say)
        return predictor

    def arrays(self, predictor: PhrasePredictor) -> Arrays:
        system = predictor.system
        parts = {"source": {"counts": system.source_counts}, "table": system.table.arrays()}
        parts |= {name: model.arrays() for name, model in system.models.items()}
        return pack({f"{part}.{name}": array for part, own in parts.items() for name, array in own.items()})

    def restore(self, settings: SettingsTree, read: ReadFile, arrays: Arrays) -> PhrasePredictor:
        parts: dict[str, Arrays] = {}
        for key, array in unpack(arrays).items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = array
        parsed = PhraseSettings.parse(settings)
        source = Language.from_files("source", read, parsed.source.subwords, parsed.source.stem)
        target = Language.from_files("target", read, parsed.target.subwords)
        models = {name: LanguageModel.from_arrays(parts[name]) for name in LANGUAGE_MODELS if name in parts}
        counts, sizes = parts["source"]["counts"], {len(model.symbols) for model in models.values()}
        if len(counts) != len(source.ids) or sizes != {len(target.ids)}:
            raise ValueError("its word lists do not fit its tables")
        system = System(
            source, target, counts, PhraseTable.from_arrays(parts["table"], len(target.ids)), models
        )
        profile = read_profile(
            read, parsed.text, lambda: dict(zip(source.ids, map(int, 1 + counts), strict=True)), True
        )
        return PhrasePredictor(parsed, system, read(FEATURE_WEIGHTS, _parse_weights), profile)


def too_long(pairs: Dataset) -> list[int]:
    """The rows of the pairs that are too long to align."""
    return [
        row
        for row, texts in enumerate(zip(pairs["source"], first_targets(pairs), strict=True))
        if any(len(text) > _LONGEST and len(word_offsets(text)) > _LONGEST for text in texts)
    ]


def overlap_scores(outputs: list[str], valid: Dataset) -> dict[str, float]:
    return {name: compute(name, outputs, valid.original("targets")).value for name in ("bleu", "chrf")}


def _named_files(settings: PhraseSettings) -> list[str]:
    """The files, beside the pairs, from which the model is made."""
    named = (settings.table.moses, settings.table.moses_reordering, settings.lm.monolingual, settings.lm.arpa)
    return [path for path in named if path is not None]


def _parse_weights(content: bytes) -> dict[str, float]:
    weights = {name: float(weight) for name, weight in dict(json.loads(content)).items()}
    if not weights.keys() <= set(FEATURES) or not all(map(math.isfinite, weights.values())):
        raise ValueError("it must give a number for each feature")
    return weights
