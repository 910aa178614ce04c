"""Running seqsmith's commands as a user would, on two threads unless OMP_NUM_THREADS says otherwise."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORK = Path(os.environ.get("SEQSMITH_WORK") or Path(__file__).parent / "work").resolve()
THREADS = int(os.environ.get("OMP_NUM_THREADS", 2))
CLOCK = time.process_time if THREADS == 1 else time.perf_counter


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_rss_mib: float


def parse_arguments(description: str | None, names: Iterable[str]) -> tuple[Path, list[str]]:
    """The data folder, and the benchmarks to run."""
    arguments = parse_with(argparse.ArgumentParser(description=description), names)
    return arguments.data, arguments.names


def parse_timed_arguments(description: str | None, names: Iterable[str]) -> tuple[Path, list[str], list[str]]:
    """The same, and flags that replace each benchmark's own time when they come last."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--time", help="train for this long instead, such as 5m")
    arguments = parse_with(parser, names)
    return arguments.data, arguments.names, ["--time", arguments.time] if arguments.time else []


def parse_with(parser: argparse.ArgumentParser, names: Iterable[str]) -> argparse.Namespace:
    """The arguments of this parser, followed by the benchmarks to run and the data folder."""
    parser.add_argument("names", nargs="+", choices=list(names))
    folder = os.environ.get("SEQSMITH_DATA")
    parser.add_argument("--data", type=Path, default=folder, required=not folder, help="or set SEQSMITH_DATA")
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    return arguments


def _mib_with_workers(process: int) -> float:
    """The resident memory of a process and what its children add to that."""

    def mib(of: object, field: str) -> float:
        with suppress(OSError, IndexError):  # it has ended
            return int(Path(f"/proc/{of}/smaps_rollup").read_text().split(f"\n{field}:")[1].split()[0]) / 1024
        return 0.0

    children = subprocess.run(["pgrep", "-P", str(process)], capture_output=True, text=True, check=False)
    return mib(process, "Rss") + sum(mib(child, "Private_Dirty") for child in children.stdout.split())


def python(*words: object, environment: Mapping[str, str] | None = None) -> Finished:
    settings = {
        **os.environ,
        "OMP_NUM_THREADS": str(THREADS),
        "CUDA_VISIBLE_DEVICES": "",
        **(environment or {}),
    }
    began = time.monotonic()
    with subprocess.Popen(
        [sys.executable, *map(str, words)], stdout=subprocess.PIPE, env=settings
    ) as process:
        assert process.stdout is not None
        with ThreadPoolExecutor(1) as pool:
            reading, with_workers = pool.submit(process.stdout.read), 0.0
            while wait([reading], timeout=1).not_done:
                with_workers = max(with_workers, _mib_with_workers(process.pid))
        output = reading.result().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, words))}")
    return Finished(output, time.monotonic() - began, max(with_workers, usage.ru_maxrss / 1024))


def train(
    name: str,
    files: Sequence[Path],
    valid: Sequence[Path],
    *flags: object,
    environment: Mapping[str, str] | None = None,
) -> tuple[Path, Finished]:
    """Train afresh into the work folder: a Transformer, unless the flags name another architecture."""
    model = WORK / name
    shutil.rmtree(model, ignore_errors=True)
    words = [
        "train",
        "seq2seq",
        "--train",
        *files,
        "--valid",
        *valid,
        "--out",
        model,
        "--device",
        "cpu",
        *(() if "--arch" in flags else ("--arch", "transformer")),
        *flags,
    ]
    return model, python("-m", "seqsmith", *words, environment=environment)


def logged(model: Path, event: str) -> list[dict[str, Any]]:
    records = map(json.loads, (model / "log.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == event]


def multi30k(data: Path, split: str) -> list[Path]:
    return [data / "multi30k" / "raw" / f"{split}.{language}.gz" for language in ("de", "en")]
