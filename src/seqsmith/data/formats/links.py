"""Word links between sentence pairs, and the formats that they are written in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import overload

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError

_WRITTEN_TOGETHER = 10_000  # pairs
_MOST_LISTED = 10_000_000  # pairs in a list of links, which need not mention each
_LISTED = re.compile(r"(\d{1,18})\s+(\d{1,9})\s+(\d{1,9})(?:\s+([SP]))?(?:\s+[\d.]+)?", re.A | re.I)


@dataclass(frozen=True, eq=False, repr=False)
class Links:
    """The links of many pairs. Positions count from 0, and are sorted by source, then target, in a pair."""

    offsets: NDArray[np.int64]  # [pairs + 1]: where each pair's links start
    source: NDArray[np.int32]  # [links]
    target: NDArray[np.int32]  # [links]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, pair: int) -> list[tuple[int, int]]: ...

    @overload
    def __getitem__(self, pair: slice) -> list[list[tuple[int, int]]]: ...

    def __getitem__(self, pair: int | slice) -> list:
        if isinstance(pair, slice):
            return [self[one] for one in range(len(self))[pair]]
        pair = range(len(self))[pair]
        span = slice(self.offsets[pair], self.offsets[pair + 1])
        return list(zip(self.source[span].tolist(), self.target[span].tolist(), strict=True))

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        return (self[pair] for pair in range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self.source):,} links of {len(self):,} pairs>"

    def pharaoh(self) -> Iterator[str]:
        """A line for each pair, such as `0-0 2-1`."""
        for first in range(0, len(self), _WRITTEN_TOGETHER):
            offsets = self.offsets[first : first + _WRITTEN_TOGETHER + 1]
            span = slice(offsets[0], offsets[-1])
            # Few links are distinct, so each is spelt once.
            keys, which = np.unique(
                self.source[span].astype(np.int64) << 32 | self.target[span], return_inverse=True
            )
            spelt = np.array([f"{key >> 32}-{key & 0xFFFFFFFF}" for key in keys.tolist()], object)[
                which
            ].tolist()
            yield from (
                " ".join(spelt[start:end]) for start, end in pairwise((offsets - offsets[0]).tolist())
            )


def as_pharaoh(lines: list[str], origin: str, pairs: int | None = None) -> list[str]:
    """A line of links for each pair, with `?` for the `-` of a link that is only possible.

    `lines` are that already, or end in a column of links, or each list one link. Such a list does not show
    pairs without links at its end, so it is checked against the expected number of `pairs`.
    """
    filled = [line.strip() for line in lines if line.strip()]
    if filled and _LISTED.fullmatch(filled[0]):
        return _from_list(lines, origin, pairs)
    if any(line.count("\t") >= 2 and not re.fullmatch(r"[-?p\d\s]*", line) for line in filled[:200]):
        return [line.split("\t", 2)[-1] for line in lines]
    return lines


def _from_list(lines: list[str], origin: str, pairs: int | None) -> list[str]:
    """The format of the 2003 shared task: sentence, source and target, each from 1, then S or P."""
    sentences: dict[int, list[str]] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        match = _LISTED.fullmatch(line.strip())
        if not match:
            raise InputError("write a link as `sentence source target S`, or with P for S.", origin, number)
        sentence, source, target = map(int, match.groups()[:3])
        if sentence < 1 or sentence > (_MOST_LISTED if pairs is None else pairs):
            known = f"{_MOST_LISTED:,}" if pairs is None else f"{pairs:,}, the number of outputs"
            raise InputError(
                f"it names sentence {sentence}, but they count from 1 to {known}.", origin, number
            )
        links = sentences.setdefault(sentence, [])
        if source and target:  # position 0 says that a word has no link
            links.append(f"{source - 1}{'?' if match[4] in ('P', 'p') else '-'}{target - 1}")
    return [" ".join(sentences.get(sentence, ())) for sentence in range(1, max(sentences) + 1)]
