"""The 5-gram model of the Penn Treebank beside IRSTLM (Debian's `irstlm`), and on ten times the text."""

import gzip
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

from costs import Cost, growth, measure, measure_seqsmith, verdict
from running import WORK, parse_arguments, python

PUBLISHED, TOLERANCE, RUNS = 141.2, 0.02, 3
# IRSTLM's improved Kneser-Ney stops with an error on this text, so it gets improved shift-beta, which its
# scripts substitute for that. Singletons are kept, and its binary format spares it writing ARPA.
IRSTLM_SETTINGS = ["-n=5", "-lm=isb", "-ps=no"]


def ptb(data: Path, split: str) -> Path:
    return data / "ptb" / f"ptb.{split}.txt.gz"


def sentences(path: Path) -> list[list[str]]:
    return [line.split() for line in gzip.decompress(path.read_bytes()).decode().splitlines()]


def build(text: Path) -> tuple[Path, Cost]:
    """The fastest of several runs of the whole command, since the first may have to compile."""
    model, runs = WORK / "ngram", []
    flags = ["--arch", "ngram", "--set", "ngram.order=5", "--train", text, "--out", model]
    for _ in range(RUNS):
        shutil.rmtree(model, ignore_errors=True)
        runs.append(measure_seqsmith("train", "lm", *flags))
    return model, min(runs, key=lambda run: run.seconds)


def build_with_irstlm(data: Path) -> tuple[float, Cost]:
    """Test perplexity, and the cost of the fastest build. Preparing its input is not timed."""
    train, test, model = (WORK / f"irstlm.{name}" for name in ("train", "test", "blm"))
    for split, path in (("train", train), ("test", test)):
        # IRSTLM would add a penalty to `<unk>`, which is an ordinary word here.
        lines = (" ".join(words).replace("<unk>", "UNK") for words in sentences(ptb(data, split)))
        path.write_text("".join(f"<s> {line} </s>\n" for line in lines))
    runs = [measure("irstlm", "tlm", f"-tr={train}", *IRSTLM_SETTINGS, f"-obin={model}") for _ in range(RUNS)]
    report = subprocess.check_output(["irstlm", "compile-lm", model, f"--eval={test}"], text=True)
    return float(re.findall(r"PP=([\d.]+)", report)[0]), min(runs, key=lambda run: run.seconds)


def beside_irstlm(data: Path) -> None:
    if not shutil.which("irstlm"):
        raise SystemExit("irstlm is not installed: apt-get install irstlm")
    model, built = build(ptb(data, "train"))
    scores = json.loads(python("-m", "seqsmith", "evaluate", model, ptb(data, "test"), "--json").output)
    close = abs(scores["perplexity"] / PUBLISHED - 1) <= TOLERANCE
    peer_perplexity, peer = build_with_irstlm(data)
    print(
        f"seqsmith: perplexity {scores['perplexity']:.2f} "
        f"(within {TOLERANCE:.0%} of {PUBLISHED}: {verdict(close)}), built in {built}\n"
        f"irstlm: perplexity {peer_perplexity:.2f}, built in {peer} "
        f"(seqsmith faster: {verdict(built.seconds < peer.seconds)})",
        flush=True,
    )


def write_copies(lines: list[list[str]], copies: int) -> Path:
    """Each copy swaps the words around, so that the number of distinct n-grams grows as fast as the text."""
    words, path = sorted({word for line in lines for word in line}), WORK / f"ptb-times-{copies}.txt"
    with path.open("w") as file:
        for copy in range(copies):
            swapped = dict(zip(words, random.Random(copy).sample(words, len(words)), strict=True))
            file.writelines(" ".join(map(swapped.__getitem__, line)) + "\n" for line in lines)
    return path


def scaling(data: Path) -> None:
    lines = sentences(ptb(data, "train"))
    small, large = (build(write_copies(lines, copies))[1] for copies in (1, 10))
    print(f"ten times the text: {growth(small, large)}", flush=True)


BENCHMARKS = {"ptb": beside_irstlm, "scaling": scaling}

if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, BENCHMARKS)
    for chosen in names:
        BENCHMARKS[chosen](folder)
