"""`predict` and `evaluate` with a phrase-based model."""

from typing import Any, ClassVar

import torch

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import read_inputs, read_pairs
from seqsmith.generation.options import DECODING_OPTIONS
from seqsmith.generation.phrases import PHRASE_OPTIONS
from seqsmith.statistical.phrase.decoder import SearchSettings
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.options import FORM_OF_A_FILE, pop_count, split_options
from seqsmith.tasks.seq2seq.evaluation import score_outputs
from seqsmith.tasks.seq2seq.examples import is_blank
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import Candidate, Translator

_READING, _SEARCH = tuple(ReadOptions.model_fields), tuple(SearchSettings.model_fields)
_SCORING = ("tokenizer", "lowercase")


class PhrasePredictor:
    input_kind: ClassVar[InputKind] = "text"

    def __init__(self, translator: Translator, weights: dict[str, float], settings: PhraseSettings) -> None:
        self._translator, self._weights, self._settings = translator, weights, settings

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        nbest = pop_count(options, "nbest")
        search, reading = self._options(options, _READING)
        as_trained = self._settings.data.model_copy(update={"format": "pairs"})
        settings = ReadOptions.parse(merge({"detokenize": as_trained.detokenize}, reading))
        texts = read_inputs(inputs, settings, as_trained).sources
        return [
            {"input": text, **candidates[0], **({"nbest": candidates} if nbest else {})}
            for text, candidates in zip(texts, self._candidates(texts, search, nbest or 1), strict=True)
        ]

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        search, reading, scoring = self._options(options, _READING, _SCORING)
        kept = self._settings.data.model_dump(exclude=FORM_OF_A_FILE)
        rows = read_pairs(data, ReadOptions.parse(merge(kept, reading)))
        outputs = [candidates[0]["output"] for candidates in self._candidates(rows.sources, search, 1)]
        return score_outputs(rows, outputs, **scoring)

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        raise InputError(
            "a phrase-based model ranks translations and gives them no probability, so it cannot score "
            "given text. predict --nbest N --json shows the scores of its own translations."
        )

    def _options(self, options: dict[str, Any], *groups: tuple[str, ...]) -> list[Any]:
        """The settings of the search, then the options in each of `groups`."""
        pop_count(options, "batch_size")  # each sentence is searched on its own
        for name in (*DECODING_OPTIONS, *PHRASE_OPTIONS):
            if name not in _SEARCH and options.get(name) is not None:
                raise InputError(
                    f"{name} applies to neural models, and this one is phrase-based. Leave it out."
                )
        search: SettingsTree
        search, *others = split_options(options, _SEARCH, *groups)
        return [SearchSettings.parse(self._settings.search.model_dump() | search), *others]

    def _candidates(self, texts: list[str], search: SearchSettings, count: int) -> list[list[Candidate]]:
        """A blank text gets a blank output."""
        filled = [text for text in texts if not is_blank(text)]
        found = self._translator.translate(filled, self._weights, search, count, torch.get_num_threads())
        return [
            [{"output": "", "score": 0.0, "phrases": [], "features": dict.fromkeys(self._weights, 0.0)}]
            if is_blank(text)
            else next(found)
            for text in texts
        ]
