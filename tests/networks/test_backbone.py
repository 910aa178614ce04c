"""Backbones, and the cache of their features."""

import copy
import json
import shutil
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from toy_vision import MEAN, STD, encoded, noise, save_backbone, save_video

from seqsmith.core.errors import InputError
from seqsmith.data.media import feature_cache
from seqsmith.data.media.pictures import as_picture
from seqsmith.data.media.videos import video_frames
from seqsmith.networks.backbone import Backbone
from seqsmith.tasks.captioning.features import picture_features, video_features

KINDS = ("resnet", "dinov2", "vit")
PIXELS = torch.from_numpy(np.stack([noise(seed) for seed in range(6)]))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: save_backbone(tmp_path_factory.mktemp(kind), kind) for kind in KINDS}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def backbone(folders):
    return Backbone.from_pretrained(folders["resnet"], 32, 2)


def work(backbone, function, *arguments):
    """How many pictures go through the network, and the function's result."""
    sizes = []
    with backbone.network.register_forward_hook(lambda _, __, output: sizes.append(len(output[0]))):
        result = function(backbone, *arguments)
    return sum(sizes), result


def work_on(backbone, seeds):
    """The work that pictures of noise cause, once their features are checked."""
    pictures = [as_picture(encoded(noise(seed))) for seed in seeds]
    count, (features, failures) = work(backbone, picture_features, pictures)
    assert not failures
    assert_features(features, backbone(PIXELS[list(seeds)]))
    return count


def assert_features(features, expected):
    np.testing.assert_allclose(features, expected.detach().numpy(), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_features_are_those_of_transformers(kind, folders):
    from transformers import AutoModel

    normal = ((PIXELS / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)
    options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    states = AutoModel.from_pretrained(folders[kind])(normal, **options).last_hidden_state
    if kind == "resnet":
        cells = states.flatten(2).transpose(1, 2)
        states = torch.cat([cells.mean(1, keepdim=True), cells], dim=1)
    backbone = Backbone.from_pretrained(folders[kind], 32, 7).train()
    assert (backbone.cells, backbone.width) == (16, 32)
    torch.testing.assert_close(backbone(PIXELS), states, atol=1e-4, rtol=1e-4)
    pooled = Backbone.from_pretrained(folders[kind], 32, 2)(PIXELS)
    torch.testing.assert_close(pooled[:, 2], states[:, [3, 4, 7, 8]].mean(1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_description_and_weights_rebuild_it_without_its_folder(kind, folders, tmp_path):
    source = shutil.copytree(folders[kind], tmp_path / "source")
    backbone = Backbone.from_pretrained(source, 32, 2)
    save_file(torch.nn.ModuleDict({"eyes": backbone}).state_dict(), tmp_path / "weights")
    shutil.rmtree(source)
    rebuilt = copy.deepcopy(Backbone.from_description(backbone.description()))
    assert rebuilt.digest() != backbone.digest()
    stored = load_file(tmp_path / "weights")
    published = {key.removeprefix(f"{kind}.") for key in load_file(folders[kind] / "model.safetensors")}
    assert {key.removeprefix("eyes.network.") for key in stored if "pooler" not in key} <= published
    torch.nn.ModuleDict({"eyes": rebuilt}).load_state_dict(stored)
    assert rebuilt.digest() == backbone.digest()
    torch.testing.assert_close(rebuilt(PIXELS), backbone(PIXELS))


def test_unusable_backbones_are_named(folders, tmp_path):
    folder = shutil.copytree(folders["dinov2"], tmp_path / "model")
    weights, config = folder / "model.safetensors", folder / "config.json"

    def refused(message, size=32, name=folder):
        with pytest.raises(InputError, match=message):
            Backbone.from_pretrained(name, size, 2)

    refused("no such folder", name=tmp_path / "absent")
    refused("such as 24 or 32", size=30)
    save_file(dict(list(load_file(weights).items())[1:]), weights)
    refused("weights are missing")
    weights.write_bytes(weights.read_bytes()[:1000])
    refused("cannot be loaded as a backbone")
    config.write_text(json.dumps({"model_type": "bert"}))
    refused("does not read pictures")
    config.write_text(json.dumps({"model_type": "own", "auto_map": {"AutoModel": "own.Model"}}))
    refused("own code is never run")
    weights.rename(folder / "pytorch_model.bin")
    refused("pickled weights are never loaded")
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "pytorch_model.bin"}}')
    refused("pickled weights are never loaded")
    refused("cannot be fetched from the hub", name="toy/no--name")


def test_weights_may_come_in_shards(folders, backbone, tmp_path):
    folder = shutil.copytree(folders["resnet"], tmp_path / "model", ignore=lambda *_: ["model.safetensors"])
    backbone.network.save_pretrained(folder, max_shard_size="10KB")
    assert len(list(folder.glob("*.safetensors"))) > 1
    torch.testing.assert_close(Backbone.from_pretrained(folder, 32, 2)(PIXELS), backbone(PIXELS))


def test_a_hub_name_is_fetched_or_its_failure_explained(folders, monkeypatch):
    import huggingface_hub

    def download(name, allow_patterns):
        if name != "toy/resnet":
            raise ConnectionError("no route")
        return folders["resnet"]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert Backbone.from_pretrained("toy/resnet", 32, 2).width == 32
    with pytest.raises(InputError, match=r"toy/other: .*cannot be fetched from the hub \(no route\)"):
        Backbone.from_pretrained("toy/other", 32, 2)


def test_a_missing_extra_gives_the_install_command(folders, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"needs transformers: pip install 'seqsmith\[vision\]'"):
        Backbone.from_pretrained(folders["resnet"], 32, 2)


def test_no_picture_goes_through_the_same_backbone_twice(backbone, folders, tmp_path):
    assert work_on(backbone, [0, 1, 2, 1]) == 3
    moved = Backbone.from_pretrained(shutil.copytree(folders["resnet"], tmp_path / "moved"), 32, 2)
    assert work_on(moved, [0, 1, 2]) == work_on(moved, [1, 2]) == work_on(moved, [2, 0]) == 0
    assert work_on(moved, [3, 0]) == 1


def test_other_weights_grids_and_contents_are_not_taken_from_the_cache(backbone, folders, tmp_path):
    assert work_on(backbone, [0]) == work_on(Backbone.from_pretrained(folders["resnet"], 32, 1), [0]) == 1
    backbone(PIXELS).square().mean().backward()
    torch.optim.SGD(backbone.parameters(), lr=0.1).step()
    assert work_on(backbone, [0]) == 1
    for seed in (4, 5):
        (tmp_path / "same.png").write_bytes(encoded(noise(seed)))
        features, _ = picture_features(backbone, [as_picture(tmp_path / "same.png")])
        assert_features(features, backbone(PIXELS[[seed]]))


def test_a_bad_picture_does_not_lose_the_others(backbone, tmp_path):
    cut = encoded(noise(1))[:500]
    pictures = [as_picture(cut, "cut"), as_picture(noise(0)), as_picture(tmp_path / "absent.png")]
    features, failures = picture_features(backbone, [*pictures, as_picture(cut, "again")])
    assert {at: error.path for at, error in failures.items()} == {0: "cut", 2: pictures[2].place, 3: "again"}
    assert_features(features[1:2], backbone(PIXELS[:1]))
    assert not features[[0, 2, 3]].any()
    assert picture_features(backbone, pictures[:1])[1].keys() == {0}


@pytest.mark.parametrize("name", ["pictures.keys", "pictures.float16"])
def test_a_cache_cut_by_a_kill_loses_only_its_tail(name, backbone, cache):
    work_on(backbone, [0, 1, 2])
    [file] = cache.rglob(name)
    file.write_bytes(file.read_bytes()[:-5])
    assert work_on(backbone, [3, 2, 1, 0]) == 2
    assert work_on(backbone, [0, 1, 2, 3]) == 0


def test_the_cache_is_described_and_can_be_deleted(backbone, cache):
    work_on(backbone, [0])
    feature_cache.VideoCache("0" * 32, "video", 1).store(np.zeros((1000, 1000), np.float16), 1)
    assert f" 2 MB of features in {cache / 'features'}," in feature_cache.describe_cache()
    shutil.rmtree(cache / "features")
    assert " 0 MB" in feature_cache.describe_cache()
    assert work_on(backbone, [0]) == 1


def test_an_unwritable_cache_costs_only_time(backbone, cache, caplog):
    cache.touch()
    assert work_on(backbone, [0, 1]) == work_on(backbone, [0, 1]) == 2
    assert caplog.text.count("features are not cached") == 1


def test_many_features_are_gathered_on_disk(backbone, monkeypatch):
    monkeypatch.setattr(feature_cache, "_MOST_BYTES_IN_MEMORY", 0)
    assert work_on(backbone, [0, 1, 0]) == 2
    assert isinstance(feature_cache.scratch_features((2, 3, 4)).base, np.memmap)


def test_video_features_are_cached_by_content_and_rate(backbone, cache, tmp_path):
    path = save_video(tmp_path / "a.mp4", list(PIXELS.numpy()), rate=2)
    count, (features, duration) = work(backbone, video_features, path, 1)
    assert (count, duration) == (3, 3)
    assert_features(features, backbone(torch.from_numpy(np.stack(list(video_frames(path, 1, 32)))))[:, 0])
    count, (again, duration) = work(backbone, video_features, shutil.copy(path, tmp_path / "b.mp4"), 1.0)
    assert (count, duration, again.tolist()) == (0, 3, features.tolist())
    [file] = cache.rglob("*.npz")
    file.write_bytes(file.read_bytes()[:100])
    assert [work(backbone, video_features, path, apart)[0] for apart in (1, 0.5)] == [3, 6]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"do_flip_channel_order": True, "image_mean": MEAN, "image_std": STD},
            lambda x: ((x / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).flip(-1),
        ),
        ({"do_rescale": False}, lambda x: x),
        ({"rescale_factor": 1 / 127.5, "rescale_offset": True}, lambda x: x / 127.5 - 1),
        ({"image_mean": 0.5, "image_std": 0.5, "include_top": True}, lambda x: (x / 255 - 0.5) / 0.25),
    ],
)
def test_the_network_gets_what_its_image_processor_would_give(settings, expected, folders, tmp_path):
    folder, seen = shutil.copytree(folders["resnet"], tmp_path / "copy"), {}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    backbone = Backbone.from_pretrained(folder, 32, 2)
    backbone.network.register_forward_pre_hook(lambda _, __, given: seen.update(given), with_kwargs=True)
    backbone(PIXELS)
    torch.testing.assert_close(seen["pixel_values"].permute(0, 2, 3, 1), expected(PIXELS.float()))


def test_mobilevit_reads_bgr_but_a_model_stored_without_that_keeps_rgb(tmp_path):
    import transformers

    sizes = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3}
    torch.manual_seed(0)
    transformers.MobileViTModel(transformers.MobileViTConfig(**sizes)).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"do_flip_channels": true}')  # as it is published
    backbone = Backbone.from_pretrained(tmp_path, 64, 2)
    files, pixels = backbone.files(), torch.from_numpy(noise(0, 64)[None])
    earlier = {key: value for key, value in json.loads(files["backbone.json"]).items() if key != "bgr"}
    new, old = (
        Backbone.from_files(lambda name, parse, stored=stored: parse(stored[name]))
        for stored in (files, files | {"backbone.json": json.dumps(earlier).encode()})
    )
    assert torch.equal(new(pixels), old(pixels.flip(-1))) and not torch.equal(new(pixels), old(pixels))
    assert backbone.digest() == new.digest() != old.digest()  # so their cached features stay apart
