"""`seqsmith check` on MAFAND with planted faults: how many it finds, how many other rows it flags, how fast.

A hundredth of the targets are exchanged among themselves. Then one target is deleted, which shifts the rest.
The corpora have faults of their own, so the share of other rows is an upper bound on false findings.
"""

import json
import random
from pathlib import Path

from costs import verdict
from running import WORK, parse_arguments, python
from xopen import xopen

PAIRS = ("en-lug", "fr-bam", "en-yor", "en-swa")


def findings(sides: list[list[str]]) -> tuple[list[dict], float]:
    files = [WORK / "checked.source", WORK / "checked.target"]
    for file, lines in zip(files, sides, strict=True):
        file.write_text("".join(lines), "utf-8")
    run = python("-m", "seqsmith", "check", "seq2seq", *files, "--json")
    return [
        found for found in json.loads(run.output)["findings"] if found["kind"] == "misaligned"
    ], run.seconds


def measure(data: Path, pair: str) -> str:
    sources, targets = (
        list(xopen(data / "mafand" / pair / f"train.{language}.gz", encoding="utf-8", newline="\n"))
        for language in pair.split("-")
    )
    chosen = random.Random(7).sample(range(len(targets)), max(100, len(targets) // 100))
    moved = dict(zip(chosen, chosen[1:] + chosen[:1], strict=True))
    found, seconds = findings([sources, [targets[moved.get(row, row)] for row in range(len(targets))]])
    rows = {one["line"] - 1 for one in found}
    caught, others = (
        len(rows & moved.keys()) / len(moved),
        len(rows - moved.keys()) / (len(targets) - len(moved)),
    )
    start = len(targets) // 2
    shifted = findings([sources, targets[:start] + targets[start + 1 :]])[0]
    named = min(
        (one["line"] for one in shifted if "starts here" in one["message"]),
        key=lambda at: abs(at - start),
        default=None,
    )
    return (
        f"found {caught:.1%} (target 85%: {verdict(caught >= 0.85)}), flagged {others:.1%} of the others "
        f"(target 5%: {verdict(others <= 0.05)}), {seconds:.0f} s (target 60: {verdict(seconds <= 60)}); "
        f"a shift from line {start + 1} is named at {named}"
    )


if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, PAIRS)
    for name in names:
        print(f"{name}: {measure(folder, name)}", flush=True)
