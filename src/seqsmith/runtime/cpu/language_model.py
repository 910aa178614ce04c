"""The engine's language model of tokens, which restates `networks/language_model.py` and its softmax."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import is_worker
from seqsmith.data.batching import Indices
from seqsmith.generation.prompted import PromptedStepper
from seqsmith.runtime.cpu.decoding import Steps
from seqsmith.runtime.cpu.operations import embed, log_softmax, logits
from seqsmith.runtime.cpu.program import MAIN, SYMBOLS, Program, Space, outlast
from seqsmith.runtime.cpu.stacks import decode, recurrent
from seqsmith.runtime.cpu.stored import Dense, Options, Unsupported, Weights, holds_int8
from seqsmith.runtime.cpu.workspace import TOKENS_AT_ONCE, CompiledNetwork, Layout, Workspace
from seqsmith.storage.folder import Arrays

_SCORED_AT_ONCE, _SCORED_BY_A_THREAD = 48, 480  # vectors


@dataclass(frozen=True)
class LanguageShape:
    """The arguments of `LanguageModel` and its `AdaptiveSoftmax`, with settings for the decoder."""

    decoder: Mapping[str, Any]
    window: int
    symbols: int
    cutoffs: Sequence[int] = ()
    tie_output: bool = True


class _Softmax:
    def __init__(self, dense: Dense, integers: bool) -> None:
        self._program = Program(integers=integers)
        self._hidden = outlast(self._program.new(dense.weight.shape[1]))
        self._scores = log_softmax(logits(self._hidden, dense))
        self._layout = Layout(self._program)

    def workspace(self) -> Workspace:
        workspace = Workspace(self._layout)
        workspace[SYMBOLS] = self._scores.width
        return workspace

    def log_probs(self, workspace: Workspace, hidden: NDArray[np.float32]) -> NDArray[np.float32]:
        """`[rows, classes]`, until the workspace is used again."""
        workspace.reserve(Space.SOURCE, len(hidden))
        workspace.reserve(Space.SCORES, len(hidden))
        workspace.view(self._hidden, len(hidden))[:] = hidden
        workspace.run(self._program, len(hidden))
        return workspace.view(self._scores, len(hidden))

    def chosen(self, hidden: NDArray[np.float32], classes: Indices) -> NDArray[np.float32]:
        workspace, found = self.workspace(), np.empty(len(hidden), np.float32)
        for start in range(0, len(hidden), _SCORED_AT_ONCE):
            rows = slice(start, start + _SCORED_AT_ONCE)
            log_probs = self.log_probs(workspace, hidden[rows])
            found[rows] = log_probs[np.arange(len(log_probs)), classes[rows]]
        return found


class _AdaptiveSoftmax:
    """The head ends in a class for each later cluster of symbols."""

    def __init__(
        self, table: NDArray[np.float32], weights: Weights, cutoffs: Sequence[int], integers: bool
    ) -> None:
        symbols, width = table.shape
        output = Dense(table, weights.tensor("prior", symbols))
        order = weights.stored("order", np.int64, symbols)
        self._bounds = bounds = [0, *cutoffs, symbols]
        if not np.array_equal(np.sort(order), np.arange(symbols)) or min(np.diff(bounds)) < 1:
            raise Unsupported("its symbols are not divided into tiers")
        self._ranks, tiers = np.arange(symbols), [output]
        if cutoffs:
            self._ranks, tiers = np.argsort(order), [output.rows(order[a:b]) for a, b in pairwise(bounds)]
            with np.errstate(all="ignore"):
                shares = [np.logaddexp.reduce(tier.bias, dtype=np.float64) for tier in tiers[1:]]
            clusters = weights["tier_embedding"].tensor("weight", len(cutoffs), width)
            tiers[0] = Dense.stack(tiers[0], Dense(clusters, np.array(shares, np.float32)))
        self.softmaxes = [_Softmax(tier, integers) for tier in tiers]

    def log_probs(self, workspaces: Sequence[Workspace], hidden: NDArray[np.float32]) -> NDArray[np.float32]:
        head, *later = (
            one.log_probs(own, hidden) for one, own in zip(self.softmaxes, workspaces, strict=True)
        )
        if not later:
            return head.copy()
        common = self._bounds[1]
        parts = [part + head[:, common + index, None] for index, part in enumerate(later)]
        return np.concatenate([head[:, :common], *parts], 1).take(self._ranks, 1)

    def chosen(self, hidden: NDArray[np.float32], ids: NDArray[np.integer]) -> NDArray[np.float32]:
        """The log-probability of each id. A cluster is scored only for the ids in it."""
        ranks, bounds = self._ranks[ids], self._bounds
        tiers = np.searchsorted(bounds, ranks, "right") - 1
        found = self.softmaxes[0].chosen(hidden, np.where(tiers, bounds[1] + tiers - 1, ranks))
        for tier, softmax in enumerate(self.softmaxes[1:], 1):
            rows = np.flatnonzero(tiers == tier)
            found[rows] += softmax.chosen(hidden[rows], ranks[rows] - bounds[tier])
        return found


class CompiledLanguageModel(CompiledNetwork):
    def __init__(self, shape: LanguageShape, arrays: Arrays, threads: int | None = None) -> None:
        super().__init__(threads, shape, arrays)
        weights, integers, width = Weights(arrays), holds_int8(arrays), Options(shape.decoder).count("width")
        table = output = weights["symbols", "embedding"].tensor("weight", shape.symbols, width)
        if not shape.tie_output:
            output = weights["symbols", "output_embedding"].tensor("weight", shape.symbols, width)
        self.output = _AdaptiveSoftmax(output, weights["symbols"], shape.cutoffs, integers)
        self.program = Program(stepwise=True, integers=integers)
        self.hidden = decode(embed(self.program, table), None, shape.decoder, weights["decoder"])
        weights.check_all_used()
        self.layout, self.window = Layout(self.program), shape.window
        self.recurrent = shape.decoder["name"] == "recurrent"
        if self.recurrent:  # whole sequences go layer by layer, which makes most products large
            self._pass = Program(integers=integers)
            hidden, state = recurrent.resume(
                embed(self._pass, table), Options(shape.decoder), weights["decoder"]
            )
            self._pass_outputs, self._state = outlast(hidden), [outlast(part) for part in state]
            self._pass_layout = Layout(self._pass)

    def stepper(self, prompts: NDArray) -> PromptedStepper:
        return PromptedStepper(_Feeder(self), prompts, None if self.recurrent else self.window)

    def read(
        self, inputs: NDArray, targets: NDArray, lengths: Indices, state: Any
    ) -> tuple[NDArray[np.float32], Any]:
        hidden, state = (
            self._resume(inputs, lengths, state) if self.recurrent else (self._read(inputs, lengths), None)
        )

        def score(start: int) -> NDArray[np.float32]:
            rows = slice(start, start + _SCORED_BY_A_THREAD)
            return self.output.chosen(hidden[rows], targets[rows])

        starts = range(0, len(hidden), _SCORED_BY_A_THREAD)
        return np.concatenate(
            [*map(score, starts)] if is_worker() else self.map_over_cores(score, starts)
        ), state

    def _resume(self, inputs: NDArray, lengths: Indices, state: Any) -> tuple[NDArray[np.float32], Any]:
        workspace, count = Workspace(self._pass_layout), len(lengths)
        given = {
            part: state[index][:count] if state else np.zeros(1) for index, part in enumerate(self._state)
        }
        workspace.read_sequences(self._pass, inputs, lengths, given)
        return workspace.view(self._pass_outputs, len(inputs)), [
            workspace.view(part, count) for part in given
        ]

    def _read(self, inputs: NDArray, lengths: Indices) -> NDArray[np.float32]:
        """Without recurrence, one step can take many tokens: each layer keeps before it looks back."""
        workspace, hidden = Workspace(self.layout), np.empty((len(inputs), self.hidden.width), np.float32)
        positions = np.arange(len(inputs)) - (lengths.cumsum() - lengths).repeat(lengths)
        ring = int(lengths.max()) + TOKENS_AT_ONCE  # cells, which are used in turn
        workspace.allow_length(ring)
        workspace.reserve(Space.STATE, ring)
        workspace.describe(earlier=np.roll(np.arange(ring), 1), owners=np.zeros(TOKENS_AT_ONCE, np.int64))
        for start in range(0, len(inputs), TOKENS_AT_ONCE):
            rows = np.arange(start, min(start + TOKENS_AT_ONCE, len(inputs)))
            workspace.describe(tokens=inputs[rows], positions=positions[rows], cells=rows % ring)
            workspace.run(self.program, len(rows))
            hidden[rows] = workspace.view(self.hidden, len(rows))
        return hidden


class _Feeder:
    def __init__(self, network: CompiledLanguageModel) -> None:
        self._network, self._outputs = network, [softmax.workspace() for softmax in network.output.softmaxes]

    def restart(self, batch: int, beam: int) -> None:
        network = self._network
        self._steps = Steps(Workspace(network.layout), network.program, (MAIN,), np.zeros(batch, np.int64))
        self.select(np.arange(batch), np.zeros((batch, beam), np.int64))

    def feed(self, symbols: NDArray, position: int) -> NDArray[np.float32]:
        self._steps.feed(symbols)
        return self._steps.workspace.view(self._network.hidden, symbols.size).reshape(*symbols.shape, -1)

    def predict(self, hidden: NDArray[np.float32]) -> NDArray[np.float32]:
        log_probs = self._network.output.log_probs(self._outputs, hidden.reshape(-1, hidden.shape[2]))
        return log_probs.reshape(*hidden.shape[:2], -1)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._steps.select(sequences, beams)
