"""The compiled engine, which runs a model folder's network on a CPU without PyTorch.

A network is described as data. The builders in `stacks/` restate each family's forward pass on symbolic
values (`program.py`), which gives a list of kernel calls. One compiled interpreter runs such lists, and one
compiled search steps any decoder. The kernels know nothing of architectures or sizes, so they are compiled
once (`kernels/cpu/machine_code.py`). They check nothing either: Python checks every shape and id first.
"""

import importlib.util
import os

ENGINE = "engine"  # the name of its format of exports


def is_installed() -> bool:
    return importlib.util.find_spec("numba") is not None


def is_enabled() -> bool:
    """`SEQSMITH_KERNELS=torch` leaves every model that was not exported to PyTorch."""
    return os.environ.get("SEQSMITH_KERNELS") != "torch" and is_installed()
