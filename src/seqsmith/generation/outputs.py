"""From source texts to ranked output texts, for one model or an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.pairs import Pairs
from seqsmith.generation import Hypothesis, SearchSettings
from seqsmith.generation.constraints import Constraints
from seqsmith.generation.encoding import Encoding
from seqsmith.generation.options import Decoding
from seqsmith.generation.phrases import Phrases
from seqsmith.generation.reranking import MBR
from seqsmith.generation.sampling import random_streams
from seqsmith.generation.search import Reader, Translator, score_all, search_batches
from seqsmith.generation.steppers import average
from seqsmith.tasks.examples import warn_about
from seqsmith.tasks.seq2seq.examples import is_blank

Candidate = dict[str, Any]


@dataclass(frozen=True)
class Member:
    network: Translator
    encoding: Encoding
    weight: float = 1.0

    def able_to_copy(self, pairs: Pairs) -> Self:
        return replace(self, encoding=self.encoding.able_to_copy(pairs))


def candidate(output: str, score: float, log_probability: float, capped: bool) -> Candidate:
    return {"output": output, "score": score, "log_probability": log_probability, "capped": capped}


def find_candidates(
    members: Sequence[Member], pairs: Pairs, phrases: Phrases, decoding: Decoding
) -> list[list[Candidate]]:
    """For each source, up to `decoding.candidates` outputs: distinct and best first, or samples as drawn."""
    members = [member.able_to_copy(pairs) for member in members]
    settings, wanted, tokenizer = decoding.search, decoding.candidates, members[0].encoding.target
    max_length = min(member.encoding.max_length for member in members)
    longest = min(max_length - 1, settings.max_length or max_length)
    if settings.min_length > longest:
        raise InputError(f"min_length cannot exceed the {longest:,} tokens that model.max_length allows.")
    constraints = Constraints.from_phrases(phrases, tokenizer, longest).with_grammar(tokenizer, pairs)
    readers = [
        Reader(member.network, member.encoding.sources(pairs), member.weight, len(tokenizer))
        for member in members
    ]
    streams = random_streams(pairs.sources, decoding.seed) if settings.samples else None
    spare = wanted if wanted > 1 and not settings.samples else 0  # different subwords can spell one text
    fusion = decoding.advice.fusion if decoding.advice else None
    found = search_batches(
        readers, settings, constraints, max_length, wanted + spare, decoding.batch_size, streams, fusion
    )
    for index, hypotheses in enumerate(found):
        if not hypotheses:
            raise _no_output(pairs, index, constraints.in_force(index, settings), settings.max_length)
    results = _as_texts(found, members[0].encoding, pairs)
    if not settings.samples:
        return [_distinct(candidates)[:wanted] for candidates in results]
    short = [index for index, candidates in enumerate(results) if len(candidates) < wanted]
    warn_about(pairs, short, "some samples are left out: the constraints allowed them no next token.")
    return results


def greedy_outputs(reader: Reader, encoding: Encoding, pairs: Pairs, settings: SearchSettings) -> list[str]:
    """The outputs that validation scores. Where none is found, it is empty, and nothing is reported."""
    constraints = Constraints.none(len(pairs)).with_grammar(encoding.target, pairs)
    found = search_batches([reader], settings.greedy(), constraints, encoding.max_length)
    return [best[0]["output"] if best else "" for best in _as_texts(found, encoding, pairs)]


def score_targets(members: Sequence[Member], pairs: Pairs, batch_size: int | None) -> list[dict[str, Any]]:
    """The log-probability of each first target, in total and by token."""
    members = [member.able_to_copy(pairs) for member in members]
    encoding = min((member.encoding for member in members), key=lambda encoding: encoding.max_length)
    targets, weights = encoding.targets(pairs), [member.weight for member in members]
    scored = [
        score_all(member.network, member.encoding.sources(pairs), targets, batch_size) for member in members
    ]
    averaged = (average(by_member, weights) for by_member in zip(*scored, strict=True))
    return [
        {
            "log_probability": float(values.sum(dtype=np.float64)),
            "tokens": encoding.target.spell(targets[index]),
            "token_log_probabilities": values.tolist(),
        }
        for index, values in enumerate(averaged)
    ]


def _as_texts(found: list[list[Hypothesis]], encoding: Encoding, pairs: Pairs) -> list[list[Candidate]]:
    """Where ids become text, for prediction and validation alike."""
    return [
        [
            candidate(encoding.text(one.tokens, source), one.score, one.log_probability, one.capped)
            for one in own
        ]
        for source, own in zip(pairs.sources, found, strict=True)
    ]


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    first: dict[str, Candidate] = {}
    for one in candidates:
        first.setdefault(one["output"], one)
    return list(first.values())


def _no_output(pairs: Pairs, index: int, in_force: list[str], max_length: int | None) -> InputError:
    if not in_force:
        return InputError("the model gives no finite probabilities: its weights are damaged.")
    limit = "the length limit" if max_length is None else f"max_length ({max_length})"
    return InputError(
        f"found no output that obeys {', '.join(in_force)} and {limit} together. Loosen one of them.",
        f"{pairs.origin}, {pairs.unit} {pairs.lines[index]}",
    )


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


def write_outputs(
    members: Sequence[Member], pairs: Pairs, phrases: Phrases, decoding: Decoding
) -> list[list[Candidate]]:
    """Up to `nbest` outputs for each source. A blank source gets a blank output."""
    search = decoding.search
    if search.samples and any(phrases.required):
        raise InputError("require and glossary need the beam search to place a phrase. Turn sampling off.")
    filled = [index for index, text in enumerate(pairs.sources) if not is_blank(text)]
    unmet = [i for i, text in enumerate(pairs.sources) if is_blank(text) and any(phrases.demands(i))]
    warn_about(pairs, unmet, "the input is blank, so its output is too, with no prefix or required phrase.")
    find = find_candidates if share_vocabulary(members) else pooled_candidates
    found = find(members, pairs.select(filled), phrases.select(filled), decoding)
    if search.mbr:
        consensus = MBR(search.mbr_metric)
        found = [_by_consensus(candidates, consensus)[: decoding.nbest] for candidates in found]
    if decoding.advice is not None and decoding.reranked:
        found = [ranked[: decoding.nbest] for ranked in decoding.advice.rerank(pairs.select(filled), found)]
    results = [[candidate("", 0.0, 0.0, capped=False)] for _ in pairs.sources]
    for index, candidates in zip(filled, found, strict=True):
        results[index] = candidates
    capped = [index for index in filled if results[index][0]["capped"]]
    limit = "max_length_ratio" if search.max_length is None else "max_length"
    warn_about(pairs, capped, f"the output reached its length cap (search.{limit}).")
    return results


def _by_consensus(candidates: list[Candidate], consensus: MBR) -> list[Candidate]:
    likeliest_first = sorted(candidates, key=lambda one: -one["score"])
    by_text = {one["output"]: one for one in reversed(likeliest_first)}
    ranked = consensus.ranked([one["output"] for one in likeliest_first])
    return [by_text[text] | {"utility": utility} for text, utility in ranked]
