"""The two ways to run a decoder: a step at a time for Python's searches, or under the compiled search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import stoppable
from seqsmith.data.batching import Indices
from seqsmith.generation import Hypothesis, SearchSettings
from seqsmith.runtime.cpu.arguments import Candidates, Found, Rules, Scores, Slots
from seqsmith.runtime.cpu.program import (
    ARGUMENTS,
    BATCH,
    LISTS,
    MAIN,
    REGISTERS,
    ROWS,
    SEQUENCES,
    SYMBOLS,
    Program,
    Space,
)
from seqsmith.runtime.cpu.workspace import ALL_SCORES, Workspace

_FIRST_STEPS = 32  # that a stepper makes room for


class Steps:
    """A `Stepper` over some parts of a decoder's program. `owners` are its workspace's sequences."""

    def __init__(self, workspace: Workspace, program: Program, parts: Sequence[str], owners: Indices) -> None:
        self.workspace, self._program, self._parts, self._owners = workspace, program, parts, owners
        self._cells = np.zeros((len(owners), 1), np.int64)  # [batch, beam]: the latest of each hypothesis
        self._earlier = np.zeros(0, np.int64)
        self._used = self._position = 0

    def feed(self, tokens: NDArray[np.int64]) -> None:
        """Run one step on `[batch, beam]` tokens."""
        workspace, rows = self.workspace, self._cells.size
        if tokens.shape != self._cells.shape:
            raise ValueError(f"there are {self._cells.shape} hypotheses, but {tokens.shape} tokens")
        if self._used + rows > len(self._earlier):
            self._make_room(rows)
        cells = np.arange(self._used, self._used + rows)
        self._earlier[cells] = self._cells.ravel()
        workspace.allow_length(self._position + 1)
        workspace.reserve(Space.SCORES, rows)
        workspace.describe(tokens=tokens, cells=cells, positions=np.full(rows, self._position))
        workspace.describe(owners=self._owners.repeat(tokens.shape[1]))
        workspace.run(self._program, rows, self._parts)
        self._cells, self._used = cells.reshape(tokens.shape), self._used + rows
        self._position += 1

    def _make_room(self, rows: int) -> None:
        """A recurrent decoder needs only its latest cells, so it can run on for ever in the same memory."""
        workspace, needed = self.workspace, np.arange(self._used)
        if self._used and self._program.reach <= 1:
            needed, self._cells = self._cells.ravel(), np.arange(rows).reshape(self._cells.shape)
        state = workspace.spaces[Space.STATE][needed] if self._used else None
        self._used = len(needed)
        self._earlier = np.pad(self._earlier[needed], (0, max(self._used, _FIRST_STEPS * rows)))
        workspace.point(BATCH.earlier, self._earlier)
        workspace.reserve(Space.STATE, len(self._earlier))
        if state is not None:
            workspace.spaces[Space.STATE][: self._used] = state

    def step(self, tokens: NDArray[np.int64], position: int) -> NDArray[np.float32]:
        self.feed(tokens)
        scores = self.workspace.spaces[Space.SCORES][: tokens.size, : self.workspace[SYMBOLS]]
        return scores.copy().reshape(*tokens.shape, -1)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._owners, self._cells = self._owners[sequences], self._cells[sequences[:, None], beams]


class Plan(NamedTuple):
    """All that the memory and the arguments of a search depend on."""

    code: int  # the decoder's
    scores: Scores
    has_lists: bool
    settings: SearchSettings
    nbest: int
    sequences: int
    slots: int  # the sequences that are searched at a time
    steps: int  # more than any limit
    reach: float  # the most steps that the decoder looks back

    @property
    def depth(self) -> int:
        """For how many positions a hypothesis needs its cells."""
        return int(min(self.steps, self.reach + 1))


class Search:
    """The compiled search. Setting one up takes as long as several steps, so it can be run again."""

    def __init__(self, plan: Plan) -> None:
        code, scores, has_lists, settings, nbest, sequences, slots, steps, _ = self.plan = plan
        beam, penalty, shape = settings.beam, float(settings.length_penalty), (sequences, nbest)
        if min(nbest, slots, beam) < 1:
            raise ValueError("there is nothing to search with")
        self._limits, self._waiting, rows = _integers(sequences), _integers(1), slots * beam
        rules = Rules(
            beam, nbest, penalty, settings.min_length, self._limits, steps, LISTS, has_lists, scores
        )
        free = np.full(slots, -1, np.int64)  # as they are again at the end
        running = Slots(
            slots,
            plan.depth,
            self._waiting,
            free,
            _integers(slots),
            _integers(slots),
            np.zeros(rows),
            _integers(rows * steps),
            _integers(rows * steps),
        )
        best = Candidates(np.zeros(2 * beam), _integers(2 * beam), _integers(2 * beam))
        self._found = found = Found(
            _integers(sequences),
            np.zeros(shape),
            np.zeros(shape),
            _integers(*shape),
            _integers(*shape, steps),
        )
        self._program = Program()
        self._program.call(
            "search.search",
            sequences,
            ALL_SCORES,
            BATCH,
            rules,
            running,
            best,
            found,
            code,
            REGISTERS,
            ARGUMENTS,
        )

    def serves(self, plan: Plan) -> bool:
        return self.plan == plan._replace(steps=max(plan.steps, self.plan.steps))

    def run(self, workspace: Workspace, limits: list[int]) -> list[list[Hypothesis]]:
        """What `beam_search` finds for the workspace's sequences."""
        plan, rows = self.plan, self.plan.slots * self.plan.settings.beam
        if not (
            len(limits) == workspace[SEQUENCES] == plan.sequences
            and 0 <= min(limits) <= max(limits) < plan.steps
        ):
            raise ValueError("the limits do not match the sequences")
        workspace.allow_length(plan.steps)
        for space, count in ((Space.SCRATCH, rows), (Space.SCORES, rows), (Space.STATE, rows * plan.depth)):
            workspace.reserve(space, count)
        workspace.allot(rows, BATCH.tokens, BATCH.positions, BATCH.owners, BATCH.cells)
        workspace.allot(rows * plan.depth, BATCH.earlier)
        self._limits[:], self._waiting[0] = limits, 0
        self._found.ended.fill(0)
        self._found.scores.fill(-np.inf)
        go_on = stoppable(workspace.enter)
        workspace[ROWS] = rows
        while workspace[ROWS]:
            go_on(self._program.code(MAIN))
        return _hypotheses(self._found, limits)


def _integers(*shape: int) -> NDArray[np.int64]:
    return np.zeros(shape, np.int64)


def _hypotheses(found: Found, limits: list[int]) -> list[list[Hypothesis]]:
    results = []
    columns = (part.tolist() for part in (found.scores, found.totals, found.lengths))
    for sequence, (scores, totals, lengths) in enumerate(zip(*columns, strict=True)):
        own = [
            Hypothesis(
                found.tokens[sequence, rank, :length].tolist(), total, score, length == limits[sequence]
            )
            for rank, (score, total, length) in enumerate(zip(scores, totals, lengths, strict=True))
            if score > -np.inf
        ]
        results.append(sorted(own, key=lambda one: -one.score) if len(own) > 1 else own)
    return results
