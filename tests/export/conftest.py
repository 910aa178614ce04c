import logging

import pytest


@pytest.hookimpl(trylast=True, wrapper=True)
def pytest_runtest_call():
    """PyTorch describes each traced operation if this logger has a handler, and pytest gives it one."""
    logging.getLogger("torch.__trace").handlers.clear()
    return (yield)
