"""Training on a CUDA device, in about five minutes: speed by precision, attention kernels, and quality.

The tests for it are `pytest tests/test_gpu.py`.
"""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from running import WORK, logged, multi30k, parse_arguments

import seqsmith
from seqsmith.blocks import Layout
from seqsmith.kernels.attention import packed_attention

SECONDS, QUALITY_SECONDS, REPEATS = 20, 60, 50
SIZES = {"model.width": 512, "training.batch_tokens": 16_000, "metric": "loss"}


def train(data: Path, seconds: int, settings: dict[str, object]) -> seqsmith.Model:
    shutil.rmtree(WORK / "gpu", ignore_errors=True)
    files = multi30k(data, "train"), multi30k(data, "val")
    return seqsmith.train("seq2seq", *files, out=WORK / "gpu", time=seconds, settings=settings, device="cuda")


def speed(data: Path) -> None:
    for arch in ("transformer", "lstm", "convs2s"):
        for precision in ("float32", "bfloat16"):
            torch.cuda.reset_peak_memory_stats()
            train(data, SECONDS, SIZES | {"arch": arch, "training.precision": precision})
            rate = np.median([record["tokens_per_second"] for record in logged(WORK / "gpu", "train")])
            peak = torch.cuda.max_memory_allocated() >> 20
            print(f"{arch}, {precision}: {rate:,.0f} target tokens/s, {peak:,} MiB", flush=True)


def milliseconds(attend: Callable[[], torch.Tensor]) -> float:
    """Of a forward and a backward pass."""
    for repeats in (3, REPEATS):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(repeats):
            attend().sum().backward()
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - began) / REPEATS


def compare_attention(longest: int) -> None:
    from torch.nn.attention.varlen import varlen_attn

    layout = Layout(np.random.default_rng(0).integers(1, longest + 1, 32_000 // longest), "cuda")
    options = {"device": "cuda", "dtype": torch.bfloat16, "requires_grad": True}
    queries, keys_values = (torch.randn(layout.tokens, *pair, 8, 64, **options) for pair in ((), (2,)))
    offsets = torch.tensor(layout.offsets, dtype=torch.int32, device="cuda")
    padded = milliseconds(lambda: packed_attention(queries, keys_values, layout, layout))
    varying = milliseconds(
        lambda: varlen_attn(queries, *keys_values.unbind(1), offsets, offsets, longest, longest)
    )
    print(f"attention, lengths up to {longest}: {padded:.2f} ms padded, {varying:.2f} ms variable-length")


def attention(data: Path) -> None:
    """The fused kernel on padded sequences, which training uses, beside the variable-length one."""
    for longest in (32, 128, 1024):
        compare_attention(longest)


def quality(data: Path) -> None:
    model, test = train(data, QUALITY_SECONDS, {}), multi30k(data, "test_2016_flickr")
    bleu, began = model.evaluate(test)["bleu"], time.perf_counter()
    rate = len(model.predict(test[0])) / (time.perf_counter() - began)
    print(f"defaults, {QUALITY_SECONDS} s: BLEU {bleu:.1f}; {rate:,.0f} sentences/s with beam 5")


if __name__ == "__main__":
    benchmarks = {"speed": speed, "attention": attention, "quality": quality}
    folder, names = parse_arguments(__doc__, benchmarks)
    if not torch.cuda.is_available():
        raise SystemExit("there is no CUDA device.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for name in names:
        benchmarks[name](folder)
