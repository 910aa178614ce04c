"""The training loop."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.device import mixed_precision
from seqsmith.core.errors import InputError, TrainingError
from seqsmith.core.notices import clock, logger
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
from seqsmith.training.meter import Meter, Progress
from seqsmith.training.objective import Objective
from seqsmith.training.optimizer import Optimizer
from seqsmith.training.schedule import rate_factor
from seqsmith.training.selection import cooldown_if_stalled, record_validation, validation_due
from seqsmith.training.settings import TrainingSettings

_FAILURES_ALLOWED = 10  # non-finite steps in a row
_TOO_FEW_STEPS = 50
_REPORT_SECONDS = 1.0
_LOG_SHARE = 0.01  # of the time so far passes between log lines, so that a long run's log stays short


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
        self._budget = Budget(settings, started, self._state.seconds, self._state.progress)
        self._shown, self._logged = Meter(), Meter()
        self._failures, self._saved_at = 0, time.monotonic()
        self._plan_epoch()

    def run(self) -> RunState:
        """Train to the end, and leave the best weights in the network."""
        state = self._state
        if state.step:
            logger.info("Resuming at step %d.", state.step)
        elif self._budget.out_of_time():
            raise InputError(
                f"preparing took {self._budget.elapsed():.0f} s, which was all the --time. Give more."
            )
        parameters = sum(weight.numel() for weight in self._network.parameters())
        self._network.train()
        with closing(self._log), deferred_interrupts() as signals:
            self._write_log("start", device=str(self._device), parameters=parameters)
            while not self._finished():
                try:
                    self._step()
                except torch.OutOfMemoryError:
                    remedy = "Lower training.batch_tokens and raise training.accumulate."
                    raise self._stop("the device ran out of memory", remedy) from None
                steps_per_epoch = len(self._batches) / self._settings.accumulate
                if self._finished() or validation_due(state, self._settings, steps_per_epoch):
                    self._validate()
                elif signals or time.monotonic() - self._saved_at > self._settings.checkpoint_every:
                    self._save()
                if signals:
                    raise Interrupted(signals[0])
            if not state.best_step:
                raise self._stop("validation never gave a finite loss")
            self._write_log("end", best_step=state.best_step)
        if (
            state.step < _TOO_FEW_STEPS
            and self._budget.counted(state.step, self._epochs()) < 1 <= state.progress
        ):
            logger.warning("Training took only %d steps. Give it more --time.", state.step)
        load_weights(self._folder, self._network)
        return state

    def _tensors(self) -> dict[str, Mapping[str, Tensor]]:
        return {
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state,
            "average": self._average.state,
            "carried": getattr(self._objective, "carried", {}),
        }

    def _plan_epoch(self) -> None:
        self._batches = self._objective.batches(np.random.default_rng([self._seed, self._state.epoch]))

    def _epochs(self, batches_ahead: float = 0) -> float:
        return self._state.epoch + (self._state.batch + batches_ahead) / len(self._batches)

    def _finished(self) -> bool:
        state = self._state
        return state.progress >= 1 or (state.cooldown is not None and state.step >= state.cooldown[1])

    def _learning_rate(self, batches: int) -> float:
        """The rate halfway through the coming step, so that the last one still learns."""
        state = self._state
        progress = self._budget.progress(
            state.step + 0.5, self._epochs(batches / 2), state.validation_seconds
        )
        rate = self._settings.learning_rate * rate_factor(self._settings, state.step + 1, progress)
        if state.cooldown is not None:
            first, last = state.cooldown
            rate *= (last - state.step - 0.5) / (last - first)
        return rate

    def _step(self) -> None:
        state, began = self._state, time.monotonic()
        batches = self._batches[state.batch : state.batch + self._settings.accumulate]
        torch.manual_seed(int(np.random.SeedSequence([self._seed, state.step]).generate_state(1)[0]))
        losses, tokens = [], 0
        for batch in batches:
            with mixed_precision(self._device, self._settings.precision):
                loss, count = self._objective.loss(batch)
            loss.backward()
            losses.append(loss.detach())
            tokens += count
        rate, total = self._learning_rate(len(batches)), float(sum(losses))
        norm = self._optimizer.step(rate, tokens, skip=not math.isfinite(total))
        self._advance(len(batches), tokens)
        if not math.isfinite(total + norm):
            self._note_failure()
            return
        self._failures = 0
        self._average.update(state.step)
        for meter in (self._shown, self._logged):
            meter.add(total, tokens, time.monotonic() - began)
        self._report(rate, norm)

    def _advance(self, batches: int, tokens: int) -> None:
        state = self._state
        state.step, state.batch, state.tokens = state.step + 1, state.batch + batches, state.tokens + tokens
        if state.batch == len(self._batches):
            state.epoch, state.batch = state.epoch + 1, 0
            self._plan_epoch()
        self._budget.note_step()
        progress = self._budget.progress(state.step, self._epochs(), state.validation_seconds)
        state.progress = max(state.progress, progress or 0.0)

    def _note_failure(self) -> None:
        self._failures += 1
        self._write_log("skipped")
        if self._failures == 1:
            logger.warning("Step %d was skipped: its loss or gradient is not finite.", self._state.step)
        if self._failures == _FAILURES_ALLOWED:
            raise self._stop(f"the loss was not finite for {_FAILURES_ALLOWED} steps in a row")

    def _stop(self, cause: str, remedy: str = "Try a lower training.learning_rate.") -> TrainingError:
        kept = f"The last good model is in {self._folder.path}. " if self._folder.has(WEIGHTS) else ""
        return TrainingError(f"training stopped at step {self._state.step}: {cause}. {kept}{remedy}")

    def _write_log(self, event: str, **values: object) -> None:
        self._log.write(
            event, self._state.step, epoch=self._epochs(), seconds=self._budget.elapsed(), **values
        )

    def _report(self, rate: float, norm: float) -> None:
        state, seconds = self._state, self._budget.elapsed()
        if self._finished() or self._logged.seconds >= max(_REPORT_SECONDS, _LOG_SHARE * seconds):
            loss, speed = self._logged.take()
            measured = {"loss": loss, "tokens": state.tokens, "tokens_per_second": speed}
            self._write_log("train", **measured, learning_rate=rate, gradient_norm=norm)
        if self._finished() or self._shown.seconds >= _REPORT_SECONDS:
            loss, speed = self._shown.take()
            if not state.validated_at[0] and state.step > 1:  # a guess, until one has been timed
                state.validation_seconds = self._objective.validation_cost / speed
            if self._on_progress is not None:
                fraction = state.progress if self._settings.has_budget else None
                self._on_progress(
                    Progress(state.step, self._epochs(), seconds, fraction, loss, speed, self._objective.unit)
                )

    def _validate(self) -> None:
        state, began = self._state, time.monotonic()
        self._network.eval()
        with self._average.applied():
            validation = self._objective.validate()
            if best := record_validation(state, validation):
                save_weights(self._folder, self._network)
        self._network.train()
        state.validation_seconds = time.monotonic() - began
        self._write_log("valid", **validation.scores, best=best, duration=state.validation_seconds)
        scores = "  ".join(
            f"{name} {value:.{2 + (name == 'loss')}f}" for name, value in validation.scores.items()
        )
        place = f"{clock(self._budget.elapsed())}  step {state.step}  epoch {self._epochs():.1f}"
        logger.info("%s  valid: %s%s", place, scores, "  (best)" * best)
        if state.cooldown is None and not self._finished():
            state.cooldown = cooldown_if_stalled(state, self._settings)
            if state.cooldown is not None:
                logger.info(
                    "Validation has stopped improving: cooling down until step %d.", state.cooldown[1]
                )
        self._save()

    def _save(self) -> None:
        """Save the resume state; and the weights as they are, until a validation has chosen some."""
        if not self._state.best_step and not self._failures:
            with self._average.applied():
                save_weights(self._folder, self._network)
        self._state.seconds, self._state.log_size = self._budget.elapsed(), self._log.size
        save_resume_state(self._folder, self._tensors(), self._state)
        self._saved_at = time.monotonic()
