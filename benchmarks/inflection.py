"""Inflection on the SIGMORPHON 2022 data: the test accuracy of default models from 700 and 7,000 rows."""

import argparse
import json
import os
from pathlib import Path
from statistics import fmean

from costs import verdict
from running import THREADS, parse_with, python, train

LANGUAGES = ("ara", "hun", "kor", "tur")
SIZES = {"small": ("3m", 65), "large": ("10m", 76)}  # the time for each language, and the mean to reach
COLUMNS = ("--source-column", 1, "--source-column", 3, "--target-column", 2)


def accuracy(folder: Path, language: str, size: str, budget: tuple[str, object]) -> float:
    files, before = list(folder.glob(f"{language}_{size}.train*")), os.times()
    flags = (*COLUMNS, "--arch", "auto", *budget)
    model, run = train(f"{language}-{size}", files, [folder / f"{language}.dev"], *flags)
    busy = (
        os.times().children_user + os.times().children_system - before.children_user - before.children_system
    )
    scores = json.loads(
        python("-m", "seqsmith", "evaluate", model, folder / f"{language}.gold", "--json").output
    )
    cost = f"{run.seconds:.0f} s on {THREADS} threads, {busy:.0f} CPU s"
    print(f"{language} {size}: {scores['exact_match']:.1f}; {cost}", flush=True)
    return scores["exact_match"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, help="train for this many steps, in place of the time")
    arguments = parse_with(parser, SIZES)
    for name in arguments.names:
        time, target = SIZES[name]
        limit = ("--steps", arguments.steps) if arguments.steps else ("--time", time)
        mean = fmean(
            accuracy(arguments.data / "sigmorphon2022_inflection", one, name, limit) for one in LANGUAGES
        )
        print(f"{name}: mean {mean:.1f} (target {target}: {verdict(mean >= target)})", flush=True)
