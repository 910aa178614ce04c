"""Notices and warnings for the user, through the standard `seqsmith` logger."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

logger = logging.getLogger("seqsmith")
_SECONDS_BETWEEN_NOTICES = 20


def name_lines(numbers: Sequence[int | str], unit: str = "line", most: int = 5) -> str:
    """Name a few places: `line 3`, or `lines 3, 8, 9, 11, 12 and 40 more`."""
    shown = ", ".join(str(number) for number in numbers[:most])
    rest = f" and {len(numbers) - most:,} more" if len(numbers) > most else ""
    return f"{unit}{'s' if len(numbers) > 1 else ''} {shown}{rest}"


def clock(seconds: float) -> str:
    """Minutes and seconds, for the start of a progress line."""
    return f"{int(seconds // 60):3d}:{int(seconds % 60):02d}"


class TimeLeft:
    """Tells how far work is, as in `Features of 10 of 80 pictures`. It is silent about what is soon done."""

    def __init__(self, work: str, unit: str, total: int) -> None:
        self._work, self._unit, self._total, self._done = work, unit, total, 0
        self._start = self._last_notice = time.monotonic()

    def advance(self, count: int) -> None:
        self._done += count
        now = time.monotonic()
        if now - self._last_notice >= _SECONDS_BETWEEN_NOTICES and self._done < self._total:
            left = clock((now - self._start) * (self._total / self._done - 1)).strip()
            logger.info(
                "%s of %s %s; %s left.", self._work, f"{self._done:,} of {self._total:,}", self._unit, left
            )
            self._last_notice = now


Notice = tuple[int, str]  # a level and a message


class _Holder(logging.Filter):
    """While any thread holds notices, the logger passes them all to this, which lets the others' through."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._lists: dict[int, list[list[Notice]]] = {}  # by thread, the innermost last
        self._own_level = self._shown_level = logging.NOTSET

    def filter(self, record: logging.LogRecord) -> bool:
        if lists := self._lists.get(threading.get_ident()):
            lists[-1].append((record.levelno, record.getMessage()))
            return False
        return not self._lists or record.levelno >= self._shown_level

    def enter(self, held: list[Notice]) -> None:
        with self._lock:
            if not self._lists:
                self._own_level, self._shown_level = logger.level, logger.getEffectiveLevel()
            self._lists.setdefault(threading.get_ident(), []).append(held)
            logger.setLevel(logging.INFO)

    def leave(self) -> None:
        with self._lock:
            lists = self._lists[threading.get_ident()]
            lists.pop()
            if not lists:
                del self._lists[threading.get_ident()]
            if not self._lists:
                logger.setLevel(self._own_level)


_holder = _Holder()
logger.filters.insert(0, _holder)


@contextmanager
def held_notices() -> Iterator[list[Notice]]:
    """Yields the list of what this thread logs inside, at any level. None of it is shown."""
    held: list[Notice] = []
    _holder.enter(held)
    try:
        yield held
    finally:
        _holder.leave()


def release(notices: Iterable[Notice]) -> None:
    for level, message in notices:
        logger.log(level, "%s", message)
