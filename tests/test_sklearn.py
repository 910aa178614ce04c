"""The classifier within scikit-learn."""

import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from toy_words import SMALL, reviews

from seqsmith.sklearn import TextClassifier

TEXTS, NAMES = map(list, zip(*reviews(60), strict=True))
NUMBERS = np.array([{"bad": 10, "good": 2, "odd": -1}[name] for name in NAMES])


def small(**own):
    return TextClassifier(steps=2, settings=SMALL, **own)


def test_a_search_over_a_pipeline_with_whole_numbers_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipeline = make_pipeline(FunctionTransformer(np.char.lower), small())
    grid = {"textclassifier__steps": np.array([1])}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(
        TEXTS, NUMBERS
    )
    assert search.classes_.tolist() == [-1, 2, 10] and search.best_score_ > -0.5
    assert search.predict(["AWFUL", "great"]).tolist() == [10, 2]
    probabilities = search.predict_proba(["weird", ""])
    assert probabilities[0].argmax() == 0 and probabilities.sum(1) == pytest.approx(1)
    assert probabilities[1, 0] == pytest.approx(np.mean(NUMBERS == -1))
    copy = pickle.loads(pickle.dumps(search.best_estimator_))  # as joblib hands it back from a worker
    assert copy.predict_proba(["weird", ""]) == pytest.approx(probabilities, abs=1e-5)
    assert copy[-1].model_.predict("great") == 2
    assert not [path for path in tmp_path.iterdir() if not path.name.startswith("torch")]


def test_several_columns_and_labels_that_reading_would_change():
    frame = pd.DataFrame({"label": None, "body": TEXTS}, index=range(60, 0, -1))
    labels = pd.Series([{"bad": "a,", "good": "a", "odd": " A"}[name] for name in NAMES])
    assert cross_val_score(small(), frame, labels, cv=2, error_score="raise").min() > 0.8


def test_several_labels():
    matrix = np.array([[name != "bad", name != "good"] for name in NAMES], int)
    assert small().fit(TEXTS, matrix).predict([*TEXTS, ""]).tolist() == [*matrix.tolist(), [0, 0]]


def test_bad_input_is_named():
    with pytest.raises(NotFittedError):
        small().predict(TEXTS)
    with pytest.raises(ValueError, match="60 texts for 59 labels"):
        small().fit(TEXTS, NUMBERS[1:])
    with pytest.raises(ValueError, match="X must hold the texts themselves"):
        small().fit("one text", NUMBERS)
