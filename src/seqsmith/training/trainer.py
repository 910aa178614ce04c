"""The training loop."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
import torch

from seqsmith.core.errors import InputError, is_out_of_memory
from seqsmith.core.notices import clock, logger
from seqsmith.data.batching import Indices
from seqsmith.storage.folder import ModelFolder
from seqsmith.training.budget import Budget, cooldown_if_stalled, record_validation, validation_due
from seqsmith.training.checkpoint import RunState, load_weights, save_weights
from seqsmith.training.core_step import CoreStep
from seqsmith.training.distributed import ProcessGroup, Replica
from seqsmith.training.distributed_step import DistributedStep
from seqsmith.training.division import divide
from seqsmith.training.interrupts import Interrupted, deferred_interrupts
from seqsmith.training.objective import Objective
from seqsmith.training.optimizer import rate_factor
from seqsmith.training.progress import Progress
from seqsmith.training.reporting import Reporter, StepResult
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.step import Step

_TOO_FEW_STEPS = 50


def choose_step(objective: Objective, settings: TrainingSettings, group: ProcessGroup) -> Step:
    if group.size > 1:
        return DistributedStep(objective, settings, group)
    on_cpu = next(objective.network.parameters()).is_cpu
    if on_cpu and (division := divide(objective, settings, torch.get_num_threads())):
        return CoreStep(objective, settings, division)
    return Step(objective, settings)


class Trainer:
    """Trains an objective's network, keeping the best weights and a resume state in `folder`.

    `started` is when the command began, on the monotonic clock. In a `group`, only the main process has a
    folder. The processes share out each step's batches, and decide everything from numbers that they have
    exchanged.
    """

    def __init__(
        self,
        objective: Objective,
        settings: TrainingSettings,
        folder: ModelFolder | None,
        seed: int,
        started: float,
        on_progress: Callable[[Progress], None] | None = None,
        group: ProcessGroup | None = None,
    ) -> None:
        self._objective, self._settings, self._folder = objective, settings, folder
        self._seed, self._group, self._network = seed, group or ProcessGroup(), objective.network
        self._step = step = choose_step(objective, settings, self._group)
        common = {
            "network": self._network.state_dict(),
            "optimizer": step.optimizer.state,
            "average": step.average.state,
        }
        self._replica = Replica(common, step.carried, folder, self._group)
        self._state = state = self._replica.start()
        self._budget = Budget(settings, started, state.seconds, state.progress)
        self._reporter = Reporter(objective, settings, folder, state, self._budget, self._epochs, on_progress)
        self._saved_at = time.monotonic()
        self._plan_epoch()
        self._start_next_epoch_if_due()  # a stream's batch count depends on the number of processes

    def run(self) -> RunState:
        """Train to the end, leave the best weights in the main process's network, and return the state."""
        state = self._state
        self._describe_group()
        if state.step:
            logger.info("Resuming at step %d.", state.step)
        elif self._group.is_main and self._budget.out_of_time():
            raise InputError(
                f"preparing took {self._budget.elapsed():.0f} s, which was all the --time. Give more."
            )
        parameters = sum(weight.numel() for weight in self._network.parameters())
        self._network.train()
        with closing(self._reporter), deferred_interrupts() as signals:
            self._reporter.write(
                "start", device=str(self._step.device), parameters=parameters, processes=self._group.size
            )
            try:
                with self._step.running():
                    self._loop(signals)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                remedy = "Free the device, split the longest examples, or train a smaller model."
                raise self._reporter.error("the device ran out of memory", remedy) from None
            if not state.best_step:
                raise self._reporter.error("validation never gave a finite loss")
            self._reporter.write("end", best_step=state.best_step)
        if (
            state.step < _TOO_FEW_STEPS
            and self._budget.counted(state.step, self._epochs()) < 1 <= state.progress
        ):
            logger.warning("Training took only %d steps. Give it more --time.", state.step)
        if self._folder is not None:
            load_weights(self._folder, self._network)
        return state

    def _describe_group(self) -> None:
        size, batches = self._group.size, self._settings.accumulate
        if size > 1:
            logger.info("Ranks:    %d processes share the %d batches of a step", size, batches)
        if batches % size:
            cause = f"training.accumulate is {batches}, which is no multiple of the {size} processes"
            logger.warning("%s, so some of them wait in every step.", cause)

    def _loop(self, signals: list[int]) -> None:
        while not self._finished():
            pause = self._take_step(signals)
            steps_per_epoch = len(self._batches) / self._settings.accumulate
            validating = self._finished() or validation_due(self._state, self._settings, steps_per_epoch)
            if not (pause or validating):
                continue
            self._reporter.catch_up()
            with self._step.paused():
                if validating:
                    self._validate()
                self._save()
            if number := int(self._group.exchange(signals[0] if signals else 0).max()):
                raise Interrupted(number)

    def _plan_epoch(self) -> None:
        self._batches = self._objective.batches(np.random.default_rng([self._seed, self._state.epoch]))

    def _epochs(self, batches_ahead: float = 0) -> float:
        return self._state.epoch + (self._state.batch + batches_ahead) / len(self._batches)

    def _finished(self) -> bool:
        state = self._state
        return state.progress >= 1 or (state.cooldown is not None and state.step >= state.cooldown[1])

    def _learning_rate(self, batches: int) -> float:
        """Return the rate halfway through the coming step, so that the last step still learns."""
        state = self._state
        progress = self._budget.progress(
            state.step + 0.5, self._epochs(batches / 2), state.validation_seconds
        )
        rate = self._settings.learning_rate * rate_factor(self._settings, state.step + 1, progress)
        if state.cooldown is not None:
            first, last = state.cooldown
            rate *= (last - state.step - 0.5) / (last - first)
        return rate

    def _take_step(self, signals: list[int]) -> bool:
        """Make one update. Return whether a process has had a signal, or it is time to save."""
        state, group, began = self._state, self._group, time.monotonic()
        batches = self._batches[state.batch : state.batch + self._settings.accumulate]
        entropy = [self._seed, state.step, group.rank] if group.rank else [self._seed, state.step]
        loss, count = self._step.compute(
            batches[(group.rank - state.batch) % group.size :: group.size],
            int(np.random.SeedSequence(entropy).generate_state(1)[0]),
        )
        save_due = group.is_main and time.monotonic() - self._saved_at > self._settings.checkpoint_every
        validation = state.validation_seconds if state.validated_at[0] else self._reporter.validation_guess
        exchanged = group.exchange(bool(signals) or save_due, self._budget.elapsed(), validation)
        self._budget.shared_elapsed, state.validation_seconds = exchanged[0, 1:].tolist()

        rate = self._learning_rate(len(batches))
        norm = self._step.update(state.step + 1, rate, loss, count)
        self._advance(batches, count)
        result = StepResult(state.step, loss, norm, count, rate, time.monotonic() - began)
        self._reporter.note(result, at_once=self._step.waits, last=self._finished())
        return bool(exchanged[:, 0].any())

    def _advance(self, batches: Sequence[Indices], tokens: int) -> None:
        state = self._state
        state.step, state.batch = state.step + 1, state.batch + len(batches)
        state.tokens += tokens
        if advance := getattr(self._objective, "advance", None):
            advance(sum(map(len, batches)))
        self._start_next_epoch_if_due()
        self._budget.note_step()
        progress = self._budget.progress(state.step, self._epochs(), state.validation_seconds)
        state.progress = max(state.progress, progress or 0.0)

    def _start_next_epoch_if_due(self) -> None:
        if self._state.batch >= len(self._batches):
            self._state.epoch, self._state.batch = self._state.epoch + 1, 0
            self._plan_epoch()

    def _validate(self) -> None:
        if self._folder is not None:
            self._validate_and_keep_best(self._folder)
        self._replica.synchronise(self._state)

    def _validate_and_keep_best(self, folder: ModelFolder) -> None:
        state, began = self._state, time.monotonic()
        self._network.eval()
        with self._step.average.applied():
            validation = self._objective.validate()
            if best := record_validation(state, validation):
                save_weights(folder, self._network)
        self._network.train()
        state.validation_seconds = time.monotonic() - began
        self._reporter.write("valid", None, **validation.scores, best=best, duration=state.validation_seconds)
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

    def _save(self) -> None:
        """Save the resume state, and also the current weights until a validation has chosen the best."""
        if self._folder is not None and not self._state.best_step and not self._reporter.failures:
            with self._step.average.applied():
                save_weights(self._folder, self._network)
        self._state.seconds = self._budget.elapsed()
        self._replica.save(self._state)
        self._saved_at = time.monotonic()
