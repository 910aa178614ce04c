"""Translating with a phrase-based model, and writing its tables for Moses."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.threads import threads_in_use
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import is_blank
from seqsmith.generation.options import DECODING_OPTIONS
from seqsmith.generation.outputs import as_records
from seqsmith.generation.phrases import Phrases
from seqsmith.statistical.ngram import arpa_text
from seqsmith.statistical.phrase.decoder import SearchSettings
from seqsmith.statistical.phrase.moses import escape, moses_text
from seqsmith.tasks.predictor import Options, Record
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import Search, System, Translator
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor
from seqsmith.tasks.seq2seq.text.profile import Profile
from seqsmith.tasks.seq2seq.text.settings import TEXT_OPTIONS
from seqsmith.text.splitters import JOINER

FEATURE_WEIGHTS = "features.json"


class PhrasePredictor(SentencePredictor):
    """Each sentence is searched on its own, so `batch_size` has no effect."""

    predict_options = (*SearchSettings.model_fields, "require", "glossary", *TEXT_OPTIONS)
    refused_options: ClassVar[Mapping[str, str]] = {
        name: f"{name} applies to neural models, and this one is phrase-based. Leave it out."
        for name in (*DECODING_OPTIONS, "prefix", "ban")
        if name not in SearchSettings.model_fields
    }
    carries_stand_ins = copies_words = True  # it copies what it does not know
    settings: PhraseSettings

    def __init__(
        self, settings: PhraseSettings, system: System, weights: dict[str, float], profile: Profile
    ) -> None:
        self.settings, self.system, self.weights, self.profile = settings, system, weights, profile

    @property
    def kept_text(self) -> list[str]:
        tables = (
            "Phrase tables and n-grams: every word, runs of several words with their translations, and the "
            "n-grams of the targets and of any monolingual text. Whole sentences can be rebuilt from them. "
            "In a combination, they can include the pairs that were held out for validation."
        )
        return [*super().kept_text, tables]

    @cached_property
    def translator(self) -> Translator:
        return Translator(self.system, self.settings.source)

    def search(self, options: Options, count: int, samples: bool = False) -> Search:
        """The stored search under those of the options that concern it."""
        given = {name: options[name] for name in SearchSettings.model_fields if name in options}
        settings = SearchSettings.parse(self.settings.search.model_dump() | given)
        return Search(self.weights, settings, count, self.threads or threads_in_use(), samples)

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        """A blank text gets a blank output."""
        search, phrases = self.search(options, options.get("nbest", 1)), Phrases.read(data, options)
        filled = [row for row, text in enumerate(data["source"]) if not is_blank(text)]
        translations = self.translator.candidates(
            data.select(filled)["source"], search, phrases.select(filled).required
        )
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
        files = self.system.source.files("source") | self.system.target.files("target")
        files[FEATURE_WEIGHTS] = json.dumps(self.weights, indent=2).encode()
        return files if self.settings.text.split is None else files | self.profile.files()

    def exported_files(self, format: str, out: Path) -> dict[Path, Iterator[bytes]]:
        """The phrase table; into a folder that exists, the reordering table and the language model too."""
        if format != "moses":
            raise InputError(f"a phrase-based model cannot be exported as {format}. Choose moses.")
        table, sides = self.system.table, (self.system.source, self.system.target)
        words = [[token.replace(JOINER, "@@") for token in side.ids] for side in sides]
        if not out.is_dir():
            logger.info(
                "%s is for the phrase table. An existing folder as --out gets the other parts too.", out
            )
            return {out: moses_text(table, words[0], words[1])}
        files = {out / "phrase-table.gz": moses_text(table, words[0], words[1])}
        if table.entries.reordering.any():
            files[out / "reordering-table.gz"] = moses_text(table, words[0], words[1], reordering=True)
        spellings = [word if escape(word) in self.system.target.ids else escape(word) for word in words[1]]
        ngrams = self.system.models["language_model"].ngrams
        return files | {out / "language-model.arpa.gz": arpa_text(ngrams, spellings)}
