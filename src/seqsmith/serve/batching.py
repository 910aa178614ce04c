"""Joining the requests that wait into batches, which one thread works through."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from seqsmith.core.notices import held_notices
from seqsmith.core.threads import Abandoned, stopping_when
from seqsmith.serve.messages import without_flags

_BATCH_INPUTS = 128
_LINGER_SHARE, _LONGEST_LINGER, _TICK = 0.25, 0.02, 0.001  # of the last batch's time; seconds; seconds
_NAMED_ITEMS = re.compile(r"[\w ]+, (?:item|picture)s? (\d+(?:, \d+)*)( and [\d,]+ more)?: ")


class Busy(Exception):
    """The queue is full. The request may succeed later."""


class Answer(NamedTuple):
    outputs: list[Any]
    warnings: list[str]


@dataclass(eq=False)
class _Job:
    work: Callable[[list[Any]], list[Any]]
    inputs: list[Any]
    group: Hashable | None
    answer: asyncio.Future[Answer] = field(default_factory=asyncio.Future)


class Batcher:
    """A request that finds the thread idle starts at once. Those that come meanwhile make the next batch."""

    def __init__(self, most_waiting: int) -> None:
        self._most_waiting = most_waiting
        self._waiting: list[_Job] = []
        self._thread = ThreadPoolExecutor(1, "seqsmith-serve")
        self._draining: asyncio.Task[None] | None = None

    async def submit(
        self, work: Callable[[list[Any]], list[Any]], inputs: list[Any], group: Hashable | None
    ) -> Answer:
        """`work(inputs)`. Jobs of one `group` have the same work and may be joined, unless it is None.

        Cancelling the call drops the job, or stops it after the batch in hand if no other job shares that.
        """
        if sum(len(job.inputs) for job in self._waiting) + len(inputs) > self._most_waiting:
            raise Busy(f"the queue of {self._most_waiting:,} inputs is full. Try again shortly.")
        job = _Job(work, inputs, group)
        self._waiting.append(job)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        try:
            return await job.answer
        finally:
            if job in self._waiting:
                self._waiting.remove(job)

    async def _drain(self) -> None:
        while self._waiting:
            batch, began = self._take(), time.monotonic()
            results = await asyncio.get_running_loop().run_in_executor(self._thread, _answer_all, batch)
            for job, result in zip(batch, results, strict=True):
                if job.answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    job.answer.set_exception(result)
                else:
                    job.answer.set_result(result)
            await self._linger(len(batch) + len(self._waiting), time.monotonic() - began)

    async def _linger(self, clients: int, last_seconds: float) -> None:
        """Clients that were just answered often ask again at once, and one large batch beats two halves."""
        until = time.monotonic() + min(_LONGEST_LINGER, _LINGER_SHARE * last_seconds)
        while clients > 1 and len(self._waiting) < clients and time.monotonic() < until:
            await asyncio.sleep(_TICK)

    def _take(self) -> list[_Job]:
        """The oldest job, and those that can join it."""
        first, *others = self._waiting
        batch, size, self._waiting = [first], len(first.inputs), []
        for job in others:
            if (
                first.group is not None
                and job.group == first.group
                and size + len(job.inputs) <= _BATCH_INPUTS
            ):
                batch.append(job)
                size += len(job.inputs)
            else:
                self._waiting.append(job)
        return batch


def _answer_all(jobs: list[_Job]) -> list[Answer | Exception]:
    """Each job gets the outputs, warnings or error that it would get alone."""

    def all_have_left() -> bool:
        return all(job.answer.cancelled() for job in jobs)

    if all_have_left():
        return [Answer([], [])] * len(jobs)
    try:
        # Notices go to the client, not to the server's log.
        with held_notices() as notices, stopping_when(all_have_left):
            outputs = jobs[0].work([one for job in jobs for one in job.inputs])
    except Abandoned:
        return [Answer([], [])] * len(jobs)
    except Exception as error:
        if len(jobs) == 1:
            return [error]
        outputs = None
    if outputs is None:
        return _answer_all(jobs[: len(jobs) // 2]) + _answer_all(jobs[len(jobs) // 2 :])
    warnings = [without_flags(text) for level, text in notices if level >= logging.WARNING]
    if len(jobs) == 1:
        return [Answer(outputs, warnings)]
    # A warning about a batch may quote one client's text, so those whom it concerns are run again alone.
    concerned, start = _concerned(warnings, len(outputs)), 0
    answers: list[Answer | Exception] = []
    for job in jobs:
        end = start + len(job.inputs)
        is_clear = concerned.isdisjoint(range(start, end))
        answers += [Answer(outputs[start:end], [])] if is_clear else _answer_all([job])
        start = end
    return answers


def _concerned(warnings: list[str], count: int) -> set[int]:
    """The inputs that the warnings may be about: all, unless they name their items."""
    concerned: set[int] = set()
    for warning in warnings:
        if not (named := _NAMED_ITEMS.match(warning)):
            return set(range(count))
        indices = [int(number) - 1 for number in named[1].split(", ")]
        concerned.update(indices, range(indices[-1], count) if named[2] else ())
    return concerned
