"""Whether a change leaves every result as it was in an earlier revision.

Both versions train each kind of model for a few steps on slices of real data, and then predict, score,
compare, inspect and export with it. Weights, texts and hashes must be equal, and other numbers may differ
only by rounding. If so, quality figures measured before the change still hold.

The earlier revision's results are cached in the work folder, which SEQSMITH_WORK moves. Several runs can
share that folder.
"""

import argparse
import ast
import hashlib
import io
import json
import math
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from running import THREADS, WORK
from same_results_cases import CASES

HERE = Path(__file__).resolve().parent
FOLDER = WORK / "same-results"
CHECKS, SAMPLES = HERE / "same_results_checks.py", HERE / "same_results_samples.py"
LIBRARIES = ("torch", "numpy", "numba", "sentencepiece", "sacrebleu", "onnxruntime", "transformers", "pillow")
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-6
ABSENT = "<absent>"

Outcome = dict[str, dict[str, Any]]  # "results" and "crashes", each by check


def differences(earlier: Any, now: Any, path: str) -> Iterator[str]:
    """A line for each place where two JSON values differ, with its key path and both values."""
    if isinstance(earlier, dict) and isinstance(now, dict):
        for key in earlier | now:
            yield from differences(earlier.get(key, ABSENT), now.get(key, ABSENT), f"{path}.{key}")
    elif isinstance(earlier, list) and isinstance(now, list):
        if len(earlier) != len(now):
            yield f"{path}: had {len(earlier)} items, now {len(now)}"
        for index, pair in enumerate(zip(earlier, now, strict=False)):
            yield from differences(*pair, f"{path}[{index}]")
    elif not _equal(earlier, now):
        yield f"{path}: was {earlier!r:.200}, now {now!r:.200}"


def _equal(earlier: Any, now: Any) -> bool:
    if {type(earlier), type(now)} in ({float}, {float, int}):
        close = math.isclose(earlier, now, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
        return close or (math.isnan(earlier) and math.isnan(now))
    return type(earlier) is type(now) and earlier == now


def run_cases(source: Path, names: list[str], data: Path) -> Iterator[tuple[str, Outcome]]:
    """Each case's outcome with the seqsmith in `source`. If a case ends the process, a new one goes on."""
    environment = os.environ | {
        "PYTHONPATH": str(source),
        "OMP_NUM_THREADS": str(THREADS),
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }
    waiting = list(names)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=FOLDER) as scratch:
        while waiting:
            words = [sys.executable, CHECKS, data, scratch, *waiting]
            with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
                assert process.stdout is not None
                for name in map(str.strip, process.stdout):  # it prints the name of each finished case
                    if name in waiting:
                        waiting.remove(name)
                        yield name, json.loads(Path(scratch, f"{name}.json").read_text())
            if waiting:
                cause = f"the process ended with status {process.returncode}"
                yield waiting.pop(0), {"results": {}, "crashes": {"case": cause}}


def git(*words: str) -> bytes:
    return subprocess.check_output(["git", "-C", HERE.parent, *words])


def source_of(commit: str) -> Path:
    """The `src` folder of a commit, unpacked once so that its kernels stay compiled."""
    source = FOLDER / commit / "src"
    if not source.exists():
        with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
            with tarfile.open(fileobj=io.BytesIO(git("archive", commit, "src"))) as tar:
                tar.extractall(scratch, filter="data")
            with suppress(OSError):  # another run was quicker
                Path(scratch, "src").rename(source)
    return source


def cache_paths(commit: str, names: list[str]) -> dict[str, Path]:
    """Each case's file, named by a hash of its definition, the code that runs it and the libraries."""
    code = [ast.dump(ast.parse(path.read_bytes())) for path in (CHECKS, SAMPLES)]
    shared = repr([code, sys.version, THREADS, *map(metadata.version, LIBRARIES)])
    keys = {name: hashlib.sha256(f"{shared}{CASES[name]}".encode()).hexdigest()[:16] for name in names}
    return {name: FOLDER / commit / f"{name}-{key}.json" for name, key in keys.items()}


def earlier_outcomes(revision: str, names: list[str], data: Path) -> dict[str, Outcome]:
    """From the cache, or else run and then cached, unless they crashed."""
    commit = git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    (FOLDER / commit).mkdir(parents=True, exist_ok=True)
    paths = cache_paths(commit, names)
    outcomes = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    if missing := [name for name in names if name not in outcomes]:
        for name, outcome in run_cases(source_of(commit), missing, data):
            outcomes[name] = outcome
            print(f"{name}: {'CRASHED' if outcome['crashes'] else 'recorded'} in {revision}", flush=True)
            report_crashes(outcome)
            if not outcome["crashes"]:
                partial = paths[name].with_suffix(f".{os.getpid()}")
                partial.write_text(json.dumps(outcome))
                partial.replace(paths[name])
    return outcomes


def report_crashes(outcome: Outcome) -> None:
    for check, cause in outcome["crashes"].items():
        print(f"  {check} crashed:", *cause.splitlines(), sep="\n    ", flush=True)


def report(name: str, earlier: Outcome, now: Outcome, most: int) -> bool:
    """Print how a case fared, with at most `most` differences for each check. True if it is the same."""
    found = {
        check: list(differences(result, now["results"][check], check))
        for check, result in earlier["results"].items()
        if check in now["results"]
    }
    verdict = "CRASHED" if earlier["crashes"] or now["crashes"] else "the same"
    if changed := [check for check, lines in found.items() if lines]:
        verdict = f"DIFFERENT in {', '.join(changed)}"
    print(f"{name}: {verdict}", flush=True)
    for lines in found.values():
        for line in lines[:most]:
            print(f"  {line}")
        if len(lines) > most:
            print(f"  and {len(lines) - most} more")
    report_crashes(now)
    return verdict == "the same"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", help="a git revision")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(CASES)}; all if none is given")
    default = os.environ.get("SEQSMITH_DATA")
    parser.add_argument("--data", type=Path, default=default, required=not default)
    parser.add_argument("--show", type=int, default=5, help="the most differences to print for each check")
    parser.add_argument("--record", action="store_true", help="only fill the cache for the revision")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}. Choose from {', '.join(CASES)}.")
    names, data = list(dict.fromkeys(given.names or CASES)), given.data.resolve()
    earlier = earlier_outcomes(given.revision, names, data)
    if given.record:
        return not any(outcome["crashes"] for outcome in earlier.values())
    outcomes = run_cases(HERE.parent / "src", names, data)
    same = [report(name, earlier[name], now, given.show) for name, now in outcomes]
    print(f"{sum(same)} of {len(names)} cases are the same.")
    return all(same)


if __name__ == "__main__":
    raise SystemExit(0 if main() else 1)
