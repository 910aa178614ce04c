"""`export --format onnx`, and the folders that it writes."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import stored
import toy

import seqsmith
from seqsmith import InputError
from seqsmith.architectures.registry import ENCODERS
from seqsmith.encoders import TransformerEncoder
from seqsmith.export import shortlist
from seqsmith.runtime.onnx import session

STORED = Path(__file__).parents[1] / "stored" / "models"
NAMES = "transformer lstm bahdanau convs2s tcn bytenet cnn-copying trees tag segment classify qa".split()  # noqa: SIM905
LINES = ["a b c d", "b c", "d a b c a", "c"] * 5
FRAMES = [np.eye(4)[np.arange(length) % 4] for length in (5, 9, 7)]


def recorded(name):
    records = json.loads((STORED / f"1-{name}" / "expected.json").read_text(encoding="utf-8"))
    return [one["input"] for one in records], [
        one.get("example", (one["input"], one["output"])) for one in records
    ]


def assert_alike(found, wanted):
    """Equal, but for rounding."""
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        found, wanted = [found[key] for key in wanted], list(wanted.values())
    if isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_alike(*pair)
    else:
        assert found == (pytest.approx(wanted, abs=2e-4, rel=2e-4) if isinstance(wanted, float) else wanted)


def exported(model, out, **options):
    model.export("onnx", out, **options)
    return seqsmith.load(out)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """By name: a model and its export."""
    models, folder = (
        {name: seqsmith.load(STORED / f"1-{name}") for name in NAMES},
        tmp_path_factory.mktemp("all"),
    )
    small = {"model.width": 16, "model.window": 6}
    text = small | {"mode": "stream", "text.tokens": "word"}
    models["lm"] = seqsmith.train("lm", LINES, LINES, steps=3, arch="transformer", settings=text)
    models["frames"] = seqsmith.train("lm", FRAMES, FRAMES, steps=3, arch="gru", settings=small)
    return {name: (model, exported(model, folder / name)) for name, model in models.items()}


@pytest.fixture
def copy(pairs, tmp_path):
    return Path(shutil.copytree(pairs["transformer"][1].folder, tmp_path / "copy"))


@pytest.mark.parametrize("name", [*NAMES, "lm", "frames"])
def test_every_task_gives_the_records_of_pytorch(pairs, name, tmp_path):
    inputs, examples = {"lm": (LINES[:4], LINES), "frames": (FRAMES, FRAMES)}.get(name) or recorded(name)
    model, ours = pairs[name]
    assert (ours.task, ours.settings) == (model.task, model.settings)
    assert_alike(ours.predict(inputs, details=True), model.predict(inputs, details=True))
    assert_alike(ours.score(examples), model.score(examples))
    assert_alike(ours.evaluate(examples), model.evaluate(examples))
    rounded = exported(model, tmp_path, int8=True)
    found, wanted = (
        [record["log_probability"] for record in one.score(examples)] for one in (rounded, model)
    )
    assert found == pytest.approx(wanted, abs=0.1)
    if model.task == "lm":
        assert ours.generate(seed=1, max_length=20) == model.generate(seed=1, max_length=20)


@pytest.mark.parametrize(
    "options",
    [
        {"beam": 1},
        {"nbest": 3, "min_length": 3, "no_repeat_ngram": 2},
        {"nbest": 3, "sample": True, "seed": 1},
        {"require": ["B"], "ban": ["A"], "prefix": "C"},
    ],
    ids=str,
)
def test_the_options_of_the_search_apply(toy_model, options, tmp_path):
    model, words = seqsmith.load(toy_model), [word for word, _ in toy.VALID]
    ours = exported(model, tmp_path)
    assert_alike(ours.predict(words, details=True, **options), model.predict(words, details=True, **options))


def test_threads_and_batches_change_nothing(toy_model, tmp_path, monkeypatch):
    words = [word for word, _ in toy.VALID]
    wanted = exported(seqsmith.load(toy_model), tmp_path, int8=True).predict(words, details=True)
    monkeypatch.setattr(session, "_WORTH_SHARING", 0)
    threaded = seqsmith.load(tmp_path, threads=2)
    assert_alike(threaded.predict(words, details=True, batch_size=3), wanted)
    assert_alike(threaded.predict(words[0], details=True), wanted[0])


@pytest.mark.parametrize("name", ["lstm", "tag", "classify", "qa", "lm"])
def test_exported_and_trained_models_combine(pairs, name):
    (model, ours), inputs = pairs[name], LINES[:2] if name == "lm" else recorded(name)[0]
    for members in ([ours, model], [model, ours], [ours, ours]):
        assert_alike(seqsmith.ensemble(members).predict(inputs), model.predict(inputs))


@pytest.mark.parametrize(
    ("encoder", "pooling"),
    [("lstm", "final"), ("cnn", "final"), ("transformer", "attention"), ("bytenet", "mean")],
)
def test_labellers_of_other_kinds(encoder, pooling, tmp_path):
    (tmp_path / "vectors").write_text("a 1 2\nzebra -1 0.5\n")
    settings = {"model.width": 16, "model.vectors": tmp_path / "vectors", "training.average": 0}
    texts, unseen = [(line, line[0]) for line in LINES], ["zebra b", "", "?", "a " * 40]
    several = {
        "model": {"pooling": pooling, "networks": 2, "ngrams": encoder == "lstm"},
        "multiple_labels": True,
    }
    tagged = [(line.split(), line.upper().split()) for line in LINES]
    for task, data, own in (("classify", texts, several), ("tag", tagged, {})):
        model = seqsmith.train(task, data, data, steps=3, arch=encoder, settings=settings | own)
        ours = exported(model, tmp_path / task)
        assert_alike(ours.predict(unseen, details=True), model.predict(unseen, details=True))


@pytest.mark.parametrize("plain", [False, True])
def test_memory_networks_of_other_kinds(plain, tmp_path):
    told = [(["a b c.", "d e.", "f."], "f?", "x"), (["c b a."], "d e?", "y"), ([], "g?", "y")]
    kind = {
        "tying": "layer-wise",
        "memory": 3,
        "position_encoding": not plain,
        "temporal_encoding": not plain,
    }
    model = seqsmith.train("qa", told, told, steps=2, settings={"model": kind})
    model.network.linear_left.fill_(plain)
    asked = [(["a b c d e f a b c."] * 5, "new?"), *(one[:2] for one in told)]
    assert_alike(exported(model, tmp_path).predict(asked, details=True), model.predict(asked, details=True))


_WITHOUT_TORCH = """
import json, sys
for name in ("torch", "numba", "onnx"):
    sys.modules[name] = None
import seqsmith
from seqsmith.cli.app import run
from seqsmith.serve.app import create_app
from seqsmith.serve.limits import Limits

jobs, trained, data = json.load(sys.stdin)
models = {folder: seqsmith.load(folder, threads=2) for folder in jobs}
create_app(models, Limits())
print(json.dumps([models[folder].predict(inputs) for folder, inputs in jobs.items()]))
statuses = [run([command, next(iter(jobs)), data]) for command in ("predict", "evaluate", "score")]
print(statuses, run(["predict", trained, data]), run(["train", "lm", "--train", data, "--out", data + "-lm"]))
"""


def test_it_runs_where_torch_is_not_installed(pairs, tmp_path):
    inputs = {name: recorded(name)[0] for name in NAMES} | {"lm": LINES[:1], "frames": [FRAMES[0].tolist()]}
    data = toy.write_lines(tmp_path / "data.tsv", map("\t".join, recorded("transformer")[1]))
    jobs = {str(pairs[name][1].folder): own for name, own in inputs.items()}
    given = json.dumps([jobs, str(STORED / "1-trees"), data])
    done = subprocess.run([sys.executable, "-c", _WITHOUT_TORCH], input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert lines[0] == json.dumps([pairs[name][0].predict(own) for name, own in inputs.items()])
    assert lines[-1] == "[0, 0, 0] 2 2"
    assert "needs PyTorch" in done.stderr


def test_it_is_served_and_compared_but_not_inspected_or_trained(pairs, tmp_path):
    from fastapi.testclient import TestClient

    from seqsmith.serve.app import create_app
    from seqsmith.serve.limits import Limits

    (model, ours), (inputs, examples) = pairs["transformer"], recorded("transformer")
    client = TestClient(create_app({"one": ours}, Limits()), base_url="http://127.0.0.1")
    assert client.post("/predict", json={"inputs": inputs}).json()["outputs"] == model.predict(inputs)
    seqsmith.compare("seq2seq", models=[model.folder, ours.folder], test=examples, out=tmp_path / "compared")
    assert len(list(tmp_path.glob("compared/outputs/*.json"))) == 2
    for call, message in (
        (lambda: seqsmith.inspect(ours), "as trained"),
        (lambda: ours.network, "no PyTorch network"),
        (lambda: ours.export("onnx", tmp_path / "again"), "exported already"),
        (lambda: seqsmith.load(ours.folder, device="cuda"), "runs on the CPU"),
        (lambda: seqsmith.train("seq2seq", examples, init=ours.folder), "is an exported model"),
        (lambda: seqsmith.train("seq2seq", examples, examples, out=ours.folder), "new or empty folder"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_a_shortlist_is_each_sources_own(tmp_path, monkeypatch, command):
    monkeypatch.setattr(shortlist, "_COMMON", 8)
    monkeypatch.setattr("seqsmith.export.graphs.generators.SYMBOLS_PER_TOKEN", 2)
    draw = random.Random(0)
    numbers = [draw.sample(range(40), draw.randint(1, 4)) for _ in range(600)]
    sources, targets = ([" ".join(f"{side}{one}" for one in own) for own in numbers] for side in "st")
    files = [toy.write_lines(tmp_path / name, lines) for name, lines in (("s", sources), ("t", targets))]
    for file in files:
        Path(f"{file}.wide").write_bytes(Path(file).read_text().encode("utf-16-be"))
    words = {"source.tokens": "word", "target.tokens": "word", "model.shared_vocabulary": False}
    model = toy.train(tmp_path / "model", words, files, files, steps=150)
    flags = ["--format", "onnx", "--shortlist", *files, "--out", tmp_path / "short"]
    assert command("export", model.folder, *flags)[0] == 0
    flags = [
        "--format",
        "onnx",
        "--shortlist",
        *(f"{file}.wide" for file in files),
        "--out",
        tmp_path / "wide",
    ]
    assert "--encoding" in command("export", model.folder, *flags)[2]
    assert command("export", model.folder, *flags, "--encoding", "utf-16be")[0] == 0
    assert toy.contents(tmp_path / "wide") == toy.contents(tmp_path / "short")
    short, asked = seqsmith.load(tmp_path / "short"), sources[:30]

    encoding = short._predictor.encoding
    lists = short._predictor.network.short_stepper(encoding.source.encode(asked)[0], np.arange(30))[1]
    assert lists.shape == (30, 8 + 2 * 5)
    for symbols, own in zip(lists.tolist(), encoding.target.encode(targets[:30])[0], strict=False):
        assert set(own) <= set(symbols[: 8 + 2 * len(own)])
    found, whole = short.predict(asked, details=True), model.predict(asked, details=True)
    assert_alike(short.predict(asked, details=True, batch_size=1), found)
    same = [(one, other) for one, other in zip(found, whole, strict=True) if one["output"] == other["output"]]
    assert len(same) >= 25
    assert all(one["log_probability"] > other["log_probability"] for one, other in same)
    for options in ({"require": "t39"}, {"sample": True, "seed": 1}):  # these need every symbol
        assert_alike(
            short.predict(asked, details=True, **options), model.predict(asked, details=True, **options)
        )

    model.export("ctranslate2", tmp_path / "theirs", shortlist=files)
    entries = dict(line.split("\t") for line in (tmp_path / "theirs" / "vmap.txt").read_text().splitlines())
    assert all(f"t{one}" in f"{entries['']} {entries.get(f's{one}')}".split() for one in range(40))
    with pytest.raises(InputError, match="Give the training data"):
        model.export("onnx", tmp_path / "few", shortlist=[("s1", "t1")])


@pytest.mark.parametrize(
    ("name", "format", "options", "message"),
    [
        ("lstm", "arpa", {}, "Choose engine, onnx or ctranslate2"),
        ("tag", "onnx", {"shortlist": []}, "only to a seq2seq model"),
        ("lstm", "onnx", {"shortlist": []}, "gains nothing"),
        ("cnn-copying", "onnx", {"shortlist": []}, "copies from its source"),
        ("trees", "onnx", {"shortlist": []}, "writes trees"),
        ("ngram", "arpa", {"int8": True}, "only to a neural model"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_leaves_nothing(name, format, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        seqsmith.load(STORED / f"1-{name}").export(format, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [name for name in stored.FOLDERS if "caption" in name])
@pytest.mark.parametrize("format", ["onnx", "ctranslate2"])
def test_a_captioner_is_refused(name, format, tmp_path):
    with pytest.raises(InputError, match="only the tasks on text can"):
        seqsmith.load(stored.FOLDERS[name]).export(format, tmp_path)


def test_a_users_own_stack_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(ENCODERS._parts, "mine", type("Mine", (TransformerEncoder,), {}))
    with pytest.raises(InputError, match="Mine is not one of seqsmith's own"):
        toy.train(None, steps=1, encoder="mine").export("onnx", tmp_path)


def test_only_an_earlier_export_is_replaced_and_only_if_asked(copy, tmp_path, command):
    trained = Path(shutil.copytree(STORED / "1-lstm", tmp_path / "trained"))
    (copy / "notes.txt").write_text("mine")
    before, words = toy.contents(copy), ["export", trained, "--format", "onnx", "--int8", "--out"]
    for out, flags, message in (
        (copy, [], "add --overwrite"),
        (trained, ["--overwrite"], "holds other files"),
        (copy / "notes.txt", [], "cannot be written"),
        (copy, ["--overwrite", "--shortlist", "absent"], "gains nothing"),
    ):
        status, _, said = command(*words, out, *flags)
        assert (status, message in said, toy.contents(copy)) == (2, True, before)
    assert command(*words, copy, "--overwrite")[0] == 0
    listed = json.loads((copy / "model.json").read_text())["files"]
    assert sorted(path.name for path in copy.iterdir()) == sorted([*listed, "model.json", "notes.txt"])
    assert seqsmith.load(copy).settings["arch"] == "lstm"


def test_what_a_killed_export_left_is_no_obstacle(tmp_path):
    """In a container, every run has the same process id."""
    (tmp_path / f".{os.getpid()}.partial").mkdir()
    assert exported(seqsmith.load(STORED / "1-lstm"), tmp_path).task == "seq2seq"


def _with_external_weights(model, in_a_loop):
    graph = model.graph
    if in_a_loop:
        graph = next(one.g for node in graph.node for one in node.attribute if one.name == "body")
    weights = graph.initializer[0]
    onnx.external_data_helper.set_external_data(weights, "weights.bin")
    weights.ClearField("raw_data")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: _with_external_weights(model, False), "weights from another file"),
        (lambda model: _with_external_weights(model, True), "weights from another file"),
        (lambda model: setattr(model.graph.node[0], "op_type", "EPContext"), "operator 'EPContext'"),
        (lambda model: setattr(model.graph.node[0], "domain", "mine"), "domain 'mine'"),
        (lambda model: model.graph.sparse_initializer.add(), "does not write"),
        (lambda model: model.functions.add(), "does not write"),
        (lambda model: model.graph.node.pop(0), "ONNX Runtime cannot run it"),
    ],
)
def test_a_graph_may_hold_only_what_exporting_writes(pairs, change, message, tmp_path):
    folder = Path(shutil.copytree(pairs["lstm"][1].folder, tmp_path / "model"))
    model = onnx.load(folder / "start.onnx")
    change(model)
    (toy.forget_checksums(folder) / "start.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match=f"start.onnx: .*{message}"):
        seqsmith.load(folder)


def test_a_link_may_not_lead_out_of_the_folder(copy, tmp_path):
    (copy / "step.onnx").rename(copy / "moved")
    (copy / "step.onnx").symlink_to("moved")
    assert seqsmith.load(copy).task == "seq2seq"
    (copy / "moved").rename(tmp_path / "moved")
    (copy / "moved").symlink_to(tmp_path / "moved")
    with pytest.raises(InputError, match="leads out of the model folder"):
        seqsmith.load(copy)


def test_damage_is_reported_by_file(copy):
    for name, content in toy.contents(copy).items():
        for damaged in (content[: len(content) // 2 + 1], b"\xff" * 20, None):
            (copy / name).unlink() if damaged is None else (copy / name).write_bytes(damaged)
            if name != "settings.toml":  # half of it may be valid
                with pytest.raises(InputError, match=name):
                    seqsmith.load(copy)
        (copy / name).write_bytes(content)
    shutil.copy(copy / "output.onnx", copy / "step.onnx")
    with pytest.raises(InputError, match=r"step\.onnx: it is damaged"):
        seqsmith.load(copy)
    toy.forget_checksums(copy)
    with pytest.raises(InputError, match=r"step\.onnx: ONNX Runtime cannot run it"):
        seqsmith.load(copy).predict("ab", protect=False)


def test_a_later_format_asks_for_an_upgrade(copy):
    manifest = json.loads((copy / "model.json").read_text())
    manifest["export"]["version"] += 1
    (copy / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="Upgrade seqsmith"):
        seqsmith.load(copy)


def test_a_missing_runtime_is_named_and_its_telemetry_is_off(copy, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="pip install onnxruntime"):
        seqsmith.load(copy)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
