"""Translating with a phrase-based model, and writing its tables for Moses."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import torch

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import is_blank
from seqsmith.generation.options import DECODING_OPTIONS
from seqsmith.generation.outputs import as_records
from seqsmith.generation.phrases import PHRASE_OPTIONS
from seqsmith.statistical.ngram import arpa_text
from seqsmith.statistical.phrase.decoder import SearchSettings
from seqsmith.statistical.phrase.moses import escape, moses_text
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import System, Translator

SOURCE_WORDS, TARGET_WORDS, FEATURE_WEIGHTS = "source.words.json", "target.words.json", "features.json"


class PhrasePredictor(Predictor):
    """Each sentence is searched on its own, so `batch_size` has no effect."""

    predict_options = tuple(SearchSettings.model_fields)
    refused_options: ClassVar[Mapping[str, str]] = {
        name: f"{name} applies to neural models, and this one is phrase-based. Leave it out."
        for name in (*DECODING_OPTIONS, *PHRASE_OPTIONS)
        if name not in SearchSettings.model_fields
    }
    writes_trees = False
    settings: PhraseSettings

    def __init__(self, settings: PhraseSettings, system: System, weights: dict[str, float]) -> None:
        self.settings, self.system, self.weights = settings, system, weights

    @cached_property
    def translator(self) -> Translator:
        return Translator(self.system, self.settings.source)

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        """A blank text gets a blank output."""
        given = {name: options[name] for name in self.predict_options if name in options}
        search = SearchSettings.parse(self.settings.search.model_dump() | given)
        filled, count = [text for text in data["source"] if not is_blank(text)], options.get("nbest", 1)
        translations = self.translator.translate(filled, self.weights, search, count, torch.get_num_threads())
        found = [
            [{"output": "", "score": 0.0, "phrases": [], "features": dict.fromkeys(self.weights, 0.0)}]
            if is_blank(text)
            else next(translations)
            for text in data["source"]
        ]
        return as_records(data["source"], found, "nbest" in options)

    def best_outputs(self, data: Dataset, options: Options) -> list[str]:
        """The output for each pair of a test set."""
        return [record["output"] for record in self.predict(data, options)]

    def score(self, data: Dataset, options: Options) -> list[Record]:
        raise InputError(
            "a phrase-based model ranks translations and gives them no probability, so it cannot score "
            "given text. predict --nbest N --json shows the scores of its own translations."
        )

    def files(self) -> dict[str, bytes]:
        weights = json.dumps(self.weights, indent=2).encode()
        return {
            SOURCE_WORDS: self.system.source.dump(),
            TARGET_WORDS: self.system.target.dump(),
            FEATURE_WEIGHTS: weights,
        }

    def exported_files(self, format: str, out: Path) -> dict[Path, Iterator[bytes]]:
        """The phrase table; into a folder that exists, the reordering table and the language model too."""
        if format != "moses":
            raise InputError(f"a phrase-based model cannot be exported as {format}. Choose moses.")
        table, words = self.system.table, (list(self.system.source.ids), list(self.system.target.ids))
        if not out.is_dir():
            logger.info(
                "%s is for the phrase table. An existing folder as --out gets the other parts too.", out
            )
            return {out: moses_text(table, *words)}
        files = {out / "phrase-table.gz": moses_text(table, *words)}
        if table.entries.reordering.any():
            files[out / "reordering-table.gz"] = moses_text(table, *words, reordering=True)
        spellings = [word if escape(word) in self.system.target.ids else escape(word) for word in words[1]]
        ngrams = self.system.models["language_model"].ngrams
        return files | {out / "language-model.arpa.gz": arpa_text(ngrams, spellings)}
