"""When to validate, which weights are the best, and when to stop early."""

import math

from seqsmith.training.checkpoint import RunState
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings

_VALIDATIONS = 10  # in a run with a budget
_VALIDATION_SHARE = 0.02  # of a time budget, at most
_FEWEST_STEPS_BETWEEN, _MOST_STEPS_BETWEEN = 50, 2000  # with no budget; within these, once an epoch
_MEANINGFUL_FALL = 0.995  # of the lowest validation loss
_COOLDOWN_SHARE = 0.25  # of the steps taken when validation stopped improving


def validation_due(state: RunState, settings: TrainingSettings, steps_per_epoch: float) -> bool:
    """Without a time budget the clock plays no part, so a resumed run decides as an unbroken one does."""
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
    """The first and last step of a fall of the rate to zero, which gains more than stopping at once."""
    if not settings.patience or state.stale_validations < settings.patience:
        return None
    return state.step, state.step + math.ceil(_COOLDOWN_SHARE * state.step)
