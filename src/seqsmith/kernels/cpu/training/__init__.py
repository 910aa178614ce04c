"""The kernels of forward and backward passes. They are imported only to be compiled.

A module's `__all__` lists its kernels. Each runs on the calling thread, allocates nothing and checks nothing.
Widths are multiples of `LANES` unless a kernel says otherwise. An `addend` at address 0 counts as zeros.
"""

from enum import IntEnum
from pathlib import Path

from seqsmith.kernels.cpu.machine_code import Library

_HERE = Path(__file__).parent
_HELPERS = [_HERE / "__init__.py", _HERE / "tiles.py", _HERE.with_name("softmax.py")]
_COMMON = Library("the training kernels", __name__, _HERE, ("rows", "products"), _HELPERS)
_RECURRENT = Library("the recurrent kernels", __name__, _HERE, ("recurrence",), _HELPERS)
LIBRARIES = {"rows": _COMMON, "products": _COMMON, "recurrence": _RECURRENT}  # by module


class Step(IntEnum):
    """The first numbers of a running program: zero, and the first row and the rows of this step and the next.

    Room for a call's arguments follows them.
    """

    NONE, START, SIZE, NEXT_START, NEXT_SIZE = range(5)
