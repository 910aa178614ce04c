"""All scores of a test set, in which a source may be repeated or have several right targets."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from seqsmith.core.notices import logger
from seqsmith.data.pairs import Pairs
from seqsmith.metrics import report
from seqsmith.metrics.base import format_signature, perplexity

_BY_ROW = ("bleu", "chrf", "rouge_1", "rouge_2", "rouge_l")
_BY_SOURCE = ("exact_match", "token_error_rate")
_FOR_FORMAT = {"trees": ("bracket_f1", "well_formed"), "conversations": ("distinct_1", "distinct_2")}


def score_outputs(
    rows: Pairs, outputs: Sequence[str], tokenizer: Any = None, **options: Any
) -> dict[str, Any]:
    """Score the output of each row.

    Overlap scores go row by row, as other tools compute them. For right and wrong, rows that give one source
    different targets are alternatives and count once, as a dictionary's do; identical rows each count.
    """
    for_bleu = {} if tokenizer is None else {"tokenizer": tokenizer}
    by_row = report(_BY_ROW + _FOR_FORMAT.get(rows.format, ()), outputs, rows.targets, **for_bleu, **options)

    counts: Counter[str] = Counter()
    for (source, _), repeats in Counter(zip(rows.sources, map(tuple, rows.targets), strict=True)).items():
        counts[source] = max(counts[source], repeats)
    pooled = rows.grouped()
    pooled = pooled.select(
        index for index, source in enumerate(pooled.sources) for _ in range(counts[source])
    )
    if len(pooled) < len(rows):
        message = "%s: some sources have several targets, so %s count %s examples, and accept any of them."
        logger.info(message, rows.origin, " and ".join(_BY_SOURCE), f"{len(pooled):,}")
    outputs_of: dict[str, list[str]] = {}
    for source, output in zip(rows.sources, outputs, strict=True):
        outputs_of.setdefault(source, []).append(output)
    counted = [output for source, own in outputs_of.items() for output in own[: counts[source]]]
    by_source = report(_BY_SOURCE, counted, pooled.targets, **options)
    return (
        by_row
        | by_source
        | {"signatures": by_row["signatures"] | by_source["signatures"], "examples": len(rows)}
    )


def with_perplexity(
    scores: dict[str, Any], log_probabilities: Sequence[float], pairs: Pairs
) -> dict[str, Any]:
    """Per word, with one more for each end, so that models with different subwords can be compared."""
    words = sum(len(targets[0].split()) + 1 for targets in pairs.targets)
    value = perplexity(-sum(log_probabilities) / words)
    signature = format_signature(pairs.targets, unit="word", ends="counted")
    return scores | {"perplexity": value, "signatures": scores["signatures"] | {"perplexity": signature}}
