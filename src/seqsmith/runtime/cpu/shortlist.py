"""An output layer that scores only the commonest symbols and those that each source calls for."""

import numpy as np

from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.data.batching import Sequences
from seqsmith.runtime.cpu.operations import constant, logits
from seqsmith.runtime.cpu.program import BATCH, LISTS, ROWS, SYMBOLS, Value
from seqsmith.runtime.cpu.stored import Dense, Unsupported, Weights
from seqsmith.runtime.cpu.workspace import ALL_SCORES, Workspace

SHORTLIST = "shortlist"  # how the names of its tensors begin
SYMBOLS_PER_TOKEN = 3  # that a source may add to the common ones


class CompiledShortlist:
    """Adds its calls to the program of `hidden`. Its tensors are those of `export.shortlist.Shortlist`."""

    def __init__(self, hidden: Value, output: Dense, weights: Weights, source_symbols: int) -> None:
        self._common = common = weights.stored("common", np.int64, None)
        self._candidates = np.ascontiguousarray(weights.stored("candidates", np.int64, source_symbols, None))
        self._votes = np.ascontiguousarray(weights.stored("votes", np.float32, *self._candidates.shape))
        self._symbols = len(output.bias)
        ids = np.concatenate([common, self._candidates.ravel()])
        if common[:CONTROL_SYMBOLS].tolist() != [*range(CONTROL_SYMBOLS)] or not (
            0 <= ids.min() <= ids.max() < self._symbols
        ):
            raise Unsupported("its shortlist names symbols that the vocabulary lacks")
        program, table = hidden.program, constant(np.column_stack(output))
        logits(hidden, output.rows(common))
        program.call("output.score_listed", ROWS, ALL_SCORES, len(common), hidden, table, LISTS, BATCH.owners)

    def choose(self, workspace: Workspace, sources: Sequences) -> None:
        """Give each of the workspace's sources its list, so that scores stand for places in it."""
        if sources.ids.max() >= len(self._candidates):
            raise ValueError("a source has an id that is no symbol's")
        common = len(self._common)
        width = common + min(SYMBOLS_PER_TOKEN * int(sources.lengths.max()), self._symbols)
        lists = np.zeros((len(sources), width), np.int64)
        lists[:, :common] = self._common
        workspace.point(LISTS, lists)
        workspace[SYMBOLS] = width
        shape = (len(sources), LISTS, width, common, SYMBOLS_PER_TOKEN)
        tally = np.zeros(self._symbols, np.float32)
        best, choices = np.empty(width, np.float32), self._votes.shape[1]
        workspace.call(
            "output.choose_lists", *shape, self._candidates, self._votes, choices, tally, best, BATCH
        )
