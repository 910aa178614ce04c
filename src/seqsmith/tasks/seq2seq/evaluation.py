"""All scores of a test set, in which a source may be repeated or have several right targets."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from seqsmith.core.notices import logger
from seqsmith.data.pairs import Pairs
from seqsmith.metrics import report

_BY_ROW = ("bleu", "chrf", "rouge_1", "rouge_2", "rouge_l")
_BY_SOURCE = ("exact_match", "token_error_rate")


def score_outputs(
    rows: Pairs, outputs: Sequence[str], tokenizer: Any = None, **options: Any
) -> dict[str, Any]:
    """Score the output of each row.

    Overlap scores go row by row, as other tools compute them. For right and wrong, rows that give one source
    different targets are alternatives and count once, as a dictionary's do; identical rows each count.
    """
    for_bleu = {} if tokenizer is None else {"tokenizer": tokenizer}
    by_row = report(_BY_ROW, outputs, rows.targets, **for_bleu, **options)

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
