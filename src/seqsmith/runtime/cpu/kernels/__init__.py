"""The engine's inner loops. They are imported only to be compiled, since Numba is slow to load.

A module's `__all__` lists its kernels, whose annotations come from `arguments.py`. A kernel allocates nothing
and raises nothing. It may read and write up to 15 floats past the end of a row, where its caller leaves room,
but nothing from there may reach a result. No row's result may depend on the other rows.
"""

from pathlib import Path

from seqsmith.kernels.cpu.machine_code import Library

_HERE = Path(__file__).parent
MODULES = ("products", "elementwise", "lookups", "attention", "output", "control", "search", "chains")
_HELPERS = [
    _HERE / "integers.py",
    _HERE / "softmax.py",
    _HERE / "control.py",
    _HERE.with_name("arguments.py"),
]
LIBRARY = Library("the engine", __name__, _HERE, MODULES, _HELPERS)
