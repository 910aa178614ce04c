"""Inspecting and serving the models of pictures and videos."""

import base64
import io
import json

import browser
import numpy as np
import pytest
import toy_vision
from local_server import serving

import seqsmith
from seqsmith import InputError

PICTURE = toy_vision.encoded(toy_vision.noise(0))
FEATURES = np.eye(4, dtype=np.float32)[[0] * 4 + [1] * 4 + [2] * 4]


def in_base64(content):
    return base64.b64encode(content).decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vision")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQSMITH_CACHE", str(folder / "cache"))
        yield folder


@pytest.fixture(scope="module")
def captioner(folder):
    (pictures := folder / "pictures").mkdir()
    for number in range(4):
        (pictures / f"{number}.png").write_bytes(toy_vision.encoded(toy_vision.noise(number)))
    (folder / "captions.txt").write_text("".join(f"{number}.png#0\tsome noise\n" for number in range(4)))
    backbone = toy_vision.save_backbone(folder / "backbone")
    settings = {
        "backbone.name": str(backbone),
        "backbone.size": 32,
        "model.width": 16,
        "target.tokens": "word",
    }
    return seqsmith.train(
        "caption", (folder / "captions.txt", pictures), arch="convcap", steps=8, settings=settings
    )


@pytest.fixture(scope="module")
def narrator(folder):
    (features := folder / "features").mkdir()
    events = {"duration": 12, "timestamps": [[0, 4], [8, 12]], "sentences": ["it starts", "it ends"]}
    for name in "abc":
        np.save(features / f"{name}.npy", FEATURES)
    (folder / "events.json").write_text(json.dumps(dict.fromkeys("abc", events)))
    settings = {"model.width": 16, "video.anchors": [4], "target.tokens": "word"}
    return seqsmith.train("dense-caption", (folder / "events.json", features), steps=8, settings=settings)


def test_attention_lies_over_the_picture(captioner, tmp_path, monkeypatch):
    monkeypatch.setenv("SEQSMITH_CACHE", str(tmp_path))
    found, (record,) = seqsmith.inspect(captioner, PICTURE), captioner.predict([PICTURE], details=True)
    assert np.log(found.data["tokens"]["probabilities"]).sum() == pytest.approx(
        record["log_probability"], 1e-3
    )
    assert not list(tmp_path.iterdir())  # a picture in memory is not cached
    weights, attention = found.data["picture"]["weights"], found.data["attention"]
    np.testing.assert_allclose(weights.sum((1, 2)), 1, atol=1e-5)  # ConvCap attends to cells only
    cell = attention["weights"][..., attention["columns"].index("1,3")].mean((0, 1))
    np.testing.assert_allclose(weights[:, 0, 2], cell, 1e-5)
    assert [axes.get_title() for axes in found.figure("picture").axes[1:]] == found.data["tokens"]["tokens"]
    with pytest.raises(InputError, match="picture"):
        seqsmith.inspect(captioner, b"no picture")


def test_events_lie_on_the_timeline(narrator, folder):
    found, (events,) = seqsmith.inspect(narrator, FEATURES), narrator.predict([FEATURES])
    bars = [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in found.figure("events").axes[0].patches]
    assert events and found.output == events
    facts = dict(found.data["summary"]["rows"])
    fields = [facts[f"Receptive field of the {role}"] for role in ("encoder", "decoder")]
    assert fields == [narrator.settings["video"]["window"], "unlimited"]
    np.testing.assert_allclose(bars, [(event["start"], event["end"]) for event in events])
    for wrong in (folder / "features", folder / "absent.mp4"):
        with pytest.raises(InputError):
            seqsmith.inspect(narrator, wrong)


def test_pictures_and_videos_are_served_only_as_content(captioner, narrator, folder):
    np.save(features := io.BytesIO(), FEATURES)
    with serving({"picture": captioner, "video": narrator}) as server:

        def ask(model, text):
            return server.ask("/predict", {"model": model, "inputs": [text]})

        assert ask("picture", in_base64(PICTURE))[1]["outputs"] == captioner.predict([PICTURE])
        assert ask("video", in_base64(features.getvalue()))[1]["outputs"] == narrator.predict([FEATURES])
        for model, file in (
            ("picture", folder / "pictures" / "0.png"),
            ("video", folder / "features" / "a.npy"),
        ):
            for text in (str(file), in_base64(bytes(file)), "", in_base64(features.getvalue()[:20])):
                assert (
                    ask(model, text)[0] == server.ask("/inspect", {"model": model, "input": text})[0] == 422
                )

        with browser.visit(server.url) as visit:
            assert not visit.page.locator("#text").is_visible()
            visit.page.locator("#drop").wait_for()
            visit.page.set_input_files("#file", folder / "pictures" / "0.png")
            visit.page.locator(".picture canvas").wait_for()
            assert visit.page.locator(".output").all_text_contents() == captioner.predict([PICTURE])
            visit.page.set_input_files("#file", folder / "features" / "a.npy")
            visit.page.locator(".event").first.wait_for()
            assert not visit.errors + visit.requests and not visit.scrolls_sideways()
