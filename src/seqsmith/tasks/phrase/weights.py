"""Which features a model has, and tuning their weights on the validation data."""

import time

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.pairs import Pairs
from seqsmith.statistical.phrase.bleu import References
from seqsmith.statistical.phrase.features import (
    FEATURES,
    INITIAL_WEIGHTS,
    LANGUAGE_MODEL,
    NOISY_CHANNEL,
    REORDERING,
    as_vector,
)
from seqsmith.statistical.phrase.tuning import ROUNDS, tune
from seqsmith.tasks.phrase.building import Progress
from seqsmith.tasks.phrase.settings import PhraseSettings
from seqsmith.tasks.phrase.translator import Translator
from seqsmith.tasks.statistical import Resources

_FEWEST_TO_TUNE = 50  # sentences; fewer cannot settle some twenty weights


def initial_weights(settings: PhraseSettings) -> dict[str, float]:
    """For the features that these settings give a model."""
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
    translator: Translator, valid: Pairs, settings: PhraseSettings, resources: Resources, say: Progress
) -> dict[str, float]:
    weights, rounds = initial_weights(settings), settings.tuning.rounds
    if not rounds:
        return weights
    if resources.deadline and time.monotonic() > resources.deadline:
        logger.warning("Counting took all the time, so the weights are not tuned. Give a longer --time.")
        return weights
    inputs = translator.prepare(valid.sources)
    text = inputs.target.absorb(target for targets in valid.targets for target in targets)
    references = References(text, np.array([len(targets) for targets in valid.targets]))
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
