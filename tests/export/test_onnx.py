"""Folders that were exported as ONNX, and what `export` refuses. Tracing is slow, so these trace nothing."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import stored
import toy
from exports import assert_alike, recorded

import seqsmith
from seqsmith import InputError
from seqsmith.core.threads import Runner
from seqsmith.generation.batches import in_batches
from seqsmith.runtime.onnx import session
from seqsmith.storage.folder import ModelFolder

STORED = Path(__file__).parents[1] / "stored" / "models"
EXPORTS = STORED.parent / "exports"
NAMES = "transformer lstm bahdanau convs2s cnn-copying trees tag segment classify qa lm-stream".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def pairs():
    """By name: a model and its export. The first two are of version 2, and the others of version 1."""
    return {name: (seqsmith.load(STORED / f"1-{name}"), seqsmith.load(EXPORTS / name)) for name in NAMES}


@pytest.fixture
def copy(pairs, tmp_path):
    return Path(shutil.copytree(pairs["transformer"][1].folder, tmp_path / "copy"))


@pytest.mark.parametrize("name", NAMES)
def test_every_task_gives_the_records_of_pytorch(pairs, name):
    (model, ours), (inputs, examples) = pairs[name], recorded(name)
    assert_alike(ours.predict(inputs, details=True), model.predict(inputs, details=True))
    assert_alike(ours.score(examples), model.score(examples))
    if model.task == "lm":
        assert ours.generate(seed=1, max_length=20) == model.generate(seed=1, max_length=20)


@pytest.mark.parametrize(
    "options",
    [
        {"beam": 1},
        {"nbest": 3, "min_length": 3, "no_repeat_ngram": 2},
        {"nbest": 3, "sample": True, "seed": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["transformer", "bahdanau"])
def test_the_options_of_the_search_apply(pairs, name, options):
    (model, ours), words = pairs[name], recorded(name)[0][:3]
    assert_alike(ours.predict(words, details=True, **options), model.predict(words, details=True, **options))


@pytest.mark.parametrize("name", ["transformer", "bahdanau"])
def test_threads_and_batches_change_nothing_in_int8(name):
    folder, words = EXPORTS / f"{name}-int8", recorded(name)[0]
    wanted = seqsmith.load(folder).predict(words, details=True)
    threaded = seqsmith.load(folder, threads=2)
    assert_alike(threaded.predict(words, details=True, batch_size=3), wanted)
    assert_alike(threaded.predict(words[0], details=True), wanted[0])


@pytest.mark.parametrize("name", ["lstm", "tag", "classify", "qa", "lm-stream"])
def test_exported_and_trained_models_combine(pairs, name):
    (model, ours), inputs = pairs[name], recorded(name)[0]
    for members in ([ours, model], [model, ours], [ours, ours]):
        assert_alike(seqsmith.ensemble(members).predict(inputs), model.predict(inputs))


def test_a_batch_too_large_for_the_memory_is_halved(tmp_path):
    text = "g (int64[1] size) => (float[n] zeros) {zeros = ConstantOfShape(size)}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    (tmp_path / "graph").write_bytes(model.SerializeToString())
    graph = session.Session(ModelFolder(tmp_path), "graph")

    def run(batch):
        graph.run({"size": np.array([1 if len(batch) <= fits else 2**55], np.int64)})
        return [len(batch)] * len(batch)

    fits = 2
    assert in_batches([Runner(1)], run, [np.arange(4)]) == [2] * 4
    fits = 0
    with pytest.raises(InputError, match="not enough memory"):
        in_batches([Runner(1)], run, [np.arange(4)])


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
    inputs = {name: recorded(name)[0] for name in NAMES}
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


def test_only_an_earlier_export_is_replaced_and_only_if_asked(copy, tmp_path, command):
    trained = Path(shutil.copytree(STORED / "1-lstm", tmp_path / "trained"))
    (copy / "notes.txt").write_text("mine")
    before, words = toy.contents(copy), ["export", trained, "--format", "engine", "--int8", "--out"]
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
    assert sorted(path.name for path in copy.iterdir()) == sorted(
        [*listed, "model.json", "README.md", "notes.txt"]
    )
    assert seqsmith.load(copy).settings["arch"] == "lstm"


def test_what_a_killed_export_left_is_no_obstacle(tmp_path):
    """In a container, every run has the same process id."""
    (tmp_path / f".{os.getpid()}.partial").mkdir()
    seqsmith.load(STORED / "1-lstm").export("engine", tmp_path)
    assert seqsmith.load(tmp_path).task == "seq2seq"


def _with_external_weights(model, in_a_loop, in_a_node=False):
    graph = model.graph
    if in_a_loop:
        graph = next(one.g for node in graph.node for one in node.attribute if one.name == "body")
    constants = (one.t for node in graph.node for one in node.attribute if one.name == "value")
    weights = next(constants) if in_a_loop or in_a_node else graph.initializer[0]
    onnx.external_data_helper.set_external_data(weights, "weights.bin")
    weights.ClearField("raw_data")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: _with_external_weights(model, False), "weights from another file"),
        (lambda model: _with_external_weights(model, True), "weights from another file"),
        (lambda model: _with_external_weights(model, False, True), "weights from another file"),
        (lambda model: model.graph.node.add(op_type="EPContext", domain="com.microsoft"), "EPContext'"),
        (lambda model: setattr(model.graph.node[0], "domain", "mine"), "operator 'mine"),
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
