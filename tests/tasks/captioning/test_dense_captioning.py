"""Dense captioning, on made-up features in which each event has a direction of its own."""

import json
import shutil

import numpy as np
import pytest
import torch
import toy_vision

import seqsmith
from seqsmith.architectures.transformer import TransformerSettings
from seqsmith.blocks import Layout
from seqsmith.networks.masked_transformer import FrameBatch, MaskedTransformer, Proposals, offsets_to
from seqsmith.networks.tokens import Tokens
from seqsmith.tasks.captioning.dense.detection import Detection, best_threshold, suppress
from seqsmith.tasks.captioning.dense.losses import Targets, joint_losses
from seqsmith.tasks.captioning.dense.windows import VideoFeatures, windows_of

ANIMALS = ("dog", "cat", "bird", "horse")
SMALL = {"model.width": 32, "model.dropout": 0.0, "training.batch_tokens": 400, "video.anchors": [3, 4, 5, 7]}


def film(random, events):
    """Features at one frame a second, and the events in them."""
    rows, times, sentences = [], [], []
    for _ in range(events):
        animal, length = random.integers(len(ANIMALS)), int(random.integers(3, 8))
        rows += [len(ANIMALS)] * int(random.integers(1, 4))
        times.append([len(rows), len(rows) + length])
        sentences.append(f"a {ANIMALS[animal]} runs by")
        rows += [animal] * length
    features = np.eye(8, dtype=np.float32)[rows] + random.normal(0, 0.05, (len(rows), 8)).astype(np.float32)
    return features, {"duration": len(rows), "timestamps": times, "sentences": sentences}


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("films"), np.random.default_rng(0)
    (folder / "features").mkdir()
    for split, count in (("train", 60), ("test", 8)):
        annotations = {}
        for number in range(count):
            features, annotations[f"{split}{number}"] = film(random, 3)
            np.save(folder / "features" / f"{split}{number}.npy", features)
        (folder / f"{split}.json").write_text(json.dumps(annotations))
    return folder


@pytest.fixture(scope="module")
def narrator(films):
    data = (films / "train.json", films / "features")
    return seqsmith.train("dense-caption", data, out=films / "model", steps=240, settings=SMALL)


def test_it_finds_and_describes_the_events(films, narrator):
    scores = narrator.evaluate((films / "test.json", films / "features"))
    assert min(scores["by_tiou"]["0.7"].values()) > 85
    assert scores["bleu_4"] > 60 and scores["soda_c"] > 70


def test_a_long_video_is_read_in_windows(narrator):
    features, wanted = film(np.random.default_rng(1), 20)
    assert len(features) > 3 * narrator.settings["video"]["window"]
    (events,) = narrator.predict([features], threshold=0.3)  # a tuned one varies with the processor
    right = [
        any(
            abs(one["start"] - start) + abs(one["end"] - end) < 2 and one["sentence"] == text
            for one in events
        )
        for (start, end), text in zip(wanted["timestamps"], wanted["sentences"], strict=True)
    ]
    assert sum(right) >= 18 and len(events) <= 22


def test_results_do_not_depend_on_the_batch(films, narrator):
    paths = sorted((films / "features").glob("test*"))
    together, apart = (narrator.predict(paths, batch_size=size) for size in (64, 1))
    for first, second in zip(together, apart, strict=True):
        assert first == [pytest.approx(event, abs=2e-3) for event in second]


def test_the_command_writes_what_metric_reads_and_webvtt(films, narrator, tmp_path, command):
    paths = sorted((films / "features").glob("test*"))
    (tmp_path / "found.json").write_text(command("predict", narrator.folder, *paths)[1])
    score = json.loads(command("metric", "soda_c", tmp_path / "found.json", films / "test.json", "--json")[1])
    assert score["soda_c"] == pytest.approx(
        narrator.evaluate((films / "test.json", films / "features"))["soda_c"]
    )
    subtitles = command("predict", narrator.folder, paths[0], "--format", "webvtt")[1]
    sentences = [event["sentence"] for event in narrator.predict(paths[0:1])[0]]
    assert subtitles.startswith("WEBVTT\n\n00:00:0") and subtitles.splitlines()[3::3] == sentences


def test_a_bad_file_is_named_and_loses_no_other(films, narrator, tmp_path, command):
    np.save(tmp_path / "wide.npy", np.zeros((5, 9)))
    (tmp_path / "clip.mp4").write_bytes(b"nothing")
    good = films / "features" / "test0.npy"
    status, out, err = command("predict", narrator.folder, tmp_path / "wide.npy", good, tmp_path / "clip.mp4")
    counts = [len(events) for events in json.loads(out)["results"].values()]
    assert status == 2 and counts == [0, len(narrator.predict([good])[0]), 0] and counts[1]
    assert (
        "wide.npy: its features have width 9" in err
        and "clip.mp4: the model was trained on precomputed" in err
    )


def test_features_in_memory_are_checked_one_by_one(films, narrator, caplog):
    good = np.load(films / "features" / "test0.npy")
    (events,) = narrator.predict([good])
    assert narrator.predict(good) == events
    given = [[[1, 2], [3]], good.astype(float) * 1e300, torch.tensor(good, requires_grad=True)]
    records = narrator.predict(given, details=True, max_length=2)
    assert ["error" in record for record in records] == [True, True, False]
    assert "video 3: the output reached its length cap" in caplog.text


def test_a_folder_s_videos_may_share_a_name(films, narrator, tmp_path, command):
    for number, day in enumerate(("monday", "tuesday")):
        (tmp_path / day).mkdir()
        shutil.copy(films / "features" / f"test{number}.npy", tmp_path / day / "1.npy")
    results = json.loads(command("predict", narrator.folder, tmp_path)[1])["results"]
    assert list(results) == [str(tmp_path / day / "1.npy") for day in ("monday", "tuesday")]


def test_training_tells_of_broken_links_long_events_and_remade_features(films, tmp_path, caplog):
    features = shutil.copytree(films / "features", tmp_path / "features")
    (features / "test1.npy").unlink()
    (features / "test1.npy").symlink_to("gone")
    data = (films / "test.json", features)
    options = {"out": tmp_path / "model", "steps": 1, "settings": SMALL | {"video.window": 6}}
    seqsmith.train("dense-caption", data, data, **options)
    assert "test1.npy: no such file" in caplog.text and "longer than the 6 frames" in caplog.text
    np.save(features / "test0.npy", -np.load(features / "test0.npy"))
    with pytest.raises(seqsmith.InputError, match="on other data"):
        seqsmith.train("dense-caption", data, data, **options)


def test_fine_tuning_takes_the_spacing_of_the_new_features(films, narrator, tmp_path):
    annotations = json.loads((films / "test.json").read_text())
    for video in annotations.values():
        video["duration"] *= 2
    (tmp_path / "slow.json").write_text(json.dumps(annotations))
    data = (tmp_path / "slow.json", films / "features")
    tuned = seqsmith.train("dense-caption", data, init=narrator.folder, steps=1)
    assert (narrator.settings["video"]["seconds_apart"], tuned.settings["video"]["seconds_apart"]) == (1, 2)


def test_a_wrong_tokenizer_is_refused_before_any_video_is_read(narrator):
    with pytest.raises(seqsmith.InputError, match="no tokenizer '13a'"):
        narrator.evaluate("absent.json", tokenizer="13a")


def test_a_video_of_one_frame_gets_an_event_inside_it(narrator):
    ((event,),) = narrator.predict([np.eye(8)[:1]])
    assert 0 <= event["start"] < event["end"] <= 1


def test_it_trains_on_video_files_in_youcook2_s_format(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path / "cache"))
    events = [{"segment": [0, 1], "sentence": "cut it"}, {"segment": [1, 3], "sentence": "fry it"}]
    subsets = {"a": "training", "b": "training", "c": "training", "d": "validation", "absent": "training"}
    database = {
        name: {"duration": 3, "subset": part, "annotations": events} for name, part in subsets.items()
    }
    (tmp_path / "cook.json").write_text(json.dumps({"database": database}))
    for seed, name in enumerate("abcd"):
        toy_vision.save_video(tmp_path / f"{name}.mp4", [toy_vision.noise(seed)] * 12)
    settings = SMALL | {
        "backbone.name": str(toy_vision.save_backbone(tmp_path / "seer")),
        "backbone.size": 32,
    }
    seqsmith.train(
        "dense-caption", (tmp_path / "cook.json", tmp_path), out=tmp_path / "m", steps=2, settings=settings
    )
    assert "1 of the 4 videos, which were not found" in caplog.text
    model = seqsmith.load(tmp_path / "m")
    assert model.evaluate((tmp_path / "cook.json", tmp_path))["videos"] == 1
    by_path, by_content = model.predict([tmp_path / "d.mp4", (tmp_path / "d.mp4").read_bytes()], max_length=3)
    assert by_path == [pytest.approx(event, abs=2e-3) for event in by_content]
    assert all(0 <= event["start"] < event["end"] <= 3 for event in by_path)


def tiny_network():
    torch.manual_seed(0)
    return MaskedTransformer(TransformerSettings(width=16, layers=2, dropout=0), 8, 12, (3, 5), 9, True)


@pytest.mark.parametrize("mask_gradient", [True, False])
def test_the_caption_loss_alone_moves_the_offsets(mask_gradient):
    network, videos = tiny_network(), FrameBatch(torch.randn(12, 8), Layout([12]))
    targets = Targets(
        torch.tensor([0]), torch.tensor([[2.0, 7.0]]), Tokens(torch.tensor([5, 6, 2]), Layout([3]))
    )
    before = network.eval().propose(videos)[0].offsets.detach()
    joint_losses(network, videos, targets, mask_gradient).caption.backward()
    with torch.no_grad():
        for weight in network.proposer.parameters():
            weight -= 0 if weight.grad is None else 10 * weight.grad
        assert bool((network.propose(videos)[0].offsets != before).any()) == mask_gradient


def test_frames_outside_a_hard_mask_change_nothing():
    network, mask = tiny_network().eval(), (torch.arange(12) // 4 == 1).float()
    frames = torch.randn(12, 8)
    others = torch.where(mask[:, None] > 0, frames, torch.randn(12, 8))
    first, second = (
        network.encode(FrameBatch(values, Layout([12]), mask)).values for values in (frames, others)
    )
    torch.testing.assert_close(first, second)


def test_offsets_turn_an_anchor_into_its_event():
    anchors, events = torch.tensor([[4.0, 8.0]]), torch.tensor([[3.0, 11.0]])
    offsets = offsets_to(events, anchors)
    torch.testing.assert_close(offsets, torch.tensor([[np.log(2), 0.25]], dtype=torch.float32))
    torch.testing.assert_close(Proposals(offsets, offsets, offsets, anchors).bounds, events)


def test_the_threshold_lies_halfway_between_right_and_wrong_detections():
    events = [(0, 5, ""), (6, 9, "")]
    right = [Detection(0, 5, 0.98, None, None), Detection(6, 9, 0.9, None, None)]
    assert best_threshold([[*right, Detection(20, 30, 0.5, None, None)]], [events]) == pytest.approx(0.7)
    assert best_threshold([right], [events]) == pytest.approx(0.45)


def test_lost_videos_and_events_stop_training_and_an_unreadable_video_stops_scoring(
    films, narrator, tmp_path
):
    features = shutil.copytree(films / "features", tmp_path / "features")
    data, annotations = (films / "test.json", features), json.loads((films / "test.json").read_text())
    for video in annotations.values():
        video["timestamps"][-1] = [video.pop("duration") + 5, 99]
    (tmp_path / "late.json").write_text(json.dumps(annotations))
    with pytest.raises(seqsmith.InputError, match="after the end of its video, so 7 of 21"):
        seqsmith.train(
            "dense-caption",
            (tmp_path / "late.json", features),
            steps=1,
            settings=SMALL | {"video.seconds_apart": 1},
        )
    (features / "test0.npy").write_bytes(b"nothing")
    with pytest.raises(seqsmith.InputError, match=r"1 of the 8 videos cannot be read.*test0\.npy"):
        narrator.evaluate(data)
    for number in (0, 1):
        (features / f"test{number}.npy").unlink()
    with pytest.raises(seqsmith.InputError, match="'test0' is not found, so 2 of 8"):
        seqsmith.train("dense-caption", data, steps=1)


def test_only_a_kept_proposal_suppresses():
    table = np.array([[0, 10, 0.9], [4, 14, 0.8], [9, 19, 0.7], [30, 31, 0.95]])
    assert suppress(table, 0.25) == [3, 0, 2]


@pytest.mark.parametrize("frames", [1, 9, 10, 14, 15, 100])
def test_any_stretch_of_half_a_window_lies_in_one(frames):
    windows = windows_of(VideoFeatures(np.zeros((frames, 1)), 1.0, frames), 9)
    assert all(window.frames == min(9, frames) for window in windows)
    for start in range(frames):
        assert any(one.start <= start and min(start + 5, frames) <= one.end for one in windows)
