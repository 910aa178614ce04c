"""From parallel text to a phrase table, language models and tuned feature weights."""

import math
import time
from dataclasses import replace

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import clock, held_notices, logger
from seqsmith.core.settings import merge
from seqsmith.core.symbols import CONTROL_SYMBOLS, UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.statistical.ngram import NgramModel, NgramSettings, read_arpa
from seqsmith.statistical.packing import rounded
from seqsmith.statistical.phrase.classes import cluster_words
from seqsmith.statistical.phrase.extraction import deletions, extract, single_links
from seqsmith.statistical.phrase.features import LanguageModel
from seqsmith.statistical.phrase.moses import read_moses, unescape
from seqsmith.statistical.phrase.scoring import score_phrases
from seqsmith.statistical.phrase.table import PhraseTable, joined
from seqsmith.tasks.method import Resources
from seqsmith.tasks.seq2seq.phrase.corpus import SOURCE, TARGET, Corpus, Cut, Side
from seqsmith.tasks.seq2seq.phrase.language import Language
from seqsmith.tasks.seq2seq.phrase.settings import MOST_ALIGNMENTS, FluencySettings, PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import System

_FEWEST_WORDS = 1000  # distinct; fewer gain nothing from classes or subwords
_MOST_CLASSES = 400
_FEWEST_ROUNDED = 100_000  # phrase pairs
_MOST_UNKNOWN = 0.1  # share of the target text that a given model may lack without a warning
_MOST_ALIGNED = 2_000_000  # source words in all alignments together, which memory grows with
_ALIGNING_SHARE = 0.3  # of the time, after which no further alignment is begun


class Progress:
    """Logs messages with the time that has passed."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    def __call__(self, message: str) -> None:
        logger.info("%s  %s", clock(time.monotonic() - self._began), message)


def build(
    corpus: Corpus, settings: PhraseSettings, resources: Resources, say: Progress
) -> tuple[System, PhraseSettings]:
    """The system, and the settings with what was chosen for the data and the time."""
    lm, encoding, threads = settings.lm, settings.data.encoding, resources.threads
    source_side = corpus.side(SOURCE, Cut(settings.source.subwords, settings.source.stem))
    target_side = corpus.side(TARGET, Cut(settings.target.subwords))
    source, target = source_side.language, target_side.language
    logger.info("Tokens:   %s to %s", _describe(source), _describe(target))

    # The user's file comes first, so that a fault in it shows before the long work.
    arpa = None if lm.arpa is None else read_arpa(lm.arpa, encoding)
    settings = _completed(settings, corpus, source, target, resources.deadline)
    if settings.table.moses is None:
        table = _learn_table(corpus, source_side, target_side, settings, threads)
    else:
        table = read_moses(
            settings.table.moses, settings.table.moses_reordering, source.ids, target.ids, encoding
        )
        known = table.translatable(len(source.ids))[source_side.text.ids]
        _warn_of_mismatch(settings.table.moses, known, "source")
    say(f"phrase table: {len(table.entries):,} pairs")

    text, more_text = corpus.target_sentences(Cut(settings.target.subwords)), target_side.more_text
    if settings.noisy_channel and more_text is not None:  # P(E) is one model, of all the text
        text, more_text = joined(text, more_text), None
    models = _language_models(text, more_text, len(target.ids), settings.lm, threads)
    if arpa is not None:
        models["arpa_model"] = _adapted(*arpa, target)
        _warn_of_mismatch(lm.arpa, models["arpa_model"].symbols[text.ids] != UNKNOWN, "target")
    say(
        ", ".join(
            f"{name.replace('_', ' ')}: {sum(one.ngrams.counts):,} n-grams" for name, one in models.items()
        )
    )
    return System(source, target, corpus.counts(source_side), table, models), settings


def compacted(system: System) -> System:
    """A large system with its scores rounded, so that they are stored in half the space."""
    entries, models = system.table.entries, {}
    if len(entries) < _FEWEST_ROUNDED:
        return system
    entries = replace(entries, scores=rounded(entries.scores), reordering=rounded(entries.reordering))
    for name, model in system.models.items():
        trie = model.ngrams.trie
        trie = trie._replace(log_probs=rounded(trie.log_probs), backoffs=rounded(trie.backoffs))
        models[name] = replace(model, ngrams=NgramModel(trie))
    return replace(system, table=replace(system.table, entries=entries), models=models)


def _describe(language: Language) -> str:
    how = ["already tokenised"] * (language.spacing.habits is None)
    how += ["truecased"] * (language.truecaser.names is not None)
    unit = type(language.cutter).__name__.lower() if language.cutter else "words"
    return f"{len(language.ids):,} {unit}" + (f" ({', '.join(how)})" if how else "")


def _completed(
    settings: PhraseSettings, corpus: Corpus, source: Language, target: Language, deadline: float | None
) -> PhraseSettings:
    words, table = len(corpus.side(TARGET).language.ids), settings.table
    is_large = words >= _FEWEST_WORDS and not settings.noisy_channel
    defaults = {
        "source.tokenize": source.spacing.habits is not None,
        "target.tokenize": target.spacing.habits is not None,
        "source.copy_rare": not settings.noisy_channel,
        "lm.classes": min(_MOST_CLASSES, round(math.sqrt(len(target.ids)))) if is_large else 0,
        "alignment": settings.alignment.complete(),
    }
    settings = PhraseSettings.parse(merge(defaults, settings.model_dump()))
    if table.alignments is None and table.moses is None:
        alignments = (
            _affordable_alignments(corpus, settings, deadline) if is_large and table.unit == "phrase" else 1
        )
        return settings.model_copy(update={"table": table.model_copy(update={"alignments": alignments})})
    return settings


def _affordable_alignments(corpus: Corpus, settings: PhraseSettings, deadline: float | None) -> int:
    """Make as many alignments as memory and time allow, and return their number."""
    most = min(MOST_ALIGNMENTS, max(1, _MOST_ALIGNED // len(corpus.side(SOURCE).text.ids)))
    began = time.monotonic()
    for made, cuts in enumerate(corpus.cuts_to_align()[:most], 1):
        corpus.links(*cuts, settings.alignment)
        if deadline and (time.monotonic() - began) * (1 + 1.5 / made) > _ALIGNING_SHARE * (deadline - began):
            return made
    return most


def _learn_table(
    corpus: Corpus, source: Side, target: Side, settings: PhraseSettings, threads: int
) -> PhraseTable:
    table, alignments = settings.table, settings.table.alignments or 1
    aligned = corpus.aligned(source, target, alignments, settings.alignment)
    if not len(aligned.source.linked):
        cause = "no words could be aligned. Add pairs, or set alignment.symmetrisation=grow-diag-final-and."
        raise InputError(cause, corpus.origin)
    by_word = table.unit == "word"
    found = extract(aligned, 1 if by_word else table.max_length, table.max_length, threads)
    found = np.concatenate([found, single_links(aligned, found), *([deletions(aligned)] if by_word else [])])
    learned = score_phrases(aligned, found, table.smooth, table.keep, threads, alignments)
    if table.reordering:
        return learned
    return replace(
        learned, entries=replace(learned.entries, reordering=np.zeros_like(learned.entries.reordering))
    )


def _language_models(
    text: Sequences, more_text: Sequences | None, words: int, settings: FluencySettings, threads: int
) -> dict[str, LanguageModel]:
    themselves = np.arange(words, dtype=np.int32)
    models = {"language_model": LanguageModel.estimate(text, themselves, settings, threads)}
    if more_text is not None:
        models["monolingual_model"] = LanguageModel.estimate(more_text, themselves, settings, threads)
        text = joined(text, more_text)
    if settings.classes:
        longer: NgramSettings = settings.model_copy(update={"order": settings.class_order})
        classes = cluster_words(text, words, settings.classes)
        with held_notices():  # no class is rare, so fixed discounts are no news
            models["class_model"] = LanguageModel.estimate(text, classes, longer, threads)
    return models


def _adapted(ngrams: NgramModel, words: list[str], target: Language) -> LanguageModel:
    """An ARPA model over the target's words.

    A word that it lacks is sought without Moses' escapes, without its spacing, and in lower case.
    """
    numbered = list(enumerate(words, CONTROL_SYMBOLS))
    symbols = {unescape(word): symbol for symbol, word in numbered} | {
        word: symbol for symbol, word in numbered
    }

    def symbol_of(word: str) -> int:
        bare = target.spacing.bare(word)
        return symbols.get(word) or symbols.get(bare) or symbols.get(bare.lower(), UNKNOWN)

    return LanguageModel(ngrams, np.array([symbol_of(word) for word in target.ids], np.int32))


def _warn_of_mismatch(path: str | None, known: np.ndarray, side: str) -> None:
    if 1 - known.mean() > _MOST_UNKNOWN:
        logger.warning(
            "%s lacks %.0f%% of the %s text's tokens. If it was made from tokenised or lower-cased text, "
            "give the training data in that form too.",
            path,
            100 * (1 - known.mean()),
            side,
        )
