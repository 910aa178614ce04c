"""Several processes train one model."""

import os
import shutil
import signal
import subprocess
import sys
import uuid

import numpy as np
import processes
import pytest
import toy
import toy_tasks
from toy_tasks import seq2seq, stream

import seqsmith


@pytest.fixture(scope="module")
def launcher():
    return processes.Launcher()


def with_settings(options, settings):
    return options | {"settings": options["settings"] | settings}


def assert_close(gradients, expected):
    assert len(gradients) == len(expected) > 0
    for own, wanted in zip(gradients, expected, strict=True):
        assert np.linalg.norm(own - wanted) < 1e-3 * np.linalg.norm(wanted)


def assert_equal(state, other):
    assert state.keys() == other.keys() and state
    assert all(np.array_equal(state[name], other[name]) for name in state)


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def test_every_task_gets_the_gradients_of_one_process(launcher, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    tasks = toy_tasks.of_text() | toy_tasks.of_pictures(tmp_path)
    recipe = {"training.accumulate": 2, "training.learning_rate": 1e-4}
    jobs = [with_settings(job, recipe) | {"steps": 3, "same_noise": True} for job in tasks.values()]
    for task, job, *ranks in zip(tasks, jobs, *launcher.run(jobs, jobs), strict=True):
        with monkeypatch.context() as patch:
            patch.setenv("SEQSMITH_KERNELS", "torch")
            one = processes.observed(job, patch)
        assert [one.error, *(rank.error for rank in ranks)] == [None] * 3, task
        assert_close(ranks[0].gradients, one.gradients)
        assert_equal(ranks[0].last_state, ranks[1].last_state)
        assert_equal(ranks[0].weights, ranks[1].weights)


@pytest.mark.parametrize("batch_tokens", [150, 700])
def test_unequal_shares_give_the_gradient_of_the_joined_batch(launcher, batch_tokens):
    """An epoch has ten batches or two, for three processes."""
    options = seq2seq({"model.dropout": 0.0, "training.learning_rate": 1e-4, "training.warmup": 0}, epochs=2)
    joined = processes.alone(with_settings(options, {"training.batch_tokens": 10**6}))
    shared = with_settings(options, {"training.batch_tokens": batch_tokens, "training.accumulate": 12})
    for rank in launcher.train(shared, {}, {}, {}):
        assert_close(rank.gradients, joined.gradients)


def test_memory_that_runs_out_in_one_backward_pass_costs_no_gradient(launcher):
    options = stream({"model.dropout": 0.0, "training.learning_rate": 1e-4}, steps=3)
    whole, retried = (launcher.train(options, {}, fault)[0] for fault in ({}, {"fault": ("memory", 2)}))
    assert retried.error is None
    assert_close(retried.gradients, whole.gradients)


def test_each_process_carries_on_its_own_rows_of_a_stream(launcher):
    options = stream({"model.dropout": 0.0, "training.learning_rate": 1e-4}, steps=4)
    joined = processes.alone(with_settings(options, {"training.batch_tokens": 200}))
    assert_close(launcher.train(options, {}, {})[1].gradients, joined.gradients)


BREAKABLE = stream({"model.dropout": 0.2, "training.validate_every": 4}, steps=10)


@pytest.fixture(scope="module")
def unbroken(launcher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    launcher.train(BREAKABLE | {"out": folder}, {}, {})
    return folder


@pytest.mark.parametrize(("lost", "fault"), [(1, signal.SIGKILL), (0, signal.SIGKILL), (1, signal.SIGTERM)])
def test_after_losing_a_process_the_resumed_run_equals_an_unbroken_one(
    launcher, unbroken, tmp_path, lost, fault
):
    options = BREAKABLE | {"out": tmp_path}
    stopped = launcher.train(options, *({"fault": (fault, 6)} if rank == lost else {} for rank in (0, 1)))
    if fault == signal.SIGKILL:
        assert stopped[lost] is None and "lost contact" in stopped[1 - lost].error
    else:
        assert [rank.error for rank in stopped] == ["Interrupted: 15"] * 2
    resumed = launcher.train(options, {}, {})
    assert len(resumed[1].rates) == (6 if fault == signal.SIGKILL else 4)
    assert weights(tmp_path) == weights(unbroken)


def test_a_run_goes_on_with_another_number_of_processes(launcher, tmp_path):
    options = stream(steps=9, out=tmp_path)
    launcher.train(options, {}, {"fault": (signal.SIGINT, 2)})
    launcher.train(options, {}, {"fault": (signal.SIGINT, 2)}, {})
    assert len(processes.alone(options).rates) < 6
    assert [record["processes"] for record in toy.log(tmp_path, "start")] == [2, 3, 1]
    assert seqsmith.load(tmp_path).settings["training"]["accumulate"] == 2
    finished = launcher.train(options, {}, {})
    assert not finished[1].rates
    assert_equal(finished[0].weights, finished[1].weights)


def test_the_leaders_clock_ends_a_time_budget(launcher, tmp_path):
    ranks = launcher.train(seq2seq(time=20, out=tmp_path), {"clock_rate": 1}, {"clock_rate": 7})
    assert ranks[0].error is ranks[1].error is None
    assert ranks[0].rates == ranks[1].rates and 15 <= len(ranks[0].rates) <= 21


def test_all_stop_when_validation_stalls(launcher, tmp_path):
    options = seq2seq({"training.patience": 1, "training.validate_every": 4}, out=tmp_path)
    ranks = launcher.train(options | {"valid": [(source, "C C A B") for source, _ in toy.VALID]}, {}, {})
    assert ranks[0].error is ranks[1].error is None
    assert len(ranks[0].rates) == len(ranks[1].rates) == toy.log(tmp_path, "end")[0]["step"]


def test_a_loss_that_is_not_finite_in_one_process_counts_for_all(launcher, tmp_path):
    ranks = launcher.train(seq2seq(steps=4, out=tmp_path), {}, {"fault": ("nan", [2])})
    assert [record["step"] for record in toy.log(tmp_path, "skipped")] == [2]
    assert_equal(ranks[0].last_state, ranks[1].last_state)
    ranks = launcher.train(seq2seq(steps=40), {}, {"fault": ("nan", range(2, 99))})
    assert all("step 11: the loss was not finite" in rank.error for rank in ranks)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([{}, {"fault": ("error", 2)}], "TrainingError: rank 1 stopped: ValueError: a bug"),
        ([{}, {"fault": ("late error", 2)}], "TrainingError: rank 1 stopped: ValueError: a bug"),
        ([{}, {"train": "absent.tsv"}], "InputError: rank 1 stopped: absent.tsv: no such file"),
        (
            [{}, {"train": toy.TRAIN[1:]}],
            "InputError: rank 1 stopped: rank 1 and rank 0 differ in their train",
        ),
        ([{"init": "absent"}, {}], "InputError: rank 0 stopped: absent: not a model"),
        ([{"arch": "phrase", "steps": None, "settings": {}}] * 2, "InputError: a statistical model"),
    ],
)
def test_an_error_in_one_process_stops_all_with_its_message(launcher, changes, message):
    ranks = launcher.train(seq2seq(steps=4), *changes)
    assert all(rank.error for rank in ranks)
    assert any(rank.error.startswith(message) for rank in ranks), [rank.error for rank in ranks]


def test_the_processes_share_a_teachers_work(launcher, toy_model, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path))
    options = seq2seq({"training.accumulate": 2, "model.dropout": 0.0}, steps=1, teacher=toy_model)
    ranks = launcher.train(options, {}, {})
    assert_close(ranks[1].gradients, processes.alone(options).gradients)


@pytest.fixture
def two_machines():
    """The names of two network namespaces, joined by a veth pair as 10.213.0.1 and 10.213.0.2."""
    if not os.environ.get("SEQSMITH_NAMESPACES"):
        pytest.skip("SEQSMITH_NAMESPACES=1 lets this test make network namespaces")
    names, made = [f"seqsmith-{uuid.uuid4().hex[:8]}" for _ in range(2)], []

    def ip(words):
        return subprocess.run(["ip", *words.split()], capture_output=True, check=False).returncode == 0

    try:
        made = [name for name in names if shutil.which("ip") and ip(f"netns add {name}")]
        if len(made) < 2 or not ip(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}"):
            pytest.skip("network namespaces need iproute2, and the right to make them")
        for number, name in enumerate(names, 1):
            assert ip(f"-n {name} address add 10.213.0.{number}/24 dev wire")
            assert ip(f"-n {name} link set wire up") and ip(f"-n {name} link set lo up")
        yield names
    finally:
        for name in made:
            ip(f"netns delete {name}")


def test_torchrun_on_two_machines_without_a_shared_folder(two_machines, tmp_path):
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "wire",
        "OMP_NUM_THREADS": "1",
        "SEQSMITH_KERNELS": "torch",
    }
    machines = []
    for rank, name in enumerate(two_machines):
        (tmp_path / name).mkdir()
        toy.write_lines(tmp_path / name / "pairs.tsv", map("\t".join, toy.TRAIN))
        launch = f"-m torch.distributed.run --nnodes 2 --node-rank {rank} --master-addr 10.213.0.1"
        train = "-m seqsmith train seq2seq --train pairs.tsv --out model --steps 5 --device cpu"
        command = ["ip", "netns", "exec", name, sys.executable, *launch.split(), *train.split()]
        machines.append(
            subprocess.Popen(command, cwd=tmp_path / name, env=environment, stderr=subprocess.PIPE, text=True)
        )
    try:
        said = [machine.communicate(timeout=240)[1] for machine in machines]
    finally:
        for machine in machines:
            machine.terminate()
    assert [machine.returncode for machine in machines] == [0, 0], said
    assert "The model is ready" in said[0] and "model" not in said[1]
    assert [(tmp_path / name / "model").exists() for name in two_machines] == [True, False]
    assert toy.log(tmp_path / two_machines[0] / "model", "start")[0]["processes"] == 2
