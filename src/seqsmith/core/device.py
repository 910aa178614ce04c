"""Choosing the device and preparing the process for fast work on it."""

import ctypes
import functools
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from seqsmith.core.errors import InputError

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or the best one present: CUDA, then MPS, then the CPU."""
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    usable = [kind for kind, count in present.items() if count]
    if name is None or name == "auto":
        return torch.device(usable[0])
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or (device.index or 0) >= present.get(device.type, 0):
        raise InputError(f"device '{name}' is not available here. Choose from: auto, {', '.join(usable)}.")
    return device


def mixed_precision(device: torch.device, precision: str = "auto") -> torch.autocast:
    """Compute in bfloat16 if asked to, or under "auto" on a CUDA device that has it in hardware."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    enabled = precision == "bfloat16" or (precision == "auto" and native)
    return torch.autocast(device.type if enabled else "cpu", torch.bfloat16, enabled=enabled)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    if threads is None:
        yield
        return
    if threads < 1:
        raise InputError(f"threads must be at least 1 (given {threads})")
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@functools.cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again next step."""
    if platform.libc_ver()[0] != "glibc" or "MALLOC_MMAP_THRESHOLD_" in os.environ:
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 2**30)
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_TOP_PAD, 2**26)
