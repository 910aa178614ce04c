"""Taggers and classifiers that start from a pretrained encoder, and their students."""

import json
import math
import shutil
import tomllib

import numpy as np
import pytest
import torch
import toy_pretrained
import toy_words
from toy_words import reviews, sentences, succeed

import seqsmith
from seqsmith import InputError
from seqsmith.networks import pretrained_text
from seqsmith.networks.pretrained_reader import PretrainedReader, reading_to_train
from seqsmith.networks.pretrained_text import TextEncoder
from seqsmith.tasks import word_pretrained
from seqsmith.tasks.classify.probe import label_texts
from seqsmith.tasks.word_pretrained import Costs, choose_depths
from seqsmith.training.interrupts import Interrupted

CPU = torch.device("cpu")
TEXTS = ["ask Mila in Oslo .", "ask Ann Lee in Rome . " * 20, ""]


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQSMITH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return toy_pretrained.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def tagger(encoder, tmp_path_factory):
    """It has a tuned layer over frozen ones, and the encoder that it came from is gone."""
    home = tmp_path_factory.mktemp("tagger")
    shutil.copytree(encoder, home / "gone")
    model = train_tagger(home / "gone", home / "model")
    shutil.rmtree(home / "gone")
    return model


@pytest.fixture(scope="module")
def classifier(encoder, tmp_path_factory):
    return toy_words.train(
        "classify", reviews(60), steps=8, pretrained=encoder, out=tmp_path_factory.mktemp("c")
    )


def train_tagger(encoder, out, **options):
    settings = {"model.tuned_layers": 1, "training.checkpoint_every": 1e-6}
    return toy_words.train(
        "tag", sentences(60), sentences(8, 1), 14, settings, pretrained=encoder, out=out, **options
    )


def settings_of(model):
    return tomllib.loads((model.folder / "settings.toml").read_text())


def runs_of(monkeypatch):
    """How many pieces each later run of an encoder's layers reads."""
    runs, run = [], TextEncoder.run
    monkeypatch.setattr(
        TextEncoder,
        "run",
        lambda self, windows, *rest: runs.append(len(windows.ids)) or run(self, windows, *rest),
    )
    return runs


@pytest.mark.parametrize(("kind", "pieces"), [("bert", 8), ("roberta", 99)])
def test_layers_run_in_parts_give_what_transformers_does_for_each_text_alone(
    kind, pieces, tmp_path, monkeypatch
):
    monkeypatch.setattr(pretrained_text, "_CPU_PIECES", pieces)
    found = TextEncoder.from_pretrained("toy", toy_pretrained.save_encoder(tmp_path, kind))
    windows = PretrainedReader(found, 0).pieces([["in"], ["ask", "Bob", "in"]]).windows
    top = found.run(windows, found.layers[1:], found.run(windows, found.layers[:1])[0])[-1]
    alone = [found.network(torch.tensor([windows[at]])).last_hidden_state[0] for at in range(2)]
    torch.testing.assert_close(top, torch.cat(alone), atol=1e-4, rtol=0)


@pytest.mark.parametrize("can_write", [True, False])
def test_training_reads_each_text_once(encoder, monkeypatch, tmp_path, can_write):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / ("cache" if can_write else "file")))
    reader, texts = (
        PretrainedReader(TextEncoder.from_pretrained("toy", encoder), 2),
        [["in"], ["ask", "in"], ["in"]],
    )
    expected, runs = reader.read(texts).word_vectors([]), runs_of(monkeypatch)
    for _ in range(2):
        with reading_to_train(CPU):
            reader.read(texts[1:])
            torch.testing.assert_close(reader.read(texts).word_vectors([]), expected, atol=1e-2, rtol=0)
    assert runs == [7] * (1 if can_write else 2)


def test_int8_features_are_nearly_the_exact_ones_and_never_used_to_predict(encoder):
    found, texts = TextEncoder.from_pretrained("toy", encoder), [words for words, _ in sentences(20)]
    exact, quick = (
        PretrainedReader(found, 3).read(texts).word_vectors([]),
        PretrainedReader(found, 3, 0, True),
    )
    with reading_to_train(CPU, caches=False):
        assert (quick.read(texts).word_vectors([]) - exact).std() < 0.1 * exact.std()
    assert torch.equal(quick.read(texts).word_vectors([]), exact)


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (2500, (0, 12, False)),
        (1100, (4, 5, False)),
        (1000, (9, 0, False)),
        (120, (9, 0, True)),
        (45, (4, 0, True)),
        (17, (1, 0, True)),  # the head keeps its time
        (12, (0, 0, False)),
    ],
)
def test_the_method_follows_the_budget(seconds, expected):
    reading = {False: [10 * layers for layers in range(10)], True: [6 * layers for layers in range(10)]}
    assert choose_depths(Costs(seconds, 10, reading, 200), 12, 9) == expected


def test_a_time_budget_measures_the_encoder(encoder, tmp_path):
    model = toy_words.train("tag", sentences(30, 4), steps=1, time="10m", pretrained=encoder, out=tmp_path)
    assert settings_of(model)["model"]["frozen_layers"] == 3


def test_a_slow_encoder_gives_only_its_embeddings(encoder, monkeypatch, tmp_path):
    monkeypatch.setattr(
        PretrainedReader, "seconds_for_a_piece", lambda self, windows: math.inf if self.int8 else 60
    )
    model = toy_words.train("tag", sentences(30, 5), steps=2, time="10m", pretrained=encoder, out=tmp_path)
    assert (settings_of(model)["model"]["frozen_layers"], settings_of(model)["model"]["tuned_layers"]) == (
        0,
        0,
    )
    assert seqsmith.load(tmp_path).predict(TEXTS) == model.predict(TEXTS)


def test_ample_time_and_data_tune_every_layer(encoder, monkeypatch, tmp_path):
    monkeypatch.setattr(word_pretrained, "_FEWEST_WORDS_TO_TUNE", 100)
    model = toy_words.train("classify", reviews(30), steps=2, pretrained=encoder, out=tmp_path)
    assert (settings_of(model)["model"]["frozen_layers"], settings_of(model)["model"]["tuned_layers"]) == (
        0,
        3,
    )
    assert seqsmith.load(tmp_path).predict(TEXTS, details=True) == model.predict(TEXTS, details=True)


@pytest.mark.parametrize(("word", "loading", "cause"), [("ሰላም", 0, "cannot spell"), ("ask", 999, "to load")])
def test_an_encoder_that_cannot_help_leaves_the_model_from_scratch(
    encoder, monkeypatch, caplog, tmp_path, word, loading, cause
):
    monkeypatch.setattr(word_pretrained, "_LOADING_SECONDS", loading)
    data = [([word] * count, ["X"] * count) for count in range(1, 12)]
    for name, given in (("asked", encoder), ("scratch", None)):
        toy_words.train("tag", data, steps=1, time="10m", pretrained=given, out=tmp_path / name)
    assert cause in caplog.text
    for file in ("settings.toml", "weights.safetensors"):
        assert (tmp_path / "asked" / file).read_bytes() == (tmp_path / "scratch" / file).read_bytes()


def test_the_folder_needs_nothing_else(tagger):
    suffixes = {path.suffix for path in tagger.folder.glob("[!.]*")}
    assert suffixes == {".json", ".jsonl", ".md", ".toml", ".safetensors"}
    assert settings_of(tagger)["pretrained"] == "gone"
    loaded = seqsmith.load(tagger.folder)
    assert loaded.predict(TEXTS, details=True) == tagger.predict(TEXTS, details=True)
    assert loaded.evaluate(sentences(20, 2))["f1"] > 90
    assert len(loaded.predict(TEXTS)[1]) == 120


def test_only_the_tuned_layer_learns(tagger, encoder):
    published, model = TextEncoder.from_pretrained("toy", encoder), seqsmith.load(tagger.folder)._predictor
    layers = [*model.lexicon.pretrained.encoder.layers[:2], *model.network.words.pretrained.tuned]
    changes = [
        (own.output.dense.weight - first.output.dense.weight).abs().max()
        for own, first in zip(layers, published.layers, strict=True)
    ]
    assert changes[0] == changes[1] == 0 < changes[2] < 0.01


def test_a_stopped_run_resumes_to_the_same_weights(tagger, encoder, tmp_path, monkeypatch):
    def stop(progress):
        raise Interrupted(2)

    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    with pytest.raises(Interrupted):
        train_tagger(
            encoder, tmp_path / "model", on_progress=lambda progress: progress.step > 5 and stop(progress)
        )
    assert (tmp_path / "model" / "resume.safetensors").exists()
    resumed = train_tagger(encoder, tmp_path / "model")
    assert (resumed.folder / "weights.safetensors").read_bytes() == (
        tagger.folder / "weights.safetensors"
    ).read_bytes()


def test_fine_tuning_keeps_the_encoder(tagger, classifier):
    again = seqsmith.train("tag", sentences(20, 3), init=tagger.folder, steps=1)
    assert again.evaluate(sentences(20, 2))["f1"] > 90
    more = [*reviews(30, 4), *((f"think {count}", "new") for count in range(9))]
    assert seqsmith.train("classify", more, init=classifier.folder, steps=1).predict("think 77") == "new"


def test_a_classifier_reads_a_text_once_to_predict(classifier, monkeypatch):
    loaded, runs = seqsmith.load(classifier.folder), runs_of(monkeypatch)
    assert loaded.predict(["the film is great"], details=True) == classifier.predict(
        ["the film is great"], details=True
    )
    assert runs == [6, 6]
    assert loaded.evaluate(reviews(30, 2))["accuracy"] > 90


def test_the_server_gives_the_models_labels(classifier):
    from fastapi.testclient import TestClient

    from seqsmith.serve.app import create_app
    from seqsmith.serve.limits import Limits

    client = TestClient(create_app({"one": classifier}, Limits()), base_url="http://127.0.0.1")
    inputs = ["the 3 film is great, I think", "the 3 film is awful, I think"]
    assert client.post("/predict", json={"inputs": inputs}).json()["outputs"] == ["good", "bad"]


def test_the_probe_ends_up_learning_held_out_texts_but_never_given_validation_data(classifier, encoder):
    assert seqsmith.load(classifier.folder)._predictor.seen.among(text for text, _ in reviews(60)).all()
    valid = [(f"awful {count}", "good") for count in range(9)]
    model = toy_words.train("classify", reviews(30), valid, steps=1, pretrained=encoder)
    other = toy_words.train("classify", reviews(30), valid[:1], steps=1, pretrained=encoder)
    assert np.allclose(model._predictor.probe.weight, other._predictor.probe.weight, atol=1e-2)


def test_several_labels(encoder):
    data = [(text, [label, *["seven"] * ("7" in text)]) for text, label in reviews(80)]
    model = toy_words.train("classify", data, steps=8, pretrained=encoder)
    assert sorted(model.predict("the 77 film is great, I think")) == ["good", "seven"]


@pytest.mark.parametrize(
    ("names", "texts"),
    [
        (["card_arrival", "lostCard", "体育"], ["card arrival", "lost card", "体育"]),
        (["LABEL_0", "LABEL_1"], []),
        (["A", "B"], []),
    ],
)
def test_labels_that_are_words_count_as_examples(names, texts):
    assert label_texts(names) == texts


def test_what_cannot_be_done_is_refused(tagger, encoder, tmp_path):
    with pytest.raises(InputError, match="--teacher MODEL --unlabelled FILE"):
        tagger.export("engine", tmp_path / "export")
    bare = shutil.copytree(encoder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer.json"))
    (tmp_path / "text.txt").write_text("ask Bob\n")
    cases = {
        "no such folder": {"pretrained": tmp_path / "none"},
        "it has no tokenizer.json": {"pretrained": bare},
        "it has 3 layers": {"pretrained": encoder, "settings": {"model.tuned_layers": 4}},
        "Give --pretrained too": {"settings": {"model.frozen_layers": 1}},
        "go together": {"teacher": tagger},
        "the teacher lacks": {"teacher": tagger, "unlabelled": tmp_path / "text.txt"},
    }
    for message, options in cases.items():
        with pytest.raises(InputError, match=message):
            seqsmith.train("tag", [(["a"], ["X"]), (["b"], ["Y"])], steps=1, **options)


def test_a_name_that_cannot_be_fetched(monkeypatch):
    import huggingface_hub

    def download(name, allow_patterns):
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    with pytest.raises(InputError, match=r"toy/other: .*cannot be fetched from the hub \(no route\)"):
        seqsmith.train("classify", reviews(9), pretrained="toy/other")


def test_a_student_learns_the_teachers_tags_in_its_own_scheme(tagger, tmp_path, command, caplog):
    train, valid, unlabelled = sentences(2, 6, "bioes"), sentences(4, 7, "bioes"), sentences(40, 8)
    for name, data in (("train", train), ("valid", valid)):
        rows = ("".join(map("{} {}\n".format, words, tags)) for words, tags in data)
        (tmp_path / f"{name}.conll").write_text("\n".join(rows))
    (tmp_path / "text.txt").write_text("".join(" ".join(words) + "\n" for words, _ in [*unlabelled, *valid]))
    flags = [word for name in ("train", "valid") for word in (f"--{name}", tmp_path / f"{name}.conll")]
    flags += [
        "--teacher",
        tagger.folder,
        "--unlabelled",
        tmp_path / "text.txt",
        "--out",
        tmp_path / "student",
    ]
    flags += [word for pair in toy_words.SMALL.items() for word in ("--set", "{}={}".format(*pair))]
    status, _, errors = command("train", "tag", *flags, "--steps", 14)
    assert status == 0
    assert "labelled 44 of 44 inputs, which gave 40 new examples" in errors  # the others are for validation
    student = seqsmith.load(tmp_path / "student")
    assert student._predictor.engine is not None
    assert "is" in student._predictor.lexicon.vector_words  # only the teacher's vocabulary has it
    assert student.evaluate(sentences(20, 2, "bioes"))["accuracy"] > 90
    assert not succeed(command, "train", "tag", *flags, "--steps", 14)  # it is the same run


def test_a_student_of_span_annotations(tagger, tmp_path):
    def annotated(name, place):
        spans = [[4, 4 + len(name), "PER"], [8 + len(name), 8 + len(name) + len(place), "LOC"]]
        return json.dumps({"text": f"ask {name} in {place}.", "label": spans}) + "\n"

    (tmp_path / "train.jsonl").write_text(annotated("Ann", "Oslo") + annotated("Mila", "Lima"))
    (tmp_path / "text.txt").write_text("".join(" ".join(words) + "\n" for words, _ in sentences(40, 8)))
    student = toy_words.train(
        "tag", tmp_path / "train.jsonl", steps=14, teacher=tagger, unlabelled=tmp_path / "text.txt"
    )
    (record,) = student.predict(["ask Kim Lane in Nome."], details=True)
    assert [(span["text"], span["label"]) for span in record["spans"]] == [
        ("Kim Lane", "PER"),
        ("Nome", "LOC"),
    ]


def test_a_student_takes_its_columns_and_unlabelled_texts_from_python(classifier, tmp_path):
    train = [{"a": text, "b": "x", "c": label} for text, label in (("fine", "good"), ("awful", "bad"))]
    options = {"teacher": classifier, "out": tmp_path, "source_column": "a", "target_column": "c"}
    student = toy_words.train("classify", train, train, 1, unlabelled=["a great film", "so great"], **options)
    assert student._predictor.lexicon.knows("great") and student.settings["data"]["target_column"] == "c"
    with pytest.raises(InputError, match="--overwrite"):
        toy_words.train("classify", train, train, 1, unlabelled=["a poor film"], **options)
    with pytest.raises(TypeError, match="'epoch'"):
        seqsmith.train("classify", train, epoch=1)


def test_a_student_knows_words_that_only_the_teacher_labelled(classifier, tmp_path):
    (tmp_path / "text.txt").write_text("".join(f"{text}\n" for text, _ in reviews(60, 9)))
    train = [("fine", "good"), ("awful", "bad"), ("weird", "odd")]
    options = {"teacher": classifier, "unlabelled": tmp_path / "text.txt", "out": tmp_path / "student"}
    student = toy_words.train("classify", train, reviews(6, 3), 8, {"most_unlabelled": 50}, **options)
    assert student.predict(["the film is great", "the film is poor"]) == ["good", "bad"]
