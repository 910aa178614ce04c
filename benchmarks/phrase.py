"""Phrase-based translation on Multi30k: quality, decoding speed, and growth with the corpus.

`speed` needs the models that `quality` here and `multi30k` in quality.py leave in the work folder.
"""

import gzip
import json
import random
import re
import shutil
from pathlib import Path

from costs import Cost, growth, measure_seqsmith, verdict
from running import WORK, multi30k, parse_arguments, python

MODEL, NEURAL = "multi30k-phrase", "multi30k"
TIMING = """
import pathlib, sys, time, seqsmith
model, path = seqsmith.load(sys.argv[1]), pathlib.Path(sys.argv[2])
options = {} if model.settings["arch"] == "phrase" else {"beam": 5}
def rates():
    wall, cpu = time.perf_counter(), time.process_time()
    count = len(model.predict(path, **options))
    return count / (time.perf_counter() - wall), count / (time.process_time() - cpu)
print(*max(rates() for _ in range(3)))
"""


def train(name: str, files: list[Path], valid: list[Path], *flags: str) -> Cost:
    """Afresh, into the work folder."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    data = ("--train", *files, "--valid", *valid)
    return measure_seqsmith("train", "seq2seq", "--arch", "phrase", *data, "--out", WORK / name, *flags)


def quality(data: Path) -> str:
    cost = train(MODEL, multi30k(data, "train"), multi30k(data, "val"))
    test = multi30k(data, "test_2016_flickr")
    scores = json.loads(python("-m", "seqsmith", "evaluate", WORK / MODEL, *test, "--json").output)
    return (
        f"BLEU {scores['bleu']:.2f} (target 32: {verdict(scores['bleu'] >= 32)}), chrF {scores['chrf']:.1f}; "
        f"{cost} (target 300 s: {verdict(cost.seconds <= 300)})"
    )


def decoding_rates(name: str, data: Path) -> list[float]:
    """Sentences a second, and a CPU second."""
    return list(map(float, python("-c", TIMING, WORK / name, multi30k(data, "val")[0]).output.split()))


def speed(data: Path) -> str:
    phrase = decoding_rates(MODEL, data)
    report = f"{phrase[0]:.0f} sentences a second, {phrase[1]:.0f} a CPU second"
    if not (WORK / NEURAL).exists():
        return f"{report}. To compare with the neural model, run `quality.py {NEURAL}` first."
    neural = decoding_rates(NEURAL, data)
    met = verdict(phrase[0] >= neural[0])
    return f"{report}; the neural model with beam 5: {neural[0]:.0f} and {neural[1]:.0f} ({met})"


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
    _, small, large = (  # the first run may have to compile
        train("phrase-scaling", copies(files, count), valid, "--set", "tuning.rounds=0")
        for count in (1, 1, 10)
    )
    return growth(small, large)


PARTS = {"quality": quality, "speed": speed, "scaling": scaling}

if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, PARTS)
    for chosen in names:
        print(f"{chosen}: {PARTS[chosen](folder)}", flush=True)
