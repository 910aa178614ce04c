"""Training and decoding on a CUDA device."""

import math
import signal

import numpy as np
import processes
import pytest
import torch
import toy
import toy_tasks
from toy_tasks import seq2seq, stream

import seqsmith
from seqsmith.training import reporting
from seqsmith.training.interrupts import Interrupted
from seqsmith.training.trainer import Trainer

ARCHITECTURES = ("transformer", "lstm", "gru", "bahdanau", "sutskever", "convs2s", "tcn", "bytenet")
OF_TEXT = toy_tasks.of_text() | {"stream": stream()} | {arch: seq2seq(arch=arch) for arch in ARCHITECTURES}
EXACT = {"model.dropout": 0.0, "training.precision": "float32", "training.learning_rate": 1e-4}


def interrupt(options, step):
    plain_advance = Trainer._advance

    def advance(trainer, *arguments):
        plain_advance(trainer, *arguments)
        if trainer._state.step == step:
            signal.raise_signal(signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Trainer, "_advance", advance)
        seqsmith.train(**options)


def assert_learns(options, folder):
    """It is interrupted halfway, and resumes."""
    options = options | {"steps": 40, "device": "cuda", "out": folder}
    options["settings"] = options["settings"] | {"training.validate_every": 10}
    interrupt(options, 9)
    seqsmith.train(**options)
    first, *_, last = toy.log(folder, "valid")
    assert len(toy.log(folder, "start")) == 2 and not toy.log(folder, "skipped")
    assert last["step"] == 40 and last["loss"] < first["loss"]


@pytest.mark.parametrize("task", OF_TEXT)
def test_a_task_of_text_learns(tmp_path, task):
    assert_learns(OF_TEXT[task], tmp_path)


@pytest.mark.parametrize("task", ["caption", "dense-caption"])
def test_a_task_of_pictures_learns(tmp_path, monkeypatch, task):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    assert_learns(toy_tasks.of_pictures(tmp_path)[task], tmp_path / "model")


@pytest.mark.parametrize("task", OF_TEXT)
def test_a_step_never_waits_for_the_device(monkeypatch, task):
    plain_step, watched = Trainer._take_step, []

    def step(trainer, signals):
        watched.append(trainer._state.step in (1, 2))  # the first sets libraries up, and the last reports
        torch.cuda.set_sync_debug_mode("error" if watched[-1] else "default")
        try:
            return plain_step(trainer, signals)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "_take_step", step)
    monkeypatch.setattr(reporting, "_REPORT_SECONDS", math.inf)
    seqsmith.train(**OF_TEXT[task], steps=4, device="cuda")
    assert sum(watched) == 2


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize(("precision", "error"), [("float32", 0.01), ("bfloat16", 0.1)])
def test_the_first_gradient_is_the_cpus(monkeypatch, arch, precision, error):
    monkeypatch.setenv("SEQSMITH_KERNELS", "torch")
    (wanted,) = processes.alone(seq2seq(EXACT, arch=arch, steps=1)).gradients
    monkeypatch.delenv("SEQSMITH_KERNELS")
    on_gpu = seq2seq(EXACT | {"training.precision": precision}, arch=arch, steps=1, device="cuda")
    (found,) = processes.alone(on_gpu).gradients
    assert np.linalg.norm(found - wanted) < error * np.linalg.norm(wanted)


SEARCHES = [
    {"beam": 1},
    {"nbest": 3, "no_repeat_ngram": 2, "min_length": 3},
    {"temperature": 2.0, "top_k": 5, "top_p": 0.9, "seed": 1, "nbest": 2},
    {"prefix": toy.VALID[0][1].split()[0], "ban": [toy.VALID[1][1].split()[-1]]},
    {"require": [toy.VALID[0][1].split()[0]]},
]


def test_decoding_gives_the_cpus_outputs(tmp_path):
    folder = toy.train(tmp_path / "model", {"model.dropout": 0.0}, steps=150).folder
    sources, targets = [source for source, _ in toy.VALID], [target for _, target in toy.TRAIN]
    fused = seqsmith.train("lm", targets, arch="lstm", steps=9, settings={"text.like": str(folder)})
    for count in (1, 2):
        on_cpu, on_gpu = (
            seqsmith.ensemble([seqsmith.load(folder, device=device)] * count) for device in ("cpu", "cuda")
        )
        for options in (*SEARCHES, {"lm": fused}):
            assert on_gpu.predict(sources, **options) == on_cpu.predict(sources, **options), options


def test_training_goes_on_when_memory_really_runs_out(caplog):
    pairs = [(f"{at} {line} " * 10, f"{line} " * 10) for at, line in enumerate(toy_tasks.LINES * 40)]
    settings = {"model.width": 256, "training.batch_tokens": 100_000, "metric": "loss"}
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        model = seqsmith.train("seq2seq", pairs, pairs[:9], steps=3, settings=settings, device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "taking batches in 2 parts" in caplog.text
    assert math.isfinite(model.score(pairs[:1])[0]["log_probability"])


def test_a_run_begun_on_the_gpu_ends_on_the_cpu(tmp_path):
    options = seq2seq(steps=8, out=tmp_path)
    interrupt(options | {"device": "cuda"}, 3)
    assert len(processes.alone(options).rates) == 5


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="NCCL needs two CUDA devices")
def test_two_gpus_get_the_gradient_of_one():
    options = seq2seq(EXACT | {"training.accumulate": 2}, steps=3, device="cuda")
    ranks, single = processes.Launcher().train(options, {}, {}), processes.alone(options)
    for found, wanted in zip(ranks[1].gradients, single.gradients, strict=True):
        assert np.linalg.norm(found - wanted) < 0.01 * np.linalg.norm(wanted)
