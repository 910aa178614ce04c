"""`seq2seq` with `--arch phrase`."""

import hashlib
import json
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from seqsmith.core.errors import InputError
from seqsmith.core.files import write_whole
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.io import STANDARD_INPUT, display_name, read_bytes
from seqsmith.data.pairs import Pairs, read_pairs
from seqsmith.statistical.ngram import write_arpa
from seqsmith.statistical.phrase.features import FEATURES, LANGUAGE_MODELS, LanguageModel
from seqsmith.statistical.phrase.moses import escape, moses_text
from seqsmith.statistical.phrase.table import PhraseTable
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.method import Resources
from seqsmith.tasks.seq2seq.examples import split, validation_sample, without_blanks
from seqsmith.tasks.seq2seq.phrase.building import (
    Progress,
    build,
    initial_weights,
    tuned_weights,
    with_rounds,
)
from seqsmith.tasks.seq2seq.phrase.predictor import PhrasePredictor
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import Language, System, Translator
from seqsmith.tasks.statistical import StatisticalTask
from seqsmith.text.tokenizer import ReadFile


@dataclass(frozen=True)
class Corpus:
    pairs: Pairs
    other_files: list[str]  # that the settings name

    def digest(self) -> str:
        digests = [hashlib.sha256(read_bytes(path)).hexdigest() for path in self.other_files]
        return "+".join([self.pairs.digest(), *digests])


def read_corpus(train: Any, valid: Any, settings: PhraseSettings) -> tuple[Corpus, Pairs]:
    named = (settings.table.moses, settings.table.moses_reordering, settings.lm.monolingual, settings.lm.arpa)
    files = [path for path in named if path is not None]
    for path in files:
        if path == STANDARD_INPUT or (os.path.exists(path) and not os.path.isfile(path)):  # noqa: PTH110, PTH113
            cause = "a table, an ARPA model or monolingual text is read twice, so it must be a regular file."
            raise InputError(f"{cause} Name one; it may be compressed.", display_name(path))
    pairs = _sentence_pairs(train, settings)
    pairs, held_out = (
        split(pairs, settings.seed) if valid is None else (pairs, _sentence_pairs(valid, settings))
    )
    return Corpus(pairs, files), held_out


def _sentence_pairs(data: Any, settings: PhraseSettings) -> Pairs:
    pairs = read_pairs(data, settings.data)
    if pairs.format != "pairs":
        cause = f"a phrase-based model translates pairs of texts, and these are {pairs.format}."
        raise InputError(f"{cause} Choose another --arch, or give --format pairs.", pairs.origin)
    return without_blanks(pairs)


_SOURCE, _TARGET, _WEIGHTS = "source.words.json", "target.words.json", "features.json"
_MOST_UNKNOWN = 0.5


class PhraseBased(StatisticalTask):
    Settings = PhraseSettings
    settings: PhraseSettings

    def __init__(self, settings: PhraseSettings, system: System, weights: dict[str, float]) -> None:
        self.settings, self.system, self.weights = settings, system, weights

    @cached_property
    def translator(self) -> Translator:
        return Translator(self.system, self.settings.source)

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        settings = PhraseSettings.parse(request)
        table, lm = settings.table, settings.lm
        if table.moses_reordering is not None and (table.moses is None or not table.reordering):
            raise InputError("table.moses_reordering needs table.moses and table.reordering. Leave it out.")
        if table.moses is not None and table.unit == "word":
            raise InputError("table.moses is used as it is, so table.unit does not apply. Leave one out.")
        if settings.noisy_channel and lm.arpa and lm.monolingual:
            raise InputError("the noisy channel has one language model. Give lm.arpa or lm.monolingual.")
        initial_weights(settings)

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Corpus, Pairs]:
        return read_corpus(train, valid, PhraseSettings.parse(request))

    @classmethod
    def fit(
        cls, request: SettingsTree, train: Corpus, valid: Pairs, resources: Resources
    ) -> tuple[Self, dict[str, float]]:
        valid, say = validation_sample(valid), Progress()
        logger.info(
            "Data:     %s pairs to train on, %s to validate", f"{len(train.pairs):,}", f"{len(valid):,}"
        )
        system, settings = build(train.pairs, PhraseSettings.parse(request), resources.threads, say)
        settings = with_rounds(settings, len(valid))
        task = cls(settings, system, {})
        if (unknown := task.translator.unknown_share(valid.sources)) > _MOST_UNKNOWN:
            logger.warning(
                "%.0f%% of the words in the validation sources are unknown. A phrase-based model knows only "
                "whole words: add pairs, put spaces between smaller units, or choose another --arch.",
                100 * unknown,
            )
        task.weights = tuned_weights(task.translator, valid, settings, resources, say)
        if resources.deadline and time.monotonic() > resources.deadline:
            return task, {}
        scores = cls.predictor([task], [1.0]).evaluate(valid)
        say(f"validation: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}")
        return task, {name: scores[name] for name in ("bleu", "chrf")}

    def files(self) -> dict[str, bytes]:
        weights = json.dumps(self.weights, indent=2).encode()
        return {_SOURCE: self.system.source.dump(), _TARGET: self.system.target.dump(), _WEIGHTS: weights}

    def arrays(self) -> Arrays:
        parts = {"source": {"counts": self.system.source_counts}, "table": self.system.table.arrays()}
        parts |= {name: model.arrays() for name, model in self.system.models.items()}
        return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile, arrays: Arrays) -> Self:
        parts: dict[str, Arrays] = {}
        for key, array in arrays.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = array
        source, target = read(_SOURCE, Language.load), read(_TARGET, Language.load)
        models = {name: LanguageModel.from_arrays(parts[name]) for name in LANGUAGE_MODELS if name in parts}
        counts, sizes = parts["source"]["counts"], {len(model.symbols) for model in models.values()}
        if len(counts) != len(source.ids) or sizes != {len(target.ids)}:
            raise ValueError("its word lists do not fit its tables")
        system = System(
            source, target, counts, PhraseTable.from_arrays(parts["table"], len(target.ids)), models
        )
        return cls(PhraseSettings.parse(settings), system, read(_WEIGHTS, _parse_weights))

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> PhrasePredictor:
        if len(tasks) > 1:
            raise InputError("a phrase-based model cannot be part of an ensemble. Use it on its own.")
        return PhrasePredictor(tasks[0].translator, tasks[0].weights, tasks[0].settings)

    def export(self, format: str, path: Path) -> None:
        """The phrase table; into a folder that exists, the reordering table and the language model too."""
        if format != "moses":
            raise InputError(f"a phrase-based model cannot be exported as {format}. Choose moses.")
        table, words = self.system.table, (list(self.system.source.ids), list(self.system.target.ids))
        if not path.is_dir():
            write_whole(path, moses_text(table, *words))
            logger.info("%s is the phrase table. An existing folder as --out gets the other parts too.", path)
            return
        write_whole(path / "phrase-table.gz", moses_text(table, *words))
        if table.entries.reordering.any():
            write_whole(path / "reordering-table.gz", moses_text(table, *words, reordering=True))
        spellings = [word if escape(word) in self.system.target.ids else escape(word) for word in words[1]]
        write_arpa(self.system.models["language_model"].ngrams, spellings, path / "language-model.arpa.gz")


def _parse_weights(content: bytes) -> dict[str, float]:
    weights = {name: float(weight) for name, weight in dict(json.loads(content)).items()}
    if not weights.keys() <= set(FEATURES) or not all(map(math.isfinite, weights.values())):
        raise ValueError("it must give a number for each feature")
    return weights
