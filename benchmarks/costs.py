"""The wall time, CPU time and peak memory of a command, ours or a peer's, on the same number of threads."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from running import THREADS

# A child's peak memory starts at that of its parent, so a small Python stands between.
_WAITER = (
    "import os, subprocess, sys; child = subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], 'w')); "
    "_, status, use = os.wait4(child.pid, 0); print(use.ru_utime + use.ru_stime, use.ru_maxrss); "
    "sys.exit(bool(status))"
)
MOST_GROWTH = 12  # of time and memory, on ten times the data


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU s, {self.mib:,.0f} MiB"


def measure(*words: object, output: Path | str = os.devnull) -> Cost:
    settings = {**os.environ, "OMP_NUM_THREADS": str(THREADS), "CUDA_VISIBLE_DEVICES": ""}
    command, began = [sys.executable, "-Sc", _WAITER, output, *words], time.monotonic()
    cpu_seconds, kib = map(float, subprocess.check_output(list(map(str, command)), env=settings).split())
    return Cost(time.monotonic() - began, cpu_seconds, kib / 1024)


def measure_seqsmith(*words: object, output: Path | str = os.devnull) -> Cost:
    return measure(sys.executable, "-m", "seqsmith", *words, "--threads", THREADS, output=output)


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def growth(small: Cost, large: Cost) -> str:
    """From some data to ten times as much."""
    wall, cpu, memory = (getattr(large, name) / value for name, value in vars(small).items())
    return (
        f"from {small} to {large}: {wall:.1f} times the time, {cpu:.1f} the CPU time, {memory:.1f} the "
        f"memory (at most {MOST_GROWTH}: {verdict(max(wall, cpu, memory) <= MOST_GROWTH)})"
    )
