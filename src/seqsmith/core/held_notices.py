"""Notices that are kept back, to be given later, again, or in summary."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from seqsmith.core.notices import logger

Notice = tuple[int, str]  # a level and a message


@contextmanager
def held_notices() -> Iterator[list[Notice]]:
    """Yields the list of what this thread logs inside, at any level. None of it is shown."""
    held: list[Notice] = []
    thread, level, shown_level = threading.get_ident(), logger.level, logger.getEffectiveLevel()

    def hold(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return record.levelno >= shown_level
        held.append((record.levelno, record.getMessage()))
        return False

    logger.filters.insert(0, hold)
    logger.setLevel(logging.INFO)
    try:
        yield held
    finally:
        logger.setLevel(level)
        logger.removeFilter(hold)


def release(notices: Iterable[Notice]) -> None:
    for level, message in notices:
        logger.log(level, "%s", message)
