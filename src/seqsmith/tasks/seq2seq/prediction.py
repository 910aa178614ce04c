"""From source texts to ranked output texts."""

from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.data.pairs import Pairs
from seqsmith.data.tokenizer import Tokenizer
from seqsmith.models.encoder_decoder import EncoderDecoder
from seqsmith.search import Hypothesis, SearchSettings
from seqsmith.tasks.seq2seq.encoding import Encoding
from seqsmith.tasks.seq2seq.examples import is_blank, warn_about
from seqsmith.tasks.seq2seq.inference import search_all

Candidate = dict[str, Any]


def search_settings(stored: SearchSettings, overrides: SettingsTree, nbest: int = 1) -> SearchSettings:
    """The model's settings under the caller's. Unless the caller chose the beam, it widens to `nbest`."""
    settings = SearchSettings.parse(stored.model_dump() | {"beam": max(stored.beam, nbest)} | overrides)
    if nbest > settings.beam:
        raise InputError(f"nbest ({nbest}) cannot exceed the beam ({settings.beam}). Widen the beam.")
    return settings


def best_outputs(
    network: EncoderDecoder,
    encoding: Encoding,
    pairs: Pairs,
    settings: SearchSettings,
    nbest: int,
    batch_size: int | None,
) -> list[list[Candidate]]:
    """Up to `nbest` distinct outputs for each source. A blank source gets a blank output."""
    filled = [index for index, text in enumerate(pairs.sources) if not is_blank(text)]
    sources = encoding.sources(pairs.select(filled))
    spare = nbest if nbest > 1 else 0  # different subwords can spell the same text
    found = search_all(network, sources, settings, encoding.max_length, nbest + spare, batch_size)
    results = [_distinct([Hypothesis([], 0.0, 0.0, capped=False)], encoding.target)] * len(pairs)
    for index, hypotheses in zip(filled, found, strict=True):
        if not hypotheses:
            raise InputError("the model gives no finite probabilities: its weights are damaged.")
        results[index] = _distinct(hypotheses, encoding.target)[:nbest]
    capped = [index for index in filled if results[index][0]["capped"]]
    warn_about(pairs, capped, "the output reached its length cap (search.max_length_ratio).")
    return results


def _distinct(hypotheses: list[Hypothesis], tokenizer: Tokenizer) -> list[Candidate]:
    candidates: dict[str, Candidate] = {}
    for found in hypotheses:
        text = tokenizer.decode(found.tokens)
        scores = {"score": found.score, "log_probability": found.log_probability}
        candidates.setdefault(text, {"output": text, **scores, "capped": found.capped})
    return list(candidates.values())
