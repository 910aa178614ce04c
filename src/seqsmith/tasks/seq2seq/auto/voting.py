"""Drawing translations from members of any kind, and ranking them by their consensus."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from seqsmith.core.notices import held_notices
from seqsmith.core.threads import map_in_threads, threads_in_use
from seqsmith.data.dataset import Dataset
from seqsmith.generation.phrases import Phrase
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.significance import estimate, paired_test
from seqsmith.statistical.phrase.consensus import Utility, consensus, expected_utilities
from seqsmith.tasks.predictor import Options
from seqsmith.tasks.seq2seq.auto.settings import Vote
from seqsmith.tasks.seq2seq.text.profile import LETTERS

Drawn = list[dict[str, float]]  # for each sentence, texts with their share of the member's vote
Ranked = list[tuple[str, float]]  # texts with their utility, best first

_PHRASE_SAMPLES, _NETWORK_SAMPLES = 20, 10
_MINOR_NETWORK_SAMPLES = 6  # with under half of the vote; a network's samples take most of the time
# Both kinds of model spread their probability too widely for a few samples to show what they prefer.
_PHRASE_TEMPERATURE, _NETWORK_TEMPERATURE = 0.5, 0.6
_SAMPLED_AT_ONCE = 32  # sentences; in smaller batches the threads mostly wait for Python's lock
_LIKELIEST, _LIKELIEST_TEMPERATURE = 5, 1.5  # a network that learned from few words is too sure
_CHANCE = 0.2  # the p-value below which a gain counts; a wrong choice costs only speed
_WORD_SHARE = 0.1
_INVENTED = 0.6  # a sample counts this much less for each new word that it has made of subwords
_MOST_INVENTED = 20
_MOST_DRAFTS, _DRAFT_SHARPNESS = 24, 4


class Ballot(NamedTuple):
    """The vote on one source."""

    shares: dict[str, float]  # of what the members wrote
    ranked: Ranked


def sample_count(member: Any, share: float) -> int:
    """For a member with this share of the vote."""
    if not member.has_network:
        return _PHRASE_SAMPLES
    return _NETWORK_SAMPLES if round(share, 3) >= 0.5 else _MINOR_NETWORK_SAMPLES


def draw(
    member: Any, count: int, sentences: Dataset, required: Sequence[Sequence[Phrase]], options: Options
) -> Drawn:
    """Samples for sentences that are not blank, the same each time. A phrase system's best comes first.

    A network cannot sample a required phrase, nor read beyond its length, and so abstains there.
    """
    if not member.has_network:
        search = member.search(options, count, samples=True)
        weights = {name: weight / _PHRASE_TEMPERATURE for name, weight in search.weights.items()}
        samples = member.translator.outputs(sentences["source"], replace(search, weights=weights), required)
        shares = map(_shares, samples)
        if not (known := member.system.target.word_counts):
            return list(shares)
        return [
            {text: share * _INVENTED ** _invented(text, source, known) for text, share in own.items()}
            for source, own in zip(sentences["source"], shares, strict=True)
        ]
    rows = [row for row, text in enumerate(sentences["source"]) if not required[row] and member.fits(text)]
    sampling = {"nbest": count, "temperature": _NETWORK_TEMPERATURE, "seed": 0}
    sampling["batch_size"] = options.get("batch_size", _SAMPLED_AT_ONCE)
    with held_notices():  # of symbols that the other members copy, and of samples that lose the vote
        records = member.predict(sentences.select(rows), sampling) if rows else []
    drawn = {
        row: [one["output"] for one in record["nbest"]] for row, record in zip(rows, records, strict=True)
    }
    return [_shares(drawn.get(row, [])) for row in range(len(sentences))]


def likeliest(member: Any, sources: Dataset, options: Options) -> Drawn:
    """A member's best outputs, with shares that follow their probabilities."""
    if not member.has_network:
        return draw(member, _PHRASE_SAMPLES, sources, [()] * len(sources), options)
    searching = {name: options[name] for name in ("batch_size",) if name in options}
    with held_notices():  # of symbols that are copied
        records = member.predict(
            sources, searching | {"nbest": max(_LIKELIEST, options.get("beam", 1), options.get("nbest", 1))}
        )
    drawn = []
    for record in records:
        totals = np.array([one["log_probability"] for one in record["nbest"]])
        shares = np.exp((totals - totals.max()) / _LIKELIEST_TEMPERATURE)
        drawn.append(
            dict(
                zip((one["output"] for one in record["nbest"]), (shares / shares.sum()).tolist(), strict=True)
            )
        )
    return drawn


def _shares(samples: list[str]) -> dict[str, float]:
    return {text: count / len(samples) for text, count in Counter(samples).items()}


def _invented(text: str, source: str, known: Mapping[str, int]) -> int:
    """A few are rightly inflected words, but most are no words at all."""
    new = (word for word in LETTERS.findall(text) if word not in known and word.lower() not in known)
    return min(sum(word not in source for word in new), _MOST_INVENTED)


def pool(drawn: Sequence[Drawn], weights: Sequence[float]) -> Drawn:
    """For each sentence, the share of the members' weights that goes to each text."""
    pools = []
    for lists in zip(*drawn, strict=True):
        shares: dict[str, float] = defaultdict(float)
        for texts, weight in zip(lists, weights, strict=True):
            for text, share in texts.items():
                shares[text] += weight * share
        pools.append(shares)
    return pools


def rank(pools: Drawn, vote: Vote, threads: int | None = None) -> list[Ranked]:
    """Each pool's texts by their share; or by their expected F-score against all, led by any better blend."""
    if vote.exact:
        return [sorted(utilities(own, list(own), vote).items(), key=lambda one: -one[1]) for own in pools]
    if not vote.consensus:  # one system, whose own best came first
        return [list(utilities(own, list(own), vote).items()) for own in pools]
    utility = Utility(vote.beta, _WORD_SHARE)
    return map_in_threads(lambda own: consensus(own, utility), pools, threads or threads_in_use())


def utilities(shares: Mapping[str, float], texts: Sequence[str], vote: Vote) -> dict[str, float]:
    """What `rank` would give these texts, which need not be in the pool."""
    if vote.exact:
        return {text: 100 * shares.get(text, 0.0) / sum(shares.values()) for text in texts}
    values = expected_utilities(shares, texts, Utility(vote.beta, _WORD_SHARE)) if texts else []
    return dict(zip(texts, values, strict=True))


def beats(one: Measure, other: Measure) -> bool:
    """Whether it is better beyond chance, by the paired bootstrap."""
    difference = paired_test(*estimate([[one], [other]]))
    return difference.difference > 0 and difference.p_value < _CHANCE


def as_drafts(ballot: Ballot, vote: Vote) -> dict[str, float]:
    """The winner has half of the weight. The best of the pool share the rest, by their votes and utility."""
    most, sharpness = 1 + ballot.ranked[0][1], 0 if vote.exact else _DRAFT_SHARPNESS
    best = {
        text: ballot.shares.get(text, 0.0) * ((1 + value) / most) ** sharpness
        for text, value in ballot.ranked[:_MOST_DRAFTS]
    }
    best[ballot.ranked[0][0]] += sum(best.values())
    return best
