"""The alignment error rate of Och and Ney, over lines of Pharaoh links."""

import re
from collections.abc import Sequence

from seqsmith.core.errors import InputError
from seqsmith.metrics.base import Metric, References, format_signature

_LINK = re.compile(r"(\d{1,9})([-?p])(\d{1,9})", re.ASCII)

LinkSet = set[tuple[int, int]]


def parse_links(line: str) -> tuple[LinkSet, LinkSet]:
    """The sure links, written `0-1`; and all, with the possible ones, written `0?1` or `0p1`."""
    sure, possible = set(), set()
    for word in line.split():
        match = _LINK.fullmatch(word)
        if not match:
            raise InputError(f"{word[:40]!r} is not a link. Write 0-1, or 0?1 for a possible one.")
        possible.add(link := (int(match[1]), int(match[3])))
        if match[2] == "-":
            sure.add(link)
    return sure, possible


class AlignmentErrorRate(Metric):
    """1 - (|A ∩ S| + |A ∩ P|) / (|A| + |S|), where the possible links P include the sure links S."""

    higher_is_better, takes_blanks = False, True

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        if len(references) > 1:
            raise InputError("aer takes one set of references. Mark the doubtful links as possible: 0?1.")
        found, (sure, possible) = parse_links(output)[1], parse_links(references[0])
        return len(found & sure) + len(found & possible), len(found) + len(sure)

    def total(self, sums: Sequence[float]) -> float:
        return 100 * (1 - sums[0] / sums[1]) if sums[1] else 0.0

    def signature(self, references: References) -> str:
        has_possible = any("?" in text or "p" in text for texts in references for text in texts)
        return format_signature(references, links="sure+possible" if has_possible else "sure")
