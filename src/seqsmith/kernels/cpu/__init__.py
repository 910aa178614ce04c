"""Compiled CPU kernels for the work that PyTorch does slowly on short sequences and narrow models.

Numba compiles them on first use and the result is kept, so users need no compiler. Import a module with
kernels only when one is about to be compiled. Kernels take the addresses of float32 rows, and check nothing:
their callers do.
"""

LANES = 16  # floats that the kernels handle at once
