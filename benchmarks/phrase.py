"""Phrase-based translation on Multi30k: quality, decoding speed, and growth with the corpus.

`speed` needs the models that `quality` here and `multi30k` in quality.py leave in the work folder.
"""

import gzip
import json
import random
import re
from pathlib import Path

from running import WORK, multi30k, parse_arguments, python, train

MODEL = "multi30k-phrase"
TIMING = """
import pathlib, sys, time, seqsmith
model, path = seqsmith.load(sys.argv[1]), pathlib.Path(sys.argv[2])
options = {} if model.settings["arch"] == "phrase" else {"beam": 5}
def rate():
    began = time.perf_counter()
    return len(model.predict(path, **options)) / (time.perf_counter() - began)
print(max(rate() for _ in range(3)))
"""


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def quality(data: Path) -> str:
    model, trained = train(MODEL, multi30k(data, "train"), multi30k(data, "val"), "--arch", "phrase")
    test = multi30k(data, "test_2016_flickr")
    scores = json.loads(python("-m", "seqsmith", "evaluate", model, *test, "--json").output)
    return (
        f"BLEU {scores['bleu']:.2f} (target 32: {verdict(scores['bleu'] >= 32)}), chrF {scores['chrf']:.1f}; "
        f"{trained.seconds:.0f} s (target 300: {verdict(trained.seconds <= 300)}), "
        f"peak memory {trained.peak_rss_mib:.0f} MiB"
    )


def speed(data: Path) -> str:
    sources = multi30k(data, "val")[0]
    phrase, neural = (
        float(python("-c", TIMING, WORK / name, sources).output) for name in (MODEL, "multi30k")
    )
    return (
        f"{phrase:.0f} sentences/s; the neural model with beam 5 {neural:.0f} ({verdict(phrase >= neural)})"
    )


def copies(files: list[Path], count: int) -> list[Path]:
    """The corpus several times over. Each copy has words of its own, so the model grows as fast as it can."""
    written = []
    for file in files:
        text = gzip.decompress(file.read_bytes()).decode()
        endings = ["", *("".join(random.Random(copy).choices("qxzjv", k=4)) for copy in range(1, count))]
        written.append(WORK / f"phrase-{count}x.{file.stem}")
        written[-1].write_text("".join(re.sub(r"\w+", rf"\g<0>{end}", text) for end in endings), "utf-8")
    return written


def scaling(data: Path) -> str:
    """Without tuning, whose time does not grow with the corpus."""
    files, valid = multi30k(data, "train"), multi30k(data, "val")
    flags = ("--arch", "phrase", "--set", "tuning.rounds=0")
    _, small, large = (
        train("phrase-scaling", copies(files, count), valid, *flags)[1] for count in (1, 1, 10)
    )
    time, memory = large.seconds / small.seconds, large.peak_rss_mib / small.peak_rss_mib
    return (
        f"{small.seconds:.0f} s to {large.seconds:.0f} s ({time:.1f} times), {small.peak_rss_mib:.0f} MiB to "
        f"{large.peak_rss_mib:.0f} MiB ({memory:.1f} times); target 12: {verdict(max(time, memory) <= 12)}"
    )


PARTS = {"quality": quality, "speed": speed, "scaling": scaling}

if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, PARTS)
    for chosen in names:
        print(f"{chosen}: {PARTS[chosen](folder)}", flush=True)
