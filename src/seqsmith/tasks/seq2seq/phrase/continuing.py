"""Adding what was counted from more pairs to a phrase-based model, whose own pairs are not at hand."""

from collections import Counter
from dataclasses import replace

import numpy as np

from seqsmith.core.symbols import UNKNOWN
from seqsmith.statistical.phrase.features import INITIAL_WEIGHTS, LanguageModel
from seqsmith.statistical.phrase.merging import merge_tables
from seqsmith.tasks.seq2seq.phrase.language import Language
from seqsmith.tasks.seq2seq.phrase.translator import System

_RECENT_SHARE = 0.3  # of the language model's weight, with which the model of the new text starts


def merge_systems(old: System, new: System) -> System:
    """Both cut text into the same tokens. The new text's language model stands beside the first one's."""
    (source, source_ids), (target, target_ids) = (
        _grown(old.source, new.source),
        _grown(old.target, new.target),
    )
    counts = np.pad(old.source_counts, (0, len(source.ids) - len(old.source_counts)))
    counts[source_ids] += new.source_counts

    def for_all_words(model: LanguageModel, ids: np.ndarray) -> LanguageModel:
        symbols = np.full(len(target.ids), UNKNOWN, np.int32)
        symbols[ids] = model.symbols
        return replace(model, symbols=symbols)

    models = {name: for_all_words(one, np.arange(len(one.symbols))) for name, one in old.models.items()}
    is_larger = new.source_counts.sum() > old.source_counts.sum()
    for name, model in new.models.items():
        if name != "class_model" or is_larger:
            models["recent_model" if name == "language_model" else name] = for_all_words(model, target_ids)
    table = merge_tables(old.table, new.table, source_ids.astype(np.int64), target_ids)
    return System(source, target, counts, table, models)


def continued_weights(weights: dict[str, float], system: System) -> dict[str, float]:
    """The old weights, with one for each language model that is new. Together they weigh what they did."""
    weights = dict(weights)
    for name in sorted(system.models.keys() - weights.keys()):
        weights[name] = _RECENT_SHARE * weights["language_model"]
        weights["language_model"] -= weights[name]
    return {name: weights[name] for name in INITIAL_WEIGHTS if name in weights}


def _grown(old: Language, new: Language) -> tuple[Language, np.ndarray]:
    """The old language with the new one's tokens, and their ids in it."""
    word_counts = dict(Counter(old.word_counts) + Counter(new.word_counts))
    grown = replace(old, ids=dict(old.ids), word_counts=word_counts)
    return grown, np.array(grown.number(new.ids), np.int32)
