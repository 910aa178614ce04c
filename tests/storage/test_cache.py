"""The cache is private and bounded, and spares both live runs and the user's own files."""

import json
import os
import stat

import numpy as np
import pytest

import seqsmith
from seqsmith.data.cache import built_once, entry_path
from seqsmith.data.media.feature_cache import RowCache, VideoCache

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes and locks")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(name):
    return built_once(entry_path("lines", name), lambda folder: (folder / "texts").write_bytes(b"x" * 1000))


def open_to_others(root):
    return [path for path in (root, *root.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_new_entries_are_private(root):
    entry("a")
    RowCache("0" * 32, (1, 2)).add([b"k" * 32], np.zeros((1, 1, 2), np.float16))
    VideoCache("0" * 32, "video", 1).store(np.zeros((2, 2), np.float16), 1)
    assert len(list(root.rglob("*.npz"))) == 1 and not open_to_others(root)


def test_open_entries_are_made_private_and_killed_drafts_removed(root):
    old, killed = (
        root / "corpora" / f"pairs-{'a' * 32}",
        root / "corpora" / f".pairs-{'b' * 32}.{'c' * 32}.partial",
    )
    for folder in (old, killed):
        folder.mkdir(parents=True)
        (folder / "texts.utf8").write_text("secret")
    entry("a")
    assert old.exists() and not killed.exists() and not open_to_others(root)


def test_the_least_recently_used_go_first_but_never_one_in_use(monkeypatch):
    in_use, paths = entry("in use"), {name: entry(name).path for name in "abc"}
    for age, path in enumerate([paths["c"], paths["b"], paths["a"], in_use.path], 1):
        os.utime(path, (path.stat().st_mtime - 100 * age,) * 2)
    entry("a")
    monkeypatch.setenv("SEQSMITH_CACHE_GB", "0.0000045")
    newest = entry("d").path
    assert {item.path for item in seqsmith.list_cache()} == {in_use.path, paths["a"], paths["c"], newest}


def test_the_command_lists_and_clears_only_idle_entries(command, root):
    in_use, idle = entry("in use"), entry("idle").path
    own = [root / area / "mine" for area in ("corpora", "features", "data")]
    for folder in own:
        folder.mkdir(parents=True)
    status, printed, _ = command("cache", "--json")
    assert status == 0
    assert {json.loads(line)["path"] for line in printed.splitlines()} == {str(in_use.path), str(idle)}
    status, printed, said = command("cache", "clear")
    assert status == 0 and idle.name in printed and "in use" in said
    assert not idle.exists() and all(folder.exists() for folder in (in_use.path, *own))
    del in_use
    assert len(seqsmith.clear_cache()) == 1 and seqsmith.list_cache() == []


def test_a_wrong_limit_is_named(command, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE_GB", "lots")
    status, _, said = command("cache")
    assert status == 2 and "SEQSMITH_CACHE_GB" in said
