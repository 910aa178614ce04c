"""Videos by name, their frames at even times, and the files of features that can stand in for them."""

import errno
import filecmp
import math
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.data.io import FilePath, unreadable
from seqsmith.data.media.folders import files_below, is_folder
from seqsmith.data.media.pixels import MOST_PIXELS, Pixels

# FFmpeg gets an open file and may open nothing itself. Playlists are not among these formats.
_ONLY_THIS_FILE = {
    "protocol_whitelist": "none",
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,flv,ogg,asf,gif,mxf",
}
_SUFFIXES = "mp4 m4v mov 3gp mkv webm avi mpg mpeg ts mts m2ts flv ogv wmv mxf"
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
FEATURE_SUFFIXES = frozenset((".npy", ".npz"))
_ACTIVITYNET_PREFIX = "v_"
_JOINABLE = ("mpeg", "mpegts")  # streams that still play when one is appended to another
_MICROSECONDS = 1e6
_SLACK_SECONDS = 0.5  # how far a whole file may end before the length that its header gives


def video_duration(path: FilePath) -> float:
    """Seconds until the last frame ends, measured without decoding. A cut-off file is refused."""
    with _opened(path) as (container, video):
        usual_length = _usual_length(video)
        video_end = file_end = last_start = clock = -math.inf
        broken_off = False
        for packet in container.demux():
            stamp = packet.dts if packet.pts is None else packet.pts
            broken_off = packet.is_corrupt if packet.size else broken_off
            if stamp is None or packet.is_discard:
                continue
            length = float((packet.duration or 0) * packet.time_base) or usual_length
            end = float(stamp * packet.time_base) + length
            file_end = max(file_end, end)
            if packet.stream.index == video.index:
                if container.format.name in _JOINABLE and packet.dts is not None:
                    previous, clock = clock, float(packet.dts * packet.time_base)
                    if clock < previous - _SLACK_SECONDS:
                        cause = "its clock starts again midway, as in files that were joined."
                        raise InputError(f"{cause} Give the parts, or convert it to MP4.", path)
                last_start = max(last_start, float(stamp * packet.time_base))
                # MP4 stores the gaps between decoding times as lengths. Where frames are reordered, those
                # belong to other frames, and only the last one is how long the final frame shows.
                video_end = last_start + length if "mp4" in container.format.name else max(video_end, end)
        start = _start(container)
        if video_end <= start:
            raise InputError("the video has no frames, or is cut off before the first. Copy it again.", path)
        reached, promised = file_end - min(start, 0), _promised_seconds(container, video)
        if broken_off or reached < promised - max(_SLACK_SECONDS, 2 * usual_length):
            cause = f"the video is cut off after {video_end - start:.1f} of {promised:.1f} s. Copy it again."
            raise InputError(cause, path)
        return video_end - start


def video_frames(path: FilePath, seconds_apart: float, size: int) -> Iterator[Pixels]:
    """Upright frames of `[size, size, 3]`: frame k is the one shown at `(k + 0.5) * seconds_apart`.

    There is one for each such time before the end, and at least one.
    """
    if not 0 < seconds_apart < math.inf:
        raise InputError(f"the time between frames must be positive (given {seconds_apart}).")
    count = max(1, math.ceil(video_duration(path) / seconds_apart - 0.5 - 1e-6))
    with _opened(path) as (container, video):
        video.codec_context.thread_type = "AUTO"
        scaler = require("av.video.reformatter").VideoReformatter()
        given, matrix = 0, None
        for frame, until in _shown_until(container, video, path):
            due = count if until == math.inf else min(count, math.ceil(until / seconds_apart - 0.5 - 1e-6))
            if due > given:
                if not given:  # only once: in older PyAV, asking keeps a frame in memory for long
                    matrix = frame.side_data.get("DISPLAYMATRIX")
                small = scaler.reformat(frame, size, size, "rgb24", interpolation="BICUBIC").to_ndarray()
                yield from (_upright(small, matrix).copy() for _ in range(due - given))
                given = due


@contextmanager
def _opened(path: FilePath) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream. What goes wrong while they are in use is blamed on the file."""
    av = require("av")
    if "://" in str(path):
        raise InputError("only local files are read. Download the video first.", path)
    # Before 19, PyAV refuses a title that is not UTF-8 unless told otherwise. Later it has no such option.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:
        with (
            Path(path).open("rb") as file,
            av.open(file, "r", container_options=dict(_ONLY_THIS_FILE), **lenient) as container,
        ):
            cover = av.stream.Disposition.attached_pic
            videos = [stream for stream in container.streams.video if not stream.disposition & cover]
            if not videos or videos[0].codec_context is None:
                cause = "it has no video stream that can be decoded, or is cut off before it."
                raise InputError(f"{cause} Copy it again, or convert it to MP4.", path)
            if videos[0].codec_context.width * videos[0].codec_context.height > MOST_PIXELS:
                raise InputError(f"its frames exceed {MOST_PIXELS // 10**6} million pixels. Shrink it.", path)
            yield container, videos[0]
    except (av.FFmpegError, OSError) as error:
        # In an empty file, FFmpeg seeks to before the start.
        if not isinstance(error, av.FFmpegError) and error.errno != errno.EINVAL:
            raise unreadable(error, path) from None
        cause = f"this is not a video file, or it is cut off or damaged ({error.strerror})."
        raise InputError(f"{cause} Copy it again, or convert it to MP4.", path) from None


def _usual_length(video: Any) -> float:
    """Of a frame, in seconds."""
    return 1 / float(video.average_rate or video.guessed_rate or 25)


def _start(container: Any) -> float:
    return (container.start_time or 0) / _MICROSECONDS


def _promised_seconds(container: Any, video: Any) -> float:
    if container.format.name == "avi":  # FFmpeg shortens the duration of a cut-off AVI file to fit
        return float(video.frames * video.time_base)
    return (container.duration or 0) / _MICROSECONDS


def _shown_until(container: Any, video: Any, path: FilePath) -> Iterator[tuple[Any, float]]:
    """Each frame with the time at which the next replaces it."""
    start, usual_length = _start(container), _usual_length(video)
    shown, time = None, -usual_length
    for frame in container.decode(video):
        time = time + usual_length if frame.time is None else frame.time - start
        if shown is not None:
            yield shown, time
        shown = frame
    if shown is None:
        raise InputError("none of its frames can be decoded. Copy it again, or convert it to MP4.", path)
    yield shown, math.inf


def _upright(pixels: Pixels, matrix: Any) -> Pixels:
    """Apply the quarter turns and mirrorings of a display matrix."""
    if matrix is None:
        return pixels
    (x_from_x, y_from_x), (x_from_y, y_from_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
    across, down = x_from_x, y_from_y
    if abs(y_from_x) > abs(x_from_x):
        pixels, across, down = pixels.swapaxes(0, 1), x_from_y, y_from_x
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


class VideosByName(dict[str, Path]):
    """Lists each file once, by its stem. Looking up also finds a name with or without ActivityNet's `v_`."""

    def __missing__(self, name: str) -> Path:
        for spelling in (_ACTIVITYNET_PREFIX + name, name.removeprefix(_ACTIVITYNET_PREFIX)):
            if super().__contains__(spelling):
                return self[spelling]
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def find_videos(folder_or_files: FilePath | Iterable[FilePath]) -> dict[str, Path]:
    """Videos and feature files by stem, in the order given. Folders are searched at any depth."""
    given = [folder_or_files] if isinstance(folder_or_files, str | os.PathLike) else folder_or_files
    found: dict[str, Path] = {}
    for place in given:
        for file in videos_in(place):
            first = found.setdefault(unicodedata.normalize("NFC", file.stem), file)
            if first != file and not _same_content(first, file):
                raise InputError(
                    f"{first} has the same name, '{file.stem}'. Rename or move one of them.", file
                )
    return VideosByName(found)


def videos_in(place: FilePath) -> list[Path]:
    """A file itself, or a folder's videos and feature files."""
    if not is_folder(place):
        return [Path(place)]
    if files := files_below(Path(place), VIDEO_SUFFIXES | FEATURE_SUFFIXES):
        return files
    raise InputError("there are no videos in it, and no .npy or .npz features. Check the path.", place)


def is_features(path: FilePath) -> bool:
    return Path(path).suffix.lower() in FEATURE_SUFFIXES


def read_features(path: FilePath) -> NDArray[np.floating[Any]]:
    """`[frames, width]`, as float16 if stored so and else as float32."""
    try:
        with Path(path).open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            array = np.asarray(stored if isinstance(stored, np.ndarray) else _only_matrix(stored, path))
    except InputError:
        raise
    except OSError as error:
        raise unreadable(error, path) from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        cause = "it is cut off, or holds pickled objects, which are never loaded."
        raise InputError(f"{cause} Save an array of numbers with numpy.save.", path) from None
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        cause = f"it holds {array.dtype} of shape {array.shape}. Save numbers of shape [frames, width]."
        raise InputError(cause, path)
    features = array if array.dtype == np.float16 else array.astype(np.float32, copy=False)
    if len(wrong := np.flatnonzero(~np.isfinite(features).all(axis=1))):
        raise InputError(f"frame {wrong[0] + 1} holds NaN or infinity. Compute the features again.", path)
    return features


def _same_content(first: Path, second: Path) -> bool:
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError as error:
        raise unreadable(error, error.filename or second) from None


def _only_matrix(archive: Any, path: FilePath) -> Any:
    names = ["features"] if "features" in archive.files else archive.files
    matrices = [
        array for array in (archive[name] for name in names) if len(names) == 1 or np.ndim(array) == 2
    ]
    if len(matrices) != 1:
        cause = f"cannot tell which of its arrays ({', '.join(names)}) to use. Name one 'features'."
        raise InputError(cause, path)
    return matrices[0]
