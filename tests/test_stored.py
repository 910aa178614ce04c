"""What users have stored keeps working: models, unfinished runs, exports, comparisons and recipes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import seqsmith

STORED = Path(__file__).parent / "stored"
COMMANDS = json.loads((STORED / "commands.json").read_bytes())
WEIGHTS, RESUME = "weights.safetensors", "resume.safetensors"


def each(kind):
    return pytest.mark.parametrize("folder", sorted(STORED.glob(f"{kind}/*")), ids=lambda path: path.name)


def read_json(path):
    return json.loads(path.read_bytes())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def check_texts(model, recorded, tolerance):
    outputs = model.predict([record["input"] for record in recorded])
    assert json.loads(json.dumps(outputs)) == [record["output"] for record in recorded]
    examples = [record.get("example", (record["input"], record["output"])) for record in recorded]
    scores = [record["log_probability"] for record in model.score(examples)]
    assert scores == pytest.approx([record["log_probability"] for record in recorded], abs=tolerance)


def check_arrays(model, recorded):
    for record in recorded:
        given = np.array(record["input"], np.float32 if model.task == "dense-caption" else np.uint8)
        (output,) = model.predict([given])
        if model.task == "dense-caption":
            assert output == [pytest.approx(event, abs=2e-3) for event in record["output"]]
            continue
        (scored,) = model.score([(given, record["example"]) if record["example"] else given])
        assert output == record["output"]
        assert scored["log_probability"] == pytest.approx(record["log_probability"], abs=1e-2)


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """The current folder, with copies of the files that the stored commands name."""
    for name in ("data", "finished/seq2seq"):
        shutil.copytree(STORED / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def copy(folder, workplace):
    return Path(shutil.copytree(folder, "copy"))


@pytest.fixture
def train_again(command):
    return lambda name, out: command(*COMMANDS["training"][name].split(), "--out", out)


@each("models")
def test_a_model_gives_its_recorded_results(folder):
    check_texts(seqsmith.load(folder), read_json(folder / "expected.json"), 1e-3)


@each("release_*")
def test_a_folder_of_a_later_release_gives_its_recorded_outputs(folder):
    recorded = read_json(folder / "expected.json")
    outputs = seqsmith.load(folder).predict([record["input"] for record in recorded])
    assert json.loads(json.dumps(outputs)) == [record["output"] for record in recorded]


@each("array_models")
def test_a_model_of_frames_pictures_or_videos_gives_its_recorded_results(folder):
    check_arrays(seqsmith.load(folder), read_json(folder / "expected.json"))


@each("unfinished")
def test_an_unfinished_run_resumes_and_ends_as_the_unbroken_one(folder, copy, train_again):
    status, _, notices = train_again(folder.name, copy)
    assert status == 0 and "Resuming at step 6." in notices, notices
    unbroken = STORED / "finished" / folder.name
    manifest, wanted = read_json(copy / "model.json"), read_json(unbroken / "model.json")
    assert manifest["finished"] and manifest["steps"] == 8 and not (copy / RESUME).exists()
    assert manifest["validation"]["loss"] == pytest.approx(wanted["validation"]["loss"], rel=1e-3)

    def distance_to_the_end(start):
        weights, end = load_file(start / WEIGHTS), load_file(unbroken / WEIGHTS)
        return sum(np.abs(weights[name].astype(float) - end[name]).sum() for name in end)

    # Processors round differently, but other batches or a lost optimizer state would lead elsewhere.
    assert distance_to_the_end(copy) < 0.05 * distance_to_the_end(folder)


def resume_note(folder):
    with safetensors.safe_open(folder / RESUME, "np") as file:
        return json.loads(file.metadata()["note"])


@pytest.mark.parametrize("folder", [STORED / "unfinished" / "qa"], ids=["qa"])
def test_a_newer_resume_state_is_refused_and_left_alone(copy, train_again):
    note = resume_note(copy) | {"version": 2, "a_later_field": 0}
    save_file(load_file(copy / RESUME), copy / RESUME, {"note": json.dumps(note)})
    before = contents(copy)
    status, _, message = train_again("qa", copy)
    assert status == 2 and RESUME in message
    assert "has version 2, and this seqsmith reads up to 1. Upgrade seqsmith" in message
    assert contents(copy) == before


def test_a_new_resume_state_names_its_version(tmp_path):
    def stop_at_the_end(progress):
        if progress.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stories, settings = STORED / "data" / "stories.txt", {"training.validate_every": 1}
        seqsmith.train("qa", stories, out=tmp_path, steps=3, settings=settings, on_progress=stop_at_the_end)
    assert resume_note(tmp_path)["version"] == 1


@pytest.mark.parametrize(
    "folder", [STORED / "finished" / name for name in COMMANDS["training"]], ids=lambda path: path.name
)
def test_the_same_command_finds_a_finished_model_trained(folder, copy, train_again):
    status, _, notices = train_again(folder.name, copy)
    assert status == 0 and "already trained" in notices and "altered" not in notices, notices
    assert contents(copy) == contents(folder)


@pytest.mark.parametrize("folder", [STORED / "finished" / "aligner"], ids=["aligner"])
def test_the_same_command_finds_an_aligner_trained(folder, copy, command):
    status, _, notices = command("align", "data/train.de", "data/train.en", "--save", copy)
    assert status == 0 and "already holds this aligner" in notices, notices
    assert contents(copy) == contents(folder)


@pytest.mark.parametrize("kind", ["finished", "unfinished"])
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("seq2seq", "train.en"),
        ("seq2seq-table", "valid.jsonl"),
        ("lm", "train.en"),
        ("tag", "tags.conll"),
        ("classify", "labels.csv"),
        ("qa", "stories.txt"),
        ("caption", "captions.txt"),
        ("dense-caption", "videos.json"),
    ],
)
def test_changed_data_is_told_from_the_stored_runs_data(kind, name, file, workplace, train_again):
    path = Path("data", file)
    path.write_bytes(path.read_bytes().replace(b"kitten", b"cat"))
    status, _, message = train_again(name, shutil.copytree(STORED / kind / name, "copy"))
    assert status == 2 and "on other data" in message


@pytest.mark.parametrize(
    "folder",
    [*sorted((STORED / "finished").iterdir()), STORED / "exports" / "shortlist-int8"],
    ids=lambda path: path.name,
)
def test_checksums_show_a_change_to_any_file(folder, copy):
    load = seqsmith.load_aligner if folder.name == "aligner" else seqsmith.load
    load(copy)
    names = read_json(copy / "model.json")["checksums"]
    assert names
    for name in names:
        content = (copy / name).read_bytes()
        # The size stays, and a JSON file stays well formed.
        is_json = name.endswith(".json")
        altered = content.swapcase() if is_json else content[:-1] + bytes([content[-1] ^ 1])
        (copy / name).write_bytes(altered if altered != content else content.replace(b"\n", b" "))
        with pytest.raises(seqsmith.InputError, match=f"{name}: it is damaged or was altered"):
            load(copy)
        (copy / name).write_bytes(content)


@pytest.mark.parametrize("folder", [STORED / "finished" / "seq2seq"], ids=["seq2seq"])
def test_checksums_show_a_change_to_the_networks_settings(copy):
    settings = copy / "settings.toml"
    settings.write_bytes(settings.read_bytes().replace(b'"relu"', b'"gelu"'))
    with pytest.raises(seqsmith.InputError, match=r"trained with another \[encoder\] and \[decoder\]"):
        seqsmith.load(copy)


@each("exports")
def test_an_export_gives_the_results_of_the_model_that_it_was_made_from(folder):
    name, model = folder.name.removesuffix("-int8"), seqsmith.load(folder)
    if name == "frames":
        check_arrays(model, read_json(STORED / "array_models" / "1-frames" / "expected.json"))
        return
    original = folder if name == "shortlist" else STORED / "models" / f"1-{name}"
    check_texts(model, read_json(original / "expected.json"), 1e-3 if name == folder.name else 0.1)


@pytest.mark.parametrize("name", ["shortlist", "shortlist-int8"])
def test_an_exports_shortlist_is_used(name):
    """Probabilities are normalised over the list, so they are higher than over the whole vocabulary."""
    folder = STORED / "exports" / name
    for record in read_json(folder / "expected.json"):
        found = seqsmith.load(folder).predict(record["input"], details=True)
        assert found["log_probability"] > record["log_probability"] + 0.05


@each("comparisons")
def test_the_same_comparison_reuses_its_models_and_reports_the_same(folder, copy, command):
    status, _, notices = command(*COMMANDS["comparisons"][folder.name].split(), "--out", copy)
    assert status == 0 and notices.count("already trained") == 2, notices
    assert contents(copy / "models") == contents(folder / "models")
    stored, written = read_json(folder / "comparison.json"), read_json(copy / "comparison.json")
    assert written.keys() >= stored.keys()
    for key in ("format_version", "task", "winner", "metric", "test", "failures"):
        assert written[key] == stored[key]
    for system, before in zip(written["systems"], stored["systems"], strict=True):
        assert system.keys() >= before.keys() and system["name"] == before["name"]
        for name, score in before["scores"].items():
            for key, value in score.items():
                assert system["scores"][name][key] == pytest.approx(value)


@each("comparisons")
def test_a_comparisons_json_gives_its_table_and_report_again(folder, tmp_path):
    record = read_json(folder / "comparison.json")
    comparison = seqsmith.Comparison(record)
    assert list(comparison.scores) == [system["name"] for system in record["systems"]]
    comparison.save(tmp_path)
    assert read_json(tmp_path / "comparison.json") == record
    assert (tmp_path / "scores.csv").read_bytes() == (folder / "scores.csv").read_bytes()
    assert "guesses" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_users_recipe_trains_anew_with_its_settings_and_scores_its_test_split(workplace):
    model, scores = seqsmith.run_recipe("data/recipe.toml")
    settings = model.settings
    assert (settings["arch"], settings["model"]["width"], settings["training"]["steps"]) == ("gru", 8, 8)
    assert scores == model.evaluate("data/train.csv")
