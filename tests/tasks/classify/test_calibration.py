import json

import numpy as np
import pytest
from toy_words import reviews, train

import seqsmith
from seqsmith.tasks.classify.calibration import (
    fit_platt,
    fit_sets,
    fit_temperature,
    fit_threshold,
    set_confidences,
)


def test_the_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    scores = 2 * random.normal(size=(4000, 5))
    belongs = np.eye(5, dtype=bool)[(scores + random.gumbel(size=scores.shape)).argmax(1)]
    assert fit_temperature(2.5 * scores, belongs)["scale"] == [pytest.approx(0.4, abs=0.03)]


def test_a_few_right_answers_make_no_model_surer():
    assert fit_temperature(np.eye(3), np.eye(3, dtype=bool))["scale"] == [1]
    assert fit_temperature(np.eye(3), np.zeros((3, 3), bool))["scale"] == [1]


def test_each_of_several_labels_gets_its_own_scale_and_shift():
    random = np.random.default_rng(0)
    scores = 3 * random.normal(size=(6000, 2))
    found = fit_platt(scores, scores * [0.5, 1.5] + [-2, 1] + random.logistic(size=scores.shape) > 0)
    assert found["scale"] == pytest.approx([0.5, 1.5], abs=0.1)
    assert found["shift"] == pytest.approx([-2, 1], abs=0.15)


def test_no_label_at_all_is_doubted_where_every_text_has_one():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), 2000)
    chosen, draws = probabilities >= 0.5, np.random.default_rng(1).random((2000, 1))
    belongs = np.eye(4, dtype=bool)[(probabilities.cumsum(1) < draws).sum(1)]
    calibration = {"sets": fit_sets(probabilities, chosen, belongs)}
    sure, some = set_confidences(probabilities, chosen, calibration), chosen.any(1)
    assert sure[~some].max() < 0.03 < 0.25 < set_confidences(probabilities, chosen, None)[~some].mean()
    assert sure[some].mean() == pytest.approx((chosen == belongs).all(1)[some].mean(), abs=0.01)


def test_the_threshold_is_half_of_the_best_f1_unless_it_gains_nothing_or_labels_are_few():
    random = np.random.default_rng(0)
    probabilities = random.beta(0.3, 3, (4000, 5))
    belongs = random.random(probabilities.shape) < probabilities
    assert fit_threshold(probabilities, belongs) in (0.2, 0.25)
    assert fit_threshold(probabilities[:50], belongs[:50]) == 0.5
    assert fit_threshold(0.05 + 0.9 * belongs, belongs) == 0.5


def test_a_text_with_three_equally_likely_labels_gets_them_unless_a_threshold_is_set(tmp_path):
    examples = [("vague", [label]) for label in "abc"] * 40 + [("plain", ["a", "b"])] * 10
    train("classify", examples, examples, out=tmp_path / "model")
    model = seqsmith.load(tmp_path / "model")
    assert sorted(model.predict("vague")) == ["a", "b", "c"]
    assert model.predict("vague", threshold=0.5) == []
    assert train("classify", examples, examples, settings={"threshold": 0.5}).predict("vague") == []


@pytest.mark.parametrize("several", [False, True])
def test_the_calibration_is_stored_and_exported(several, tmp_path):
    """Half of the validation labels are wrong, so a calibrated model is about half sure."""
    valid = [(text, label if at % 2 else "odd") for at, (text, label) in enumerate(reviews(200, seed=1))]
    settings = {"multiple_labels": several}
    model = train("classify", reviews(60), valid, 5, settings, out=tmp_path / "model")
    model.export("engine", tmp_path / "export")
    assert "calibration" in json.loads((tmp_path / "model" / "labels.json").read_text())
    texts = [text for text, _ in valid]
    records = model.predict(texts, details=True)
    right = [
        one["output"] == ([label] if several else label)
        for one, (_, label) in zip(records, valid, strict=True)
    ]
    sure = [record["confidence"] for record in records]
    assert np.mean(sure) == pytest.approx(np.mean(right), abs=0.15)
    for name in ("model", "export"):
        again = seqsmith.load(tmp_path / name).predict(texts, details=True)
        assert [record["confidence"] for record in again] == pytest.approx(sure, abs=1e-3)
    model._predictor.labels.pop("calibration")
    assert [one["confidence"] for one in model.predict(texts, details=True)] != pytest.approx(sure, abs=1e-3)
