"""Scores of timed sentences."""

import json
from itertools import combinations

import numpy as np
import pytest

import seqsmith
from seqsmith.core.errors import InputError
from seqsmith.data.formats.events import to_activitynet
from seqsmith.metrics.captions import caption_measures
from seqsmith.metrics.events import EVENT_METRICS, best_ordered_matching, event_scores, temporal_iou

FIRST, SECOND = "a man cuts an onion", "he fries it in oil"
TRUTH = {"soup": [(0, 10, FIRST), (10, 20, SECOND)]}


def test_perfect_predictions_in_any_order():
    scores = event_scores({"soup": TRUTH["soup"][::-1]}, [TRUTH])
    expected = dict.fromkeys(EVENT_METRICS, 100) | {"cider": 1000}
    assert {name: scores[name] for name in EVENT_METRICS} == pytest.approx(expected)
    assert "similarity:rouge_l" in scores["signatures"]["soda_c"]


def test_overlap():
    events = [(0, 6, ""), (8, 30, ""), (9, 2, ""), (5, 5, ""), (float("nan"), 5, "")]
    assert temporal_iou(events, [(0, 10, "")])[:, 0] == pytest.approx([0.6, 2 / 30, 0, 0, 0])


def test_proposals_by_threshold():
    predicted = [(0, 8, ""), (0, 5, ""), (14, 20, ""), (30, 40, "")]  # tIoU 0.8, exactly 0.5, 0.6 and 0
    scores = event_scores({"soup": predicted}, [TRUTH])
    table = {key: (row["precision"], row["recall"]) for key, row in scores["by_tiou"].items()}
    assert table == {"0.3": (75, 100), "0.5": (50, 100), "0.7": (25, 50), "0.9": (0, 0)}
    assert (scores["precision"], scores["recall"]) == (37.5, 62.5)


@pytest.mark.parametrize("name", ["bleu_1", "bleu_4", "cider"])
def test_a_prediction_is_paired_with_every_overlapping_reference_or_with_junk(name):
    other = {"soup": [(0, 6, "a man cuts food")]}
    scores = event_scores({"soup": [(0, 10, FIRST), (50, 60, SECOND)]}, [TRUTH, other])
    loose = caption_measures([FIRST, FIRST, SECOND], [[FIRST], ["a man cuts food"], ["zzz"]])
    strict = caption_measures([FIRST, SECOND], [[FIRST], ["zzz"]])
    assert scores[name] == pytest.approx((loose[name].value + strict[name].value) / 2)
    assert scores["recall"] == 75  # the better set of annotations at each threshold


def test_soda_punishes_repeats_and_omissions_where_bleu_does_not():
    for predicted, soda in ((TRUTH["soup"] * 3, 50), (TRUTH["soup"][:1], 200 / 3)):
        scores = event_scores({"soup": predicted}, [TRUTH])
        assert (scores["bleu_4"], scores["soda_c"]) == pytest.approx((100, soda))
    half_right = event_scores({"soup": [(0, 5, "a man cuts a leek"), (10, 20, "no")]}, [TRUTH])
    assert half_right["soda_c"] == pytest.approx(100 * 0.5 * 0.6 / 2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (5, 3), (4, 6)])
def test_ordered_matching_equals_enumeration(shape):
    gains = np.random.default_rng(sum(shape)).random(shape) ** 3
    best = max(
        gains[rows, columns].sum()
        for size in range(1, min(shape) + 1)
        for rows in combinations(range(shape[0]), size)
        for columns in combinations(range(shape[1]), size)
    )
    assert best_ordered_matching(gains) == pytest.approx(best)


def test_no_video_vanishes_silently(caplog):
    truth = {**TRUTH, "cake": TRUTH["soup"], "pie": TRUTH["soup"], "bare": []}
    predicted = {**TRUTH, "pie": [], "stray": TRUTH["soup"]}
    scores = event_scores(predicted, [truth])
    assert (scores["recall"], scores["videos"], scores["missing_videos"]) == pytest.approx((100 / 3, 3, 1))
    assert all(f"video {name}." in caplog.text for name in ("cake", "stray", "bare"))
    skipped = event_scores(predicted, [truth], skip_missing=True)
    assert (skipped["recall"], skipped["videos"]) == (50, 2)
    assert all(skipped["signatures"][name] != scores["signatures"][name] for name in EVENT_METRICS)
    with pytest.raises(InputError, match=r"'stray'.*'soup'"):
        event_scores({"stray": []}, [TRUTH])
    with pytest.raises(InputError, match="list of such mappings"):
        event_scores(TRUTH, TRUTH)


@pytest.fixture
def files(tmp_path):
    """Predictions, one of them reversed, and YouCook2 annotations whose names lack their prefix."""
    annotations = [{"segment": event[:2], "sentence": event[2]} for event in TRUTH["soup"]]
    subsets = {"soup": "validation", "cake": "validation", "pie": "training"}
    database = {name: {"subset": subset, "annotations": annotations} for name, subset in subsets.items()}
    (tmp_path / "truth.json").write_text(json.dumps({"database": database}))
    predicted = to_activitynet(["v_soup"], [[(0, 10, FIRST), (20, 10, SECOND)]])
    (tmp_path / "predicted.json").write_text(json.dumps(predicted))
    return tmp_path / "predicted.json", tmp_path / "truth.json"


@pytest.mark.parametrize("name", ["precision", "recall", "bleu_4", "soda_c"])
def test_the_command_scores_files_as_written(name, files, command):
    status, output, errors = command("metric", name, *files, "--json")
    assert (status, json.loads(output)[name]) == (0, pytest.approx(25))
    assert (
        "left out: training" in errors and "1 of the 2 annotated" in errors and "match nothing: 1" in errors
    )
    assert command("metric", name, *files, "--skip-missing")[1].split()[:2] == [name, "50.00"]


def test_requests_that_do_not_fit_the_files(files):
    with pytest.raises(InputError, match="timed sentences have no chrf"):
        seqsmith.metric("chrf", *files)
    with pytest.raises(InputError, match="'lowercase' is not an option"):
        seqsmith.metric("cider", *files, lowercase=True)
    with pytest.raises(InputError, match="needs JSON files"):
        seqsmith.metric("soda_c", ["a"], ["a"])
    files[0].write_text('{"results": {"soup": [{"segment": [0, 10], "score": 0.9}]}}')
    assert seqsmith.metric("precision", *files)["precision"] == 50
    with pytest.raises(InputError, match="Use precision or recall"):
        seqsmith.metric("cider", *files)


def test_published_predictions_score_as_recorded_from_pycocoevalcap(public_data, tmp_path):
    """The first 300 videos of MDVC's, paired by the protocol."""
    folder = public_data / "video-annotations" / "activitynet"
    results = json.loads((folder / "results_val_1_e30.json").read_text())["results"]
    (tmp_path / "first.json").write_text(json.dumps({"results": dict(list(results.items())[:300])}))
    scores = seqsmith.metric("bleu_4", tmp_path / "first.json", folder / "val_1.json", skip_missing=True)
    assert (scores["bleu_4"], scores["examples"]) == (pytest.approx(1.659566, abs=1e-6), 300)
