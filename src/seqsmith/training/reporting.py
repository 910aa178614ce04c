"""Logs the results of training steps, reports progress, and counts steps that were not finite."""

import importlib.util
import json
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqsmith.core.errors import InputError, TrainingError
from seqsmith.core.notices import logger
from seqsmith.storage.folder import LOG, TENSORBOARD, WEIGHTS, ModelFolder
from seqsmith.training.budget import Budget
from seqsmith.training.checkpoint import RunState
from seqsmith.training.objective import Objective
from seqsmith.training.progress import Meter, Progress
from seqsmith.training.settings import TrainingSettings

_FAILURES_ALLOWED = 10  # non-finite steps in a row
_REPORT_SECONDS = 1.0
_LOG_SHARE = 0.01  # of the time so far passes between log lines, so that a long run's log stays short


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise InputError("training.tensorboard needs TensorBoard: pip install 'seqsmith[tensorboard]'")


class TrainingLog:
    """The log file. Opening cuts it to `size` bytes, dropping what a stopped run logged after saving."""

    def __init__(self, folder: ModelFolder, size: int, step: int, tensorboard: bool) -> None:
        self._folder, self._path = folder, folder.locate(LOG)
        with folder.writing(LOG), self._path.open("ab") as file:
            self.size = min(size, file.tell())
            file.truncate(self.size)
        self._board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(folder.locate(TENSORBOARD)), purge_step=step + 1)

    def write(self, event: str, step: int, **values: Any) -> None:
        finite = {
            key: value if not isinstance(value, float) or math.isfinite(value) else None
            for key, value in values.items()
        }
        with self._folder.writing(LOG), self._path.open("ab") as file:
            self.size += file.write(json.dumps({"event": event, "step": step, **finite}).encode() + b"\n")
        if self._board is not None:
            for key, value in finite.items():
                if isinstance(value, float):
                    self._board.add_scalar(f"{event}/{key}", value, step)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()


class StepResult(NamedTuple):
    step: int
    loss: Tensor  # summed
    norm: Tensor
    tokens: int
    rate: float
    seconds: float


class Reporter:
    """Logs and reports steps. Outside the main process there is no `folder`, and it only counts failures."""

    def __init__(
        self,
        objective: Objective,
        settings: TrainingSettings,
        folder: ModelFolder | None,
        state: RunState,
        budget: Budget,
        epochs: Callable[[], float],
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self._objective, self._settings, self._folder, self._state = objective, settings, folder, state
        self._budget, self._epochs = budget, epochs
        self._on_progress = on_progress if folder else None
        self._log = TrainingLog(folder, state.log_size, state.step, settings.tensorboard) if folder else None
        self._shown, self._logged = Meter(), Meter()
        self._unread: list[StepResult] = []
        self.validation_guess = state.validation_seconds  # seconds, until a validation has been timed
        self.failures = 0  # in a row, among the steps that have been read

    def note(self, result: StepResult, at_once: bool, last: bool) -> None:
        """Queue a result. Reading waits for the device, so it is done once a second unless `at_once`."""
        self._unread.append(result)
        if at_once or last or sum(unread.seconds for unread in self._unread) >= _REPORT_SECONDS:
            self.catch_up(last)

    def catch_up(self, last: bool = False) -> None:
        """Read the queued results from the device, and report them."""
        results, self._unread, began = self._unread, [], time.monotonic()
        if not results:
            return
        values = torch.stack([tensor for one in results for tensor in (one.loss, one.norm)]).tolist()
        waited = (time.monotonic() - began) / len(results)
        for result, loss, norm in zip(results, values[::2], values[1::2], strict=True):
            if not math.isfinite(loss + norm):
                self._note_failure(result.step)
                continue
            self.failures = 0
            for meter in (self._shown, self._logged):
                meter.add(loss, result.tokens, result.seconds + waited)
        if not self.failures:
            self._report(results[-1].rate, values[-1], last)

    def write(self, event: str, step: int | None = None, **values: object) -> None:
        if self._log is not None:
            place = {"epoch": self._epochs(), "seconds": self._budget.elapsed()}
            self._log.write(event, step or self._state.step, **place, **values)
            self._state.log_size = self._log.size

    def close(self) -> None:
        if self._log is not None:
            self._log.close()

    def error(self, cause: str, remedy: str = "Try a lower training.learning_rate.") -> TrainingError:
        folder = self._folder
        kept = f"The last good model is in {folder.path}. " if folder and folder.has(WEIGHTS) else ""
        return TrainingError(f"training stopped at step {self._state.step}: {cause}. {kept}{remedy}")

    def _note_failure(self, step: int) -> None:
        self.failures += 1
        self.write("skipped", step)
        if self.failures == 1:
            logger.warning("Step %d was skipped: its loss or gradient is not finite.", step)
        if self.failures == _FAILURES_ALLOWED:
            raise self.error(f"the loss was not finite for {_FAILURES_ALLOWED} steps in a row")

    def _report(self, rate: float, norm: float, last: bool) -> None:
        state, seconds = self._state, self._budget.elapsed()
        if last or self._logged.seconds >= max(_REPORT_SECONDS, _LOG_SHARE * seconds):
            loss, speed = self._logged.take()
            measured = {"loss": loss, "tokens": state.tokens, "tokens_per_second": speed}
            self.write("train", None, **measured, learning_rate=rate, gradient_norm=norm)
        if last or self._shown.seconds >= _REPORT_SECONDS:
            loss, speed = self._shown.take()
            if state.step > 1:
                self.validation_guess = self._objective.validation_cost / speed
            if self._on_progress is not None:
                fraction = state.progress if self._settings.has_budget else None
                self._on_progress(
                    Progress(state.step, self._epochs(), seconds, fraction, loss, speed, self._objective.unit)
                )
