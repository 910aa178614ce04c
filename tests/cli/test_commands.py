"""The commands, as a user runs them."""

import gzip
import json
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import stored
import toy

import seqsmith
from seqsmith.cli import console
from seqsmith.cli.app import run
from seqsmith.data.formats.dictionary import read_cmudict
from seqsmith.tasks import TASKS

# From 3.14 on, pathlib says that a name which is too long does not exist.
TOO_LONG = "cannot be opened" if sys.version_info < (3, 14) else "not a model: there is no such folder"
PROGRAM = [sys.executable, "-m", "seqsmith"]
TINY = [word for key, value in toy.TINY.items() for word in ("--set", f"{key}={value}")]


def parallel(folder, name, pairs):
    return [
        toy.write_lines(folder / f"{name}.{side}", lines)
        for side, lines in enumerate(zip(*pairs, strict=True))
    ]


def test_train_predict_evaluate_and_metric_agree(command, tmp_path):
    train, valid = parallel(tmp_path, "train", toy.TRAIN), parallel(tmp_path, "valid", toy.VALID)
    model = tmp_path / "model"
    status, out, err = command(
        "train", "seq2seq", "--train", *train, "--valid", *valid, "--out", model, "--steps", 25, *TINY
    )
    assert (status, out) == (0, "")
    assert "characters to 8 words" in err

    (tmp_path / "out").write_text(command("predict", model, valid[0])[1], encoding="utf-8")
    scores = json.loads(command("evaluate", model, *valid, "--json")[1])
    assert scores == seqsmith.load(model).evaluate(toy.VALID)
    for name in scores["signatures"]:
        alone = json.loads(command("metric", name, tmp_path / "out", valid[1], "--json")[1])
        assert alone[name] == pytest.approx(scores[name], rel=1e-12)
        assert alone["signatures"][name] == scores["signatures"][name]
    assert f"{scores['chrf']:.2f}  nrefs:1" in command("evaluate", model, *valid)[1]


@pytest.mark.parametrize(
    "content",
    [
        "aé\n\nca\n".encode(),
        "\ufeffae\u0301\r\n\r\nca".encode(),
        "aé\r\rca\r".encode("utf-16"),
        gzip.compress("aé\n\nca\n".encode(), mtime=0),
    ],
)
def test_every_form_of_input_gives_the_same_lines(command, toy_model, tmp_path, content):
    (tmp_path / "input").write_bytes(content)
    assert command("predict", toy_model, stdin=content)[:2] == (0, "A É\n\nC A\n")
    assert command("predict", toy_model, tmp_path / "input")[:2] == (0, "A É\n\nC A\n")


def test_typed_lines_are_answered_one_by_one(toy_model, capsys, monkeypatch):
    def typing():
        yield b"ab\n"
        assert capsys.readouterr().out == "A B\n"
        yield b"ca\n"

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, buffer=typing()))
    assert run(["predict", str(toy_model)]) == 0
    assert capsys.readouterr().out == "C A\n"


def test_nbest_and_json(command, toy_model):
    rows = [
        line.split("\t")
        for line in command("predict", toy_model, "--nbest", 2, stdin=b"ab\nca\n")[1].splitlines()
    ]
    assert [row[0] for row in rows] == ["1", "1", "2", "2"]
    assert (rows[0][2], rows[2][2]) == ("A B", "C A")
    assert float(rows[0][1]) > float(rows[1][1])
    (line,) = command("predict", toy_model, "--json", stdin="ab\u2028\n".encode())[1].splitlines()
    assert json.loads(line).keys() == {"input", "output", "score", "log_probability", "capped", "confidence"}


def test_score_prefers_the_right_target(command, toy_model, tmp_path):
    table = toy.write_lines(tmp_path / "pairs.tsv", ["ab\tA B", "ab\tB A"])
    (right, by_token), (wrong, _) = (
        line.split("\t") for line in command("score", toy_model, table)[1].splitlines()
    )
    assert float(right) > float(wrong) + 2
    assert sum(map(float, by_token.split())) == pytest.approx(float(right), abs=1e-3)


def test_an_output_with_a_line_break_stays_one_line(command, tmp_path):
    pairs = [("a", "x\ny"), ("b", "z")]
    toy.train(tmp_path, {"model.dropout": 0.0}, pairs * 5, pairs, steps=60)
    _, out, err = command("predict", tmp_path, stdin=b"a\nb\n")
    assert out == "x y\nz\n"
    assert "--json keeps them" in err


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ("train seq2seq --train three two --out new", ["three has 3", "two has 2"]),
        ("train seq2seq --train three three --valid ragged.tsv --out new", ["ragged.tsv, line 3"]),
        ("train seq2seq --train absent --out new", ["absent: no such file"]),
        ("train seq2seq --train three three --out two", ["two: cannot make a model folder"]),
        ("train translate --train three three --out new", ["unknown task 'translate'", "seq2seq"]),
        ("train seq2seq --train three three --out new --time soon", ["training.time", "10m"]),
        ("train seq2seq --train three three --out new --set width", ["key=value"]),
        ("train seq2seq --train three three --out new --config two", ["two: not valid TOML", "line 1"]),
        ("predict new", ["new: not a model"]),
        ("predict three", ["three: not a model: it is a file"]),
        pytest.param(f"predict {'x' * 300}", [f"xxx: {TOO_LONG}"], id="a long name"),
        ("train seq2seq --train three three --out new --config flat", ["'model' is a section"]),
        ("metric bleu three two", ["3 in three", "2 in two"]),
        ("metric blue three three", ["Did you mean 'bleu'"]),
    ],
)
def test_bad_input_exits_2_with_one_message(command, tmp_path, monkeypatch, words, parts):
    monkeypatch.chdir(tmp_path)
    toy.write_lines(tmp_path / "three", "abc")
    toy.write_lines(tmp_path / "two", "ab")
    toy.write_lines(tmp_path / "flat", ['model = "transformer"'])
    toy.write_lines(tmp_path / "ragged.tsv", ["a\tb", "c\td", "e\tf\tg"])
    status, out, err = command(*words.split())
    (message,) = [line for line in err.splitlines() if line.startswith("error: ")]
    assert (status, out) == (2, "")
    assert all(part in message for part in parts)
    assert not (tmp_path / "new").exists()


def test_a_sentence_in_the_place_of_a_file_is_refused(command, toy_model):
    status, out, err = command("predict", toy_model, "word " * 80)
    assert (status, out) == (2, "") and err.startswith("error: word word")


@pytest.mark.parametrize("names", [("lstm", "phrase"), ("phrase", "lstm")])
def test_a_stored_phrase_based_model_joins_an_ensemble_at_any_place(names):
    record = stored.records(stored.FOLDERS["phrase"])[0]
    weights = [99 if name == "phrase" else 1 for name in names]
    both = seqsmith.ensemble([stored.FOLDERS[name] for name in names], weights)
    assert record["output"] in both.predict(record["input"], nbest=5)


def test_notices_above_the_progress_bar_are_never_markup(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with console.watching_training():
        console.say("[/bold] [red]a :smile:")
    err = capsys.readouterr().err
    assert "Preparing" in err and "[/bold] [red]a :smile:\n" in err


def test_help_is_whole_and_has_headings(command):
    assert "...\n" not in command("--help")[1].partition("Commands:")[2]
    out = command("predict", "--help")[1]
    assert out.startswith("Usage: seqsmith predict MODEL [INPUT...] [OPTIONS]") and "<" not in out
    assert "--header, --no-header" in out.partition("Reading files:")[2]
    assert " ".join(command("train", "--help")[1].split()).count(", ".join(TASKS.names()[:-1])) == 1
    assert "Default: 8000." in command("serve", "--help")[1]


def test_bad_usage_exits_2(command):
    status, _, err = command("train", "seq2seq", "--out", "model")
    assert status == 2
    assert "--train" in err


def test_help_and_metric_do_not_import_torch(tmp_path):
    lines = toy.write_lines(tmp_path / "lines", ["a b c d"])
    script = (
        "import sys; from seqsmith.cli.app import run; "
        f"sys.exit(run(['train', '--help']) or run(['metric', 'bleu', {lines!r}, {lines!r}]) "
        "or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0


def test_an_ascii_locale_and_a_closed_pipe(toy_model, tmp_path):
    inputs = toy.write_lines(tmp_path / "inputs", ["éa"] * 3000)
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    words = [*PROGRAM, "predict", toy_model, inputs, "--json", "--beam", "1", "--threads", "1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:
        assert json.loads(process.stdout.readline())["output"] == "É A"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_the_dictionary_is_read_without_importing_its_package():
    words = read_cmudict()
    assert words["tomato"] == ["T AH M EY T OW", "T AH M AA T OW"]
    assert words["aalborg"][0] == "AO L B AO R G"
    assert "cmudict" not in sys.modules


def test_the_demo_trains_scores_and_says_what_to_do_next(command, tmp_path, monkeypatch):
    from seqsmith.cli import demo

    monkeypatch.setattr(demo, "read_cmudict", lambda: {word: [phones] for word, phones in toy.TRAIN})
    monkeypatch.setattr(demo, "_TEST_WORDS", 30)
    monkeypatch.setattr(demo, "_VALID_WORDS", 10)
    monkeypatch.setattr(seqsmith.cli, "STARTED", None)  # the time counts from the call
    status, out, _ = command("demo", "--time", "3s", "--out", tmp_path / "my model")
    assert status == 0
    assert "On 30 held-out words" in out
    assert f"predict '{tmp_path / 'my model'}'" in out
    assert seqsmith.load(tmp_path / "my model").predict("ab")


@pytest.mark.parametrize("task", ["lm", "tag", "segment", "classify", "qa", "seq2seq"])
def test_a_mistyped_name_is_never_taken_for_the_data_itself(command, tmp_path, monkeypatch, task):
    monkeypatch.chdir(tmp_path)
    status, _, err = command("train", task, "--train", "trian", "--out", "model")
    assert (status, err) == (2, "error: trian: no such file. Check the path.\n")


def test_a_named_pipe_is_read_as_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_text, args=("a b\nc\n",), daemon=True)
    writer.start()
    model = seqsmith.load(stored.FOLDERS["ngram"])
    assert model.score([str(pipe)]) == model.score(["a b", "c"])


def test_a_table_of_pairs_as_the_references_is_refused(command, tmp_path):
    outputs = toy.write_lines(tmp_path / "out", ["a dog", "a cat"])
    table = toy.write_lines(tmp_path / "test.tsv", ["Hund\ta dog", "Katze\ta cat"])
    status, _, err = command("metric", "chrf", outputs, table)
    assert status == 2 and f"{table}: every line has columns between tabs, unlike the outputs" in err


def test_a_lack_of_memory_is_one_message(command, monkeypatch):
    monkeypatch.setattr(seqsmith, "load", lambda *given, **named: bytearray(2**60))
    status, _, err = command("predict", "model")
    assert status == 1 and err.startswith("error: the memory ran out.")
