"""Ordinary but awkward inputs, for every kind of model that reads text."""

import codecs
import errno
import gzip
import io
import json
import os
import sys
import types
import unicodedata
from functools import cache

import pytest
import stored

import seqsmith
from seqsmith import load
from seqsmith.cli.app import run
from seqsmith.data.normalising import clean

WRITERS = ["transformer", "convs2s", "cnn-copying", "trees", "phrase"]
CONTINUERS = ["lm-tiers", "lm-stream", "ngram"]
LABELLERS = ["tag", "segment", "classify"]
OF_LINES = [*WRITERS, *CONTINUERS, *LABELLERS]
CONTROL_LIKE = "</s> <pad> <unk> <s> ||| ▁ a\xa0b #x"
SAVED_FORMS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM, no final newline": lambda text: codecs.BOM_UTF8 + text[:-1].encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "Windows-1252": lambda text: text.encode("cp1252"),
}


@cache
def model(name):
    return load(stored.FOLDERS[name])


def usual(name):
    if name == "qa":
        return "Ann went to the hall."
    given = stored.records(stored.FOLDERS[name])[0]["input"]
    return " ".join(given) if name == "tag" else given


def inputs(name, texts):
    """For `qa`, each text is a sentence of a story."""
    return [([text], "Where is Ann?") for text in texts] if name == "qa" else texts


def file_text(name, lines):
    if name == "qa":
        return "".join(f"1 {line}\n2 Where is Ann?\n" for line in lines)
    return "".join(f"{line}\n" for line in lines)


def without_scores(json_lines):
    """Their last digits depend on the batch."""
    return [json.loads(line, parse_float=lambda _: None) for line in json_lines.split("\n")[:-1]]


def normalised(value):
    """Records repeat the text as it was given, and their offsets count its characters."""
    if isinstance(value, dict):
        offsets = ("offsets", "start", "end", *(["sentences"] if "offsets" in value else []))
        return {key: normalised(one) for key, one in value.items() if key not in offsets}
    if isinstance(value, list | tuple):
        return list(map(normalised, value))
    return clean(value) if isinstance(value, str) else value


@pytest.fixture
def predict(command, monkeypatch, tmp_path):
    """The command's output for some bytes, which must not depend on whether they come in a file."""
    monkeypatch.setattr(seqsmith, "load", lambda folder, **_: model(folder.name[2:]))

    def call(name, content, *flags):
        words = ["predict", stored.FOLDERS[name], "--json", *(["--format", "lines"] if name == "tag" else [])]
        words += flags
        (tmp_path / "input").write_bytes(content)
        status, output, said = command(*words, tmp_path / "input")
        assert status == 0, said
        assert without_scores(command(*words, stdin=content)[1]) == without_scores(output)
        return normalised(without_scores(output)), said

    return call


@pytest.mark.parametrize("name", ["transformer", "phrase", "lm-tiers", "ngram", *LABELLERS, "qa"])
def test_every_saved_form_gives_the_clean_files_results(name, predict):
    text = file_text(name, ["fünf é", "Zoë sees one"])
    expected, _ = predict(name, text.encode())
    assert len(expected) == 2
    for form, save in SAVED_FORMS.items():
        assert predict(name, save(text), *["--encoding", form] * (form == "Windows-1252"))[0] == expected, (
            form
        )


@pytest.mark.parametrize("name", [*OF_LINES, "qa"])
def test_only_a_line_feed_ends_an_input(name, predict):
    breaks = "\r\u2028\x85\f" + ("" if name == "qa" else "\t")  # in bAbI, a tab starts the answer
    found, _ = predict(name, file_text(name, [f"one{mark}two" for mark in breaks]).encode())
    assert len(found) == len(breaks)


@pytest.mark.parametrize("name", [*OF_LINES, "qa"])
def test_decomposed_accents_and_line_ends_change_nothing_in_python(name):
    texts = ["fünf é", "fu\u0308nf e\u0301", "\ufefffünf é\r\n"]
    records = [normalised(model(name).predict(inputs(name, [text]), details=True)) for text in texts]
    assert records[1] == records[2] == records[0]


@pytest.mark.parametrize("name", OF_LINES)
def test_an_empty_line_keeps_its_place(name, command):
    words = ["predict", stored.FOLDERS[name], *(["--format", "lines"] if name == "tag" else [])]
    status, output, _ = command(*words, stdin=f"{usual(name)}\n\n{usual(name)}\n".encode())
    first, empty, last = output.split("\n")[:-1]
    assert (status, empty, last) == (0, "", first) and first


@pytest.mark.parametrize("name", [*WRITERS, "lm-tiers", "ngram", *LABELLERS, "qa"])
def test_awkward_neighbours_and_the_batch_size_change_nothing(name):
    long = " ".join(["one"] * 2000)
    texts = [usual(name), long, "ω 😀 \u0301", CONTROL_LIKE, usual(name)]
    options = (
        {"max_length": 20} if name in WRITERS[:3] + CONTINUERS else {"beam": 1} if name == "trees" else {}
    )
    options |= {"truncate": True} if name in WRITERS else {}
    together = model(name).predict(inputs(name, texts), batch_size=64, **options)
    assert together[0] == together[-1] == model(name).predict(inputs(name, texts[:1]), **options)[0]
    assert model(name).predict(inputs(name, texts[2:]), batch_size=1, **options) == together[2:]
    if name == "tag":
        assert len(together[1]) == 2000
    elif name == "segment":
        assert together[1].replace(" ", "") == long.replace(" ", "")


@pytest.mark.parametrize("name", ["phrase", "trees", "tag", "segment"])
def test_control_like_text_and_unseen_characters_are_copied_through(name):
    text = f"{CONTROL_LIKE} ω😀"
    (output,) = model(name).predict([text.split(" ") if name == "tag" else text])
    written = "".join(word for word, _ in output) if name == "tag" else output.replace(" ", "")
    assert all(word.replace("\xa0", "") in written.replace("\xa0", "") for word in text.split(" "))


@pytest.mark.parametrize("name", [*CONTINUERS, "transformer", "convs2s"])
def test_an_end_symbol_in_the_text_does_not_end_it(name):
    texts = ["one", "one </s>", "one </s> two"]
    records = model(name).score(texts if name in CONTINUERS else [("eins", text) for text in texts])
    counts = [len(record["token_log_probabilities"]) for record in records]
    assert counts[0] < counts[1] < counts[2]


class ClosedPipe(io.TextIOWrapper):
    def __init__(self):
        reading, writing = os.pipe()
        os.close(reading)
        super().__init__(os.fdopen(writing, "wb"))


@pytest.mark.parametrize(
    ("action", "name"),
    [
        ("predict", "tag"),
        ("predict", "classify"),
        ("score", "ngram"),
        ("generate", "ngram"),
        ("align", "joint"),
    ],
)
def test_a_closed_pipe_ends_any_command_quietly(action, name, tmp_path, monkeypatch, capsys):
    (path := tmp_path / "input").write_text("the red ||| cat\n" if action == "align" else "The red\n")
    given = [] if action == "generate" else [path]
    with ClosedPipe() as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        folder = ["--model"] * (action == "align") + [stored.FOLDERS[name]]
        assert run([action, *map(str, [*folder, *given])]) == 0
    assert "pipe" not in capsys.readouterr().err.lower()


@pytest.mark.parametrize(
    ("platform", "flag", "status"), [("win32", "--json", 0), ("win32", "--help", 0), ("linux", "--json", 1)]
)
def test_on_windows_a_closed_pipe_is_an_invalid_argument(platform, flag, status, monkeypatch):
    class WindowsPipe(ClosedPipe):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("seqsmith.core.errors.sys", types.SimpleNamespace(platform=platform))
    with WindowsPipe() as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        assert run(["recipe", flag]) == status
