"""How much of a budget of time, epochs or steps is used."""

import math
import time

import torch

from seqsmith.training.launch import process_count, processes_on_machine
from seqsmith.training.settings import TrainingSettings

_LEAVING_SECONDS = 1.5  # for what the command does after its last validation
_FIRST_STEP_SHARE = 0.001  # of the time; nothing is known of a step's length before one is taken
_FLOPS_OF_A_THREAD = 40e9
_ACCELERATOR_FLOPS = {"cuda": 8e12, "mps": 0.5e12}


def nominal_flops(device: torch.device) -> float:
    """What a second is taken to buy. It is not measured, so that one command always builds the same model."""
    of_one = _ACCELERATOR_FLOPS.get(device.type, _FLOPS_OF_A_THREAD * torch.get_num_threads() ** 0.85)
    return of_one * process_count()


def cores_on_machine() -> int:
    """The threads of all this training's processes here, for work that one of them does for all."""
    return torch.get_num_threads() * processes_on_machine()


class Budget:
    """`started` is when the command began, on the monotonic clock.

    Earlier attempts `spent` some seconds, and got as far as `resumed_at`.
    """

    def __init__(self, settings: TrainingSettings, started: float, spent: float, resumed_at: float) -> None:
        self._settings, self._origin, self._resumed_at = settings, started - spent, resumed_at
        self._schedule_start: float | None = None
        self.reading = (
            spent  # of the leader's `elapsed`, once a step: every process decides by the same clock
        )

    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def note_step(self) -> None:
        """The schedule spans the time left after the first step, which may have compiled kernels."""
        if self._schedule_start is None:
            self._schedule_start = self.reading

    def out_of_time(self) -> bool:
        return self._settings.time is not None and self.elapsed() >= self._settings.time

    def counted(self, steps: float, epochs: float) -> float:
        """The used share of a budget of steps or epochs; 0 if there is none."""
        return max(steps / (self._settings.steps or math.inf), epochs / (self._settings.epochs or math.inf))

    def progress(self, steps: float, epochs: float, validation_seconds: float) -> float | None:
        """The largest used share of any budget, or None. Time is kept back for a last validation."""
        if not self._settings.has_budget:
            return None
        share = self.counted(steps, epochs)
        if self._settings.time:
            used = _FIRST_STEP_SHARE
            if self._schedule_start is not None:
                left = self._settings.time - self._schedule_start
                available = left - min(left / 4, _LEAVING_SECONDS + 1.5 * validation_seconds)
                used = (self.reading - self._schedule_start) / available if available > 0 else 1.0
            share = max(share, self._resumed_at + (1 - self._resumed_at) * used)
        return min(1.0, share)
