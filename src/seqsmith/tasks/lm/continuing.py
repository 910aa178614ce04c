"""The rest of the line for each of many prompts, by beam search or by sampling."""

from typing import Any

import numpy as np

from seqsmith.core.settings import SettingsTree
from seqsmith.data.lines import Lines
from seqsmith.generation import Hypothesis, SearchSettings, Stepper, beam_search
from seqsmith.generation.masks import MinLength, NoRepeat
from seqsmith.generation.options import Decoding
from seqsmith.generation.outputs import candidate
from seqsmith.generation.sampling import random_streams, sample
from seqsmith.tasks.examples import error_about, warn_about
from seqsmith.tasks.lm.members import TextModel
from seqsmith.tasks.lm.prompts import NewWord, Spelling

CONTINUING_OPTIONS = (
    *("beam", "length_penalty", "min_length", "max_length", "no_repeat_ngram"),
    *("sample", "temperature", "top_k", "top_p", "seed"),
)
_HYPOTHESES_AT_ONCE = 256


def usual_length(model: TextModel) -> int:
    """The most tokens that are written when no limit is given."""
    return 500 if model.tokenizer.settings.tokens in ("character", "byte") else 100


def continue_prompts(
    model: TextModel, prompts: Lines, options: SettingsTree, nbest: int, batch_size: int | None
) -> list[list[dict[str, Any]]]:
    """Up to `nbest` continuations of each prompt. A blank prompt gets a blank one."""
    decoding = Decoding.parse(SearchSettings(), options, nbest, batch_size)
    search, spelling = decoding.search, Spelling(model.tokenizer)
    streams = random_streams(prompts.texts, decoding.seed) if search.samples else None
    encoded = {index: spelling.encode(text) for index, text in enumerate(prompts.texts) if text.strip()}
    unseen = [index for index, (_, symbol) in encoded.items() if symbol is not None]
    warn_about(prompts, unseen, "symbols never seen in training are read as a similar one, or as unknown.")
    by_length: dict[int, list[int]] = {}
    for index, (tokens, _) in encoded.items():
        by_length.setdefault(len(tokens), []).append(index)

    results = [[candidate("", 0.0, 0.0, capped=False)] for _ in prompts.texts]
    size = batch_size or max(1, _HYPOTHESES_AT_ONCE // (nbest if search.samples else search.beam))
    for alike in by_length.values():
        for batch in (alike[start : start + size] for start in range(0, len(alike), size)):
            ids = np.array([encoded[index][0] for index in batch], np.int64)
            own_streams = streams and [streams[index] for index in batch]
            barred = [spelling.barred_after(prompts.texts[index]) for index in batch]
            for index, found in zip(batch, _search(model, barred, ids, decoding, own_streams), strict=True):
                if not found:
                    raise error_about(
                        prompts, index, "found no continuation. Loosen min_length or no_repeat_ngram."
                    )
                results[index] = [
                    candidate(spelling.text(one.tokens), one.score, one.log_probability, one.capped)
                    for one in found
                ]
    capped = [index for index, found in enumerate(results) if found[0]["capped"]]
    warn_about(prompts, capped, "the output reached its length cap (max_length).")
    return results


def _search(
    model: TextModel,
    barred: list[np.ndarray],
    prompts: np.ndarray,
    decoding: Decoding,
    streams: list[np.random.Generator] | None,
) -> list[list[Hypothesis]]:
    search, batch = decoding.search, len(prompts)
    limits = np.full(batch, search.max_length or max(usual_length(model), search.min_length))
    stepper: Stepper = NewWord(model.stepper(prompts), barred)
    if search.min_length > 1:
        stepper = MinLength(stepper, batch, search.min_length)
    if search.no_repeat_ngram:
        stepper = NoRepeat(stepper, search.no_repeat_ngram, exempt=np.zeros(batch, np.int64))
    if streams:
        return sample(stepper, limits, streams, search, decoding.nbest)
    return beam_search(stepper, limits, search.beam, search.length_penalty, decoding.nbest)
