"""Where compiled kernels are kept, and which of them are trusted."""

import logging
import os
import shutil

import pytest

from seqsmith.runtime.cpu import kernels, machine_code, processor


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """The modules that get compiled, in a fresh copy of the package with an empty cache."""
    source = shutil.copytree(machine_code._HERE / "kernels", tmp_path / "package" / "kernels")
    monkeypatch.setattr(machine_code, "_HERE", source.parent)
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    modules = []
    target = "seqsmith.runtime.cpu.kernels.compiler.object_file"
    monkeypatch.setattr(target, lambda module: modules.append(module) or module.encode())
    return modules


def test_they_are_compiled_once_with_a_notice(compiled, caplog):
    with caplog.at_level(logging.INFO, "seqsmith"):
        assert machine_code._object_files() == machine_code._object_files()
    assert compiled == list(kernels.MODULES)
    assert caplog.text.count("Compiling the engine") == 1


def test_a_changed_source_a_damaged_file_or_another_processor_is_compiled_anew(compiled, monkeypatch):
    expected = machine_code._object_files()
    compiled.clear()
    (machine_code._HERE / "kernels" / "products.py").write_text("# changed")
    damaged = machine_code._places("control")[0]
    damaged.write_bytes(damaged.read_bytes()[:-1])
    assert machine_code._object_files() == expected
    assert compiled == ["products", "control"]
    monkeypatch.setattr(processor, "description", lambda: ("another", ""))
    machine_code._object_files()
    assert compiled[2:] == list(kernels.MODULES)


def test_a_read_only_installation_uses_the_users_own_files_in_the_cache(compiled, tmp_path, monkeypatch):
    (machine_code._HERE / "__pycache__").touch()  # nothing can be written there, even by root
    assert machine_code._object_files() == machine_code._object_files()
    assert len(compiled) == len(list((tmp_path / "cache" / "engine").iterdir())) == len(kernels.MODULES)
    monkeypatch.setattr(os, "geteuid", lambda: -1, raising=False)
    machine_code._object_files()
    assert len(compiled) == 2 * len(kernels.MODULES)


def test_with_nowhere_to_write_they_are_still_compiled(compiled, tmp_path):
    for path in (machine_code._HERE / "__pycache__", tmp_path / "cache"):
        path.touch()
    assert machine_code._object_files() == {module: module.encode() for module in kernels.MODULES}
