"""More pairs for a network: a dictionary's entries, and target text with sources by a phrase system."""

import math

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import held_notices, logger
from seqsmith.data.dataset import Dataset, spaced
from seqsmith.data.pairs import first_targets, is_blank
from seqsmith.tasks.method import Resources
from seqsmith.tasks.seq2seq.phrase.building import Progress, build
from seqsmith.tasks.seq2seq.phrase.corpus import Corpus
from seqsmith.tasks.seq2seq.phrase.method import too_long
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import Search, Translator
from seqsmith.tasks.seq2seq.phrase.weights import initial_weights
from seqsmith.tasks.seq2seq.supplements import Supplements
from seqsmith.tasks.seq2seq.text.learning import is_translation

_PER_REAL_PAIR = 2  # more would drown the real pairs
_A_SECOND = 30  # of the budget; translating them takes under a tenth of it
_MOST_TRANSLATED, _MOST_LEARNED = 500_000, 50_000
_QUICK = {"table": {"alignments": 1, "max_length": 4}, "lm": {"classes": 0}, "search": {"beam": 10}}


def supplementary_pairs(
    train: Dataset, supplements: Supplements, seconds: float | None, threads: int
) -> list[tuple[str, str]]:
    """They depend on the budget and not on the clock, so a resumed run gets the same ones."""
    dictionary, text = supplements
    pairs = (
        [] if dictionary is None else list(zip(dictionary["source"], first_targets(dictionary), strict=True))
    )
    if text is None:
        return pairs
    if not is_translation(train):
        raise InputError("monolingual text helps only to translate sentences. Leave it out.", text.origin)
    affordable = math.ceil(_A_SECOND * seconds) if seconds else _MOST_TRANSLATED
    targets = spaced(text, min(_PER_REAL_PAIR * len(train), affordable, _MOST_TRANSLATED))["text"]
    logger.info("Back-translating %s of the %s monolingual lines.", f"{len(targets):,}", f"{len(text):,}")
    sources = _back_translate(
        spaced(train, min(max(affordable, 2000), _MOST_LEARNED)), list(targets), threads
    )
    return pairs + [pair for pair in zip(sources, targets, strict=True) if not is_blank(pair[0])]


def _back_translate(train: Dataset, targets: list[str], threads: int) -> list[str]:
    """Errors in a source harm a network little (Sennrich et al. 2016), so a quick, untuned system serves."""
    train = train.select(np.delete(np.arange(len(train)), too_long(train)))
    backwards = train.with_columns(
        source=list(first_targets(train)), targets=[[text] for text in train["source"]]
    )
    settings = PhraseSettings.parse(_QUICK)
    with held_notices():
        corpus = Corpus(backwards, Supplements(), settings, threads)
        system, settings = build(corpus, settings, Resources(threads, None), Progress())
    translator = Translator(system, settings.source)
    search = Search(
        initial_weights(settings, translator.reader.capitalises_nouns), settings.search, 1, threads
    )
    return [texts[0] for texts in translator.outputs(targets, search)]
