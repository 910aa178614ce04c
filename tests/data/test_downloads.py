"""Fetching public data, from a server that the tests start."""

import errno
import gzip
import hashlib
import io
import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import py7zr
import pytest

from seqsmith import InputError, SeqsmithError
from seqsmith.cli.app import run
from seqsmith.data.catalogue import download
from seqsmith.data.catalogue import sets as catalogue
from seqsmith.data.catalogue.download import fetch
from seqsmith.data.catalogue.sets import DataSet, data_sets
from seqsmith.data.io import read_bytes

FILES = {
    "plain.txt": b"one\ntwo\n",
    "raw/packed.txt": b"three\n" * 50,
    "joined.ptb": b"(A a)\n\n(B b)\n\n(C c)\n\n",
    "member.json": b"[1, 2]",
}
ORIGINS = {
    "plain.txt": {"origin": "data/plain.txt"},
    "raw/packed.txt": {"origin": "packed.txt.gz"},
    "joined.ptb": {"origin": "{part}.ptb", "parts": ["z", "a"]},
    "member.json": {"origin": "corpus.7z"},
}
TOY = DataSet(
    name="toy",
    description="A toy",
    credit="Someone 2020",
    licence="CC0",
    repository="owner/repo",
    commit="abc",
    files={
        name: {**ORIGINS[name], "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        for name, content in FILES.items()
    },
)


def seven_zip(members):
    packed = io.BytesIO()
    with py7zr.SevenZipFile(packed, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 0}]) as archive:
        for name, content in members.items():
            archive.writestr(content, name)
    return packed.getvalue()


class Origin(BaseHTTPRequestHandler):
    """Answers with bytes, a status or a function of itself; a list gives its answers in turn."""

    def do_GET(self):
        path = self.path.removeprefix("/owner/repo/abc/")
        self.server.asked.append(path)
        answer = self.server.answers.get(path, 404)
        answer = answer.pop(0) if isinstance(answer, list) else answer
        if isinstance(answer, int):
            self.send_error(answer)
        elif callable(answer):
            answer(self)
        else:
            self.send(answer)

    def send(self, content, announced=None):
        self.send_response(200)
        self.send_header("Content-Length", str(announced or len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def cut_off(origin):
    origin.send(b"one", announced=8)


def silent(origin):
    origin.server.go_on.wait(5)


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Origin) as server:
        server.asked, server.go_on = [], threading.Event()
        server.answers = {
            "data/plain.txt": FILES["plain.txt"],
            "packed.txt.gz": gzip.compress(FILES["raw/packed.txt"]),
            "z.ptb": b"(A a)\n\n(B b)",
            "a.ptb": b"(C c)\n",
            "corpus.7z": seven_zip({"member.json": b"[3, 4]", "deep/renamed": FILES["member.json"]}),
        }
        monkeypatch.setenv("SEQSMITH_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SEQSMITH_DATA", raising=False)
        monkeypatch.setattr(catalogue, "data_sets", lambda: data_sets() | {"toy": TOY})
        monkeypatch.setattr(download, "_RETRY_PAUSES", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.fixture
def cached(tmp_path):
    return tmp_path / "cache" / "data" / "toy"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def own_folder(tmp_path, monkeypatch, files):
    monkeypatch.setenv("SEQSMITH_DATA", str(tmp_path / "own"))
    for name, content in files.items():
        (path := tmp_path / "own" / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "own" / "toy"


def test_get_downloads_every_kind_of_origin_once(server, cached, capsys):
    assert run(["data", "get", "toy"]) == 0
    out, err = capsys.readouterr()
    assert out == f"{cached}\n"
    assert "Someone 2020. Licence: CC0." in err
    assert contents(cached) == FILES
    assert not fetch("toy").downloaded
    assert sorted(server.asked) == sorted(server.answers)


def test_a_damaged_file_in_the_cache_is_fetched_again(server, cached):
    fetch("toy")
    (cached / "plain.txt").write_bytes(b"one\ntwO\n")
    server.asked.clear()
    assert fetch("toy").downloaded
    assert (server.asked, contents(cached)) == (["data/plain.txt"], FILES)


@pytest.mark.parametrize(
    ("path", "answer", "message"),
    [
        ("data/plain.txt", b"one\ntwO\n", "SHA-256 differs"),
        ("data/plain.txt", b"x" * 9, "over 8 bytes"),
        ("data/plain.txt", 404, "no such file (404)"),
        ("data/plain.txt", 503, "answered 503"),
        ("data/plain.txt", cut_off, "broke off"),
        ("packed.txt.gz", b"<html>", "SHA-256 differs"),
        ("a.ptb", b"(C d)", "SHA-256 differs"),
        ("corpus.7z", b"<html>", "not a readable 7z"),
        ("corpus.7z", seven_zip({"member.json": b"[3, 4]"}), "SHA-256 differs"),
        ("corpus.7z", seven_zip({"member.json": b"[1, 2]", "huge": bytes(100_000)}), "SHA-256 differs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_gives_one_message_and_is_not_kept(server, cached, capsys, path, answer, message):
    server.answers[path] = answer
    assert run(["data", "get", "toy"]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("error:")) == ("", 1)
    assert message in err and "SEQSMITH_MIRROR" in err
    assert contents(cached).items() < FILES.items()


def test_passing_faults_are_tried_again(server, cached):
    server.answers["data/plain.txt"] = [429, cut_off, FILES["plain.txt"]]
    fetch("toy")
    assert contents(cached) == FILES


@pytest.mark.parametrize(("limit", "seconds"), [("_SILENCE_SECONDS", 0.05), ("_TOTAL_SECONDS", -1)])
def test_a_slow_server_times_out(server, monkeypatch, limit, seconds):
    monkeypatch.setattr(download, limit, seconds)
    if limit == "_SILENCE_SECONDS":
        server.answers["data/plain.txt"] = silent
    with pytest.raises(SeqsmithError, match="timed out"):
        fetch("toy")


def test_no_network(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SEQSMITH_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(SeqsmithError, match=r"cannot reach the server.*Check the network"):
            fetch("toy")


@pytest.mark.parametrize(
    ("fault", "raised", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), SeqsmithError, "No space left. Free .* SEQSMITH_CACHE"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_failed_write_keeps_the_finished_files(server, cached, monkeypatch, fault, raised, message):
    def fail_on_the_third(descriptor):
        if os.fstat(descriptor).st_size == len(FILES["joined.ptb"]):
            raise fault

    with monkeypatch.context() as patch, pytest.raises(raised, match=message):
        patch.setattr(os, "fsync", fail_on_the_third)
        fetch("toy")
    assert set(contents(cached)) == {"plain.txt", "raw/packed.txt"}
    fetch("toy")
    assert contents(cached) == FILES
    assert server.asked.count("data/plain.txt") == 1


def test_two_at_once_download_once(server, cached, caplog):
    def when_the_other_waits(origin):
        for _ in range(500):
            if "Waiting for another download" in caplog.text or server.go_on.wait(0.01):
                break
        origin.send(FILES["plain.txt"])

    caplog.set_level("INFO", "seqsmith")
    server.answers["data/plain.txt"] = when_the_other_waits
    with ThreadPoolExecutor(2) as pool:
        assert all(found.downloaded for found in pool.map(fetch, ["toy", "toy"]))
    assert (sorted(server.asked), contents(cached)) == (sorted(server.answers), FILES)


def test_the_users_folder_comes_first_and_may_be_gzipped(server, tmp_path, monkeypatch):
    files = {f"{name}.gz": gzip.compress(content) for name, content in FILES.items() if name != "plain.txt"}
    folder = own_folder(tmp_path, monkeypatch, files | {"plain.txt": FILES["plain.txt"]})
    found = fetch("toy")
    assert (found.folder, found.files["joined.ptb"]) == (folder, folder / "joined.ptb.gz")
    assert not server.asked and not (tmp_path / "cache").exists()

    (folder / "plain.txt").write_bytes(b"edited")
    with pytest.raises(InputError, match=r"plain\.txt: this is not the published file"):
        fetch("toy")


def test_the_users_folder_is_never_written_to(server, cached, tmp_path, monkeypatch):
    folder = own_folder(tmp_path, monkeypatch, {"plain.txt": FILES["plain.txt"]})
    assert fetch("toy").folder == cached
    assert contents(cached) == FILES and "data/plain.txt" not in server.asked
    monkeypatch.setenv("SEQSMITH_CACHE", str(folder.parent))
    with pytest.raises(InputError, match="never written to"):
        fetch("toy")
    assert list(folder.parent.rglob("*")) == [folder, folder / "plain.txt"]


def test_mistakes_of_usage(server, monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'samsum'"):
        fetch("samsun")
    monkeypatch.setitem(sys.modules, "py7zr", None)
    with pytest.raises(InputError, match=r"pip install 'seqsmith\[7z\]'"):
        fetch("samsum")
    monkeypatch.setenv("SEQSMITH_MIRROR", "127.0.0.1")
    with pytest.raises(InputError, match="SEQSMITH_MIRROR must be"):
        fetch("toy")
    assert not server.asked


def test_listing_shows_credits_and_licences_without_torch():
    script = (
        "import sys, seqsmith.data.catalogue.sets; from seqsmith.cli.app import run; "
        "sys.exit(run(['data', 'list']) or run(['recipe']) or 'torch' in sys.modules)"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    for data_set in data_sets().values():
        assert data_set.name in out and data_set.credit in out and data_set.licence in out


def test_the_catalogue_describes_the_real_files(server, public_data, monkeypatch):
    monkeypatch.setenv("SEQSMITH_DATA", str(public_data))
    for name, data_set in data_sets().items():
        found = fetch(name)  # checks each hash
        assert found.folder == public_data.absolute() / name
        assert all(len(read_bytes(found.files[key])) == file.size for key, file in data_set.files.items())
    listed = dict(re.findall(r"## (\w+)\n([^#]*)", (public_data / "gum_const" / "splits.md").read_text()))
    for split in ("train", "dev", "test"):
        documents = tuple(re.findall(r"GUM_(?!reddit)\w+", listed[split]))
        assert data_sets()["gum_const"].files[f"{split}.ptb"].parts == documents
