"""The feature weights of a phrase-based model: where they start, and tuning them on validation pairs."""

import time

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.statistical.phrase.features import (
    FEATURES,
    INITIAL_WEIGHTS,
    LANGUAGE_MODEL,
    NOISY_CHANNEL,
    REORDERING,
    Vector,
    as_vector,
)
from seqsmith.statistical.phrase.lists import NBestLists
from seqsmith.statistical.phrase.overlap import bleu, chrf
from seqsmith.statistical.phrase.tuning import PROBED, ROUNDS, tune
from seqsmith.tasks.method import Resources
from seqsmith.tasks.seq2seq.phrase.building import Progress
from seqsmith.tasks.seq2seq.phrase.predictor import PhrasePredictor
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.phrase.translator import Search

_FEWEST_TO_TUNE = 50  # sentences; fewer cannot settle some thirty weights
_TUNING_BEAM = 20  # a wider one gives the same weights
_WORDS_A_SECOND = 600  # of validation text, for which a thread does all the rounds of tuning


def initial_weights(settings: PhraseSettings, capitalises_nouns: bool = False) -> dict[str, float]:
    """The weights from which tuning starts, for the features that these settings give a model."""
    lm, table = settings.lm, settings.table
    optional = {
        "class_model": lm.classes != 0,
        "monolingual_model": settings.monolingual or lm.monolingual,
        "arpa_model": lm.arpa,
        "recent_model": False,
        "doubt": table.alignments != 1 and table.moses is None,
        "unfinished_words": settings.target.subwords,
    }
    orients = table.reordering and (table.moses is None or table.moses_reordering is not None)
    optional |= dict.fromkeys(FEATURES[REORDERING:LANGUAGE_MODEL], orients)
    weights = {name: weight for name, weight in INITIAL_WEIGHTS.items() if optional.get(name, True)}
    if capitalises_nouns:  # so a capital is no sign of a name
        weights["copied_names"] = 0.0
    # Each further language model makes every word dearer.
    weights["words"] += sum(5 * weights.get(name, 0) for name in ("monolingual_model", "arpa_model"))
    if settings.noisy_channel:
        weights = dict(NOISY_CHANNEL)
        weights["arpa_model" if lm.arpa else "language_model"] = weights.pop("language_model")
    for name in settings.weights.keys() - weights.keys():
        raise InputError(
            f"setting 'weights.{name}': these settings give the model no such feature. Leave it out."
        )
    return weights | settings.weights


def with_tuning(settings: PhraseSettings, sentences: int) -> PhraseSettings:
    """The settings with the method of tuning and the number of its rounds chosen."""
    method, rounds = settings.tuning.method or "expected", settings.tuning.rounds
    if rounds is None:
        rounds = 0 if settings.noisy_channel or sentences < _FEWEST_TO_TUNE else ROUNDS[method]
        if not (rounds or settings.noisy_channel):
            message = (
                "%d validation sentences are too few to tune on; set tuning.rounds to tune all the same."
            )
            logger.info(message, sentences)
    tuning = settings.tuning.model_copy(update={"method": method, "rounds": rounds})
    return settings.model_copy(update={"tuning": tuning})


def tuned_weights(
    predictor: PhrasePredictor, valid: Dataset, resources: Resources, say: Progress
) -> dict[str, float]:
    """The weights after tuning on `valid`: on as much of it, and for as many rounds, as time allows.

    It starts from the predictor's own weights, if it has any.
    """
    settings, translator, threads = predictor.settings, predictor.translator, resources.threads
    weights = predictor.weights or initial_weights(settings, translator.reader.capitalises_nouns)
    tuning = settings.tuning
    if not tuning.rounds:
        return weights
    rows = np.random.default_rng(settings.seed).permutation(len(valid))
    if resources.deadline:
        if (seconds := resources.deadline - time.monotonic()) < 0:
            logger.warning("Counting took all the time, so the weights are not tuned. Give a longer --time.")
            return weights
        words = np.cumsum([len(valid["source"][row].split()) for row in rows])
        rows = rows[: max(2 * PROBED, np.searchsorted(words, seconds * threads * _WORDS_A_SECOND))]
    valid = valid.select(rows)
    whole, probed = (translator.reader.prepare(valid["source"][:count]) for count in (None, PROBED))
    references = translator.references(valid["targets"])
    narrow = settings.search.model_copy(update={"beam": min(settings.search.beam, _TUNING_BEAM)})

    def translate(vector: Vector, probing: bool) -> NBestLists:
        named, samples = dict(zip(FEATURES, vector, strict=True)), tuning.method == "expected"
        search = Search(named, narrow, 1 if probing else tuning.nbest, threads, samples)
        return translator.lists(probed if probing else whole, references, search)

    vector, done = tune(
        translate,
        as_vector(weights),
        np.array([FEATURES.index(name) for name in weights]),
        tuning,
        settings.seed,
        threads,
        resources.deadline,
        lambda number, sums: say(f"tuning round {number}: from BLEU {bleu(sums):.2f}, chrF {chrf(sums):.2f}"),
    )
    if done < tuning.rounds:
        logger.info("The time allowed %d of %d rounds of tuning.", done, tuning.rounds)
    return {name: float(vector[FEATURES.index(name)]) for name in weights}
