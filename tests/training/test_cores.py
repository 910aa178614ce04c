"""Each core takes its own part of the batch."""

import itertools
import os
import signal
import time

import numpy as np
import pytest
import torch
import toy
import toy_tasks
from toy_tasks import seq2seq, stream

import seqsmith
from seqsmith.architectures.transformer import TransformerEncoder
from seqsmith.core.threads import Runner
from seqsmith.generation.batches import in_batches
from seqsmith.tasks.seq2seq.neural import Seq2SeqObjective
from seqsmith.training import division, placement, trainer, workers
from seqsmith.training.core_step import CoreStep
from seqsmith.training.optimizer import Optimizer, WeightAverage, cut
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.step import Step

needs_fork = pytest.mark.skipif(not workers.can_fork(), reason="the workers are threads here")


@pytest.fixture(autouse=True)
def taken(monkeypatch):
    """The kinds of step that trainings took. Tiny models are divided as large ones are."""
    monkeypatch.setattr(division, "_FLOPS_WHILE_LOCKED", 1)
    monkeypatch.setattr(division, "_SMALL_TABLE", 0)
    steps, choose = [], trainer.choose_step
    monkeypatch.setattr(trainer, "choose_step", lambda *given: steps.append(choose(*given)) or steps[-1])
    return steps


@pytest.fixture(params=[pytest.param("processes", marks=needs_fork), "threads"])
def kind(request, monkeypatch):
    monkeypatch.setenv("SEQSMITH_WORKERS", request.param)
    return request.param


def train(options, threads=3, **more):
    return seqsmith.train(**options | more, threads=threads, device="cpu")


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def assert_gone(step):
    for child in getattr(step._workers, "_children", ()):
        with pytest.raises(ProcessLookupError):
            os.kill(child, 0)


def test_every_task_gets_the_gradient_of_its_parts(kind, tmp_path, monkeypatch, taken):
    """The oracle takes the same parts one by one, with the same seeds."""
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    compute, checked = CoreStep.compute, []

    def checking(step, batches, seed):
        before = step._copy_carried()
        loss, count = compute(step, batches, seed)
        after, parts, total, counted = step._copy_carried(), int(step._orders["parts"]), 0.0, 0
        step._discard(before)
        for (index, batch), part in itertools.product(enumerate(batches), range(parts)):
            if len(rows := division.part_of(batch, part, parts)):
                with step._randomness(seed, index, part):
                    own, own_count = step._loss(rows)
                own.backward()
                total, counted = total + own.item(), counted + own_count
        assert (float(loss), count) == pytest.approx((total, counted), 1e-5)
        for name, grad in step._gradients.totals.items():
            wanted = step._objective.network.get_parameter(name).grad
            wanted = torch.zeros_like(grad) if wanted is None else wanted.to_dense()
            torch.testing.assert_close(grad, wanted, atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(step._copy_carried(), after)
        step._discard(after)
        checked.append(parts)
        return loss, count

    monkeypatch.setattr(CoreStep, "compute", checking)
    tasks = toy_tasks.of_text() | {"stream": stream(), "several": seq2seq({"training.accumulate": 3})}
    if kind == "processes":
        tasks |= toy_tasks.of_pictures(tmp_path)
    for task, options in tasks.items():
        checked.clear()
        train(options, steps=2)
        assert len(checked) == 2 and checked[0] > 1, task
        assert taken[-1]._division.forks == (kind == "processes")


def test_the_parts_train_as_the_whole_batch_does(kind, taken):
    options = stream({"model.dropout": 0.0, "training.learning_rate": 1e-3, "training.average": 0.5}, steps=4)
    whole, divided = (train(options, threads).network.state_dict() for threads in (1, 3))
    assert [type(step) for step in taken] == [Step, CoreStep]
    torch.testing.assert_close(divided, whole, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("length", "parts"), [(1, 1), (7, 3), (16, 16), (101, 4)])
def test_parts_hold_each_row_once_and_cost_alike(length, parts):
    batch = np.arange(length)
    dealt = [division.part_of(batch, part, parts) for part in range(parts)]
    assert sorted(np.concatenate(dealt)) == list(batch) and all(map(len, dealt))
    assert np.ptp([rows.sum() for rows in dealt]) < 2 * parts


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_the_shares_of_an_update_make_up_the_whole(monkeypatch, optimizer):
    monkeypatch.setattr("seqsmith.training.optimizer._SMALLEST_SHARE", 1)
    settings, results = TrainingSettings(optimizer=optimizer), []
    for count in (0, 16):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Embedding(99, 8), *(torch.nn.Linear(8, 8) for _ in range(5)))
        network.scalar = torch.nn.Parameter(torch.ones(()))
        whole, average = Optimizer(network, settings), WeightAverage(network, 0.5)
        shares = whole.shares(count) if count else []
        for number in (1, 2, 3):
            grads = {name: torch.randn_like(weight) for name, weight in network.named_parameters()}
            for share, rows in shares:
                share.apply(cut(grads, rows), 2.0, 5, 0.1)
                average.share(rows).update(number)
            if not shares:
                whole.apply(grads, 2.0, 5, 0.1)
                average.update(number)
        results.append([network.state_dict(), whole.state, average.state])
    assert sum("0.weight" in rows for _, rows in shares) > 1
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_a_resumed_run_equals_an_unbroken_one_whoever_is_slow(kind, tmp_path, monkeypatch, taken):
    """The encoder draws from PyTorch's one generator, as a user's own stack may."""
    forward, advance = TransformerEncoder.forward, trainer.Trainer._advance

    def noisy(encoder, inputs, layout):
        time.sleep(os.urandom(1)[0] / 50_000)
        return forward(encoder, torch.nn.functional.dropout(inputs, 0.3, encoder.training), layout)

    def interrupted(own, *arguments):
        advance(own, *arguments)
        if own._state.step == 3:
            for process in (os.getpid(), *getattr(own._step._workers, "_children", ())):
                os.kill(process, signal.SIGINT)

    monkeypatch.setattr(TransformerEncoder, "forward", noisy)
    options = seq2seq({"model.dropout": 0.2, "training.validate_every": 2}, steps=6)
    train(options, out=tmp_path / "unbroken")
    monkeypatch.setattr(trainer.Trainer, "_advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(options, out=tmp_path / "broken")
    assert_gone(taken[-1])
    train(options, out=tmp_path / "broken")
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")
    assert torch.get_num_threads() == 1 and {type(step) for step in taken} == {CoreStep}


def fail_in_parts(monkeypatch, taken, fail):
    plain_loss = Seq2SeqObjective.loss

    def loss(objective, batch):
        if taken:  # past the trial
            fail(taken[-1])
        return plain_loss(objective, batch)

    monkeypatch.setattr(Seq2SeqObjective, "loss", loss)


def test_an_error_reaches_the_caller_as_it_is(kind, monkeypatch, taken):
    fail_in_parts(monkeypatch, taken, lambda step: {}["a bug"])
    with pytest.raises(KeyError, match="a bug"):
        train(seq2seq(steps=2))


def test_what_fails_only_in_parts_is_trained_whole(kind, monkeypatch, taken, caplog, tmp_path):
    fail_in_parts(monkeypatch, taken, lambda step: step._workers and {}["a bug"])
    train(seq2seq(steps=3, out=tmp_path))
    assert toy.log(tmp_path, "end")[0]["step"] == 3
    assert caplog.text.count("a part failed: KeyError: 'a bug'") == 1


@needs_fork
def test_a_killed_worker_is_a_clear_stop(monkeypatch, taken):
    monkeypatch.setattr(workers, "_PATIENCE_MILLISECONDS", 10)
    main = os.getpid()
    fail_in_parts(monkeypatch, taken, lambda step: time.sleep(0.02) if os.getpid() == main else os._exit(9))
    with pytest.raises(seqsmith.TrainingError, match="processes was killed"):
        train(seq2seq(steps=999))
    assert_gone(taken[-1])


@needs_fork
def test_the_workers_die_with_a_killed_training():
    reading, writing = os.pipe()
    if not (main := os.fork()):
        try:
            job = lambda piece: time.sleep(60) if os.getpid() != main else None  # noqa: E731
            main = os.getpid()
            pool = workers.Processes(3, [job])
            os.write(pool._issue, bytes(8))
            time.sleep(0.05)
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    os.close(writing)
    began = time.monotonic()
    assert os.read(reading, 1) == b""  # once no process holds the other end
    assert time.monotonic() - began < 30
    os.close(reading)
    os.waitpid(main, 0)


def test_batch_norm_sees_whole_batches(taken):
    train(seq2seq({"encoder.norm": "batch"}, encoder="tcn", steps=1), threads=2)
    assert type(taken[-1]) is Step


@pytest.mark.parametrize(
    ("kind", "remember"),
    [
        ("threads", lambda encoder, inputs: setattr(encoder, "kept", inputs)),
        ("processes", lambda encoder, inputs: setattr(encoder, "calls", getattr(encoder, "calls", 0) + 1)),
    ],
    indirect=["kind"],
)
def test_a_stack_that_remembers_its_passes_gets_whole_batches(monkeypatch, taken, kind, remember):
    forward = TransformerEncoder.forward

    def remembering(encoder, inputs, layout):
        remember(encoder, inputs)
        return forward(encoder, inputs, layout)

    monkeypatch.setattr(TransformerEncoder, "forward", remembering)
    train(seq2seq(steps=1), threads=2)
    assert type(taken[-1]) is Step


@pytest.mark.parametrize(("cores", "moved_to"), [({4, 6}, [[4], [4, 6]]), ({4, 6, 8}, [])])
def test_without_an_idle_core_a_finished_worker_gives_its_own_to_one_held_up(monkeypatch, cores, moved_to):
    moves, held_up = [], np.zeros(2, np.int64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda thread: cores, raising=False)
    monkeypatch.setattr(os, "sched_setaffinity", lambda *move: moves.append(move), raising=False)
    monkeypatch.setattr(placement, "_MEMORY_SECONDS", 1e-6)
    quick, slow = placement.Placement(held_up), placement.Placement(held_up)
    slow.worker = 1
    with slow.working():
        time.sleep(0.01)
    with slow.working(), quick.sleeping():
        pass
    assert [to for thread, to in moves if thread] == moved_to
    assert not moves or moves[-1] == (0, sorted(cores))


def test_a_few_batches_of_inference_are_cut_for_the_cores():
    sizes = []

    def work(batch):
        sizes.append(len(batch))
        return list(2 * batch)

    assert in_batches([Runner(4)], work, [np.arange(160)[::-1]]) == list(range(0, 320, 2))
    assert sizes == [20] * 8
