"""`--encoding` reaches every text that a command reads, and the flags of tables reach every task."""

import io
import json
import sys
from pathlib import Path

import pytest
import stored
import toy

from seqsmith.cli.app import run

FILES = {
    "words": "aé\nbé\n",
    "phones": "A É\nB É\n",
    "prefixes": "É\n\n",
    "bans": "É\n",
    "glossary": "source\ttarget\naé\tC\n",
    "tagged": "café\tO\nLima\tB-LOC\n\nin\tO\nLima\tB-LOC\n",
    "labelled": "__label__a café good\n__label__b thé poor\n",
    "story": "1 Zoë went to the hall.\n2 Where is Zoë?\thall\t1\n",
}
TRAIN = "--out model --steps 1 --set model.width=16"


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Moves to a new folder that holds the files in an encoding."""

    def in_encoding(encoding):
        (tmp_path / encoding).mkdir()
        monkeypatch.chdir(tmp_path / encoding)
        for name, text in FILES.items():
            Path(name).write_bytes(text.encode(encoding))
        Path("plain").write_text("ab\nba\n")

    return in_encoding


@pytest.mark.parametrize(
    "line",
    [
        "predict toy words",
        "predict toy -",
        "predict toy plain --prefix-file prefixes",
        "predict toy plain --require-file prefixes",
        "predict toy plain --ban-file bans",
        "predict toy plain --glossary glossary",
        "evaluate toy words phones",
        "evaluate toy plain plain --glossary glossary --ban-file bans",
        "score toy words phones",
        "metric chrf words phones",
        "align words phones",
        "inspect toy - --out page.html",
        "compare seq2seq --test plain plain --model toy --predictions phones --out report",
        f"train seq2seq --train words phones --valid words phones {TRAIN}",
        "score 1-ngram words",
        "evaluate 1-tag tagged",
        "evaluate 1-segment words",
        "evaluate 1-classify labelled",
        "evaluate 1-qa story",
    ],
)
def test_another_encoding_stops_a_command_until_it_is_named(line, save, command, toy_model):
    models = {"toy": toy_model} | {folder.name: folder for folder in stored.FOLDERS.values()}
    words = [models.get(word, word) for word in line.split()]
    save("utf-8")
    status, wanted, said = command(*words, stdin="aé\n".encode())
    assert status == 0, said
    save("cp1252")
    status, _, said = command(*words, stdin="aé\n".encode("cp1252"))
    assert status == 2 and "--encoding" in said
    status, found, said = command(*words, "--encoding", "cp1252", stdin="aé\n".encode("cp1252"))
    assert status == 0, said
    assert found == wanted or words[0] == "compare"  # whose table holds times


def test_typed_lines_are_decoded_as_a_file_is(toy_model, monkeypatch, capsys):
    def typed(*flags):
        terminal = io.TextIOWrapper(io.BytesIO("ab\naé\n".encode("cp1252")))
        monkeypatch.setattr(terminal, "isatty", lambda: True)
        monkeypatch.setattr(sys, "stdin", terminal)
        return run(["predict", str(toy_model), *flags]), *capsys.readouterr()

    status, out, said = typed()
    assert (status, out) == (2, "A B\n") and "standard input, line 2: byte 0xE9" in said
    assert typed("--encoding", "cp1252")[:2] == (0, "A B\nA É\n")


def test_settings_are_utf_8_whatever_the_data_is(save, command):
    save("cp1252")
    Path("mine.toml").write_bytes("seed = 1\n# café\n".encode("cp1252"))
    words = ["train", "lm", "--train", "words", "--out", "model", "--config", "mine.toml"]
    status, _, said = command(*words, "--encoding", "cp1252")
    assert status == 2 and "mine.toml, line 2: this is not UTF-8" in said and "--encoding" not in said


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("tag", [["tokens", "tags"], ["in Lima", "O B-LOC"], ["ask Zed", "O B-PER"]]),
        ("segment", [["id", "text"], ["1", "ab c"], ["2", "c ab"]]),
        ("qa", [["story", "question", "answer"], ["Ann went to the hall.", "Where is Ann?", "hall"]]),
    ],
)
def test_a_table_may_name_its_delimiter_and_its_header(name, rows, command, tmp_path):
    def scores(delimiter, *flags):
        table = toy.write_lines(tmp_path / "table.csv", map(delimiter.join, rows))
        status, out, said = command("evaluate", stored.FOLDERS[name], table, "--json", *flags)
        assert status == 0, said
        return json.loads(out)

    assert scores("~", "--delimiter", "~", "--header") == scores(",")
    assert scores(",")["examples"] == len(rows) - 1
