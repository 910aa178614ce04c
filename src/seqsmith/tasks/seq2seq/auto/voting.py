"""Drawing translations from members of any kind, and ranking them by their consensus."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from seqsmith.core.notices import held_notices
from seqsmith.core.threads import map_in_threads, threads_in_use
from seqsmith.data.dataset import Dataset
from seqsmith.generation.phrases import Phrase
from seqsmith.statistical.phrase.consensus import Utility, consensus
from seqsmith.tasks.predictor import Options

Drawn = list[list[str]]  # for each sentence
Ranked = list[tuple[str, float]]  # texts with their utility, best first

_PHRASE_SAMPLES, _NETWORK_SAMPLES = 15, 10
# Both kinds of model spread their probability too widely for a few samples to show what they prefer.
_PHRASE_TEMPERATURE, _NETWORK_TEMPERATURE = 0.5, 0.6
_WORD_SHARE = 0.1


def draw(member: Any, sentences: Dataset, required: Sequence[Sequence[Phrase]], options: Options) -> Drawn:
    """Samples for sentences that are not blank, the same each time. A phrase system's best comes first.

    A network cannot sample a required phrase, nor read beyond its length, and so abstains there.
    """
    if not member.has_network:
        search = member.search(options, _PHRASE_SAMPLES, samples=True)
        weights = {name: weight / _PHRASE_TEMPERATURE for name, weight in search.weights.items()}
        return list(
            member.translator.outputs(sentences["source"], replace(search, weights=weights), required)
        )
    rows = [row for row, text in enumerate(sentences["source"]) if not required[row] and member.fits(text)]
    sampling = {"nbest": _NETWORK_SAMPLES, "temperature": _NETWORK_TEMPERATURE, "seed": 0}
    sampling |= {name: options[name] for name in ("batch_size",) if name in options}
    with held_notices():  # of symbols that the other members copy, and of samples that lose the vote
        records = member.predict(sentences.select(rows), sampling) if rows else []
    drawn = {
        row: [one["output"] for one in record["nbest"]] for row, record in zip(rows, records, strict=True)
    }
    return [drawn.get(row, []) for row in range(len(sentences))]


def pool(drawn: Sequence[Drawn], weights: Sequence[float]) -> list[Counter[str]]:
    """For each sentence, the share of the members' weights that goes to each text."""
    pools = []
    for lists in zip(*drawn, strict=True):
        shares: Any = Counter()
        for texts, weight in zip(lists, weights, strict=True):
            for text in texts:
                shares[text] += weight / len(texts)
        pools.append(shares)
    return pools


def rank(pools: Sequence[Counter[str]], beta: float, editing: bool = True) -> list[Ranked]:
    """Each pool's texts by their expected F-score against all; with `editing`, led by any better blend."""
    utility = Utility(beta, _WORD_SHARE)
    return map_in_threads(
        lambda own: consensus(own, utility, editing) if own else [], pools, threads_in_use()
    )
