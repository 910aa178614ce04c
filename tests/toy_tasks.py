"""The arguments of `seqsmith.train` for a tiny model of each neural task."""

import json
import random

import numpy as np
import toy
import toy_vision

_DRAW = random.Random(0)
_WORDS = ["the", "dog", "cat", "bird", "sees", "runs", "red", "old"]
LINES = [" ".join(_DRAW.choices(_WORDS, k=_DRAW.randint(2, 9))) for _ in range(90)]


def seq2seq(settings=(), **options):
    tiny = toy.TINY | {"metric": "loss"} | dict(settings)
    return {"task": "seq2seq", "train": toy.TRAIN, "valid": toy.VALID, "settings": tiny, **options}


def job(task, data, settings=(), **options):
    tiny = {"model.width": 16, "training.batch_tokens": 100, "training.validate_every": 99} | dict(settings)
    return {"task": task, "train": data, "valid": data, "settings": tiny, **options}


def stream(settings=(), **options):
    """A recurrent language model, which carries its state from batch to batch."""
    return job("lm", LINES, {"mode": "stream", "model.window": 10, **dict(settings)}, arch="lstm", **options)


def of_text():
    frames = [np.random.default_rng(seed).integers(0, 2, (9, 4)) for seed in range(40)]
    stories = [([line], "who", line.split()[0]) for line in LINES]
    return {
        "seq2seq": seq2seq({"training.validate_every": 99}),
        "lm": job("lm", LINES, arch="transformer"),
        "frames": job("lm", frames),
        "tag": job("tag", [(line.split(), [word[0] for word in line.split()]) for line in LINES]),
        "segment": job("segment", LINES, {"training.batch_tokens": 400}),
        "classify": job("classify", [(line, line[0]) for line in LINES], {"model.ngrams": False}),
        "qa": job("qa", stories, {"training.batch_tokens": 15, "model.linear_start": 1 / 3}),
    }


def of_pictures(folder):
    (folder / "pictures").mkdir()
    (folder / "features").mkdir()
    for number in range(12):
        (folder / "pictures" / f"{number}.png").write_bytes(toy_vision.encoded(toy_vision.noise(number)))
        np.save(folder / "features" / f"{number}.npy", np.random.default_rng(number).random((12, 8), "f"))
    toy.write_lines(folder / "captions.txt", [f"{at % 12}.png#{at}\t{LINES[at]}" for at in range(60)])
    events = {"duration": 12, "timestamps": [[1, 5], [6, 11]]}
    videos = {str(at): events | {"sentences": LINES[at : at + 2]} for at in range(12)}
    (folder / "videos.json").write_text(json.dumps(videos))
    backbone = {"backbone.size": 32, "backbone.name": str(toy_vision.save_backbone(folder / "backbone"))}
    # The backbone gets no gradient in the first step, which reads over half of the captions.
    tuned = backbone | {"backbone.tune_after": 0.5, "metric": "loss", "training.batch_tokens": 130}
    return {
        "caption": job("caption", (folder / "captions.txt", folder / "pictures"), tuned),
        "dense-caption": job("dense-caption", (folder / "videos.json", folder / "features")),
    }
