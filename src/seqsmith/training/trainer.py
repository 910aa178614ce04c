"""The training loop."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.device import mixed_precision
from seqsmith.core.errors import TrainingError
from seqsmith.core.notices import logger
from seqsmith.storage.folder import RESUME, WEIGHTS, ModelFolder
from seqsmith.training.averaging import WeightAverage
from seqsmith.training.budget import Budget
from seqsmith.training.checkpoint import (
    RunState,
    load_resume_state,
    load_weights,
    save_resume_state,
    save_weights,
)
from seqsmith.training.interrupts import Interrupted, deferred_interrupts
from seqsmith.training.log import TrainingLog
from seqsmith.training.objective import Objective
from seqsmith.training.optimizer import Optimizer
from seqsmith.training.schedule import rate_factor
from seqsmith.training.settings import TrainingSettings

_VALIDATIONS = 10  # in a run with a budget
_VALIDATION_SHARE = 0.03  # of a time budget, at most
_OPEN_ENDED_INTERVAL = (50, 2000)  # steps between validations: an epoch, within these bounds
_COOLDOWN_SHARE = 0.25  # of the steps taken when validation stopped improving
_MEANINGFUL_FALL = 0.995  # of the lowest validation loss
_FAILURES_ALLOWED = 10  # non-finite steps in a row
_REPORT_SECONDS = 1.0
_LEAVING_SECONDS = 1.0  # for what the command does after the last save


@dataclass(frozen=True)
class Progress:
    """Where training stands, reported about once a second."""

    step: int
    epoch: float
    seconds: float  # since the command began, earlier attempts included
    fraction: float | None  # of the budget; None without one
    loss: float  # per token since the last report, with label smoothing
    tokens_per_second: float


class Trainer:
    """Trains an objective's network, keeping the best weights and a resume state in `folder`.

    `started` is when the command began, on the monotonic clock.
    """

    def __init__(
        self,
        objective: Objective,
        settings: TrainingSettings,
        folder: ModelFolder,
        seed: int,
        started: float,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> None:
        self._objective, self._settings, self._folder = objective, settings, folder
        self._seed, self._on_progress = seed, on_progress
        self._network = objective.network
        self._device = next(self._network.parameters()).device
        self._optimizer = Optimizer(self._network, settings)
        self._average = WeightAverage(self._network, settings.average)
        self._state = load_resume_state(folder, self._tensors()) if folder.has(RESUME) else RunState()
        self._log = TrainingLog(folder, self._state.log_size, self._state.step, settings.tensorboard)
        self._plan_epoch()
        self._budget = Budget(settings, started, self._state.seconds, self._state.progress)
        self._reserve_time()
        self._failures = 0
        self._saved_at = self._reported_at = time.monotonic()
        self._loss_since_report, self._tokens_since_report = 0.0, 0

    def run(self) -> RunState:
        """Train to the end, and leave the best weights in the network."""
        state = self._state
        if state.step:
            logger.info("Resuming at step %d.", state.step)
        self._network.train()
        with closing(self._log), deferred_interrupts() as signals:
            while not self._finished():
                self._step()
                if self._finished() or self._validation_due():
                    self._validate()
                elif signals or time.monotonic() - self._saved_at > self._settings.checkpoint_every:
                    self._save()
                if signals:
                    raise Interrupted(signals[0])
            if not state.best_step:
                raise self._divergence("validation never gave a finite loss")
            self._log.write("end", state.step, seconds=self._budget.elapsed(), best_step=state.best_step)
        load_weights(self._folder, self._network)
        return state

    def _tensors(self) -> dict[str, Mapping[str, Tensor]]:
        return {
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state,
            "average": self._average.state,
        }

    def _plan_epoch(self) -> None:
        self._batches = self._objective.batches(np.random.default_rng([self._seed, self._state.epoch]))

    def _epochs(self, batches_ahead: float = 0) -> float:
        return self._state.epoch + (self._state.batch + batches_ahead) / len(self._batches)

    def _finished(self) -> bool:
        state = self._state
        return state.progress >= 1 or (state.cooldown is not None and state.step >= state.cooldown[1])

    def _learning_rate(self, batches: int) -> float:
        """The rate halfway through the coming step, so that neither the first nor the last is zero."""
        state = self._state
        progress = self._budget.progress(state.step + 0.5, self._epochs(batches / 2))
        rate = self._settings.learning_rate * rate_factor(self._settings, state.step + 1, progress)
        if state.cooldown is not None:
            first, last = state.cooldown
            rate *= (last - state.step - 0.5) / (last - first)
        return rate

    def _step(self) -> None:
        state = self._state
        batches = self._batches[state.batch : state.batch + self._settings.accumulate]
        torch.manual_seed(int(np.random.SeedSequence([self._seed, state.step]).generate_state(1)[0]))
        losses, tokens = [], 0
        for batch in batches:
            with mixed_precision(self._device, self._settings.precision):
                loss, count = self._objective.loss(batch)
            loss.backward()
            losses.append(loss.detach())
            tokens += count
        rate = self._learning_rate(len(batches))
        total = float(sum(losses))
        norm = self._optimizer.step(rate, tokens, skip=not math.isfinite(total))
        state.step += 1
        state.batch += len(batches)
        if state.batch == len(self._batches):
            state.epoch, state.batch = state.epoch + 1, 0
            self._plan_epoch()
        state.progress = max(state.progress, self._budget.progress(state.step, self._epochs()) or 0.0)
        if not math.isfinite(total + norm):
            self._note_failure()
            return
        self._failures = 0
        self._average.update(state.step)
        self._loss_since_report += total
        self._tokens_since_report += tokens
        if self._finished() or time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            self._report(rate, norm)

    def _note_failure(self) -> None:
        self._failures += 1
        self._log.write("skipped", self._state.step)
        if self._failures == 1:
            logger.warning("Step %d was skipped: its loss or gradient is not finite.", self._state.step)
        if self._failures == _FAILURES_ALLOWED:
            raise self._divergence(f"the loss was not finite for {_FAILURES_ALLOWED} steps in a row")

    def _divergence(self, cause: str) -> TrainingError:
        kept = f"The last good model is in {self._folder.path}. " if self._folder.has(WEIGHTS) else ""
        return TrainingError(
            f"training stopped at step {self._state.step}: {cause}. {kept}Try a lower training.learning_rate."
        )

    def _report(self, rate: float, norm: float) -> None:
        state, now = self._state, time.monotonic()
        progress = Progress(
            state.step,
            self._epochs(),
            self._budget.elapsed(),
            state.progress if self._settings.has_budget else None,
            self._loss_since_report / self._tokens_since_report,
            self._tokens_since_report / max(1e-9, now - self._reported_at),
        )
        logged = {key: value for key, value in vars(progress).items() if key != "fraction"}
        self._log.write("train", **logged, learning_rate=rate, gradient_norm=norm)
        self._reported_at, self._loss_since_report, self._tokens_since_report = now, 0.0, 0
        if self._on_progress is not None:
            self._on_progress(progress)

    def _validation_due(self) -> bool:
        """With a budget of steps or epochs, the clock plays no part, so a resumed run decides the same."""
        state, settings = self._state, self._settings
        step, progress = state.validated_at
        if settings.validate_every:
            return state.step - step >= settings.validate_every
        if not settings.has_budget:
            per_epoch = len(self._batches) / settings.accumulate
            return state.step - step >= np.clip(per_epoch, *_OPEN_ENDED_INTERVAL)
        cost = state.validation_seconds / (_VALIDATION_SHARE * settings.time) if settings.time else 0.0
        interval = max(1 / _VALIDATIONS, cost)
        far_from_end = not step or state.progress + interval / 2 < 1
        return state.progress - progress >= interval - 1e-9 and far_from_end

    def _validate(self) -> None:
        state, began = self._state, time.monotonic()
        self._network.eval()
        with self._average.applied():
            validation = self._objective.validate()
            rank = (validation.quality, -validation.loss)
            best = math.isfinite(validation.loss) and rank > state.best_rank
            if best:
                save_weights(self._folder, self._network)
        self._network.train()

        improved = (
            validation.quality > state.best_rank[0] or validation.loss < _MEANINGFUL_FALL * state.lowest_loss
        )
        state.stale_validations = 0 if improved else state.stale_validations + 1
        state.lowest_loss = min(state.lowest_loss, validation.loss)
        state.validated_at = (state.step, state.progress)
        if best:
            state.best_rank, state.best_scores, state.best_step = rank, validation.scores, state.step
        seconds = self._budget.elapsed()
        self._log.write(
            "valid", state.step, epoch=self._epochs(), seconds=seconds, best=best, **validation.scores
        )
        scores = "  ".join(
            f"{name} {value:.{3 if name == 'loss' else 2}f}" for name, value in validation.scores.items()
        )
        clock = f"{int(seconds // 60)}:{int(seconds % 60):02d}"
        logger.info(
            "%6s  step %d  epoch %.1f  valid %s%s", clock, state.step, self._epochs(), scores, " *" * best
        )

        patience = self._settings.patience
        if (
            patience
            and state.stale_validations >= patience
            and state.cooldown is None
            and not self._finished()
        ):
            state.cooldown = (state.step, state.step + math.ceil(_COOLDOWN_SHARE * state.step))
            logger.info("Validation has stopped improving: cooling down until step %d.", state.cooldown[1])
        self._save()
        state.validation_seconds = time.monotonic() - began
        self._reported_at += state.validation_seconds
        self._reserve_time()

    def _reserve_time(self) -> None:
        self._budget.reserve = _LEAVING_SECONDS + 1.5 * self._state.validation_seconds

    def _save(self) -> None:
        """Save the resume state; and the weights as they are, until a validation has chosen some."""
        if not self._state.best_step and not self._failures:
            with self._average.applied():
                save_weights(self._folder, self._network)
        self._state.seconds, self._state.log_size = self._budget.elapsed(), self._log.size
        save_resume_state(self._folder, self._tensors(), self._state)
        self._saved_at = time.monotonic()
