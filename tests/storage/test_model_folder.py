"""A model folder is self-contained, and never damaged."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy

import seqsmith
from seqsmith import InputError
from seqsmith.storage.folder import ModelFolder
from seqsmith.storage.lock import lock_folder


@pytest.fixture
def folder(tmp_path, toy_model):
    return Path(shutil.copytree(toy_model, tmp_path / "model"))


def test_a_moved_folder_works_and_holds_no_pickle(folder):
    assert seqsmith.load(folder).predict("abé") == "A B É"
    assert sorted(toy.contents(folder)) == [
        "README.md",
        "log.jsonl",
        "model.json",
        "seen.safetensors",
        "settings.toml",
        "source.vocabulary.json",
        "target.vocabulary.json",
        "text.json",
        "weights.safetensors",
    ]
    assert json.loads((folder / "model.json").read_text())["format_version"] == 1


def test_the_same_command_leaves_a_finished_model_alone(folder):
    before = toy.contents(folder)
    assert toy.train(folder, {"model.dropout": 0}, steps=300).predict("ab") == "A B"
    seqsmith.train("seq2seq", toy.TRAIN, toy.VALID, out=folder, config=folder / "settings.toml")
    assert toy.contents(folder) == before


def test_the_saved_settings_reproduce_the_model(tmp_path):
    first = toy.train(tmp_path / "first", steps=6, arch="gru")
    seqsmith.train(
        "seq2seq", toy.TRAIN, toy.VALID, out=tmp_path / "second", config=first.folder / "settings.toml"
    )
    for name in ("settings.toml", "weights.safetensors"):
        assert toy.contents(tmp_path / "second")[name] == toy.contents(first.folder)[name]


def test_flags_win_over_saved_settings(toy_model):
    def changed(**options):
        config = toy_model / "settings.toml"
        return seqsmith.train("seq2seq", toy.TRAIN, toy.VALID, config=config, epochs=1, **options).settings

    assert "steps" not in changed()["training"]
    assert changed(arch="gru")["decoder"]["cell"] == "gru"
    assert changed(settings={"model.width": 16})["encoder"]["feed_forward"] == 48


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 301}, "training.steps was 300, now 301"),
        ({"steps": 300, "seed": 2}, "seed was 1, now 2"),
        ({"steps": 300, "pairs": toy.TRAIN[1:]}, "other data"),
    ],
)
def test_a_different_command_is_refused(folder, change, named):
    before = toy.contents(folder)
    with pytest.raises(InputError, match=f"{named}.*--overwrite"):
        toy.train(folder, {"model.dropout": 0.0}, **change)
    assert toy.contents(folder) == before


def test_overwriting_keeps_the_old_model_until_the_new_one_is_done(folder):
    (folder / "notes.txt").write_text("mine")
    before = toy.contents(folder)

    def interrupt(progress):
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(InputError):
        toy.train(folder, {"model.max_length": 2}, steps=3, overwrite=True)
    with pytest.raises(KeyboardInterrupt):
        toy.train(folder, steps=3, arch="gru", overwrite=True, on_progress=interrupt)
    with pytest.raises(InputError, match="--overwrite"):
        toy.train(folder, steps=3, arch="gru")
    assert toy.contents(folder) == before
    toy.train(folder, steps=3, arch="gru", overwrite=True)
    assert seqsmith.load(folder).settings["arch"] == "gru"
    assert sorted(toy.contents(folder)) == sorted(before)
    assert not (folder / ".incoming").exists()


def test_overwriting_removes_the_old_models_files(folder):
    toy.train(folder, {"model.shared_vocabulary": True}, steps=1, overwrite=True)
    assert not (folder / "source.vocabulary.json").exists()


def test_overwriting_gets_past_a_damaged_resume_state(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        toy.train(tmp_path, steps=2, on_progress=lambda progress: os.kill(os.getpid(), signal.SIGINT))
    (tmp_path / "resume.safetensors").write_bytes(b"broken")
    with pytest.raises(InputError, match=r"resume.safetensors: it is damaged.*--overwrite"):
        toy.train(tmp_path, steps=2)
    toy.train(tmp_path, steps=2, overwrite=True)
    assert not (tmp_path / "resume.safetensors").exists()


def test_a_folder_of_other_files_is_never_used(tmp_path):
    (tmp_path / "settings.toml").write_text("mine")
    with pytest.raises(InputError, match="holds files, but no model"):
        toy.train(tmp_path, steps=1, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["settings.toml"]


def test_another_programs_model_is_never_used(tmp_path):
    (tmp_path / "model.json").write_text('{"layers": []}')
    with pytest.raises(InputError, match="holds files, but no model"):
        toy.train(tmp_path, steps=1, overwrite=True)
    assert (tmp_path / "model.json").read_text() == '{"layers": []}'


def test_two_trainings_cannot_share_a_folder(tmp_path):
    with (
        lock_folder(tmp_path, False, lambda stored: None),
        pytest.raises(InputError, match="another training"),
    ):
        toy.train(tmp_path, steps=1)


@pytest.mark.parametrize("overwrite", [False, True])
def test_stopping_at_any_rename_leaves_a_whole_model_and_resumes(tmp_path, toy_model, monkeypatch, overwrite):
    """Every change to a folder takes effect by a rename, so this tries a full disk at each such moment."""
    options = {"settings": {"training.validate_every": 2}, "steps": 4, "arch": "gru", "overwrite": overwrite}
    expected = toy.contents(toy.train(tmp_path / "unbroken", **options).folder)
    plain_replace = Path.replace
    for allowed in range(100):
        folder, renames = tmp_path / str(allowed), []
        if overwrite:
            shutil.copytree(toy_model, folder)

        def replace(path, target, allowed=allowed, renames=renames):
            if len(renames) == allowed:
                raise OSError(errno.ENOSPC, "No space left on device")
            renames.append(target)
            return plain_replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            try:
                toy.train(folder, **options)
                break
            except seqsmith.SeqsmithError as error:
                assert "No space left" in str(error)
        if overwrite or (folder / "weights.safetensors").exists():
            assert seqsmith.load(folder).predict("ab")
        toy.train(folder, **options)
        assert toy.contents(folder).keys() == expected.keys()
        assert toy.contents(folder)["weights.safetensors"] == expected["weights.safetensors"]
    assert allowed >= 8


# The thread count and the device decide the rounding, so every run names them. Only steps trigger a save.
SAVING = {"model.dropout": 0.2, "training.validate_every": 10, "training.checkpoint_every": "1d"}
KILLED_RUN = {"settings": SAVING, "steps": 30, "threads": 1, "device": "cpu"}
KILLED_AT_THE_SECOND_SAVE = f"""
import os, pathlib, signal, sys, toy
saved = pathlib.Path(sys.argv[1], "resume.safetensors")
os.fsync = lambda file: saved.exists() and os.kill(os.getpid(), signal.SIGKILL)
toy.train(sys.argv[1], **{KILLED_RUN})
"""


def test_a_run_killed_while_saving_loads_and_resumes_exactly(tmp_path, caplog):
    command = [sys.executable, "-c", KILLED_AT_THE_SECOND_SAVE, tmp_path / "killed"]
    assert subprocess.run(command, cwd=Path(toy.__file__).parent, check=False).returncode == -signal.SIGKILL
    assert seqsmith.load(tmp_path / "killed").predict("ab")
    assert "has not finished training" in caplog.text
    with caplog.at_level("INFO", "seqsmith"):
        for name in ("killed", "unbroken"):
            toy.train(tmp_path / name, **KILLED_RUN)
    assert "Resuming at step 10." in caplog.text
    assert len({toy.contents(tmp_path / name)["weights.safetensors"] for name in ("killed", "unbroken")}) == 1


@pytest.mark.parametrize(
    "name", ["model.json", "settings.toml", "weights.safetensors", "target.vocabulary.json"]
)
def test_a_truncated_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-3])
    with pytest.raises(InputError, match=f"{name}: it is damaged"):
        seqsmith.load(folder)
    (folder / name).unlink()
    with pytest.raises(InputError, match=name):
        seqsmith.load(folder)


def test_settings_may_have_a_byte_order_mark(folder):
    settings = seqsmith.load(folder).settings
    (folder / "settings.toml").write_bytes(b"\xef\xbb\xbf" + (folder / "settings.toml").read_bytes())
    assert seqsmith.load(folder).settings == settings


def test_arrays_are_stored_by_value_however_they_lie_in_memory(tmp_path):
    table = np.arange(12).reshape(3, 4)
    arrays = {"turned": table.T, "strided": table[:, ::2], "single": np.array(3)}
    ModelFolder(tmp_path).write_arrays("arrays", arrays)
    for name, array in ModelFolder(tmp_path).read_arrays("arrays")[0].items():
        assert array.tolist() == arrays[name].tolist()


def test_saving_waits_for_a_reader_as_windows_demands(tmp_path, monkeypatch):
    plain_replace, refusals = Path.replace, [PermissionError(errno.EACCES, "Access is denied")] * 2

    def replace(path, target):
        if refusals:
            raise refusals.pop()
        return plain_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    ModelFolder(tmp_path).write("file", b"new")
    assert toy.contents(tmp_path) == {"file": b"new"}


def test_the_log_gives_its_whole_records(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"step": 1}\n7\n{"st{"step": 2}\n{"step": 3}\n{"step": 4')
    assert ModelFolder(tmp_path).log() == [{"step": 1}, {"step": 3}]


def test_a_newer_format_is_named(folder):
    (folder / "model.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        seqsmith.load(folder)
