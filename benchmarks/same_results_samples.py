"""Small inputs for `same_results.py`, cut from the real data sets."""

import gzip
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Sample:
    """Items `start` to `stop` of a file in the data folder, to be saved as `name`."""

    name: str
    source: str
    start: int = 0
    stop: int | None = None
    unit: Literal["line", "row", "paragraph", "record", "picture", "video", "file"] = "line"
    step: int = 1
    header: str = ""  # a line to put first

    def write(self, data: Path) -> str:
        """Save the sample in the current folder, and return its name."""
        source, out = data / self.source, Path(self.name)
        chosen = slice(self.start, self.stop, self.step)
        if self.unit == "file":
            out.write_bytes(source.read_bytes())
        elif self.unit == "picture":
            _write_pictures(source, chosen, out)
        elif self.unit == "video":
            _write_videos(source, chosen, out)
        elif self.unit == "record":
            out.write_text(json.dumps(json.loads(_read(source))[chosen]))
        elif self.unit == "paragraph":
            out.write_bytes(b"\n\n".join(_read(source).split(b"\n\n")[chosen]) + b"\n\n")
        else:
            lines = _read(source).splitlines(keepends=True)
            kept = [lines[0], *lines[1:][chosen]] if self.unit == "row" else lines[chosen]
            out.write_bytes(self.header.encode() + b"".join(kept))
        return self.name


def _read(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def _write_pictures(archive: Path, chosen: slice, folder: Path) -> None:
    """A folder of Flickr8k's pictures, and their captions in FOLDER.txt."""
    with tarfile.open(archive) as tar:
        members = tar.getmembers()[chosen]
        tar.extractall(folder, members, filter="data")
    names = tuple(member.name.encode() for member in members)
    captions = _read(archive.parent / "Flickr8k.token.txt").splitlines(keepends=True)
    folder.with_suffix(".txt").write_bytes(b"".join(line for line in captions if line.startswith(names)))


def _write_videos(annotations: Path, chosen: slice, folder: Path) -> None:
    """Real annotations in FOLDER.json, and a folder of made-up features that change with each event."""
    videos = dict(list(json.loads(_read(annotations)).items())[chosen])
    folder.with_suffix(".json").write_text(json.dumps(videos))
    folder.mkdir(exist_ok=True)
    random, frames, width = np.random.default_rng(chosen.start), 48, 16
    for name, video in videos.items():
        features, seconds = random.normal(size=(frames, width)), np.linspace(0, video["duration"], frames)
        for start, end in video["timestamps"]:
            features[(start <= seconds) & (seconds < end)] += 2 * random.normal(size=width)
        np.save(folder / f"{name}.npy", features.astype(np.float32))


def write_backbone(folder: str) -> None:
    """A tiny DINOv2 with random weights, which needs no download."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=112)
    Dinov2Model(config).save_pretrained(folder)
