"""A model folder of any kind, from anyone: it runs no code, stays inside itself, and its harm is named."""

import json
import os
import random
import signal
import socket
import tomllib
from contextlib import suppress

import numpy as np
import pytest
import stored
import tomli_w
import toy
from caps import capped
from fuzzing import EFFORT
from safetensors.numpy import load_file, save_file

import seqsmith
from seqsmith import InputError
from seqsmith.core.settings import merge
from seqsmith.storage.folder import ModelFolder

WEIGHTS = "weights.safetensors"
# One for each way of restoring a model.
KINDS = ["transformer", "lm-tiers", "ngram", "frames", "tag", "classify", "qa", "phrase", "joint"]
KINDS += ["caption", "dense-caption", "onnx"]


@pytest.fixture(scope="module", autouse=True)
def imported_and_compiled():
    """So that the caps count only the work that a folder causes."""
    for name in KINDS:
        stored.use(stored.FOLDERS[name], name)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def edit_settings(folder, changes):
    path = folder / "settings.toml"
    path.write_text(tomli_w.dumps(merge(tomllib.loads(path.read_text()), changes)))
    return folder


def needed_files(folder):
    return [path for path in sorted(folder.iterdir()) if path.name not in ("expected.json", "log.jsonl")]


def refused(folder, message):
    with capped(), pytest.raises(InputError, match=message):
        stored.use(folder)


def with_checksums(folder):
    """As if it had been trained today."""
    names = [WEIGHTS, *ModelFolder(folder).manifest()["files"]]
    edit_json(folder / "model.json", **ModelFolder(folder).checksums(names))
    return folder


@pytest.mark.parametrize("name", KINDS)
def test_no_name_or_link_leads_out(name, tmp_path):
    folder, outside = stored.copy(name, tmp_path), tmp_path / "outside"
    for path in needed_files(folder):
        path.rename(outside)
        path.symlink_to(outside)
        refused(folder, f"{path.name}: this link leads out")
        outside.replace(path)
    (folder / ".committed").symlink_to(stored.FOLDERS[name])
    refused(folder, "this link leads out")
    (folder / ".committed").unlink()
    for listed in ("../outside", str(outside), "..\\outside", 7):
        edit_json(folder / "model.json", files=[listed])
        refused(folder, "not in the folder itself")
        edit_json(folder / "model.json", files=[], checksums={listed: {}} if listed != 7 else {"..": {}})
        refused(folder, "not in the folder itself")


def test_links_to_the_folder_and_within_it_work_and_a_pipe_is_refused(tmp_path):
    folder = stored.copy("tag", tmp_path)
    expected = stored.use(folder)
    (folder / WEIGHTS).rename(folder / "blob")
    (folder / WEIGHTS).symlink_to("blob")
    (folder / "my data").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to(folder)
    assert stored.use(tmp_path / "link", "tag") == expected
    (folder / "labels.json").unlink()
    os.mkfifo(folder / "labels.json")
    with pytest.raises(InputError, match="a pipe or a device"):
        ModelFolder(folder).locate("labels.json")


@pytest.mark.parametrize("link", ["log.jsonl", ".lock", ".incoming", f".{WEIGHTS}.partial"])
def test_training_never_writes_through_a_link(link, tmp_path):
    def stop(progress):
        os.kill(os.getpid(), signal.SIGINT)

    folder, mine = tmp_path / "model", tmp_path / "mine"
    with pytest.raises(KeyboardInterrupt):
        toy.train(folder, steps=2, on_progress=stop)
    mine.mkdir()
    (mine / "log.jsonl").write_text("mine")
    if link == ".incoming":
        folder, unfinished = stored.copy("lstm", tmp_path), folder
        mine = unfinished.rename(mine / "model").parent
    before = {path: path.read_bytes() for path in mine.rglob("*") if path.is_file()}
    (folder / link).unlink(missing_ok=True)
    (folder / link).symlink_to(mine / ("model" if link == ".incoming" else "log.jsonl"))
    with suppress(InputError):
        toy.train(folder, steps=2, overwrite=link == ".incoming")
    assert {path: path.read_bytes() for path in mine.rglob("*") if path.is_file()} == before


PATH_SETTINGS = {
    "convs2s": ("model.vectors model.target_vectors", [("eins", "one")]),
    "lm-tiers": ("model.vectors text.like", ["one two"]),
    "tag": ("model.vectors", [(["ask", "Zed"], ["O", "B-LOC"])]),
    "qa": ("model.vectors", [(["Ann went to the hall."], "Where is Ann?", "hall")]),
    "ngram": ("text.like", None),
    "phrase": ("table.moses table.moses_reordering lm.arpa lm.monolingual", None),
    "caption": ("backbone.name", [(np.zeros((8, 8, 3), np.uint8), "a wall")]),
    "dense-caption": ("backbone.name", None),
}


@pytest.mark.parametrize("name", PATH_SETTINGS)
def test_paths_in_the_settings_are_never_opened(name, tmp_path):
    """Opening the absent file would be an error."""
    folder, (keys, examples) = stored.copy(name, tmp_path), PATH_SETTINGS[name]
    expected = stored.use(folder)
    assert (
        stored.use(edit_settings(folder, dict.fromkeys(keys.split(), str(tmp_path / "absent")))) == expected
    )
    if examples:
        task = ModelFolder(folder).manifest()["task"]
        assert seqsmith.train(task, examples * 2, examples, init=folder, steps=1).task == task


def test_a_name_in_a_folder_never_imports_code(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('the planted module ran')")
    monkeypatch.syspath_prepend(tmp_path)
    for at, key in enumerate(("encoder.name", "decoder.name", "task")):
        folder = stored.copy("transformer", tmp_path / str(at))
        if key == "task":
            edit_json(folder / "model.json", task="planted:Part")
        else:
            edit_settings(folder, {key: "planted:Part"})
        refused(folder, "unknown .* 'planted:Part'")


@pytest.fixture
def backbone_with(tmp_path, monkeypatch):
    """A captioner's folder with changes to its backbone's configuration, and no way to a network."""

    def connect(*_):
        raise SystemExit("it tried to reach a network")

    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket, "getaddrinfo", connect)
    path = stored.copy("caption", tmp_path) / "backbone.json"
    config = json.loads(path.read_bytes())["config"]

    def change(changes):
        edit_json(path, config=config | changes)
        return path.parent

    return change


def test_a_backbone_cannot_choose_code(backbone_with, tmp_path):
    code = str(tmp_path / "absent")
    keys = ["attn_implementation", "_attn_implementation", "experts_implementation", "transformers_weights"]
    expected = stored.use(backbone_with({}))
    for changes in (
        dict.fromkeys(keys, code),
        {"auto_map": {"AutoModel": "own.Model"}, "trust_remote_code": True},
        {"attribute_map": {"alias": "_attn_implementation_internal"}, "alias": code},
    ):
        assert stored.use(backbone_with(changes)) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "timm_wrapper"}, "own code is never run"),
        ({"model_type": "dpt", "backbone_config": {"model_type": "timm_backbone"}}, "made of other models"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quantised"),
        ({"num_hidden_layers": 10**9}, "far larger"),
        ({"hidden_size": 10**5}, "far larger"),
    ],
)
def test_a_backbone_that_needs_other_code_or_all_memory_is_refused(backbone_with, changes, message):
    refused(backbone_with(changes), message)


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("transformer", "encoder.feed_forward", 10**9, "far larger network"),
        ("transformer", "encoder.layers", 10**9, "far larger network"),
        ("lm-stream", "decoder.hidden", 10**6, "far larger network"),
        ("frames", "channels", 10**9, "far larger network"),
        ("qa", "model.memory", 10**9, "far larger network"),
        ("qa", "model.hops", 10**9, "model.hops"),
        ("dense-caption", "video.features", 10**9, "far larger network"),
        ("tcn", "encoder.kernel_width", 10**9, "a convolution may span"),
        ("bytenet", "decoder.dilations", [10**9], "a convolution may span"),
    ],
)
def test_settings_cannot_ask_for_all_memory(name, key, value, message, tmp_path):
    refused(edit_settings(stored.copy(name, tmp_path), {key: value}), message)


def test_other_files_cannot_ask_for_all_memory(tmp_path):
    edit_json((folder := stored.copy("tag", tmp_path)) / "lexicon.json", vector_width=10**9)
    refused(folder, "far larger network")
    header = json.dumps({"a": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}}).encode()
    ((folder := stored.copy("ngram", tmp_path)) / WEIGHTS).write_bytes(
        len(header).to_bytes(8, "little") + header
    )
    refused(folder, f"{WEIGHTS}: it is damaged")
    edit_json((folder := stored.copy("caption", tmp_path)) / "backbone.json", size=10**6)
    refused(folder, "backbone.json: it is damaged")
    (folder / "model.json").write_text("[" * 10**5)
    refused(folder, "model.json: it is damaged")


def moved(array, source, target, amount):
    changed = array.astype(np.int64)
    changed[[source, target]] += [-amount, amount]
    return changed.astype(array.dtype if amount == 1 else np.int32)


@pytest.mark.parametrize(
    ("name", "key", "change"),
    [
        ("phrase", "table.sizes", lambda sizes: moved(sizes, sizes.argmax(), 0, 1)),
        ("phrase", "table.sizes", lambda sizes: moved(sizes, 2, 1, 10**6)),
        ("phrase", "table.target_lengths", lambda lengths: moved(lengths, 1, 0, 10**6)),
        ("phrase", "table.reordering", lambda scores: scores[:, :1].copy()),
        ("phrase", "table.keys", lambda keys: np.arange(len(keys)) << 32),
        ("phrase", "language_model.symbols", lambda symbols: symbols + 0.5),
        ("lm-tiers", None, np.zeros_like),
    ],
)
def test_arrays_that_would_mislead_compiled_code_are_refused(name, key, change, tmp_path):
    folder = stored.copy(name, tmp_path)
    arrays = load_file(folder / WEIGHTS)
    key = key or next(key for key in arrays if key.endswith(".order"))
    save_file(arrays | {key: change(arrays[key])}, folder / WEIGHTS)
    refused(folder, "it is damaged")


def spoiled_array(array, draw):
    changed, way = array.copy(), draw.randrange(8)
    if way < 5 and array.size:
        whole = [-1, 0, 1, 7, 255, 10**4, 2**31 - 1, 2**62]
        odd = whole if array.dtype.kind in "iu" else [np.nan, np.inf, -np.inf, -1, 0, 3e38, -3e38]
        place = draw.randrange(array.size) if way else slice(None)
        changed.reshape(-1)[place] = np.array(draw.choice(odd)).astype(array.dtype)
        return changed
    with np.errstate(invalid="ignore"):
        other_type = array.astype(draw.choice([np.int8, np.int64, np.float64, np.bool_]))
    return draw.choice([array[1:], array[:0], array[::-1], array[None], np.roll(array, 1), other_type]).copy()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["ngram", "phrase", "joint", "diagonal"])
def test_spoiled_arrays_of_statistical_models_work_or_are_refused(name, tmp_path):
    folder, draw, refusals = stored.copy(name, tmp_path), random.Random(name), 0
    arrays = load_file(folder / WEIGHTS)
    for key in draw.choices(sorted(arrays), k=20 * EFFORT):
        save_file(arrays | {key: spoiled_array(arrays[key], draw)}, folder / WEIGHTS)
        try:
            with capped():
                stored.use(folder)
        except InputError:
            refusals += 1
    assert 0 < refusals < 20 * EFFORT


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_altered_or_newer_folder_is_told_apart(name, tmp_path):
    folder = with_checksums(stored.copy(name, tmp_path))
    for path in needed_files(folder):
        content = path.read_bytes()
        path.write_bytes(
            content[: content.index(b" = ") + 2 if path.suffix == ".toml" else len(content) // 2]
        )
        refused(folder, f"{path.name}: it is damaged: it is cut off")
        if path.name not in ("model.json", "settings.toml"):
            path.write_bytes(b" " + content if path.suffix == ".json" else content[:-1] + b"\xaa")
            refused(folder, f"{path.name}: it is damaged or was altered")
        path.write_bytes(content)
    edit_json(folder / "model.json", format_version=2)
    refused(folder, r"format version 2.*Upgrade")


@pytest.mark.parametrize("name", ["target.vocabulary.json", WEIGHTS])
def test_without_checksums_a_cut_file_or_a_pointer_is_still_named(name, tmp_path):
    folder = stored.copy("transformer", tmp_path)
    content = (folder / name).read_bytes()
    for size in (0, 5, 100, len(content) - 1):
        (folder / name).write_bytes(content[:size])
        refused(folder, f"{name}: it is damaged: it is cut off after {size:,} bytes")
    (folder / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    refused(folder, "git lfs pull")


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("transformer", "target.vocabulary.json", {"a": 1}),
        ("onnx", "target.vocabulary.json", {}),
        ("tag", "lexicon.json", {"entries": [7]}),
        ("classify", "labels.json", {"names": [0, 1, 2]}),
        ("qa", "vocabulary.json", {"answers": {"hall": 1, "yard": 2}}),
        ("phrase", "source.words.json", {"habits": 7}),
    ],
)
def test_without_checksums_a_wrong_type_is_still_named(name, file, content, tmp_path):
    folder = toy.forget_checksums(stored.copy(name, tmp_path))
    old = json.loads((folder / file).read_bytes())
    (folder / file).write_text(json.dumps(old | content if isinstance(old, dict) else content))
    refused(folder, f"{file}: it is damaged .*not of the type")


def test_training_records_checksums_that_leave_room_for_the_users_edits(tmp_path, caplog):
    assert WEIGHTS in ModelFolder(toy.train(tmp_path / "new", steps=1).folder).manifest()["checksums"]
    caplog.clear()
    folder = with_checksums(stored.copy("transformer", tmp_path))
    for path in folder.glob("*.json"):  # as git does on Windows
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    model = seqsmith.load(edit_settings(folder, {"search.beam": 2, "model.max_length": 99}))
    assert (model.settings["search"]["beam"], caplog.text) == (2, "")
    refused(edit_settings(folder, {"decoder.activation": "gelu"}), r"trained with another \[decoder\]")
