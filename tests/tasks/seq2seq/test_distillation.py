"""A student learns what its teacher writes."""

import json

import pytest
import toy

import seqsmith
from seqsmith.data import large
from seqsmith.tasks.seq2seq import teacher as teaching

# Unlike anything that a teacher writes.
MISLABELLED = [(source, "C") for source, _ in toy.TRAIN]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))


def weights(model):
    return (model.folder / "weights.safetensors").read_bytes()


def train_on_outputs(folder, teacher, given=MISLABELLED):
    """What a student should be, made by hand."""
    sources = [source for source, _ in toy.TRAIN]
    pairs = given + list(zip(sources, teacher.predict(sources), strict=True))
    return toy.train(folder, {"search.beam": 1}, pairs, steps=3)


def test_the_command_trains_a_quick_student(command, tmp_path, toy_model):
    train = toy.write_lines(tmp_path / "train.tsv", map("\t".join, MISLABELLED))
    valid = toy.write_lines(tmp_path / "valid.tsv", map("\t".join, toy.VALID))
    words = ["train", "seq2seq", "--train", train, "--valid", valid, "--out", tmp_path / "student"]
    flags = ["--steps", 2, "--teacher", toy_model]
    assert command(*words, *flags, "--teacher", toy_model)[0] == 0
    settings = seqsmith.load(tmp_path / "student").settings
    assert (settings["model"]["width"], settings["search"]["beam"]) == (32, 1)
    assert (settings["encoder"]["layers"], settings["decoder"]["layers"]) == (3, 1)
    status, _, said = command(*words, *flags)
    assert status == 2 and "with another --teacher" in said


@pytest.mark.parametrize("kind", ["ensemble", "phrase", "engine"])
def test_any_model_can_teach(tmp_path, toy_model, kind):
    if kind == "ensemble":
        teacher = given = seqsmith.ensemble([toy_model, toy.train(None, arch="gru", steps=1)], [9, 1])
    elif kind == "phrase":
        pairs, given = [(" ".join(word), spelled) for word, spelled in toy.TRAIN], tmp_path / "teacher"
        teacher = seqsmith.train("seq2seq", pairs, arch="phrase", out=given, settings={"tuning.rounds": 0})
    else:
        seqsmith.load(toy_model).export("engine", given := tmp_path / "teacher")
        teacher = seqsmith.load(given)
    student = toy.train(tmp_path / "student", pairs=MISLABELLED, teacher=given, steps=3)
    assert weights(student) == weights(train_on_outputs(tmp_path / "by hand", teacher))


def test_the_teachers_outputs_survive_an_interruption_and_serve_other_students(
    tmp_path, toy_model, monkeypatch
):
    monkeypatch.setattr(teaching, "_SOURCES_IN_A_PART", 100)
    teacher, asked = seqsmith.load(toy_model), []
    pairs, plain_outputs = MISLABELLED + MISLABELLED[:9], teacher._predictor.outputs
    expected = weights(train_on_outputs(tmp_path / "by hand", teacher, pairs))

    def outputs(sources, options):
        asked.append(len(sources))
        if len(asked) == 3:
            raise KeyboardInterrupt
        return plain_outputs(sources, options)

    monkeypatch.setattr(teacher._predictor, "outputs", outputs)
    options = {"pairs": pairs, "teacher": teacher, "steps": 3}
    with pytest.raises(KeyboardInterrupt):
        toy.train(tmp_path / "student", **options)
    assert weights(toy.train(tmp_path / "student", **options)) == expected
    toy.train(tmp_path / "other", arch="gru", **options)
    assert asked == [100, 100, 100, 100, 16]


def test_a_corpus_in_the_cache_gives_the_same_student(tmp_path, toy_model, monkeypatch):
    path = toy.write_lines(tmp_path / "train.tsv", map("\t".join, MISLABELLED))
    in_memory = toy.train(tmp_path / "memory", pairs=path, teacher=toy_model, steps=3)
    monkeypatch.setattr(large, "LARGE_BYTES", 0)
    assert weights(toy.train(tmp_path / "cached", pairs=path, teacher=toy_model, steps=3)) == weights(
        in_memory
    )
    assert len(list((tmp_path / "cache").glob("corpora/pairs-*"))) == 2


def test_the_teachers_warnings_are_passed_on(toy_model, caplog):
    toy.train(None, pairs=[*MISLABELLED, ("abz", "C")], teacher=toy_model, steps=1)
    assert "The teacher, on some sources: symbols never seen in training ('z')" in caplog.text


def test_an_empty_output_is_left_out(toy_model, monkeypatch, caplog):
    teacher = seqsmith.load(toy_model)
    outputs = ["A", " "] + ["B"] * (len(toy.TRAIN) - 2)
    monkeypatch.setattr(teacher._predictor, "outputs", lambda *_: outputs)
    with caplog.at_level("INFO", "seqsmith"):
        toy.train(None, teacher=teacher, steps=1)
    assert "item 2: the teacher's output is empty" in caplog.text
    assert f"{2 * len(toy.TRAIN) - 1} pairs to train on" in caplog.text


def test_a_folder_from_before_teachers_still_resumes(tmp_path):
    folder = toy.train(tmp_path / "model", steps=1).folder
    manifest = json.loads((folder / "model.json").read_text())
    del manifest["teacher_digest"]
    (folder / "model.json").write_text(json.dumps(manifest))
    before = toy.contents(folder)
    toy.train(folder, steps=1)
    assert toy.contents(folder) == before


def test_what_cannot_teach_or_be_taught_is_refused(toy_model):
    lines = [source for source, _ in toy.TRAIN]
    with pytest.raises(seqsmith.InputError, match="only a neural seq2seq model"):
        seqsmith.train("lm", lines, teacher=toy_model)
    with pytest.raises(seqsmith.InputError, match="must be a seq2seq model, not lm"):
        toy.train(None, teacher=seqsmith.train("lm", lines, steps=1))
    with pytest.raises(seqsmith.InputError, match="a model folder, or a list"):
        toy.train(None, teacher=[])
    with pytest.raises(seqsmith.InputError, match="the teacher's folder"):
        toy.train(toy_model, teacher=toy_model, overwrite=True)
