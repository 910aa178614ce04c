"""A `TagChain` whose loops over tokens are compiled."""

import numpy as np

from seqsmith.generation.viterbi import Floats, Indices, TagChain
from seqsmith.runtime.cpu.operations import constant
from seqsmith.runtime.cpu.workspace import call_kernel, new_rows


class CompiledChain(TagChain):
    """Scores in double precision are left to NumPy."""

    def _trace(self, totals: Floats, inner: Floats) -> Indices:
        if totals.dtype != np.float32:
            return super()._trace(totals, inner)
        (rows, matrix), tags = new_rows(*totals.shape), np.empty(len(totals), np.int64)
        rows[:] = totals
        call_kernel("chains.trace", *self._checked(totals, inner), tags, matrix, constant(inner))
        return tags

    def _sweep(self, weights: Floats, links: Floats, backwards: bool) -> Floats:
        if weights.dtype != np.float32:
            return super()._sweep(weights, links, backwards)
        (messages, matrix), sequences = new_rows(*weights.shape), self._checked(weights, links[:-1, :-1])
        call_kernel("chains.sweep", *sequences, backwards, matrix, constant(weights), constant(links[:, :-1]))
        return messages

    def _checked(self, rows: Floats, inner: Floats) -> tuple[int, Indices]:
        """The number of sequences and their lengths, if they and the transitions fit the rows."""
        lengths = np.ascontiguousarray(self._lengths, np.int64)
        if lengths.min() < 1 or lengths.sum() != len(rows) or inner.shape != (rows.shape[1],) * 2:
            raise ValueError("the scores do not fit the sequences or the transitions")
        return len(lengths), lengths
