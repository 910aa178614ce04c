"""Video files, their frames, and files of features."""

import sys

import numpy as np
import pytest
from toy_vision import noise, save_video

from seqsmith.core.errors import InputError
from seqsmith.data.media.videos import find_videos, is_features, read_features, video_duration, video_frames

STEP = 20
COUNTING = [np.full((32, 48, 3), STEP * number, np.uint8) for number in range(12)]
CODECS = {"mp4": "libx264", "mkv": "libx264", "ts": "libx264", "webm": "libvpx", "avi": "mpeg4"}


def numbers(path, seconds_apart):
    return [round(frame.mean() / STEP) for frame in video_frames(path, seconds_apart, 16)]


@pytest.mark.parametrize("suffix", CODECS)
def test_frames_are_those_shown_at_even_times(suffix, tmp_path):
    path = save_video(tmp_path / f"a.{suffix}", COUNTING, codec=CODECS[suffix])
    assert video_duration(path) == pytest.approx(3)
    assert numbers(path, 1) == [2, 6, 10]
    assert numbers(path, 0.125) == sorted([*range(12)] * 2)
    assert len(numbers(path, 60)) == 1


def test_a_variable_frame_rate(tmp_path):
    path = save_video(tmp_path / "a.mkv", COUNTING[:5], times=[0, 0.1, 0.2, 3, 3.4])
    assert numbers(path, 1) == [2, 2, 2, 4]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_pause_among_reordered_frames_does_not_lengthen_the_video(suffix, tmp_path):
    for before in range(6, 12):  # the frames before the pause
        times = [number / 10 + 2.8 * (number >= before) for number in range(12)]
        path = save_video(tmp_path / f"a.{suffix}", COUNTING, rate=10, times=times)
        assert video_duration(path) == pytest.approx(4)
        assert numbers(path, 1) == [5, *[before - 1] * 2, max(7, before - 1)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_time_counts_from_the_start_of_the_file(suffix, tmp_path):
    path = save_video(tmp_path / f"a.{suffix}", COUNTING, times=[10 + number / 4 for number in range(12)])
    assert numbers(path, 1) == [2, 6, 10]


def test_joined_streams_are_not_read_as_their_first_part(tmp_path):
    path = save_video(tmp_path / "a.ts", COUNTING)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(InputError, match="its clock starts again"):
        video_duration(path)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phone_video_is_turned_upright(turns, tmp_path):
    pytest.importorskip("av", minversion="18", reason="an older PyAV cannot write the sample")
    corner = np.zeros((32, 32, 3), np.uint8)
    corner[:16, :16] = 255
    first, last = video_frames(save_video(tmp_path / "a.mp4", [corner] * 8, rotation=90 * turns), 1, 32)
    assert np.abs(np.stack([first, last]) - np.rot90(corner, turns).astype(int)).mean() < 5


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("mp4", {}), ("mp4", {"movflags": "faststart"}), ("mkv", {}), ("webm", {}), ("avi", {})],
)
def test_a_truncated_video_is_named(suffix, options, tmp_path):
    frames = [noise(seed, 64) for seed in range(24)]
    path = save_video(tmp_path / f"cut.{suffix}", frames, codec=CODECS[suffix], **options)
    content = path.read_bytes()
    for length in (0, 100, len(content) // 2):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=rf"cut\.{suffix}: .*cut off"):
            numbers(path, 1)


def test_only_the_named_file_is_read(tmp_path):
    video = save_video(tmp_path / "a.mp4", COUNTING)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(InputError, match="not a video file"):
        video_duration(tmp_path / "list.mp4")
    with pytest.raises(InputError, match="only local files"):
        video_duration(video.as_uri())
    with pytest.raises(InputError, match="no such file"):
        video_duration(tmp_path / "absent.mp4")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"needs PyAV: pip install 'seqsmith\[vision\]'"):
        video_duration("a.mp4")


def test_videos_are_found_by_name_with_or_without_the_prefix(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("deep/v_one.MP4", "two.npy", "notes.txt", "._two.npy"):
        (tmp_path / name).write_text(name)
    found = find_videos(tmp_path)
    assert list(found) == ["v_one", "two"]
    assert (is_features(found["one"]), is_features(found["v_two"]), "three" in found) == (False, True, False)
    (tmp_path / "two.mkv").touch()
    with pytest.raises(InputError, match="has the same name, 'two'"):
        find_videos(tmp_path)
    (tmp_path / "two.mkv").unlink()
    (tmp_path / "two.mkv").symlink_to("gone.mkv")
    with pytest.raises(InputError, match=r"two\.mkv: no such file"):
        find_videos(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        find_videos("a line of text " * 30)


def test_feature_files(tmp_path):
    values = np.arange(6.0).reshape(3, 2)
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "b.npz", rate=2, frames=values)
    for name in ("a.npy", "b.npz"):
        np.testing.assert_array_equal(read_features(tmp_path / name), values.astype(np.float32), strict=True)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-4])
    with pytest.raises(InputError, match="cut off"):
        read_features(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([np.zeros(3)], r"shape \(3,\)"),
        ([np.array([[0], [np.nan]])], "frame 2 holds NaN"),
        ([np.array([[{}]])], "pickled objects, which are never loaded"),
        ([np.eye(2), np.eye(2)], "Name one 'features'"),
    ],
)
def test_bad_feature_files_are_named(arrays, message, tmp_path):
    np.savez(tmp_path / "a.npz", *arrays)
    with pytest.raises(InputError, match=rf"a\.npz: .*{message}"):
        read_features(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "seconds"), [("bottle-detection.mp4", 39.9), ("flower.webm", 5.0), ("friday.mp4", 6.2)]
)
def test_real_clips(name, seconds, public_data):
    path = public_data / "video-clips" / name
    frames = np.stack(list(video_frames(path, 1, 32)))
    assert video_duration(path) == pytest.approx(seconds, abs=0.1)
    assert frames.shape == (round(seconds), 32, 32, 3)
    assert frames.std(axis=0).mean() > 1


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = save_video(tmp_path / "a.mkv", COUNTING)
    content = path.read_bytes()
    assert b"Lavf" in content  # the name of what wrote it
    path.write_bytes(content.replace(b"Lavf", b"L\xe4vf"))
    assert numbers(path, 1) == [2, 6, 10]
