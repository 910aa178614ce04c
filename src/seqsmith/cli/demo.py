"""`seqsmith demo`: learn to pronounce English."""

import random
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import seqsmith
from seqsmith import cli
from seqsmith.cli import options
from seqsmith.cli.console import quoted, say, watching_training
from seqsmith.cli.output import write_lines
from seqsmith.data.formats.dictionary import read_cmudict

_TEST_WORDS, _VALID_WORDS, _SHOWN_WORDS = 2000, 1000, 10
_INVENTED_WORDS = ("seqsmith", "frabjous", "vorpal", "blorptastic", "snarkitude")


def demo(
    time: Annotated[str, Option(help="Time for training: 90s, 10m, 2h.")] = "2m",
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")] = Path("demo-model"),
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Learn to pronounce English, and try it on unseen words.

    The data is the CMU Pronouncing Dictionary, from the `demo` extra.
    """
    entries = list(read_cmudict().items())
    random.Random(0).shuffle(entries)
    test, valid, train = (
        entries[:_TEST_WORDS],
        entries[_TEST_WORDS : _TEST_WORDS + _VALID_WORDS],
        entries[_TEST_WORDS + _VALID_WORDS :],
    )
    say(f"Learning to pronounce English from {len(train):,} words of the CMU Pronouncing Dictionary.")
    with watching_training() as show:
        model = seqsmith.train(
            "seq2seq",
            train,
            valid,
            out=out,
            time=time,
            overwrite=overwrite,
            device=device,
            threads=threads,
            on_progress=show,
            started=cli.STARTED,
        )
    write_lines(_results(model, test) + _next_steps(out))


def _results(model: "seqsmith.Model", test: list[tuple[str, list[str]]]) -> list[str]:
    scores = model.evaluate(test)
    lines = [
        "",
        f"On {len(test):,} held-out words, stress marks aside:",
        f"  words right       {scores['exact_match']:5.1f}%",
        f"  phone error rate  {scores['token_error_rate']:5.1f}%",
        "",
        "The first of them:",
    ]
    shown = dict(test[:_SHOWN_WORDS])
    for word, phones in zip(shown, model.predict(list(shown)), strict=True):
        verdict = "right" if phones in shown[word] else f"dictionary: {shown[word][0]}"
        lines.append(f"  {word:16} {phones:32} {verdict}")
    lines += ["", "Made-up words:"]
    invented = zip(_INVENTED_WORDS, model.predict(_INVENTED_WORDS), strict=True)
    return lines + [f"  {word:16} {phones}" for word, phones in invented]


def _next_steps(out: Path) -> list[str]:
    program = "seqsmith" if shutil.which("seqsmith") else f"{quoted(_short(sys.executable))} -m seqsmith"
    folder = quoted(out)
    return [
        "",
        "Use the model:",
        f"  echo jabberwocky | {program} predict {folder}",
        f"  echo tomato | {program} predict {folder} --nbest 3",
        "Train on your own files:",
        f"  {program} train seq2seq --train SOURCES TARGETS --out my-model --time 10m",
    ]


def _short(path: str) -> str:
    inside = Path(path).is_relative_to(Path.cwd()) and Path(path).parent != Path.cwd()
    return str(Path(path).relative_to(Path.cwd())) if inside else path
