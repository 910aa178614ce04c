"""The learning rate as a function of how much of the budget is used."""

import math

from seqsmith.training.settings import TrainingSettings

OPEN_ENDED_WARMUP_STEPS = 100


def rate_factor(settings: TrainingSettings, step: int, progress: float | None) -> float:
    """The share of the peak rate for update number `step` (from 1). With no budget, `progress` is None."""
    if progress is None:
        warmed = step / OPEN_ENDED_WARMUP_STEPS if settings.warmup else math.inf
    else:
        warmed = progress / settings.warmup if settings.warmup else math.inf
    if warmed < 1:
        return warmed
    if settings.schedule == "inverse-sqrt":
        return (warmed if settings.warmup else step) ** -0.5
    if settings.schedule == "constant" or progress is None:
        return 1.0
    left = min(1.0, max(0.0, 1 - progress) / settings.decay)
    return left if settings.schedule == "linear" else (1 - math.cos(math.pi * left)) / 2
