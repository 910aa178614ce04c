"""Training on a CUDA device. These skip where there is none."""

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
from seqsmith.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

ARCHITECTURES = ("transformer", "lstm", "gru", "bahdanau", "sutskever", "convs2s", "tcn", "bytenet")
OF_TEXT = toy_tasks.of_text() | {"stream": stream()} | {arch: seq2seq(arch=arch) for arch in ARCHITECTURES}
EXACT = {"model.dropout": 0.0, "training.precision": "float32", "training.learning_rate": 1e-4}


def assert_learns(options, folder):
    settings = options["settings"] | {"training.validate_every": 10}
    seqsmith.train(**options | {"settings": settings}, steps=40, device="cuda", out=folder)
    first, *_, last = toy.log(folder, "valid")
    assert last["loss"] < first["loss"] and not toy.log(folder, "skipped")


@pytest.mark.parametrize("task", OF_TEXT)
def test_a_task_of_text_learns(tmp_path, task):
    assert_learns(OF_TEXT[task], tmp_path)


@pytest.mark.parametrize("task", ["caption", "dense-caption"])
def test_a_task_of_pictures_learns(tmp_path, monkeypatch, task):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    assert_learns(toy_tasks.of_pictures(tmp_path)[task], tmp_path / "model")


@pytest.mark.parametrize("task", OF_TEXT)
def test_a_step_never_waits_for_the_device(monkeypatch, task):
    plain_step, watched = Trainer._step, []

    def step(trainer, signals):
        watched.append(trainer._state.step in (1, 2))  # the first sets libraries up, and the last reports
        torch.cuda.set_sync_debug_mode("error" if watched[-1] else "default")
        try:
            return plain_step(trainer, signals)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "_step", step)
    monkeypatch.setattr(reporting, "_REPORT_SECONDS", math.inf)
    seqsmith.train(**OF_TEXT[task], steps=4, device="cuda")
    assert sum(watched) == 2


@pytest.mark.parametrize(("precision", "error"), [("float32", 0.01), ("bfloat16", 0.1)])
def test_the_first_gradient_is_the_cpus(precision, error):
    on_cpu = processes.alone(seq2seq(EXACT, steps=1))
    on_gpu = processes.alone(seq2seq(EXACT | {"training.precision": precision}, steps=1, device="cuda"))
    (wanted,), (found,) = on_cpu.gradients, on_gpu.gradients
    assert np.linalg.norm(found - wanted) < error * np.linalg.norm(wanted)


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
    assert "Interrupted" in processes.alone(options | {"device": "cuda", "fault": (signal.SIGTERM, 3)}).error
    assert len(processes.alone(options).rates) == 5


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="NCCL needs two CUDA devices")
def test_two_gpus_get_the_gradient_of_one():
    options = seq2seq(EXACT | {"training.accumulate": 2}, steps=3, device="cuda")
    ranks, single = processes.Launcher().train(options, {}, {}), processes.alone(options)
    for found, wanted in zip(ranks[1].gradients, single.gradients, strict=True):
        assert np.linalg.norm(found - wanted) < 0.01 * np.linalg.norm(wanted)
