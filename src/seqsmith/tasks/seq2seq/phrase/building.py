"""From parallel text to a phrase table, language models and tuned feature weights."""

import math
import time
from dataclasses import replace

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import clock, held_notices, logger
from seqsmith.core.symbols import CONTROL_SYMBOLS, UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.io import read_lines
from seqsmith.data.pairs import first_targets, is_blank
from seqsmith.statistical.alignment import AlignmentSettings, align_corpus
from seqsmith.statistical.alignment.bitext import refuse_overlong
from seqsmith.statistical.ngram import NgramModel, NgramSettings, read_arpa
from seqsmith.statistical.phrase.classes import cluster_words
from seqsmith.statistical.phrase.extraction import AlignedCorpus, deletions, extract, single_links
from seqsmith.statistical.phrase.features import (
    FEATURES,
    INITIAL_WEIGHTS,
    LANGUAGE_MODEL,
    NOISY_CHANNEL,
    REORDERING,
    LanguageModel,
    as_vector,
)
from seqsmith.statistical.phrase.mert import ROUNDS, References, tune
from seqsmith.statistical.phrase.moses import read_moses, unescape
from seqsmith.statistical.phrase.scoring import score_phrases
from seqsmith.statistical.phrase.table import PhraseTable
from seqsmith.tasks.method import Resources
from seqsmith.tasks.seq2seq.phrase.settings import FluencySettings, PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import Language, System, Translator

_FEWEST_WORDS_FOR_CLASSES, _MOST_CLASSES = 1000, 400
_MOST_UNKNOWN = 0.1  # share of the target text that a given model may lack without a warning
_FEWEST_TO_TUNE = 50  # sentences; fewer cannot settle some twenty weights


class Progress:
    """Logs messages with the time that has passed."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    def __call__(self, message: str) -> None:
        logger.info("%s  %s", clock(time.monotonic() - self._began), message)


def build(
    pairs: Dataset, settings: PhraseSettings, threads: int, say: Progress
) -> tuple[System, PhraseSettings]:
    """The system, and the settings with what was chosen for the data."""
    targets, lm, encoding = first_targets(pairs), settings.lm, settings.data.encoding
    source, target = (
        Language.learn(pairs["source"], settings.source),
        Language.learn(targets, settings.target),
    )
    source_text, target_text = source.absorb(pairs["source"]), target.absorb(targets)
    if settings.source.split_compounds and settings.table.moses is None:
        source, source_text = source.with_compounds_split(source_text, target)
    logger.info("Tokens:   %s to %s", _describe(source), _describe(target))
    settings = _completed(settings, source, target)

    # The user's files come first, so that a fault in one shows before the long work.
    arpa = None if lm.arpa is None else read_arpa(lm.arpa, encoding)
    more_text = None if lm.monolingual is None else _monolingual(lm.monolingual, encoding, target)
    if settings.table.moses is None:
        table = _learn_table(pairs, source_text, target_text, source, target, settings, threads, say)
    else:
        table = read_moses(
            settings.table.moses, settings.table.moses_reordering, source.ids, target.ids, encoding
        )
        known = table.translatable(len(source.ids))[source_text.ids]
        _warn_of_mismatch(settings.table.moses, known, "source")
    say(f"phrase table: {len(table.entries):,} pairs")

    if settings.noisy_channel and more_text is not None:  # P(E) is one model, of all the text
        target_text, more_text = _joined(target_text, more_text), None
    models = _language_models(target_text, more_text, len(target.ids), settings.lm, threads)
    if arpa is not None:
        models["arpa_model"] = _adapted(*arpa, target)
        _warn_of_mismatch(lm.arpa, models["arpa_model"].symbols[target_text.ids] != UNKNOWN, "target")
    say(
        ", ".join(
            f"{name.replace('_', ' ')}: {sum(one.ngrams.counts):,} n-grams" for name, one in models.items()
        )
    )
    counts = np.bincount(source_text.ids, minlength=len(source.ids))
    return System(source, target, counts, table, models), settings


def _describe(language: Language) -> str:
    how = ["already tokenised"] * (language.spacing.habits is None)
    how += ["truecased"] * (language.truecaser.names is not None)
    return f"{len(language.ids):,} words" + (f" ({', '.join(how)})" if how else "")


def _completed(settings: PhraseSettings, source: Language, target: Language) -> PhraseSettings:
    chosen: dict[str, object] = {
        name: getattr(settings, name).model_copy(update={"tokenize": language.spacing.habits is not None})
        for name, language in (("source", source), ("target", target))
    }
    chosen["alignment"] = AlignmentSettings.parse(settings.alignment.complete())
    if settings.lm.classes is None:
        useful = len(target.ids) >= _FEWEST_WORDS_FOR_CLASSES and not settings.noisy_channel
        classes = min(_MOST_CLASSES, round(math.sqrt(len(target.ids)))) if useful else 0
        chosen["lm"] = settings.lm.model_copy(update={"classes": classes})
    return settings.model_copy(update=chosen)


def _monolingual(path: str, encoding: str | None, target: Language) -> Sequences:
    text = target.absorb(line for line in read_lines(path, encoding) if not is_blank(line))
    if not len(text):
        raise InputError(
            "there is no text in it. Give lm.monolingual a file with a sentence on each line.", path
        )
    return text


def _learn_table(
    pairs: Dataset,
    source_text: Sequences,
    target_text: Sequences,
    source: Language,
    target: Language,
    settings: PhraseSettings,
    threads: int,
    say: Progress,
) -> PhraseTable:
    refuse_overlong(source_text.lengths, target_text.lengths, pairs)
    links = align_corpus(
        source_text, target_text, list(source.ids), list(target.ids), settings.alignment, threads
    )
    if not len(links.source):
        cause = "no words could be aligned. Add pairs, or set alignment.symmetrisation=grow-diag-final-and."
        raise InputError(cause, pairs.origin)
    say(f"alignment: {len(links.source):,} links")
    corpus, table = AlignedCorpus.build(source_text, target_text, links), settings.table
    by_word = table.unit == "word"
    found = extract(corpus, 1 if by_word else table.max_length, table.max_length, threads)
    found = np.concatenate([found, single_links(corpus, found), *([deletions(corpus)] if by_word else [])])
    learned = score_phrases(corpus, found, table.smooth, table.keep, threads)
    if table.reordering:
        return learned
    return replace(
        learned, entries=replace(learned.entries, reordering=np.zeros_like(learned.entries.reordering))
    )


def _joined(first: Sequences, second: Sequences) -> Sequences:
    return Sequences(np.append(first.ids, second.ids), np.append(first.lengths, second.lengths))


def _language_models(
    text: Sequences, more_text: Sequences | None, words: int, settings: FluencySettings, threads: int
) -> dict[str, LanguageModel]:
    themselves = np.arange(words, dtype=np.int32)
    models = {"language_model": LanguageModel.estimate(text, themselves, settings, threads)}
    if more_text is not None:
        models["monolingual_model"] = LanguageModel.estimate(more_text, themselves, settings, threads)
        text = _joined(text, more_text)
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


def initial_weights(settings: PhraseSettings) -> dict[str, float]:
    """The weights from which tuning starts, for the features that these settings give a model."""
    lm, table = settings.lm, settings.table
    optional = {"class_model": lm.classes != 0, "monolingual_model": lm.monolingual, "arpa_model": lm.arpa}
    orients = table.reordering and (table.moses is None or table.moses_reordering is not None)
    optional |= dict.fromkeys(FEATURES[REORDERING:LANGUAGE_MODEL], orients)
    weights = {name: weight for name, weight in INITIAL_WEIGHTS.items() if optional.get(name, True)}
    if settings.noisy_channel:
        weights = dict(NOISY_CHANNEL)
        weights["arpa_model" if lm.arpa else "language_model"] = weights.pop("language_model")
    for name in settings.weights.keys() - weights.keys():
        raise InputError(
            f"setting 'weights.{name}': these settings give the model no such feature. Leave it out."
        )
    return weights | settings.weights


def with_rounds(settings: PhraseSettings, sentences: int) -> PhraseSettings:
    """The settings with the number of tuning rounds chosen."""
    if settings.tuning.rounds is not None:
        return settings
    rounds = 0 if settings.noisy_channel else ROUNDS
    if rounds and sentences < _FEWEST_TO_TUNE:
        message = (
            "The validation sentences (%d) are too few to tune on; set tuning.rounds to tune all the same."
        )
        logger.info(message, sentences)
        rounds = 0
    return settings.model_copy(update={"tuning": settings.tuning.model_copy(update={"rounds": rounds})})


def tuned_weights(
    translator: Translator, valid: Dataset, settings: PhraseSettings, resources: Resources, say: Progress
) -> dict[str, float]:
    """The weights after minimum error rate training on `valid`, for as many rounds as time allows."""
    weights, rounds = initial_weights(settings), settings.tuning.rounds
    if not rounds:
        return weights
    if resources.deadline and time.monotonic() > resources.deadline:
        logger.warning("Counting took all the time, so the weights are not tuned. Give a longer --time.")
        return weights
    inputs = translator.prepare(valid["source"])
    text = inputs.target.absorb(target for targets in valid["targets"] for target in targets)
    references = References(text, np.array([len(targets) for targets in valid["targets"]]))
    vector, done = tune(
        lambda vector, count: translator.decoder.translate(
            inputs.sentences, inputs.copies, vector, settings.search, count, resources.threads
        ),
        references,
        as_vector(weights),
        np.array([FEATURES.index(name) for name in weights]),
        settings.tuning,
        settings.seed,
        resources.threads,
        resources.deadline,
        lambda number, bleu: say(f"tuning round {number}: BLEU {bleu:.2f} on tokens"),
    )
    if done < rounds:
        logger.info("The time allowed %d of %d rounds of tuning.", done, rounds)
    return {name: float(vector[FEATURES.index(name)]) for name in weights}
