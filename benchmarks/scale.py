"""Training on two processes, preparing a large corpus, and distillation, all on Multi30k.

`ranks` needs two free cores. `distil` takes the model of `quality.py multi30k` as its teacher.
"""

import gzip
import os
import random
import shutil
import sys
import time
from pathlib import Path

from costs import MOST_GROWTH, measure_seqsmith, verdict
from running import THREADS, WORK, logged, multi30k, parse_arguments, python, train

LEAST_RANK_GAIN = 1.7
PAIRS, MOST_MIB = (300_000, 3_000_000), 2e9 / 2**20
MOST_BLEU_LOST, LEAST_SPEED_UP, STUDENT_EPOCHS = 1.0, 2.0, 6
# The model and the batch that the defaults choose for ten minutes on two cores.
MODEL = "--set model.width=128 --set model.dropout=0.1 --set training.batch_tokens=1600 --set metric=loss"
ONE_VALIDATION = "--set training.validate_every=1000000"


def ranks(data: Path) -> None:
    """Target tokens a second of two single-thread processes beside one, each with batches of one size."""
    speeds, model = [], WORK / "ranks"
    environment = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1"
    for launcher in ("", torchrun):
        shutil.rmtree(model, ignore_errors=True)
        files = ["--train", *multi30k(data, "train"), "--valid", *multi30k(data, "val"), "--out", model]
        flags = (
            f"--steps 110 {MODEL} {ONE_VALIDATION} --set source.vocabulary=4000 --set target.vocabulary=4000"
        )
        words = [*launcher.split(), "-m", "seqsmith", "train", "seq2seq", *files, *flags.split()]
        python(*words, environment=environment)
        _, first, *_, last = logged(model, "train")  # the first second loads the kernels
        speeds.append((last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"]))
    gain = speeds[1] / speeds[0]
    print(
        f"ranks: {speeds[0]:,.0f} tokens/s on one, {speeds[1]:,.0f} on two: {gain:.2f} times "
        f"(at least {LEAST_RANK_GAIN}: {verdict(gain >= LEAST_RANK_GAIN)})"
    )


def write_corpus(data: Path, count: int) -> list[Path]:
    """Multi30k over and over. Each pair starts with a number, so that hardly two are the same."""
    paths = [WORK / f"corpus.{language}" for language in ("de", "en")]
    for original, path in zip(multi30k(data, "train"), paths, strict=True):
        lines, numbers = gzip.decompress(original.read_bytes()).splitlines(keepends=True), random.Random(0)
        with path.open("wb") as file:
            file.writelines(
                b"%d: %s" % (numbers.randrange(10**4), lines[at % len(lines)]) for at in range(count)
            )
    return paths


def corpus(data: Path) -> None:
    """The whole command with a cold cache: preparation, ten steps and a validation."""
    costs, prepared, model = [], [], WORK / "corpus-model"
    os.environ["SEQSMITH_CACHE"] = str(cache := WORK / "corpus-cache")
    for count in PAIRS:
        files = write_corpus(data, count)
        try:
            flags = f"--steps 10 {MODEL} {ONE_VALIDATION}".split()
            costs.append(measure_seqsmith("train", "seq2seq", "--train", *files, "--out", model, *flags))
            prepared.append(logged(model, "start")[0]["seconds"])
            stored = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
            ids = sum(path.stat().st_size for path in cache.rglob("ids")) / 2**20  # a long run maps them all
        finally:
            for folder in (model, cache):
                shutil.rmtree(folder, ignore_errors=True)
            for path in files:
                path.unlink()
        print(
            f"corpus: {count:,} pairs: ready at {prepared[-1]:.1f} s; {costs[-1]}; cache {stored >> 20} MiB"
        )
    wall, cpu = prepared[1] / prepared[0], costs[1].cpu_seconds / costs[0].cpu_seconds
    print(
        f"corpus: {wall:.1f} times the preparation time, {cpu:.1f} times the CPU time "
        f"(at most {MOST_GROWTH}: {verdict(max(wall, cpu) <= MOST_GROWTH)}); "
        f"peak {costs[1].mib:,.0f} MiB, and at most {ids:,.0f} more for the mapped ids "
        f"(under 2 GB: {verdict(costs[1].mib + ids < MOST_MIB)})"
    )


def translate(folder: Path, files: list[Path], beam: int) -> tuple[float, float]:
    """BLEU, and sentences for each CPU second in the best of three passes."""
    import seqsmith

    model, seconds = seqsmith.load(folder, device="cpu", threads=THREADS), []
    for _ in range(3):
        began = time.process_time()
        outputs = model.predict(files[0], beam=beam)
        seconds.append(time.process_time() - began)
    return seqsmith.metric("bleu", outputs, files[1])["bleu"], len(outputs) / min(seconds)


def distil(data: Path) -> None:
    """Each model with its own default beam, and for comparison with the other's."""
    teacher, test = WORK / "multi30k", multi30k(data, "test_2016_flickr")
    if not teacher.exists():
        raise SystemExit("there is no teacher yet. Run: python benchmarks/quality.py multi30k")
    flags = ("--teacher", teacher, "--epochs", STUDENT_EPOCHS, "--set", "training.validate_every=900")
    student, _ = train("student", multi30k(data, "train"), multi30k(data, "val"), *flags)
    report(teacher, student, test)


def report(teacher: Path, student: Path, files: list[Path]) -> None:
    results = {
        (model, beam): translate(model, files, beam) for model in (teacher, student) for beam in (5, 1)
    }
    for (model, beam), (bleu, speed) in results.items():
        print(f"distil: {model.name}, beam {beam}: BLEU {bleu:.2f}, {speed:,.0f} sentences a CPU second")
    (taught, slow), (learned, fast) = results[teacher, 5], results[student, 1]
    met = taught - learned <= MOST_BLEU_LOST and fast / slow >= LEAST_SPEED_UP
    print(f"distil: {learned - taught:+.2f} BLEU at {fast / slow:.1f} times the speed ({verdict(met)})")


if __name__ == "__main__":
    benchmarks = {"ranks": ranks, "corpus": corpus, "distil": distil}
    folder, names = parse_arguments(__doc__, benchmarks)
    for name in names:
        benchmarks[name](folder)
