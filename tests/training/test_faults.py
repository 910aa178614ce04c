"""Kills at random moments, a full disk and a rival training, all with real processes.

`SEQSMITH_KILLS=50` asks for more kills than the usual few.
"""

import os
import random
import shutil
import signal
from pathlib import Path

import processes
import pytest
import toy
from toy_tasks import seq2seq

import seqsmith
from seqsmith.storage.lock import lock_folder

KILLS = int(os.environ.get("SEQSMITH_KILLS", 4))
# It saves after every step, so that much of the time goes to saving.
RUN = seq2seq(
    {"model.dropout": 0.2, "training.checkpoint_every": 1e-9, "training.validate_every": 4}, steps=14
)


def result(folder):
    losses = [(record["step"], record["loss"]) for record in toy.log(folder, "valid")]
    return (folder / "weights.safetensors").read_bytes(), losses, sorted(toy.contents(folder))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The folder of the run, and the seconds that it took."""
    folder = tmp_path_factory.mktemp("unbroken")
    return folder, processes.alone(RUN | {"out": folder}).seconds


@pytest.mark.parametrize("overwrite", [False, True])
def test_after_any_kills_the_model_loads_and_the_resumed_run_is_the_same(unbroken, tmp_path, overwrite):
    (expected, seconds), moments, kills = unbroken, random.Random(overwrite), 0
    old = toy.train(tmp_path / "old", steps=1, arch="gru").folder
    while kills < KILLS / 2:
        folder = tmp_path / "model"
        shutil.rmtree(folder, ignore_errors=True)
        if had_model := overwrite:
            shutil.copytree(old, folder)
        options, outcome = RUN | {"out": folder, "overwrite": overwrite}, None
        while outcome is None:
            moment = moments.uniform(0.05, 0.7) * seconds if kills < KILLS / 2 else None
            if (outcome := processes.alone(options | {"kill_after": moment})) is None:
                kills += 1
            if had_model := had_model or (folder / "weights.safetensors").exists():
                assert seqsmith.load(folder).score(toy.VALID[:1])[0]["log_probability"] < 0
        assert outcome.error is None
        assert result(folder) == result(expected)
        seconds = min(seconds, outcome.seconds * 2)  # the machine may have become less busy


@pytest.mark.parametrize("share", [0.001, 0.5, 2])
def test_a_write_that_is_cut_off_loses_nothing(unbroken, tmp_path, share):
    """The limit is a share of the weights' size: below the log's, or between that and the resume state's."""
    size = int(share * (unbroken[0] / "weights.safetensors").stat().st_size)
    processes.alone(RUN | {"out": tmp_path, "fault": (signal.SIGTERM, 3)})
    error = processes.alone(RUN | {"out": tmp_path, "largest_file": size}).error
    assert error.startswith("SeqsmithError") and "cannot write" in error
    assert seqsmith.load(tmp_path).predict("ab") is not None
    assert processes.alone(RUN | {"out": tmp_path}).error is None
    assert result(tmp_path) == result(unbroken[0])
    assert not list(tmp_path.glob("*.partial"))


def test_of_two_trainings_that_start_together_one_gets_the_folder(tmp_path):
    jobs = [[RUN | {"out": tmp_path / "model", "seed": seed}] for seed in (1, 2)]
    errors = [outcome.error for (outcome,) in processes.side_by_side(*jobs)]
    assert errors.count(None) == 1 and any((error or "").startswith("InputError") for error in errors)
    processes.alone(RUN | {"out": tmp_path / "alone", "seed": 1 + errors.index(None)})
    assert result(tmp_path / "model") == result(tmp_path / "alone")


def test_the_training_that_comes_second_leaves_the_new_folder_to_the_first(tmp_path, monkeypatch):
    with lock_folder(tmp_path / "model", False, lambda stored: None):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "exists", lambda path: False)  # it looked just before the first made it
            with (
                pytest.raises(seqsmith.InputError, match="another training"),
                lock_folder(tmp_path / "model", False, lambda stored: None),
            ):
                pass
        assert (tmp_path / "model").is_dir()
