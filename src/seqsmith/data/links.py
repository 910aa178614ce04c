"""Word links between sentence pairs, and the formats that they are written in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Links:
    """The links of many pairs. Positions count from 0, and are sorted by source, then target, in a pair."""

    offsets: NDArray[np.int64]  # [pairs + 1]: where each pair's links start
    source: NDArray[np.int32]  # [links]
    target: NDArray[np.int32]  # [links]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, pair: int) -> list[tuple[int, int]]:
        pair = range(len(self))[pair]
        span = slice(self.offsets[pair], self.offsets[pair + 1])
        return list(zip(self.source[span].tolist(), self.target[span].tolist(), strict=True))
