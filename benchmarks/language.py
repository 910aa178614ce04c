"""Language models of the Penn Treebank and of Bach's chorales, with default settings.

The targets allow 30 minutes on two cores. These budgets are shorter.
"""

import json
import shutil
from pathlib import Path

from running import WORK, logged, parse_arguments, python

PTB = {"lstm": ("8m", 100), "transformer": ("5m", 115), "tcn": ("10m", 115), "rnn": ("4m", 135)}


def run(name: str, words: list[object], test: list[object], measure: str, target: float) -> None:
    model = WORK / name
    shutil.rmtree(model, ignore_errors=True)
    trained = python("-m", "seqsmith", "train", "lm", *words, "--out", model, "--device", "cpu")
    value = json.loads(python("-m", "seqsmith", "evaluate", model, *test, "--json").output)[measure]
    print(
        f"{name}: {measure} {value:.2f} (target {target}: {'met' if value <= target else 'missed'}); "
        f"{logged(model, 'valid')[-1]['epoch']:.1f} epochs in {trained.seconds:.0f} s",
        flush=True,
    )


def ptb(data: Path, arch: str) -> None:
    train, valid, test = (data / "ptb" / f"ptb.{split}.txt.gz" for split in ("train", "valid", "test"))
    time, target = PTB[arch]
    words = ["--train", train, "--valid", valid, "--arch", arch, "--time", time, "--set", "mode=stream"]
    run(f"ptb-{arch}", words, [test], "perplexity", target)


def chorales(data: Path) -> None:
    file = data / "polymusic" / "JSB_Chorales.mat"
    run("jsb", ["--train", file, "--arch", "tcn", "--time", "1m"], [file, "--part", "test"], "nll", 8.4)


if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, [*(f"ptb-{arch}" for arch in PTB), "jsb"])
    for chosen in names:
        chorales(folder) if chosen == "jsb" else ptb(folder, chosen.removeprefix("ptb-"))
