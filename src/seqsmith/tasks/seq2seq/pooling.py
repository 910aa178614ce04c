"""Ensembles whose members write different tokens, and so can be compared only on whole texts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.pairs import Pairs
from seqsmith.tasks.seq2seq.decoding import Decoding
from seqsmith.tasks.seq2seq.inference import score_all
from seqsmith.tasks.seq2seq.phrases import Phrases
from seqsmith.tasks.seq2seq.prediction import Candidate, Member, candidate, find_candidates, score_targets


def share_vocabulary(members: Sequence[Member]) -> bool:
    if len(members) == 1:
        return True
    first, *others = (
        (own.target.settings.model_dump(exclude={"vocabulary"}), own.target.pieces, own.copying)
        for own in (member.encoding for member in members)
    )
    return all(other == first for other in others)


def pooled_candidates(
    members: Sequence[Member], pairs: Pairs, phrases: Phrases, decoding: Decoding
) -> list[list[Candidate]]:
    """Every member's n-best list, ranked by the members' mean log-probability over their mean length."""
    if decoding.search.samples:
        raise InputError(
            "an ensemble of models with different target vocabularies cannot sample. Sample from one of them."
        )
    whole_beam = replace(
        decoding, search=decoding.search.model_copy(update={"mbr": 0}), nbest=decoding.search.beam
    )
    capped: dict[tuple[int, str], bool] = {}  # by input and output
    for member in members:
        for index, own in enumerate(find_candidates([member], pairs, phrases, whole_beam)):
            for one in own:
                capped.setdefault((index, one["output"]), one["capped"])
    owners = np.array([index for index, _ in capped], np.int64)
    totals, lengths = np.zeros((2, len(capped)))
    for member in members:
        encoding, everything = member.encoding.able_to_copy(pairs), np.arange(len(capped))
        sources = encoding.sources_again(pairs, owners)
        targets = encoding.target.encode([text for _, text in capped])[0].take(
            everything, encoding.max_length
        )
        by_token = score_all(member.network, sources, targets, decoding.batch_size)
        totals += member.weight * np.array([values.sum(dtype=np.float64) for values in by_token])
        lengths += member.weight * targets.lengths
    scores = totals / lengths**decoding.search.length_penalty
    results: list[list[Candidate]] = [[] for _ in pairs.sources]
    for (index, text), score, total in zip(capped, scores.tolist(), totals.tolist(), strict=True):
        results[index].append(candidate(text, score, total, capped[index, text]))
    return [sorted(own, key=lambda one: -one["score"])[: decoding.candidates] for own in results]


def pooled_scores(members: Sequence[Member], pairs: Pairs, batch_size: int | None) -> list[dict[str, Any]]:
    """The members' mean log-probability of each first target. They have no tokens in common to report."""
    scored = [score_targets([member], pairs, batch_size) for member in members]
    totals = np.array([[record["log_probability"] for record in records] for records in scored])
    means = np.array([member.weight for member in members]) @ totals
    return [{"log_probability": mean, "tokens": [], "token_log_probabilities": []} for mean in means.tolist()]
