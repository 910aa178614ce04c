"""What a training step does on a GPU, as far as a CPU can show it."""

import math
from contextlib import nullcontext
from importlib.resources import files

import numpy as np
import pytest
import torch
import toy
import toy_tasks
from torch.utils._python_dispatch import TorchDispatchMode
from toy_tasks import seq2seq, stream

import seqsmith
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.tasks.lm.neural import LanguageObjective
from seqsmith.tasks.seq2seq.neural import Seq2SeqObjective
from seqsmith.training import distributed as joining
from seqsmith.training import reporting, step

CALM = {"model.dropout": 0.0, "training.learning_rate": 1e-3}


def trained(options):
    """The weights. A key's bias has a gradient of 0, whose rounding errors Adam turns into whole steps."""
    weights = seqsmith.train(**options, device="cpu").network.state_dict()
    return {name: value for name, value in weights.items() if not name.endswith("key_value.bias")}


def exhaust(kind):
    """Fail as that allocator does. The words for MPS are those of PyTorch's bug reports."""
    if kind == "cpu":
        torch.empty(2**60, dtype=torch.uint8)
    if kind == "numpy":
        np.empty(2**60, np.uint8)
    if kind == "mps":
        raise RuntimeError("MPS backend out of memory (MPS allocated: 5.56 GB, max allowed: 6.80 GB).")
    if kind == "driver":
        raise torch.AcceleratorError("CUDA error: out of memory")
    raise torch.OutOfMemoryError


def run_out_above(monkeypatch, objective, most, kind="cuda"):
    """Memory runs out in the backward pass of a batch of over `most` tokens, with some gradients in place."""
    plain_loss = objective.loss

    def loss(self, batch):
        value, count = plain_loss(self, batch)
        if count > most:
            value.backward()
            exhaust(kind)
        return value, count

    monkeypatch.setattr(objective, "loss", loss)


@pytest.mark.parametrize(
    ("options", "objective", "most"),
    [
        (seq2seq(CALM | {"training.accumulate": 2}, steps=3), Seq2SeqObjective, 50),
        (stream(CALM, steps=3), LanguageObjective, 30),
        (toy_tasks.job("lm", toy_tasks.LINES, CALM, steps=3, arch="transformer"), LanguageObjective, 40),
    ],
)
def test_a_batch_that_does_not_fit_is_taken_in_parts(monkeypatch, caplog, options, objective, most):
    whole = trained(options)
    run_out_above(monkeypatch, objective, most)
    torch.testing.assert_close(trained(options), whole, atol=2e-4, rtol=0)
    assert caplog.text.count("out of memory: taking batches in 4 parts") == 1


@pytest.mark.parametrize("kind", ["cuda", "driver", "mps", "cpu", "numpy"])
def test_a_single_example_that_does_not_fit_is_a_clear_stop(monkeypatch, caplog, kind):
    run_out_above(monkeypatch, Seq2SeqObjective, 2, kind)
    with pytest.raises(seqsmith.TrainingError, match="ran out of memory"):
        trained(seq2seq(steps=2))
    assert "taking batches in 2 parts" in caplog.text


def test_another_failure_is_not_taken_for_a_lack_of_memory(monkeypatch):
    monkeypatch.setattr(Seq2SeqObjective, "loss", lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="inconsistent tensor size"):
        trained(seq2seq(steps=2))


def test_prediction_halves_a_batch_that_does_not_fit(monkeypatch):
    model, sources = seqsmith.train(**seq2seq(steps=5), device="cpu"), [source for source, _ in toy.VALID]
    whole, plain_encode = model.predict(sources), EncoderDecoder.encode
    monkeypatch.setattr(
        EncoderDecoder,
        "encode",
        lambda network, source: exhaust("mps") if source.layout.batch > 3 else plain_encode(network, source),
    )
    assert len(sources) > 6 and model.predict(sources) == whole


class Operators(TorchDispatchMode):
    """Collects the names of those that run, and of those that compute in float64."""

    def __init__(self):
        super().__init__()
        self.names, self.in_doubles = set(), set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result, name = operator(*args, **(kwargs or {})), operator.name().removeprefix("aten::")
        self.names.add(name)
        if getattr(result, "dtype", None) is torch.float64 and name != "lift_fresh":  # which wraps an array
            self.in_doubles.add(name)
        return result


def test_pytorch_lists_an_mps_kernel_for_every_operator_used(monkeypatch):
    yaml = pytest.importorskip("yaml")
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    declared = {
        entry["func"].partition("(")[0]: entry for entry in yaml.load(table.read_bytes(), yaml.CSafeLoader)
    }

    def runs_on_mps(name):
        entry = declared[name]
        backends = ", ".join(entry.get("dispatch", ())).split(", ")
        if any(backend == "MPS" or backend.startswith("Composite") for backend in backends):
            return True
        delegate = entry.get("structured_delegate")
        return runs_on_mps(delegate) if delegate else "dispatch" not in entry

    monkeypatch.setenv("SEQSMITH_KERNELS", "torch")
    copying = seq2seq({"model.copy_source": True, "metric": "chrf", "search.max_length": 2}, arch="bahdanau")
    with Operators() as used:
        for options in (*STEPPED.values(), copying):
            seqsmith.train(**options, steps=1, device="cpu")
    assert not runs_on_mps("mkldnn_linear") and len(used.names) > 100
    on_device = {name for name in used.names if "_for_cpu" not in name} - {"linalg_qr"}  # which only builds
    assert {name for name in on_device if not runs_on_mps(name)} == set()
    assert used.in_doubles == set()


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_the_device_skips_a_failed_step_as_the_host_does(tmp_path, monkeypatch, optimizer):
    plain_loss, batches = Seq2SeqObjective.loss, []

    def loss(objective, batch):
        value, count = plain_loss(objective, batch)
        batches.append(batch)
        return {2: value * torch.nan, 3: value + torch.inf}.get(len(batches) % 6, value), count

    monkeypatch.setattr(Seq2SeqObjective, "loss", loss)
    options = seq2seq(CALM | {"training.optimizer": optimizer, "training.average": 0}, steps=6)
    waiting = trained(options)
    monkeypatch.setattr(step, "_ASYNCHRONOUS_DEVICES", ("cpu",))
    torch.testing.assert_close(trained(options | {"out": tmp_path}), waiting, atol=1e-4, rtol=0)
    assert [record["step"] for record in toy.log(tmp_path, "skipped")] == [2, 3]


class ResultsWanted(Exception):
    pass


ARCHITECTURES = {arch: seq2seq(arch=arch) for arch in ("lstm", "convs2s")}
STEPPED = toy_tasks.of_text() | ARCHITECTURES | {"stream": stream()}


@pytest.mark.parametrize("task", STEPPED)
def test_a_step_reads_nothing_from_the_device(monkeypatch, task):
    """Tensors on the device `meta` have no values, so any look at one raises."""

    def catch_up(reporter, last=False):
        assert last
        raise ResultsWanted

    monkeypatch.setattr(joining, "choose_device", lambda name: torch.device("meta"))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device=None: False)  # autocast refuses `meta`
    monkeypatch.setattr(torch, "autocast", lambda *given, **named: nullcontext())
    monkeypatch.setattr(step, "_ASYNCHRONOUS_DEVICES", ("meta",))
    monkeypatch.setattr(reporting, "_REPORT_SECONDS", math.inf)
    monkeypatch.setattr(reporting.Reporter, "catch_up", catch_up)
    with pytest.raises(ResultsWanted):
        seqsmith.train(**STEPPED[task], steps=1)
