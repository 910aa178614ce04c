"""From source texts to ranked output texts, for one model or several that share a target vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.pairs import Pairs
from seqsmith.search import Hypothesis, SearchSettings
from seqsmith.search.averaging import average
from seqsmith.search.sampling import random_streams
from seqsmith.tasks.examples import warn_about
from seqsmith.tasks.seq2seq.constraints import Constraints
from seqsmith.tasks.seq2seq.decoding import Decoding
from seqsmith.tasks.seq2seq.encoding import Encoding
from seqsmith.tasks.seq2seq.inference import Reader, Translator, score_all, search_batches
from seqsmith.tasks.seq2seq.phrases import Phrases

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
