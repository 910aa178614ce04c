"""Metrics by name, and scoring with them."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.settings import suggest
from seqsmith.metrics.alignment import AlignmentErrorRate
from seqsmith.metrics.base import CorpusMetric, References, Score
from seqsmith.metrics.brackets import BracketF1, WellFormed
from seqsmith.metrics.classes import MacroF1
from seqsmith.metrics.diversity import Distinct
from seqsmith.metrics.matching import ExactMatch, TokenErrorRate
from seqsmith.metrics.rouge import RougeL, RougeN
from seqsmith.metrics.sacre import Bleu, Chrf
from seqsmith.metrics.tagging import SPAN_METRICS, Accuracy, SpanScore

METRICS: dict[str, Callable[..., CorpusMetric]] = {
    "bleu": Bleu,
    "chrf": Chrf,
    "exact_match": ExactMatch,
    "token_error_rate": TokenErrorRate,
    "rouge_1": partial(RougeN, 1),
    "rouge_2": partial(RougeN, 2),
    "rouge_l": RougeL,
    "bracket_f1": BracketF1,
    "well_formed": WellFormed,
    "distinct_1": partial(Distinct, 1),
    "distinct_2": partial(Distinct, 2),
    "accuracy": Accuracy,
    "macro_f1": MacroF1,
    "aer": AlignmentErrorRate,
    **{name: partial(SpanScore, name) for name in SPAN_METRICS},
}
TAG_METRICS = ("accuracy", *SPAN_METRICS)
TREE_METRICS = ("bracket_f1", "well_formed")
REFERENCE_FREE_METRICS = ("distinct_1", "distinct_2")


def compute(name: str, outputs: Sequence[str], references: References, **options: Any) -> Score:
    """Score outputs with one metric. `references[i]` lists the references of `outputs[i]`."""
    _check_options([name], options)
    outputs, references = _checked_examples(outputs, references)
    metric = METRICS[name](**options)
    return Score(float(metric.corpus_score(outputs, references)), metric.signature(references))


def report(
    names: Iterable[str], outputs: Sequence[str], references: References, **options: Any
) -> dict[str, Any]:
    """Several scores by name, and their `signatures`. Each option goes to the metrics that have it."""
    names = [names] if isinstance(names, str) else list(names)
    _check_options(names, options)
    outputs, references = _checked_examples(outputs, references)
    scores = {}
    for name in names:
        own_options = {key: value for key, value in options.items() if key in _options_of(name)}
        scores[name] = compute(name, outputs, references, **own_options)
    signatures = {name: score.signature for name, score in scores.items()}
    return {**{name: score.value for name, score in scores.items()}, "signatures": signatures}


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


def _checked_examples(outputs: Any, references: Any) -> tuple[list[str], list[list[str]]]:
    if not _is_list(outputs) or not _is_list(references):
        raise InputError("give a list of outputs, and a list that holds a list of references for each.")
    outputs = list(outputs)
    references = [list(texts) if _is_list(texts) else texts for texts in references]
    if len(outputs) != len(references):
        raise InputError(
            f"the numbers of outputs ({len(outputs):,}) and of lists of references ({len(references):,}) "
            "differ. Give one list of references for each output."
        )
    if not outputs:
        raise InputError("there are no examples to score.")
    for number, (output, texts) in enumerate(zip(outputs, references, strict=True), 1):
        if not isinstance(output, str):
            raise InputError(f"output {number} must be a text, not {type(output).__name__}.")
        if not isinstance(texts, list) or not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(
                f"the references of example {number} must be a list of one or more texts. "
                "With one reference each, pass [[text] for text in references]."
            )
    return outputs, references


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
