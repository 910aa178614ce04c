"""The gradients of a batch's parts, and their sum, which does not depend on who computed which."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from seqsmith.training.workers import shared

_FEWEST_SUMMED_AT_ONCE = 2**16  # weights


class _TableRows:
    """The gradients of a table that is only looked up in. A part stores just the rows that it used."""

    def __init__(self, table: Tensor, parts: int) -> None:
        self.total = shared(*table.shape, dtype=table.dtype)
        self._values = shared(parts, *table.shape, dtype=table.dtype)
        self._rows = shared(parts, len(table), dtype=torch.int64).numpy()  # ascending
        self._counts = shared(parts, dtype=torch.int64).numpy()

    def store(self, part: int, grad: Tensor | None) -> None:
        self._counts[part] = 0
        if grad is not None:
            grad = grad.coalesce() if grad.is_sparse else grad.to_sparse(1)
            self._counts[part] = count = len(grad.values())
            self._rows[part, :count] = grad.indices()[0].numpy()
            self._values[part, :count] = grad.values()

    def add_up(self, parts: int, start: int, stop: int) -> Tensor:
        summed = self.total[start:stop].zero_()
        for part in range(parts):
            first, after = np.searchsorted(self._rows[part, : self._counts[part]], (start, stop))
            if first < after:
                rows = torch.from_numpy(self._rows[part, first:after])
                self.total.index_add_(0, rows, self._values[part, first:after])
        return summed.view(-1)


class _Dense:
    """The gradients of all other weights, end to end."""

    def __init__(self, weights: Sequence[Tensor], parts: int) -> None:
        sizes = [weight.numel() for weight in weights]
        self._all = shared(1 + parts, sum(sizes), dtype=weights[0].dtype)
        self.total = self._all[0]
        self.totals, *self._of_parts = (
            [piece.view_as(weight) for piece, weight in zip(row.split(sizes), weights, strict=True)]
            for row in self._all
        )

    def store(self, part: int, grads: Sequence[Tensor | None]) -> None:
        places = self._of_parts[part]
        dense = [
            place.zero_() if grad is None else grad.to_dense() if grad.is_sparse else grad
            for place, grad in zip(places, grads, strict=True)
        ]
        torch._foreach_copy_(places, dense)

    def add_up(self, parts: int, start: int, stop: int) -> Tensor:
        first, *others = self._all[1 : 1 + parts, start:stop]
        summed = self.total[start:stop]
        torch.add(first, others.pop(0) if others else 0.0, out=summed)
        if others:
            torch._foreach_add_([summed] * len(others), others)
        return summed


class PartGradients:
    """Each part `store`s its gradients; then each of the `ranges` is added up, into `totals` by name.

    `tables` names the weights whose gradients are sparse.
    """

    def __init__(
        self, weights: Mapping[str, Tensor], tables: Collection[str], parts: int, workers: int
    ) -> None:
        self._names = list(weights)
        self._dense_names = [name for name in weights if name not in tables]
        self._dense = _Dense([weights[name] for name in self._dense_names], parts)
        self._tables = {name: _TableRows(weights[name], parts) for name in weights if name in tables}
        self.totals = dict(zip(self._dense_names, self._dense.totals, strict=True))
        self.totals |= {name: table.total for name, table in self._tables.items()}
        self.ranges: list[tuple[_Dense | _TableRows, int, int]] = []
        stores: list[_Dense | _TableRows] = [self._dense, *self._tables.values()]
        for one in stores:
            count = min(workers, max(1, one.total.numel() // _FEWEST_SUMMED_AT_ONCE))
            cuts = np.linspace(0, len(one.total), count + 1).astype(int).tolist()
            self.ranges += [(one, start, stop) for start, stop in pairwise(cuts)]
        self._squares = shared(len(self.ranges), dtype=torch.float64).numpy()

    def store(self, part: int, grads: Sequence[Tensor | None]) -> None:
        """Keep a part's gradients, which are in the order of the weights."""
        by_name = dict(zip(self._names, grads, strict=True))
        self._dense.store(part, [by_name[name] for name in self._dense_names])
        for name, table in self._tables.items():
            table.store(part, by_name[name])

    def add_up(self, index: int, parts: int) -> None:
        """Sum one of the `ranges` over the first `parts` parts, in their order."""
        one, start, stop = self.ranges[index]
        summed = one.add_up(parts, start, stop)
        self._squares[index] = float(summed @ summed)

    def norm(self) -> float:
        """The norm of the sum, once all ranges are added up."""
        return float(self._squares.sum()) ** 0.5
