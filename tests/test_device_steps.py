"""What a training step does on a GPU, as far as a CPU can show it."""

import math
from contextlib import nullcontext

import pytest
import torch
import toy
import toy_tasks
from toy_tasks import seq2seq, stream

import seqsmith
from seqsmith.tasks.lm.objective import LanguageObjective
from seqsmith.tasks.seq2seq.objective import Seq2SeqObjective
from seqsmith.training import joining, reporting, trainer

CALM = {"model.dropout": 0.0, "training.learning_rate": 1e-3}


def trained(options):
    return seqsmith.train(**options, device="cpu").network.state_dict()


def run_out_above(monkeypatch, objective, most):
    """Memory runs out in the backward pass of a batch of over `most` tokens, with some gradients in place."""
    plain_loss = objective.loss

    def loss(self, batch):
        value, count = plain_loss(self, batch)
        if count > most:
            value.backward()
            raise torch.OutOfMemoryError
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


def test_a_single_example_that_does_not_fit_is_a_clear_stop(monkeypatch):
    run_out_above(monkeypatch, Seq2SeqObjective, 2)
    with pytest.raises(seqsmith.TrainingError, match="ran out of memory"):
        trained(seq2seq(steps=2))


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
    monkeypatch.setattr(trainer, "_RUNS_AHEAD_OF", ("cpu",))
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
    monkeypatch.setattr(trainer, "_RUNS_AHEAD_OF", ("meta",))
    monkeypatch.setattr(reporting, "_REPORT_SECONDS", math.inf)
    monkeypatch.setattr(reporting.Reporter, "catch_up", catch_up)
    with pytest.raises(ResultsWanted):
        seqsmith.train(**STEPPED[task], steps=1)
