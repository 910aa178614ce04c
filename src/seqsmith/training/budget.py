"""How much of a budget of time, epochs or steps is used."""

import time

from seqsmith.training.settings import TrainingSettings


class Budget:
    """`started` is when the command began on the monotonic clock; earlier commands `spent` seconds, and
    got as far as `resumed_at`.
    """

    def __init__(self, settings: TrainingSettings, started: float, spent: float, resumed_at: float) -> None:
        self._settings, self._origin, self._resumed_at = settings, started - spent, resumed_at
        self._first_step = self.elapsed()
        self.reserve = 0.0  # seconds kept for the last validation, saving and leaving

    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def progress(self, steps: float, epochs: float) -> float | None:
        """The largest used share of any budget, or None if there is none."""
        settings, shares = self._settings, []
        if settings.steps:
            shares.append(steps / settings.steps)
        if settings.epochs:
            shares.append(epochs / settings.epochs)
        if settings.time:
            available = max(1e-9, settings.time - self.reserve - self._first_step)
            used = (self.elapsed() - self._first_step) / available
            shares.append(self._resumed_at + (1 - self._resumed_at) * used)
        return min(1.0, max(shares)) if shares else None
