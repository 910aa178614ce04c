"""How much of the budget is used, when to validate, and when to stop."""

import math
import time

import torch

from seqsmith.training.checkpoint import RunState
from seqsmith.training.launch import process_count, processes_on_machine
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings

_SHUTDOWN_SECONDS = 1.5  # for what the command does after its last validation
_FIRST_STEP_SHARE = 0.001  # of the time; nothing is known of a step's length before one is taken
_FLOPS_OF_A_THREAD = 50e9
_ACCELERATOR_FLOPS = {"cuda": 8e12, "mps": 0.5e12}

_VALIDATIONS = 10  # in a run with a budget
_VALIDATION_SHARE = 0.02  # of a time budget, at most
_FEWEST_STEPS_BETWEEN, _MOST_STEPS_BETWEEN = 50, 2000  # with no budget; within these, once an epoch
_MEANINGFUL_FALL = 0.995  # of the lowest validation loss
_COOLDOWN_SHARE = 0.25  # of the steps taken when validation stopped improving


def nominal_flops(device: torch.device) -> float:
    """Return the assumed operations a second. It is not measured, so a command always builds one model."""
    of_one = _ACCELERATOR_FLOPS.get(device.type, _FLOPS_OF_A_THREAD * torch.get_num_threads() ** 0.85)
    return of_one * process_count()


def cores_on_machine() -> int:
    """Return the threads of all this run's processes on this machine, for work that one does for all."""
    return torch.get_num_threads() * processes_on_machine()


class Budget:
    """Tracks the used share of a budget of time, steps or epochs.

    `started` is when the command began, on the monotonic clock. Earlier attempts `spent` some seconds, and
    got as far as the share `resumed_at`.
    """

    def __init__(self, settings: TrainingSettings, started: float, spent: float, resumed_at: float) -> None:
        self._settings, self._origin, self._resumed_at = settings, started - spent, resumed_at
        self._schedule_start: float | None = None
        # The main process's `elapsed`, shared once a step, so that every process decides by the same clock.
        self.shared_elapsed = spent

    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def note_step(self) -> None:
        """Start the schedule's clock after the first step, which may have compiled kernels."""
        if self._schedule_start is None:
            self._schedule_start = self.shared_elapsed

    def out_of_time(self) -> bool:
        return self._settings.time is not None and self.elapsed() >= self._settings.time

    def counted(self, steps: float, epochs: float) -> float:
        """Return the used share of a budget of steps or epochs, or 0 if there is none."""
        return max(steps / (self._settings.steps or math.inf), epochs / (self._settings.epochs or math.inf))

    def progress(self, steps: float, epochs: float, validation_seconds: float) -> float | None:
        """Return the largest used share of any budget, or None. Time is kept back for a last validation."""
        if not self._settings.has_budget:
            return None
        share = self.counted(steps, epochs)
        if self._settings.time:
            used = _FIRST_STEP_SHARE
            if self._schedule_start is not None:
                left = self._settings.time - self._schedule_start
                available = left - min(left / 4, _SHUTDOWN_SECONDS + 1.5 * validation_seconds)
                used = (self.shared_elapsed - self._schedule_start) / available if available > 0 else 1.0
            share = max(share, self._resumed_at + (1 - self._resumed_at) * used)
        return min(1.0, share)


def validation_due(state: RunState, settings: TrainingSettings, steps_per_epoch: float) -> bool:
    """Return whether to validate now. Only a time budget uses the clock, so others resume exactly."""
    step, progress = state.validated_at
    if settings.validate_every:
        return state.step - step >= settings.validate_every
    if not settings.has_budget:
        return state.step - step >= min(max(steps_per_epoch, _FEWEST_STEPS_BETWEEN), _MOST_STEPS_BETWEEN)
    cost = state.validation_seconds / (_VALIDATION_SHARE * settings.time) if settings.time else 0.0
    interval = max(1 / _VALIDATIONS, cost)
    return state.progress - progress >= interval - 1e-9 and state.progress + interval / 2 < 1


def record_validation(state: RunState, validation: Validation) -> bool:
    """Note a result in the state; return whether it is the best so far."""
    rank = (validation.quality, -validation.loss)
    best = math.isfinite(validation.loss) and rank > state.best_rank
    improved = (
        validation.quality > state.best_rank[0] or validation.loss < _MEANINGFUL_FALL * state.lowest_loss
    )
    state.stale_validations = 0 if improved else state.stale_validations + 1
    state.lowest_loss = min(state.lowest_loss, validation.loss)
    state.validated_at = (state.step, state.progress)
    if best:
        state.best_rank, state.best_scores, state.best_step = rank, validation.scores, state.step
    return best


def cooldown_if_stalled(state: RunState, settings: TrainingSettings) -> tuple[int, int] | None:
    """Return the first and last step of a cooldown if patience has run out, or else None.

    The learning rate falls to zero over those steps, which gains more than stopping at once.
    """
    if not settings.patience or state.stale_validations < settings.patience:
        return None
    return state.step, state.step + math.ceil(_COOLDOWN_SHARE * state.step)
