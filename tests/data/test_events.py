"""Files of timed sentences."""

import gzip
import json

import pytest

from seqsmith.core.errors import InputError
from seqsmith.data.formats.events import Event, Events, events_by_name, to_activitynet, to_webvtt
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import read
from seqsmith.data.subsets import TEST, VALIDATION

EVENTS = [Event(4.5, 9.0, "Café </s> null"), Event(0.0, 4.0, "42")]
ACTIVITYNET = {
    "duration": 9,
    "timestamps": [[4.5, 9], [0, "4"]],
    "sentences": [" Cafe\u0301 </s> null", "42"],
}
YOUCOOK = {"duration": 9.0, "annotations": [{"segment": event[:2], "sentence": event[2]} for event in EVENTS]}


def read_events(path, part=None, usual=()):
    return read(path, Events(usual), ReadOptions(part=part))


@pytest.fixture
def saved(tmp_path):
    def save(document):
        path = tmp_path / "events.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        return path

    return save


def test_the_three_formats_give_the_same_events(saved):
    videos = read_events(saved({"results": ACTIVITYNET}))  # a video may have any name
    assert (videos["name"], videos["duration"], videos["events"]) == (["results"], [9], [EVENTS])
    assert read_events(saved({"database": {"results": YOUCOOK}})).digest() == videos.digest()
    predicted = read_events(saved(to_activitynet(["results"], [EVENTS])))
    assert (predicted["duration"], predicted["events"]) == ([None], [EVENTS])
    assert predicted.digest() != videos.digest()


def test_compressed_utf16(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(json.dumps({"a": ACTIVITYNET}).encode("utf-16")))
    assert read_events(tmp_path / "a.json.gz")["events"] == [EVENTS]


def test_subsets(saved):
    subsets = {"a": "training", "b": "validation", "c": "training"}
    path = saved({"database": {name: YOUCOOK | {"subset": subset} for name, subset in subsets.items()}})
    assert read_events(path, usual=VALIDATION)["name"] == ["b"]
    training = read_events(path, "training")
    assert (training["name"], training.lines, len(read_events(path))) == (["a", "c"], [1, 3], 3)
    assert events_by_name(training.select([1])) == {"c": EVENTS}
    with pytest.raises(InputError, match="Did you mean 'training'"):
        read_events(path, "train")
    with pytest.raises(InputError, match=r"subsets training, validation\. Choose one with --part"):
        read_events(path, usual=TEST)


def test_quirks_are_repaired_and_counted(saved, caplog):
    times = [[-1, 3], [5, 12], [8, 2], [4, 4], [11, 12], [1, 2]]
    quirky = {"duration": 10, "timestamps": times, "sentences": [*"abcde", " "]}
    with pytest.raises(InputError, match="3 of 6 examples would be lost"):
        read_events(saved({"odd": quirky}))
    sound = {f"sound{number}": ACTIVITYNET for number in range(12)}
    videos = read_events(saved({"odd": quirky, "bare": {"timestamps": [], "sentences": []}} | sound))
    assert videos["events"][:2] == [[(0, 3, "a"), (5, 10, "b"), (2, 8, "c")], []]
    for fault in ("cut to fit: 2", "turned round: 1", "no length, left out: 1", "their video, left out: 1"):
        assert f"{fault} (video odd)" in caplog.text
    assert (
        "without a sentence, left out: 1" in caplog.text and "without events: 1 (video bare)" in caplog.text
    )


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"a":\n{"duration": ', "line 2: not valid JSON"),
        ('{"a": [], "a": []}', "'a' occurs twice"),
        ([1], "not a file of timed sentences"),
        ({"results": {}}, "no videos"),
        ({"a": {"timestamps": []}}, "video 'a': it needs lists"),
        ({"a": ACTIVITYNET | {"sentences": ["x"]}}, r"timestamps \(2\) and sentences \(1\) differ"),
        ({"a": ACTIVITYNET | {"duration": -3}}, "duration is -3"),
        ({"a": ACTIVITYNET | {"sentences": ["x", None]}}, "event 2: its sentence is null"),
        ({"a": [{"sentence": "x"}]}, "event 1: its timestamp is missing"),
        ({"a": [{"timestamp": [0, float("nan")]}]}, r"timestamp is \[0, NaN\]"),
        ({"a": [{"timestamp": ["0:01", True]}]}, "in seconds"),
    ],
)
def test_bad_files_are_named(document, message, saved):
    with pytest.raises(InputError, match=rf"events\.json.*{message}"):
        read_events(saved(document))


def test_webvtt_is_ordered_and_text_stays_text():
    events = [Event(3599.9996, 3661.5, "<b>salt</b> & pepper\n\n00:01 --> 00:02"), Event(-1, 0, "NOTE")]
    assert to_webvtt(events) == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:00.001\nNOTE\n\n"
        "01:00:00.000 --> 01:01:01.500\n&lt;b&gt;salt&lt;/b&gt; &amp; pepper 00:01 --&gt; 00:02\n"
    )


def test_results_of_two_videos_cannot_share_a_name():
    with pytest.raises(InputError, match="two videos are named 'a'"):
        to_activitynet(["a", "a"], [EVENTS, []])


@pytest.mark.parametrize(
    ("file", "subset", "counts"),
    [
        ("youcook2/youcookii_annotations_trainval.json", "training", (1333, 10337)),
        ("youcook2/youcookii_annotations_trainval.json", "validation", (457, 3492)),
        ("youcook2/yc2_val.json", None, (457, 3492)),
        ("activitynet/val_1.json", None, (4917, 17505)),
        ("activitynet/val_2.json", None, (4885, 17031)),
        ("activitynet/results_val_1_e30.json", None, (4483, 15921)),
    ],
)
def test_real_annotations(file, subset, counts, public_data):
    videos = read_events(public_data / "video-annotations" / file, subset)
    assert (len(videos), sum(map(len, videos["events"]))) == counts
