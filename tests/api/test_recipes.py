"""Recipes: a tiny one on toy files, and those that ship."""

import dataclasses
import json
import time
from pathlib import Path

import numpy as np
import pytest
import tomli_w
import toy
import toy_tasks

import seqsmith
from seqsmith.api import recipes
from seqsmith.api.recipes import read_splits, run_recipe, settings_for
from seqsmith.cli.app import run
from seqsmith.core.settings import merge
from seqsmith.data.catalogue.download import Fetched
from seqsmith.data.catalogue.recipes import PublicFile, read_recipe, recipe_names

RECIPE = """
task = "seq2seq"
model.width = 32
encoder.layers = 1
decoder.layers = 1

[train]
files = ["words", "phones"]
lines = [11, 80]

[test]
files = "test.txt"
delimiter = "|"
source_column = 2
target_column = 1

[training]
steps = 3
"""
# Examples in train, valid and test. A dialogue gives one for each turn but its first.
COUNTS = {
    "atis": (4434, 491, 448),
    "dialogue": (None, None, 7740 - 1000),
    "django": (16000, 1000, 1805),
    "geoquery": (600, 280),
    "gum": (10224, 1575, 1464),
    "multi30k": (29000, 1014, 1000),
    "samsum": (14732, 818, 819),
}


@pytest.fixture(autouse=True)
def no_downloads(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "seqsmith.data.catalogue.download.download_files", lambda *_: pytest.fail("a download began")
    )
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_recipe(tmp_path):
    """Writes the toy recipe, with a change, outside the working folder. Line 30 of its data is faulty."""
    (folder := tmp_path / "recipes").mkdir()
    words, phones = map(list, zip(*toy.TRAIN[:100], strict=True))
    phones[29] = ""
    toy.write_lines(folder / "words", words)
    toy.write_lines(folder / "phones", phones)
    toy.write_lines(folder / "test.txt", [f"{target}|{source}" for source, target in toy.VALID])

    def write(old="", new=""):
        assert old in RECIPE
        (folder / "toy.toml").write_text(RECIPE.replace(old, new, 1))
        return str(folder / "toy.toml")

    return write


def test_a_recipe_trains_scores_and_is_not_trained_twice(write_recipe, capsys):
    words = ["recipe", write_recipe(), "--seed", "7", "--set", "search.beam=1", "--json"]
    assert run(words) == 0
    out, err = capsys.readouterr()
    model = seqsmith.load("toy-model")
    assert json.loads(out) == model.evaluate(toy.VALID)
    assert (model.settings["seed"], model.settings["search"]["beam"]) == (7, 1)
    assert "line 30: one side is empty" in err and "of 69 pairs" in err

    assert run(words) == 0
    again, err = capsys.readouterr()
    assert again == out and "already trained" in err
    assert run([*words, "--arch", "gru"]) == 2
    assert "--overwrite" in capsys.readouterr().err


def files_of(task):
    """Writes data for a task, and gives its files and the settings of a tiny model."""
    lines, tiny = toy_tasks.LINES, {"model.width": 16}
    if "caption" in task:
        job = toy_tasks.of_pictures(Path.cwd())[task]
        return list(map(str, job["train"])), job["settings"]
    if task == "frames":
        np.savez("frames.npz", np.random.default_rng(0).integers(0, 2, (40, 9, 4)))
        return ["frames.npz"], tiny
    written = {
        "tag": ["".join(f"{word}\t{word[0].upper()}\n" for word in line.split()) for line in lines],
        "classify": [f"__label__{line[0]} {line}" for line in lines],
        "qa": [f"1 {line}.\n2 Who?\t{line.split()[0]}\t1" for line in lines],
    }
    settings = {"arch": "ngram"} if task == "ngram" else tiny
    return [toy.write_lines(Path("data.txt"), written.get(task, lines))], settings


@pytest.mark.parametrize(
    "kind", ["lm", "ngram", "frames", "tag", "segment", "classify", "qa", "caption", "dense-caption"]
)
def test_a_recipe_of_any_task_gives_the_model_and_the_scores_of_its_files(kind):
    task, (files, settings) = "lm" if kind in ("ngram", "frames") else kind, files_of(kind)
    settings = merge(settings, {} if kind == "ngram" else {"training.steps": 2})
    splits = {name: {"files": files} for name in ("train", "test")}
    Path("mine.toml").write_text(tomli_w.dumps({"task": task, **splits, **settings}))
    model, scores = run_recipe("mine.toml", out="model")
    assert scores == model.evaluate(files)
    trained = toy.contents(Path("model"))
    seqsmith.train(task, files, out="model", settings=settings)  # which refuses other data or settings
    assert toy.contents(Path("model")) == trained


def test_the_encoding_reaches_every_split_that_names_none(write_recipe, capsys):
    recipe = Path(write_recipe("delimiter", 'encoding = "utf-8"\ndelimiter'))
    for file in (recipe.with_name("words"), recipe.with_name("phones")):
        file.write_bytes(file.read_text(encoding="utf-8").encode("cp1252"))
    assert run(["recipe", str(recipe)]) == 2
    assert "--encoding" in capsys.readouterr().err
    assert run(["recipe", str(recipe), "--encoding", "cp1252", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == seqsmith.load("toy-model").evaluate(toy.VALID)


def test_a_split_has_its_own_lines_and_reading_settings(write_recipe, caplog):
    splits, _ = read_splits(
        read_recipe(write_recipe("[11, 80]", "[11, 101]")), {"data": {"delimiter": "tab"}}
    )
    assert splits["train"]["source"] == [word for word, _ in toy.TRAIN[10:100]]
    assert splits["test"]["source"] == [word for word, _ in toy.VALID]
    assert "lines 11 to 101, but the last example starts at line 100" in caplog.text


@pytest.mark.parametrize("downloaded", [False, True])
def test_time_replaces_the_budget_and_leaves_out_a_download(write_recipe, tmp_path, monkeypatch, downloaded):
    def stop(*_, settings, started, **__):
        raise StopIteration(settings["training"], started)

    found = Fetched(tmp_path, {"test.txt": tmp_path / "recipes" / "test.txt"}, downloaded)
    monkeypatch.setattr(recipes, "fetch", {"geoquery": found}.get)
    monkeypatch.setattr(recipes, "train", stop)
    before = time.monotonic()
    with pytest.raises(StopIteration) as stopped:
        run_recipe(write_recipe('"test.txt"', '"geoquery/test.txt"'), time="2m", started=before - 60)
    budget, started = stopped.value.args
    assert budget == {"time": 120}
    assert started >= before if downloaded else started == before - 60


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[train]", "[train", "toy.toml: not valid TOML"),
        ('task = "seq2seq"', "", "toy.toml: a recipe names its task"),
        ("seq2seq", "seq2sec", "toy.toml: unknown task 'seq2sec'"),
        ("[test]", "[valid]", "toy.toml: a recipe needs a section [test]"),
        ("[training]", "[vallid]", "toy.toml: unknown section [vallid]. Did you mean 'valid'?"),
        ("lines", "line", "toy.toml: unknown setting 'train.line'. Did you mean 'lines'?"),
        ("lines = [11, 80]", "label_separator = ','", "toy.toml: unknown setting 'train.label_separator'"),
        ("[11, 80]", "[80, 11]", "toy.toml: setting 'train.lines': must be the first and the last"),
        ("[11, 80]", "[0, 80]", "counted from 1"),
        ("[11, 80]", "[101, 200]", "no examples: the last example starts at line 100"),
        ('"test.txt"', "[]", "toy.toml: setting 'test.files': must be a file"),
        ('"test.txt"', '"absent.txt"', "toy.toml: there is no file"),
        ('"test.txt"', '"geoquery/tests.txt"', "geoquery has no file 'tests.txt'. Did you mean 'test.txt'?"),
        ("steps = 3", "steps = -3", "toy.toml: setting 'training.steps'"),
        ("encoder.layers", "encoder.layer", "toy.toml: unknown setting 'encoder.layer'"),
    ],
)
def test_a_mistake_in_a_recipe_is_named_before_training(write_recipe, tmp_path, capsys, old, new, message):
    assert run(["recipe", write_recipe(old, new)]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "toy-model").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["atiss"], "error: unknown recipe 'atiss'. Did you mean 'atis'?"),
        (["absent.toml"], "error: absent.toml: no such file"),
        (["atis", "--set", "test.lines=[1, 2]"], "error: unknown setting 'test'"),
        (["atis", "--arch", "lstn"], "error: unknown architecture 'lstn'"),
    ],
)
def test_a_mistake_in_the_command_is_named_before_any_download(capsys, words, message):
    assert run(["recipe", *words]) == 2
    assert capsys.readouterr().err.startswith(message)


def test_the_recipes_are_listed(capsys):
    assert run(["recipe"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(COUNTS)


@pytest.mark.parametrize("name", recipe_names())
def test_a_shipped_recipe_is_valid_and_can_be_copied(name, tmp_path, capsys):
    shipped = read_recipe(name)
    assert shipped.description and settings_for(shipped, {})["training"]
    assert run(["recipe", name, "--show"]) == 0
    (tmp_path / "copy.toml").write_text(capsys.readouterr().out, encoding="utf-8")
    copy = read_recipe("copy.toml")
    assert dataclasses.replace(copy, path=shipped.path) == shipped
    assert all(
        isinstance(copy.locate(file), PublicFile) for split in copy.splits.values() for file in split.files
    )


@pytest.mark.parametrize("name", recipe_names())
def test_a_shipped_recipe_has_the_published_splits(name, public_data, monkeypatch):
    monkeypatch.setenv("SEQSMITH_DATA", str(public_data))
    recipe = read_recipe(name)
    splits, _ = read_splits(recipe, recipe.settings)
    for pairs, count in zip(splits.values(), COUNTS[name], strict=True):
        assert count in (None, len(pairs))
