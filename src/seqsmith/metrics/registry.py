"""Metrics by name, and scoring with them."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.settings import suggest
from seqsmith.metrics.alignment import AlignmentErrorRate
from seqsmith.metrics.base import CorpusMetric, References, Score, checked_examples, without_reference
from seqsmith.metrics.brackets import BracketF1, WellFormed
from seqsmith.metrics.captions import CAPTION_METRICS
from seqsmith.metrics.classes import LabelF1
from seqsmith.metrics.tagging import SPAN_METRICS, Accuracy, SpanScore
from seqsmith.metrics.text import Bleu, Chrf, Distinct, ExactMatch, RougeN, TokenErrorRate

METRICS: dict[str, Callable[..., CorpusMetric]] = {
    "bleu": Bleu,
    "chrf": Chrf,
    "exact_match": ExactMatch,
    "token_error_rate": TokenErrorRate,
    "rouge_1": partial(RougeN, 1),
    "rouge_2": partial(RougeN, 2),
    **CAPTION_METRICS,
    "bracket_f1": BracketF1,
    "well_formed": WellFormed,
    "distinct_1": partial(Distinct, 1),
    "distinct_2": partial(Distinct, 2),
    "accuracy": Accuracy,
    "macro_f1": partial(LabelF1, "macro"),
    "micro_f1": partial(LabelF1, "micro"),
    "aer": AlignmentErrorRate,
    **{name: partial(SpanScore, name) for name in SPAN_METRICS},
}
TAG_METRICS = ("accuracy", *SPAN_METRICS)
LABEL_METRICS = ("accuracy", "macro_f1", "micro_f1")
TREE_METRICS = ("bracket_f1", "well_formed")
REFERENCE_FREE_METRICS = ("distinct_1", "distinct_2")


def compute(name: str, outputs: Sequence[str], references: References, **options: Any) -> Score:
    """Score outputs with one metric. `references[i]` lists the references of `outputs[i]`."""
    _check_options([name], options)
    return METRICS[name](**options).score(*checked_examples(outputs, references))


def report(
    names: Iterable[str], outputs: Sequence[str], references: References, **options: Any
) -> dict[str, Any]:
    """Several scores by name, and their `signatures`. Each option goes to the metrics that have it.

    Examples whose references are all blank are left out, and counted under `without_reference`.
    """
    names = [names] if isinstance(names, str) else list(names)
    _check_options(names, options)
    outputs, references = checked_examples(outputs, references)
    # Beside a score such as `bleu`, the tokenizer is that score's and does not ask for COCO's ROUGE-L.
    tokenizer_is_taken = any("tokenizer" in _options_of(name) for name in set(names) - set(CAPTION_METRICS))
    scores, left_out = {}, dict[str, int]()
    for name in names:
        own_options = {key: value for key, value in options.items() if key in _options_of(name)}
        if name == "rouge_l" and tokenizer_is_taken:
            own_options.pop("tokenizer", None)
        metric = METRICS[name](**own_options)
        scores[name] = metric.score(outputs, references)
        left_out |= {} if metric.takes_blanks else without_reference(references)
    signatures = {name: score.signature for name, score in scores.items()}
    return {**{name: score.value for name, score in scores.items()}, "signatures": signatures, **left_out}


def _options_of(name: str) -> list[str]:
    if name not in METRICS:
        raise InputError(f"unknown metric '{name}'. {suggest(str(name), list(METRICS))}")
    return list(inspect.signature(METRICS[name]).parameters)


def _check_options(names: list[str], options: Mapping[str, Any]) -> None:
    known = sorted({option for name in names for option in _options_of(name)})
    for option in options:
        if option not in known:
            remedy = suggest(option, known) if known else "Leave it out."
            raise InputError(f"'{option}' is not an option of {' or '.join(names)}. {remedy}")
