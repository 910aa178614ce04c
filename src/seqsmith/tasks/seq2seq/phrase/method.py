"""Making, storing and loading a phrase-based model: `seq2seq` with `--arch phrase`."""

import hashlib
import json
import math
import os
import time
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.dataset import Dataset
from seqsmith.data.io import STANDARD_INPUT, display_name, read_bytes
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import kind_of, without_blanks
from seqsmith.data.remembered import as_trained
from seqsmith.metrics import compute
from seqsmith.statistical.phrase.features import FEATURES, LANGUAGE_MODELS, LanguageModel
from seqsmith.statistical.phrase.table import PhraseTable
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.method import Resources, StatisticalMethod
from seqsmith.tasks.seq2seq.phrase.building import (
    Progress,
    build,
    initial_weights,
    tuned_weights,
    with_rounds,
)
from seqsmith.tasks.seq2seq.phrase.predictor import (
    FEATURE_WEIGHTS,
    SOURCE_WORDS,
    TARGET_WORDS,
    PhrasePredictor,
)
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import Language, System
from seqsmith.tasks.seq2seq.task import hold_out_pairs, validation_sample
from seqsmith.text.tokenizer import ReadFile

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
        if settings.noisy_channel and lm.arpa and lm.monolingual:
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
        valid, say = validation_sample(valid), Progress()
        logger.info("Data:     %s pairs to train on, %s to validate", f"{len(train):,}", f"{len(valid):,}")
        system, settings = build(train, PhraseSettings.parse(request), resources.threads, say)
        predictor = PhrasePredictor(with_rounds(settings, len(valid)), system, {})
        if (unknown := predictor.translator.unknown_share(valid["source"])) > _MOST_UNKNOWN:
            logger.warning(
                "%.0f%% of the words in the validation sources are unknown. A phrase-based model knows only "
                "whole words: add pairs, put spaces between smaller units, or choose another --arch.",
                100 * unknown,
            )
        predictor.weights = tuned_weights(predictor.translator, valid, predictor.settings, resources, say)
        if resources.deadline and time.monotonic() > resources.deadline:
            return predictor, {}
        outputs = predictor.best_outputs(valid, {})
        scores = {name: compute(name, outputs, valid["targets"]).value for name in ("bleu", "chrf")}
        say(f"validation: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}")
        return predictor, scores

    def arrays(self, predictor: PhrasePredictor) -> Arrays:
        system = predictor.system
        parts = {"source": {"counts": system.source_counts}, "table": system.table.arrays()}
        parts |= {name: model.arrays() for name, model in system.models.items()}
        return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}

    def restore(self, settings: SettingsTree, read: ReadFile, arrays: Arrays) -> PhrasePredictor:
        parts: dict[str, Arrays] = {}
        for key, array in arrays.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = array
        source, target = read(SOURCE_WORDS, Language.load), read(TARGET_WORDS, Language.load)
        models = {name: LanguageModel.from_arrays(parts[name]) for name in LANGUAGE_MODELS if name in parts}
        counts, sizes = parts["source"]["counts"], {len(model.symbols) for model in models.values()}
        if len(counts) != len(source.ids) or sizes != {len(target.ids)}:
            raise ValueError("its word lists do not fit its tables")
        system = System(
            source, target, counts, PhraseTable.from_arrays(parts["table"], len(target.ids)), models
        )
        return PhrasePredictor(PhraseSettings.parse(settings), system, read(FEATURE_WEIGHTS, _parse_weights))


def _named_files(settings: PhraseSettings) -> list[str]:
    """The files, beside the pairs, from which the model is made."""
    named = (settings.table.moses, settings.table.moses_reordering, settings.lm.monolingual, settings.lm.arpa)
    return [path for path in named if path is not None]


def _parse_weights(content: bytes) -> dict[str, float]:
    weights = {name: float(weight) for name, weight in dict(json.loads(content)).items()}
    if not weights.keys() <= set(FEATURES) or not all(map(math.isfinite, weights.values())):
        raise ValueError("it must give a number for each feature")
    return weights
