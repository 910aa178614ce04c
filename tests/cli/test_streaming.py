"""`predict` on inputs that are too large, or too slow in coming, to read whole."""

import bz2
import gzip
import io
import os
import queue
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import seqsmith
from seqsmith.cli.app import run
from seqsmith.data.io import DataFile, line_parts, split_lines

STORED = Path(__file__).parents[1] / "stored" / "models"
TEXTS = st.lists(
    st.sampled_from(["ab", " ", "\n", "\r\n", "\r", "e\u0301", "語", "\u2028", "\t"]), max_size=30
)
SAVERS = {
    "utf-8": str.encode,
    "marked": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode("utf-16")),
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("stream") / "lines.txt"


@example("a\n\r", "utf-8", 10)
@example("a\r\ufeff", "utf-8", 10)
@given(TEXTS.map("".join), st.sampled_from(list(SAVERS)), st.integers(10, 20))
def test_parts_hold_the_lines_of_the_whole_file(file, text, form, size):
    file.write_bytes(SAVERS[form](text))
    parts = list(line_parts(file, size=size))
    lines = split_lines(DataFile(file).text)
    assert [line for part in parts for line in part] == lines
    assert [number for part in parts for number in part.numbers] == list(range(1, len(lines) + 1))


def test_a_late_fault_is_named_by_its_line(file):
    file.write_bytes(b"fine\n" * 50 + b"caf\xe9\n" * 50)
    assert list(line_parts(file, "cp1252", size=16))[-1][-1] == "café"
    for encoding in (None, "ascii"):
        with pytest.raises(seqsmith.InputError, match="line 51: byte 0xE9"):
            list(line_parts(file, encoding, size=16))


@pytest.mark.parametrize("encoding", ["utf-16", "UTF32"])
@pytest.mark.parametrize("form", ["", "-le"])
def test_a_named_wide_encoding_needs_no_mark(file, encoding, form):
    file.write_bytes("né\n語\n".encode(f"utf-{encoding[-2:]}{form}"))
    assert list(line_parts(file, encoding)) == [["né", "語"]]


@pytest.mark.parametrize("form", ["marked", "utf-16", "gzip"])
def test_a_form_is_known_though_its_bytes_come_one_by_one(file, form):
    file.write_bytes(SAVERS[form]("né\n語\n"))
    assert [line for part in line_parts(file, size=1) for line in part] == ["né", "語"]


def test_a_cut_off_archive_is_refused(file):
    file.write_bytes(gzip.compress(b"line\n" * 1000)[:-9])
    with pytest.raises(seqsmith.InputError, match="cut off"):
        list(line_parts(file))


@pytest.mark.parametrize("name", ["1-transformer", "1-classify", "1-segment"])
def test_a_pipe_is_answered_line_by_line(name, monkeypatch, caplog):
    model, answers = seqsmith.load(STORED / name), queue.Queue()
    reading, writing = os.pipe()
    monkeypatch.setattr("seqsmith.cli.predict.write_lines", lambda lines: answers.put(list(lines)))
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        command = threading.Thread(target=run, args=(["predict", str(STORED / name)],))
        command.start()
        try:
            for text in ("abc", "", "cab"):
                os.write(writing, f"{text}\n".encode())
                assert answers.get(timeout=120) == [model.predict(text)]
        finally:
            os.close(writing)
            command.join()


def test_warnings_count_lines_through_the_parts(command, monkeypatch):
    monkeypatch.setattr("seqsmith.cli.predict.line_parts", lambda *given: line_parts(*given, size=10))
    status, out, err = command(
        "predict", STORED / "1-transformer", "--no-protect", stdin=("\n" * 29 + "語\n").encode()
    )
    assert status == 0 and out.count("\n") == 30 and "standard input, line 30: symbols never seen" in err


def test_bans_from_a_pipe_hold_for_every_line(toy_model, command, monkeypatch, tmp_path):
    monkeypatch.setattr("seqsmith.cli.predict._READ_WHOLE_BYTES", 0)
    monkeypatch.setattr("seqsmith.cli.predict.line_parts", lambda *given: line_parts(*given, size=10))
    (inputs := tmp_path / "inputs").write_text("abc\n" * 6)
    status, out, _ = command("predict", toy_model, inputs, "--ban-file", "-", stdin=b"B\n")
    assert (status, out.count("\n"), out.count("B")) == (0, 6, 0)
    assert "read only once" in command("predict", toy_model, inputs, inputs, "--ban-file", "-")[2]


def test_a_typed_story_is_read_whole(command, monkeypatch, capsys):
    story = b"1 Mary went home.\n2 Where is Mary?\n"
    status, answer, _ = command("predict", STORED / "1-qa", stdin=story)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(story)))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert run(["predict", str(STORED / "1-qa")]) == status == 0
    assert capsys.readouterr().out == answer
