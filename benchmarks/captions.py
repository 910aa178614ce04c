"""Captions for Flickr8k's pictures, and for the videos that constructed_videos.py makes of them.

The features are computed before the clock starts. The targets allow 15 and 20 minutes on two cores; these
budgets are shorter.
"""

import json
import random
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
from running import WORK, logged, parse_arguments, python

import seqsmith
from seqsmith.data.captions import CAPTIONS
from seqsmith.data.formats.events import Event, Events, events_by_name
from seqsmith.data.reader import read
from seqsmith.metrics.captions import caption_measures
from seqsmith.metrics.events import event_scores

CAPTIONERS = {"transformer": "5m", "lstm": "3m", "convcap": "3m"}
DENSE = {"videos": [], "videos-no-mask-gradient": ["--set", "loss.mask_gradient=false"]}
DENSE_TIME, VIDEOS = "3m", WORK / "videos"


def train(
    name: str, task: str, files: list[Path], valid: list[Path], time: str, *flags: str
) -> seqsmith.Model:
    words = ["-m", "seqsmith", "train", task, "--train", *files, "--valid", *valid, "--device", "cpu", *flags]
    for budget in (["--steps", 1], ["--time", time]):  # the first run only fills the cache
        shutil.rmtree(WORK / name, ignore_errors=True)
        trained = python(*words, "--out", WORK / name, *budget)
    print(f"{name}: {logged(WORK / name, 'valid')[-1]['epoch']:.1f} epochs in {trained.seconds:.0f} s")
    return seqsmith.load(WORK / name, device="cpu")


def shown(scores: dict, *names: str) -> str:
    return ", ".join(f"{name} {scores[name]:.1f}" for name in names)


def pictures(data: Path, arch: str) -> None:
    files, valid, test = (
        [data / "flickr8k" / "Flickr8k.token.txt", *sorted(data.glob(f"flickr8k/images-{split}*.tar"))]
        for split in ("train", "dev", "test")
    )
    model = train(f"flickr8k-{arch}", "caption", files, valid, CAPTIONERS[arch], "--arch", arch)
    captioned = read(test, CAPTIONS)
    outputs = model.predict(list(captioned["picture"]))
    shuffled = random.Random(0).sample(outputs, len(outputs))
    for label, captions in (("test", outputs), ("with the pictures shuffled", shuffled)):
        scores = {name: one.value for name, one in caption_measures(captions, captioned["captions"]).items()}
        print(f"  {label}: {shown(scores, 'bleu_4', 'rouge_l', 'cider')}", flush=True)


def videos(name: str) -> None:
    files, valid, test = (
        [*sorted(VIDEOS.glob(f"{split}*.json")), VIDEOS / split] for split in ("train", "valid", "test")
    )
    model = train(f"dense-{name}", "dense-caption", files, valid, DENSE_TIME, *DENSE[name])
    references = [read(file, Events()) for file in test[:-1]]
    names, durations = references[0]["name"], references[0]["duration"]
    predicted = model.predict([test[-1] / f"{video}.mp4" for video in names])
    found = [[Event(one["start"], one["end"], one["sentence"]) for one in own] for own in predicted]
    usual = np.mean([end - start for own in read(files[0], Events())["events"] for start, end, _ in own])
    even = [evenly_cut(duration, usual, own) for duration, own in zip(durations, found, strict=True)]
    for label, events in (("test", found), ("cut evenly", even)):
        scores = event_scores(dict(zip(names, events, strict=True)), list(map(events_by_name, references)))
        at_seven = json.dumps({key: round(value, 1) for key, value in scores["by_tiou"]["0.7"].items()})
        print(f"  {label}: at tIoU 0.7 {at_seven}; {shown(scores, 'bleu_4', 'cider', 'soda_c')}", flush=True)


def evenly_cut(duration: float, length: float, found: list[Event]) -> list[Event]:
    """Segments of about that length, each with the sentence of the found event that covers most of it."""
    cuts = np.linspace(0, duration, max(1, round(duration / length)) + 1).tolist()
    return [
        Event(start, end, max(found, key=lambda one: min(end, one.end) - max(start, one.start)).sentence)
        for start, end in pairwise(cuts)
    ]


if __name__ == "__main__":
    folder, chosen = parse_arguments(__doc__, [*CAPTIONERS, *DENSE])
    for one in chosen:
        pictures(folder, one) if one in CAPTIONERS else videos(one)
