"""Everything about a CUDA device, in under ten minutes and with no network: `python benchmarks/gpu.py all`.

It needs only Multi30k's raw German and English files from the data folder, which are 1.3 MB.
"""

import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import gpu_peer
import numpy as np
import torch
from running import WORK, logged, multi30k, parse_arguments

import seqsmith
from seqsmith.data.batching import training_batches
from seqsmith.data.io import read_lines

MODEL = WORK / "gpu"
BASE = {"arch": "transformer-paper", "metric": "loss"}
FAMILIES = ("transformer", "lstm", "gru", "bahdanau", "convs2s", "tcn", "bytenet")
PEER_BATCHES, SORTED_TOGETHER = 20, 100


def train(data: Path, settings: dict[str, Any], **options: Any) -> seqsmith.Model:
    shutil.rmtree(MODEL, ignore_errors=True)
    files = multi30k(data, "train"), multi30k(data, "val")
    return seqsmith.train("seq2seq", *files, out=MODEL, settings=settings, device="cuda", **options)


def speed(data: Path, settings: dict[str, Any], steps: int) -> tuple[seqsmith.Model, float]:
    """Target tokens a second over the last second or more of a run, with batching and the update."""
    model = train(data, settings | {"training.validate_every": steps}, steps=steps)
    return model, logged(MODEL, "train")[-2:][0]["tokens_per_second"]


def tests(data: Path) -> None:
    folder = Path(__file__).parents[1] / "tests" / "gpu"
    subprocess.run([sys.executable, "-m", "pytest", "-q", "--numprocesses", "8", folder], check=True)


def step(data: Path) -> None:
    """Transformer-base beside the peer, which gets both our random batches and ones sorted by length."""
    for tokens, steps in ((4000, 300), (16_000, 170)):
        model, ours = speed(data, BASE | {"training.batch_tokens": tokens}, steps)
        tokenizers = model._predictor.encoding.source, model._predictor.encoding.target
        texts = (read_lines(path) for path in multi30k(data, "train"))
        sides = [tokenizer.encode(own)[0] for tokenizer, own in zip(tokenizers, texts, strict=True)]
        print(f"Transformer-base, {tokens:,} tokens a batch: {ours:,.0f} target tokens/s")
        for name, pool in (("random", 1), ("sorted", SORTED_TOGETHER)):
            sizes, random = sum(side.lengths for side in sides), np.random.default_rng(0)
            batches = training_batches(sizes, 2 * tokens, pool, random)[:PEER_BATCHES]
            taken = [[side.take(batch) for side in sides] for batch in batches]
            peer = gpu_peer.tokens_per_second(taken, [len(tokenizer) for tokenizer in tokenizers])
            print(f"  the peer with {name} batches: {peer:,.0f}, so {ours / peer:.2f}x", flush=True)


def families(data: Path) -> None:
    for arch in FAMILIES:
        settings = {"arch": arch, "model.width": 256, "training.batch_tokens": 4000, "metric": "loss"}
        print(f"{arch}, width 256: {speed(data, settings, 600)[1]:,.0f} target tokens/s", flush=True)


def quality(data: Path) -> None:
    """The default Transformer in a budget of 30 seconds, which includes preparing and validating."""
    model, test = train(data, {"arch": "transformer"}, time=30), multi30k(data, "test_2016_flickr")
    last = logged(MODEL, "valid")[-1]
    print(f"30 s: test BLEU {model.evaluate(test)['bleu']:.1f}, after {last['epoch']:.0f} epochs")
    sentences = read_lines(test[0])
    for name, options in {"beam 5": {}, "greedy": {"beam": 1}, "sampling": {"sample": True}}.items():
        model.predict(sentences[:100], **options)
        began = time.perf_counter()
        model.predict(sentences, **options)
        print(f"  {name}: {len(sentences) / (time.perf_counter() - began):,.0f} sentences/s", flush=True)


def profile(data: Path, settings: dict[str, Any] = BASE | {"training.batch_tokens": 16_000}) -> None:
    """The kernels in which the device spends a step."""
    steps, microseconds, launches = 20, Counter[str](), Counter[str]()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        train(data, settings | {"training.validate_every": steps}, steps=steps)
    for event in profiler.key_averages():
        name = event.key.removeprefix("void ").replace("at::native::", "")[:110]
        microseconds[name] += event.self_device_time_total
        launches[name] += event.count * bool(event.self_device_time_total)
    print(f"a step: {microseconds.total() / steps / 1000:.1f} ms in {launches.total() // steps:,} kernels")
    for name, total in microseconds.most_common(20):
        print(f"  {total / steps / 1000:5.2f} ms {launches[name] // steps:4} {name}")


if __name__ == "__main__":
    benchmarks = {one.__name__: one for one in (tests, step, families, quality, profile)}
    folder, names = parse_arguments(__doc__, ["all", *benchmarks])
    if not torch.cuda.is_available():
        raise SystemExit("there is no CUDA device.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for name in benchmarks if "all" in names else names:
        benchmarks[name](folder)
