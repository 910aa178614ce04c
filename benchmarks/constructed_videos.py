"""Video files made of Flickr8k's photographs, each an event with its caption, for dense captioning.

For each split this writes a folder of MP4 files and SPLIT.json in ActivityNet's layout. SPLIT-2.json to
SPLIT-5.json hold the same events with the photographs' other captions. The splits are Flickr8k's own, and no
photograph occurs twice.
"""

import argparse
import json
import math
import os
import random
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from running import WORK

from seqsmith.data.media.pictures import Picture, find_pictures
from seqsmith.data.media.pixels import decode_picture

SIZE, PHOTOGRAPH_SIZE, RATE = 128, 160, 2  # pixels, pixels, frames a second
EVENTS, EVENT_SECONDS, GAP_SECONDS = (3, 6), (3, 12), (1.5, 4)
GAP_CHANCE, FADE_CHANCE = 0.5, 0.5  # at each boundary
SMALLEST_VIEW = 0.75  # of the side: a closer view often loses what the caption is about
TAR_FILES = {"train": "images-train-*.tar", "valid": "images-dev.tar", "test": "images-test.tar"}

Shot = list[Image.Image]


def frame_count(rng: random.Random, seconds: tuple[float, float]) -> int:
    """Log-uniform, so that short shots are the commoner."""
    return round(RATE * math.exp(rng.uniform(*map(math.log, seconds))))


def random_view(rng: random.Random) -> np.ndarray:
    side = PHOTOGRAPH_SIZE * rng.uniform(SMALLEST_VIEW, 1)
    left, top = (rng.uniform(0, PHOTOGRAPH_SIZE - side) for _ in range(2))
    return np.array([left, top, left + side, top + side])


def pan_and_zoom(photograph: Image.Image, count: int, rng: random.Random) -> Shot:
    views = np.linspace(random_view(rng), random_view(rng), count)
    return [photograph.resize((SIZE, SIZE), Image.Resampling.BILINEAR, tuple(view)) for view in views]


def gap(count: int, rng: random.Random) -> Shot:
    """Black, noise, drifting blurred colours or a title card."""
    kind = rng.choice(["black", "noise", "blur", "title"])
    if kind == "noise":
        return [noise(rng, "L", SIZE // 2).resize((SIZE, SIZE)).convert("RGB") for _ in range(count)]
    if kind == "blur":
        colours = noise(rng, "RGB", 5).resize((PHOTOGRAPH_SIZE, PHOTOGRAPH_SIZE))
        return pan_and_zoom(colours.filter(ImageFilter.GaussianBlur(8)), count, rng)
    card = Image.new("RGB", (SIZE, SIZE))
    if kind == "title":
        card.paste(tuple(rng.randrange(128) for _ in range(3)), (0, 0, SIZE, SIZE))
        title = "\n".join("".join(rng.choices(string.ascii_uppercase, k=rng.randint(3, 6))) for _ in range(2))
        font = ImageFont.load_default(SIZE // 6)
        ImageDraw.Draw(card).text((SIZE / 2, SIZE / 2), title, "white", font, anchor="mm", align="center")
    return [card] * count


def noise(rng: random.Random, mode: str, side: int) -> Image.Image:
    return Image.frombytes(mode, (side, side), rng.randbytes(len(mode) * side**2))


def append_shot(frames: Shot, shot: Shot, rng: random.Random) -> None:
    """By a cut, or by a fade in which each side of the boundary still mostly shows its own shot."""
    if frames and rng.random() < FADE_CHANCE:
        last, first = frames[-1], shot[0]
        frames[-1], shot = Image.blend(last, first, 1 / 3), [Image.blend(first, last, 1 / 3), *shot[1:]]
    frames += shot


def compose(photographs: Sequence[Picture], rng: random.Random) -> tuple[Shot, list[list[float]]]:
    """A video's frames, and when each photograph starts and ends."""
    frames: Shot = []
    timestamps = []
    for picture in (*photographs, None):
        if rng.random() < GAP_CHANCE:
            append_shot(frames, gap(frame_count(rng, GAP_SECONDS), rng), rng)
        if picture:
            photograph = Image.fromarray(decode_picture(picture.read(), picture.place, PHOTOGRAPH_SIZE))
            start = len(frames)
            append_shot(frames, pan_and_zoom(photograph, frame_count(rng, EVENT_SECONDS), rng), rng)
            timestamps.append([start / RATE, len(frames) / RATE])
    return frames, timestamps


def write_video(path: Path, frames: Shot) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "ultrafast", "crf": "26"})
        stream.width = stream.height = SIZE
        stream.thread_count = 1  # the file must not depend on the number of cores
        scaler = av.video.reformatter.VideoReformatter()
        for image in frames:
            frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")
            container.mux(stream.encode(scaler.reformat(frame, format="yuv420p")))
        container.mux(stream.encode())


def groups(photographs: list[Picture], rng: random.Random) -> Iterator[list[Picture]]:
    fewest, most = EVENTS
    while len(photographs) > most:
        count = rng.randint(fewest, min(most, len(photographs) - fewest))
        yield photographs[:count]
        photographs = photographs[count:]
    yield photographs


def read_captions(flickr: Path) -> dict[str, list[str]]:
    captions = defaultdict(list)
    for line in (flickr / "Flickr8k.token.txt").read_text(encoding="utf-8").splitlines():
        name, caption = line.split("\t")
        captions[name.partition("#")[0]].append(caption)
    return captions


def write_split(flickr: Path, split: str, count: int, folder: Path, seed: int) -> None:
    rng, captions = random.Random(f"{seed} {split}"), read_captions(flickr)
    photographs = find_pictures(sorted(flickr.glob(TAR_FILES[split])))
    if not EVENTS[0] <= count <= len(photographs):
        raise SystemExit(f"--{split} must be from {EVENTS[0]} to {len(photographs)}.")
    (folder / split).mkdir(parents=True, exist_ok=True)
    annotations: list[dict[str, dict]] = [{} for _ in range(5)]
    for number, group in enumerate(groups(rng.sample(photographs, count), rng)):
        name = f"{split}-{number:04d}"
        frames, timestamps = compose(group, rng)
        write_video(folder / split / f"{name}.mp4", frames)
        for index, videos in enumerate(annotations):
            videos[name] = {
                "duration": len(frames) / RATE,
                "timestamps": timestamps,
                "sentences": [captions[picture.name][index] for picture in group],
                "photographs": [picture.name for picture in group],
            }
    for number, videos in enumerate(annotations, 1):
        (folder / (f"{split}-{number}.json" if number > 1 else f"{split}.json")).write_text(
            json.dumps(videos)
        )
    seconds = sum(video["duration"] for video in annotations[0].values())
    print(f"{split}: {len(annotations[0]):,} videos, {count:,} events, {seconds:,.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("SEQSMITH_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="or set SEQSMITH_DATA")
    parser.add_argument("--out", type=Path, default=WORK / "videos", help="the folder to write")
    parser.add_argument("--seed", type=int, default=1)
    for part, default in (("train", 2400), ("valid", 200), ("test", 400)):
        parser.add_argument(f"--{part}", type=int, default=default, help=f"photographs (default {default})")
    given = parser.parse_args()
    for part in TAR_FILES:
        write_split(given.data / "flickr8k", part, getattr(given, part), given.out, given.seed)
