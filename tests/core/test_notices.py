"""Holding notices back, as a server's threads do side by side."""

import logging
from concurrent.futures import ThreadPoolExecutor

from seqsmith.core.notices import held_notices, logger


def test_threads_that_overlap_keep_their_own_notices_and_restore_the_level(caplog):
    caplog.set_level(logging.WARNING, "seqsmith")
    caplog.handler.setLevel(logging.INFO)
    first, second = held_notices(), held_notices()
    with ThreadPoolExecutor(1) as other:
        mine = first.__enter__()
        theirs = other.submit(second.__enter__).result()
        logger.info("mine")
        first.__exit__(None, None, None)
        other.submit(logger.info, "theirs").result()
        logger.info("too quiet to be shown")
        logger.warning("shown")
        other.submit(second.__exit__, None, None, None).result()
    assert (mine, theirs) == ([(logging.INFO, "mine")], [(logging.INFO, "theirs")])
    assert caplog.messages == ["shown"] and logger.level == logging.WARNING
