"""The exported networks that write a token at a time, as the predictors see them."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import Runner
from seqsmith.data.batching import Indices, Sequences
from seqsmith.generation.forcing import forced_log_probs
from seqsmith.generation.prompted import PromptedStepper
from seqsmith.runtime.onnx import format as files
from seqsmith.runtime.onnx.decoding import Decoding, start_decoding
from seqsmith.runtime.onnx.session import Session, padded
from seqsmith.storage.folder import ModelFolder

_SCORED_AT_ONCE = 256  # vectors


class _Stepper:
    def __init__(self, decoding: Decoding, output: Session, symbols: int) -> None:
        self._decoding, self._output = decoding, output
        self._symbols = {"symbols": np.array([symbols], np.int64)}

    def step(self, tokens: NDArray[np.int64], position: int) -> NDArray[np.float32]:
        self._decoding.feed(tokens, position)
        return self._output.run(self._decoding.arrays | self._symbols)["scores"].reshape(*tokens.shape, -1)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._decoding.select(sequences, beams)


class ExportedTranslator(Runner):
    hypotheses_at_once = 240

    def __init__(self, folder: ModelFolder, threads: int, symbols: int, has_shortlist: bool) -> None:
        super().__init__(threads)
        names = (
            files.START,
            files.STEP,
            files.OUTPUT,
            *(files.SHORTLIST, files.SHORT_OUTPUT) * has_shortlist,
        )
        self._graphs = {name: Session(folder, name) for name in names}
        self._symbols, self.has_shortlist = symbols, has_shortlist

    def _start(self, sources: Sequences, batch: Indices, *graphs: str) -> dict[str, NDArray]:
        taken = sources.take(batch)
        given = {"source": padded(taken.ids, taken.lengths), "lengths": taken.lengths}
        return {name: array for graph in graphs for name, array in self._graphs[graph].run(given).items()}

    def stepper(self, sources: Sequences, batch: Indices, symbols: int | None) -> _Stepper:
        decoding = start_decoding(
            self._graphs[files.STEP], self._start(sources, batch, files.START), len(batch)
        )
        return _Stepper(decoding, self._graphs[files.OUTPUT], symbols or self._symbols)

    def short_stepper(self, sources: Sequences, batch: Indices) -> tuple[_Stepper, NDArray[np.int64]]:
        started = self._start(sources, batch, files.START, files.SHORTLIST)
        listed = started.pop("listed")
        decoding = start_decoding(self._graphs[files.STEP], started, len(batch))
        return _Stepper(decoding, self._graphs[files.SHORT_OUTPUT], self._symbols), listed

    def target_log_probs(self, sources: Sequences, targets: Sequences, batch: Indices) -> NDArray[np.float32]:
        return forced_log_probs(self.stepper, sources.take(batch), targets.take(batch), self._symbols)


class ExportedLanguageModel(Runner):
    def __init__(self, folder: ModelFolder, threads: int, window: int, recurrent: bool) -> None:
        super().__init__(threads)
        self.window, self.recurrent = window, recurrent
        self._step, self._output = (Session(folder, name) for name in (files.STEP, files.OUTPUT))
        has_state = any(name.startswith((files.CONTEXT, files.STATE)) for name in self._step.inputs)
        self._start = Session(folder, files.START) if has_state else None

    def start(self, batch: int) -> Decoding:
        started = self._start.run({"lengths": np.ones(batch, np.int64)}) if self._start else {}
        return start_decoding(self._step, started, batch)

    def scores(self, hidden: NDArray[np.float32]) -> NDArray[np.float32]:
        """`[rows, 1, width]` to log-probabilities or, for frames, log-odds: `[rows, symbols]`."""
        return self._output.run({"hidden": hidden})["scores"][:, 0]

    def stepper(self, prompts: NDArray) -> PromptedStepper:
        return PromptedStepper(_Feeder(self), prompts, None if self.recurrent else self.window)

    def read(
        self, inputs: NDArray, targets: NDArray, lengths: Indices, state: Decoding | None
    ) -> tuple[NDArray[np.float32], Decoding]:
        decoding, starts = state or self.start(len(lengths)), np.cumsum(lengths) - lengths
        hidden = np.empty((len(inputs), 1, self._output.inputs["hidden"][2]), np.float32)
        for position in range(lengths[0]):
            rows = starts[lengths > position] + position
            decoding.select(np.arange(len(rows)), np.zeros((len(rows), 1), np.int64))
            hidden[rows] = decoding.feed(inputs[rows, None], position)
        chunks = (slice(start, start + _SCORED_AT_ONCE) for start in range(0, len(inputs), _SCORED_AT_ONCE))
        return np.concatenate([_chosen(self.scores(hidden[at]), targets[at]) for at in chunks]), decoding


def _chosen(scores: NDArray[np.float32], targets: NDArray) -> NDArray[np.float32]:
    if targets.ndim == 1:
        return scores[np.arange(len(targets)), targets]
    return -np.logaddexp(0, np.where(targets, -scores, scores)).sum(1)


class _Feeder:
    def __init__(self, network: ExportedLanguageModel) -> None:
        self._network = network

    def restart(self, batch: int, beam: int) -> None:
        self._decoding = self._network.start(batch)
        self.select(np.arange(batch), np.zeros((batch, beam), np.int64))

    def feed(self, symbols: NDArray, position: int) -> NDArray[np.float32]:
        return self._decoding.feed(symbols, position)

    def predict(self, hidden: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._network.scores(hidden).reshape(*self._decoding.beams, -1)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._decoding.select(sequences, beams)
