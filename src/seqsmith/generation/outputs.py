"""From source texts to ranked output texts, for one model or an ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import is_blank
from seqsmith.generation import Hypothesis, SearchSettings
from seqsmith.generation.constraints import Constraints
from seqsmith.generation.drafts import DRAFTS, with_drafts
from seqsmith.generation.encoding import Encoding, Vectors
from seqsmith.generation.options import Decoding
from seqsmith.generation.phrases import Phrases
from seqsmith.generation.reranking import MBR
from seqsmith.generation.sampling import random_streams
from seqsmith.generation.search import EnsembleMember, score_all, search_batches
from seqsmith.generation.steppers import average

Candidate = dict[str, Any]


def candidate(output: str, score: float, log_probability: float, capped: bool) -> Candidate:
    return {"output": output, "score": score, "log_probability": log_probability, "capped": capped}


def as_records(inputs: Sequence[str], found: Sequence[list[Candidate]], nbest: bool) -> list[dict[str, Any]]:
    """What `predict` returns: each input with its best candidate, and with `nbest` all of them."""
    return [
        {"input": text, **candidates[0], **({"nbest": candidates} if nbest else {})}
        for text, candidates in zip(inputs, found, strict=True)
    ]


def _find_candidates(
    members: Sequence[EnsembleMember], pairs: Dataset, phrases: Phrases, decoding: Decoding
) -> list[list[Candidate]]:
    """For each source, up to `decoding.candidates` outputs: distinct and best first, or samples as drawn."""
    members = [member.able_to_copy(pairs) for member in members]
    settings, wanted, tokenizer = decoding.search, decoding.candidates, members[0].encoding.target
    max_length = min(member.encoding.max_length for member in members)
    longest = min(max_length - 1, settings.max_length or max_length)
    if settings.min_length > longest:
        raise InputError(f"min_length cannot exceed the {longest:,} tokens that model.max_length allows.")
    constraints = Constraints.from_phrases(phrases, tokenizer, longest).with_grammar(tokenizer, pairs)
    sources = [member.encoding.sources(pairs) for member in members]
    streams = random_streams(pairs["source"], decoding.seed) if settings.samples else None
    spare = wanted if wanted > 1 and not settings.samples else 0  # different subwords can spell one text
    guides = decoding.fusion, pairs.columns.get(DRAFTS)
    found = search_batches(
        members,
        sources,
        settings,
        constraints,
        wanted + spare,
        decoding.batch_size,
        streams,
        *guides,
        scored=decoding.scored,
    )
    for index, hypotheses in enumerate(found):
        if not hypotheses:
            raise _no_output(pairs, index, constraints.in_force(index, settings), settings.max_length)
    results = _as_texts(found, members[0].encoding, pairs)
    if not settings.samples:
        return [_distinct(own)[:wanted] if len(own) > 1 else own for own in results]
    short = [index for index, candidates in enumerate(results) if len(candidates) < wanted]
    pairs.warn(short, "some samples are left out: the constraints allowed them no next token.")
    return results


def greedy_outputs(
    member: EnsembleMember, sources: Sequences | Vectors, pairs: Dataset, settings: SearchSettings
) -> list[str]:
    """The outputs that validation scores, for the encoded `sources` of `pairs`; empty where none is found."""
    constraints = Constraints.none(len(pairs)).with_grammar(member.encoding.target, pairs)
    found = search_batches([member], [sources], settings.greedy(), constraints, scored=False)
    return [best[0]["output"] if best else "" for best in _as_texts(found, member.encoding, pairs)]


def _as_texts(found: list[list[Hypothesis]], encoding: Encoding, pairs: Dataset) -> list[list[Candidate]]:
    return [
        [
            candidate(encoding.text(one.tokens, source), one.score, one.log_probability, one.capped)
            for one in own
        ]
        for source, own in zip(pairs["source"], found, strict=True)
    ]


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    first: dict[str, Candidate] = {}
    for one in candidates:
        first.setdefault(one["output"], one)
    return list(first.values())


def _no_output(pairs: Dataset, index: int, in_force: list[str], max_length: int | None) -> InputError:
    if not in_force:
        return InputError("the model gives no finite probabilities: its weights are damaged.")
    limit = "the length limit" if max_length is None else f"max_length ({max_length})"
    return InputError(
        f"found no output that obeys {', '.join(in_force)} and {limit} together. Loosen one of them.",
        f"{pairs.origin}, {pairs.unit} {pairs.lines[index]}",
    )


def share_vocabulary(members: Sequence[EnsembleMember]) -> bool:
    """Whether the members can be averaged token by token. Otherwise their whole outputs are pooled."""
    if len(members) == 1:
        return True
    first, *others = (
        (own.target.settings.model_dump(exclude={"vocabulary"}), own.target.pieces, own.copying)
        for own in (member.encoding for member in members)
    )
    return all(other == first for other in others)


def _pooled_candidates(
    members: Sequence[EnsembleMember], pairs: Dataset, phrases: Phrases, decoding: Decoding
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
        for index, own in enumerate(_find_candidates([member], pairs, phrases, whole_beam)):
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
    results: list[list[Candidate]] = [[] for _ in pairs["source"]]
    for (index, text), score, total in zip(capped, scores.tolist(), totals.tolist(), strict=True):
        results[index].append(candidate(text, score, total, capped[index, text]))
    return [sorted(own, key=lambda one: -one["score"])[: decoding.candidates] for own in results]


def score_targets(
    members: Sequence[EnsembleMember], pairs: Dataset, batch_size: int | None
) -> list[dict[str, Any]]:
    """A record for each pair, with its target's log-probability in total and by token.

    The pairs have one target each.
    """
    records = (_token_scores if share_vocabulary(members) else _pooled_scores)(members, pairs, batch_size)
    return [
        {"source": source, "target": targets[0], **record}
        for source, targets, record in zip(pairs["source"], pairs["targets"], records, strict=True)
    ]


def _token_scores(
    members: Sequence[EnsembleMember], pairs: Dataset, batch_size: int | None
) -> list[dict[str, Any]]:
    """For members with one vocabulary, the probabilities are averaged token by token.

    If the pairs have DRAFTS, "network_log_probability" is the total without them.
    """
    members = [member.able_to_copy(pairs) for member in members]
    encoding = min((member.encoding for member in members), key=lambda encoding: encoding.max_length)
    targets, weights = encoding.targets(pairs), [member.weight for member in members]
    scored = [
        score_all(member.network, member.encoding.sources(pairs), targets, batch_size) for member in members
    ]
    records = []
    for index, by_member in enumerate(zip(*scored, strict=True)):
        values, alone = average(by_member, weights), {}
        if DRAFTS in pairs.columns:
            alone = {"network_log_probability": float(values.sum(dtype=np.float64))}
            values = with_drafts(values, targets[index], pairs[DRAFTS][index], encoding.target)
        records.append(
            {
                "log_probability": float(values.sum(dtype=np.float64)),
                **alone,
                "tokens": encoding.target.spell(targets[index]),
                "token_log_probabilities": values.tolist(),
            }
        )
    return records


def _pooled_scores(
    members: Sequence[EnsembleMember], pairs: Dataset, batch_size: int | None
) -> list[dict[str, Any]]:
    """The members' mean log-probability of each first target. They have no tokens in common to report."""
    scored = [_token_scores([member], pairs, batch_size) for member in members]
    totals = np.array([[record["log_probability"] for record in records] for records in scored])
    means = np.array([member.weight for member in members]) @ totals
    return [{"log_probability": mean, "tokens": [], "token_log_probabilities": []} for mean in means.tolist()]


def write_outputs(
    members: Sequence[EnsembleMember], pairs: Dataset, phrases: Phrases, decoding: Decoding
) -> list[list[Candidate]]:
    """Up to `nbest` outputs for each source. A blank source gets a blank output."""
    search = decoding.search
    if search.samples and any(phrases.required):
        raise InputError("require and glossary need the beam search to place a phrase. Turn sampling off.")
    filled = [index for index, text in enumerate(pairs["source"]) if not is_blank(text)]
    unmet = [i for i, text in enumerate(pairs["source"]) if is_blank(text) and any(phrases.demands(i))]
    pairs.warn(unmet, "the input is blank, so its output is too, with no prefix or required phrase.")
    find = _find_candidates if share_vocabulary(members) else _pooled_candidates
    some = (pairs, phrases) if len(filled) == len(pairs) else (pairs.select(filled), phrases.select(filled))
    found = find(members, *some, decoding)
    if search.mbr:
        mbr = MBR(search.mbr_metric)
        found = [_by_utility(candidates, mbr)[: decoding.nbest] for candidates in found]
    if decoding.reranker is not None:
        found = [ranked[: decoding.nbest] for ranked in decoding.reranker.rerank(pairs.select(filled), found)]
    by_index = dict(zip(filled, found, strict=True))
    results = [by_index.get(index) or [candidate("", 0.0, 0.0, capped=False)] for index in range(len(pairs))]
    capped = [index for index in filled if results[index][0]["capped"]]
    limit = "max_length_ratio" if search.max_length is None else "max_length"
    pairs.warn(capped, f"the output reached its length cap (search.{limit}).")
    return results


def _by_utility(candidates: list[Candidate], mbr: MBR) -> list[Candidate]:
    likeliest_first = sorted(candidates, key=lambda one: -one["score"])
    by_text = {one["output"]: one for one in reversed(likeliest_first)}
    ranked = mbr.ranked([one["output"] for one in likeliest_first])
    return [by_text[text] | {"utility": utility} for text, utility in ranked]
