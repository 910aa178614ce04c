"""No command loses a file, and no model or report names a path of this machine."""

import os
import shutil
import stat
from pathlib import Path

import pytest
import toy

import seqsmith

STORED = Path(__file__).parents[1] / "stored"
WRITERS = {
    "arpa": ("ngram", "export model --format arpa --out"),
    "moses": ("phrase", "export model --format moses --out"),
    "lexicon": ("aligner", "align de en --model model --lexicon"),
    "page": ("ngram", "inspect model --out"),
}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side in ("de", "en"):
        shutil.copy(STORED / "data" / f"train.{side}", side)


def stored_model(name):
    return Path(shutil.copytree(STORED / "finished" / name, "model"))


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize(("name", "words"), WRITERS.values(), ids=WRITERS)
def test_a_file_is_replaced_only_if_asked_and_a_models_never(command, name, words):
    before = toy.contents(model := stored_model(name))
    Path("mine").write_text("kept")
    for out, flags, cause in (
        ("mine", [], "add --overwrite"),
        ("model/weights.safetensors", ["--overwrite"], "never replaced"),
    ):
        status, _, said = command(*words.split(), out, *flags)
        assert status == 2 and cause in said
    assert Path("mine").read_text() == "kept" and toy.contents(model) == before
    assert command(*words.split(), "mine", "--overwrite")[0] == 0
    assert Path("mine").stat().st_size > 100


@pytest.mark.parametrize(
    "words",
    [
        "train seq2seq --train de en --steps 1 --init model --out model",
        "train seq2seq --train model/de en --steps 1 --out model",
        "train seq2seq --train de en --steps 1 --config model/settings.toml --out ./model/",
        "align model/de en --save model",
    ],
)
def test_a_model_that_holds_an_input_is_never_replaced(command, words):
    shutil.copy("de", model := stored_model("seq2seq"))
    before = toy.contents(model)
    status, _, said = command(*words.split(), "--overwrite")
    assert status == 2 and "never replaced" in said and toy.contents(model) == before


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_a_replaced_model_stays_private():
    for path in (model := stored_model("seq2seq")).iterdir():
        path.chmod(0o600)
    toy.train(model, steps=1, overwrite=True)
    assert {stat.S_IMODE((model / name).stat().st_mode) for name in toy.contents(model)} == {0o600}


def test_another_comparison_needs_overwrite_and_never_replaces_an_input(monkeypatch):
    monkeypatch.setattr(
        seqsmith.Comparison, "figure", lambda self: pytest.importorskip("matplotlib.figure").Figure()
    )
    monkeypatch.setattr("seqsmith.comparison.result.report_html", lambda record: "report")

    def compare(second, **options):
        predictions = {"a": Path("en"), "b": second}
        seqsmith.compare("seq2seq", test=("de", "en"), predictions=predictions, out="out", **options)
        return Path("out/scores.csv").read_bytes()

    first = compare(Path("de"))
    assert compare(Path("de")) == first
    with pytest.raises(seqsmith.InputError, match="another comparison"):
        compare(Path("en"))
    assert compare(Path("en"), overwrite=True) != first
    shutil.copy("de", "out/scores.csv")
    with pytest.raises(seqsmith.InputError, match="never replaced"):
        compare(Path("out/scores.csv"), overwrite=True)


def test_vectors_are_known_by_name_and_content(tmp_path, caplog):
    def train(vectors, out=tmp_path / "model", **options):
        settings = {"model.vectors": vectors, "model.width": 8}
        return seqsmith.train(
            "tag", STORED / "data" / "tags.conll", out=out, steps=1, settings=settings, **options
        )

    (vectors := tmp_path / "v.txt").write_text("the 1 0\ncat 0 1\n")
    model = train(vectors)
    model.export("engine", tmp_path / "model" / "exported")
    assert model.settings["model"]["vectors"] == "v.txt"
    assert tmp_path.name.encode() not in all_bytes("model")
    train(vectors, None, init="model")
    with caplog.at_level("INFO", "seqsmith"):
        train(vectors := vectors.rename("moved.txt"))
    assert "already trained" in caplog.text
    vectors.write_text("the 1 0\ncat 1 1\n")
    with pytest.raises(seqsmith.InputError, match=r"the file behind model\.vectors has changed"):
        train(vectors)


def test_a_comparison_names_no_absolute_path(tmp_path):
    models = [shutil.copytree(STORED / "finished" / "seq2seq", tmp_path / run / "model") for run in "ab"]
    (models[1] / "weights.safetensors").write_bytes(b"")
    test = (tmp_path / "de", tmp_path / "en")
    record = seqsmith.compare("seq2seq", test=test, models=models, predictions=test[1:], beam=1).to_dict()
    assert list(record["failures"]) == ["b/model"] and record["test"]["origin"] == "de and en"
    assert tmp_path.name not in str(record)


def test_a_tab_or_line_break_stays_in_its_field(command, monkeypatch):
    record = {"nbest": [{"score": -1.0, "output": "a\tb\r\nc"}]}
    monkeypatch.setattr(seqsmith.Model, "_records", lambda *given, **options: [record])
    status, printed, _ = command("predict", STORED / "finished" / "seq2seq", "--nbest", 2, stdin=b"x\n")
    assert (status, printed) == (0, "1\t-1.0000\ta␉b␍␊c\n")


def test_an_aligners_empty_or_changed_settings_are_noticed():
    seqsmith.align(("de", "en"), method="hmm", save="new")
    settings = Path("new/settings.toml")
    settings.write_text(settings.read_text().replace('"hmm"', '"joint"'))
    with pytest.raises(seqsmith.InputError, match="trained with another method"):
        seqsmith.load_aligner("new")
    (stored_model("aligner") / "settings.toml").write_text("")
    with pytest.raises(seqsmith.InputError, match=r"settings\.toml: it is damaged"):
        seqsmith.load_aligner("model")
