"""Compiled CPU kernels for the work that PyTorch does slowly on short sequences and narrow models.

Numba compiles them on first use and caches the result, so users need no compiler. Import its modules
only when a kernel is about to run. Kernels take the addresses of contiguous float32 tensors, and check
nothing: their callers do.
"""

LANES = 16  # floats that the kernels handle at once
