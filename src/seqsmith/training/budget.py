"""How much of a budget of time, epochs or steps is used."""

import time

from seqsmith.training.settings import TrainingSettings

_LEAVING_SECONDS = 0.8  # for what the command does after its last validation


class Budget:
    """`started` is when the command began, on the monotonic clock.

    Earlier attempts `spent` some seconds, and got as far as `resumed_at`.
    """

    def __init__(self, settings: TrainingSettings, started: float, spent: float, resumed_at: float) -> None:
        self._settings, self._origin, self._resumed_at = settings, started - spent, resumed_at
        self._schedule_start: float | None = None

    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def note_step(self) -> None:
        """The schedule spans the time left after the first step, which may have compiled kernels."""
        if self._schedule_start is None:
            self._schedule_start = self.elapsed()

    def progress(self, steps: float, epochs: float, validation_seconds: float) -> float | None:
        """The largest used share of any budget, or None. Time is kept back for a last validation."""
        settings, shares = self._settings, []
        if settings.steps:
            shares.append(steps / settings.steps)
        if settings.epochs:
            shares.append(epochs / settings.epochs)
        if settings.time:
            used = 0.0
            if self._schedule_start is not None:
                available = (
                    settings.time - self._schedule_start - _LEAVING_SECONDS - 1.25 * validation_seconds
                )
                used = (self.elapsed() - self._schedule_start) / available if available > 0 else 1.0
            shares.append(self._resumed_at + (1 - self._resumed_at) * used)
        return min(1.0, max(shares)) if shares else None
