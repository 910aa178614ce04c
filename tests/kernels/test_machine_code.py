"""Where compiled kernels are kept, and which of them are trusted."""

import logging
import os

import pytest

from seqsmith.kernels.cpu import processor
from seqsmith.kernels.cpu.machine_code import Library

MODULES = ["package.one", "package.two", "package.three"]


@pytest.fixture
def library(tmp_path, monkeypatch):
    """In a fresh package, with an empty cache."""
    for name in ("one", "two", "three", "helper"):
        (tmp_path / f"{name}.py").write_text(f"# {name}")
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    return Library("the engine", "package", tmp_path, ["one", "two", "three"], [tmp_path / "helper.py"])


@pytest.fixture
def compiled(monkeypatch):
    """The modules that get compiled."""
    modules = []
    target = "seqsmith.kernels.cpu.compiler.object_file"
    monkeypatch.setattr(target, lambda module: modules.append(module) or module.encode())
    return modules


def test_they_are_compiled_once_with_a_notice(library, compiled, caplog):
    with caplog.at_level(logging.INFO, "seqsmith"):
        assert library.object_files() == library.object_files()
    assert compiled == MODULES
    assert caplog.text.count("Compiling the engine") == 1


def test_a_changed_source_a_damaged_file_or_another_processor_is_compiled_anew(
    library, compiled, tmp_path, monkeypatch
):
    expected = library.object_files()
    compiled.clear()
    (tmp_path / "one.py").write_text("# changed")
    damaged = library.places("three")[0]
    damaged.write_bytes(damaged.read_bytes()[:-1])
    assert library.object_files() == expected
    assert compiled == ["package.one", "package.three"]
    (tmp_path / "helper.py").write_text("# changed")
    library.object_files()
    monkeypatch.setattr(processor, "description", lambda: ("another", ""))
    library.object_files()
    assert compiled[2:] == 2 * MODULES


def test_a_read_only_installation_uses_the_users_own_files_in_the_cache(
    library, compiled, tmp_path, monkeypatch
):
    (tmp_path / "__pycache__").touch()  # nothing can be written there, even by root
    assert library.object_files() == library.object_files()
    assert len(compiled) == len(list((tmp_path / "cache" / "engine").iterdir())) == len(MODULES)
    monkeypatch.setattr(os, "geteuid", lambda: -1, raising=False)
    library.object_files()
    assert compiled == 2 * MODULES


def test_with_nowhere_to_write_they_are_still_compiled(library, compiled, tmp_path):
    for path in (tmp_path / "__pycache__", tmp_path / "cache"):
        path.touch()
    assert list(library.object_files().values()) == [module.encode() for module in MODULES]
