"""The final outputs for some sources: searched for, then chosen among by consensus or by other models."""

from collections.abc import Sequence

from seqsmith.core.errors import InputError
from seqsmith.data.pairs import Pairs
from seqsmith.tasks.examples import warn_about
from seqsmith.tasks.seq2seq.consensus import Consensus
from seqsmith.tasks.seq2seq.decoding import Decoding
from seqsmith.tasks.seq2seq.examples import is_blank
from seqsmith.tasks.seq2seq.phrases import Phrases
from seqsmith.tasks.seq2seq.pooling import pooled_candidates, share_vocabulary
from seqsmith.tasks.seq2seq.prediction import Candidate, Member, candidate, find_candidates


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
        consensus = Consensus(search.mbr_metric)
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


def _by_consensus(candidates: list[Candidate], consensus: Consensus) -> list[Candidate]:
    likeliest_first = sorted(candidates, key=lambda one: -one["score"])
    by_text = {one["output"]: one for one in reversed(likeliest_first)}
    ranked = consensus.ranked([one["output"] for one in likeliest_first])
    return [by_text[text] | {"utility": utility} for text, utility in ranked]
