"""Making a classifier's probabilities as sure as it is right on the validation data.

One label a text takes temperature scaling, which changes no choice. Several take Platt scaling for each
label. A prior keeps either near the scores as they are when there are few texts.
"""

from typing import NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_SCALES = 2 ** np.linspace(-2, 2, 65)
_PRIOR = 4.0  # the precision of a logarithmic scale, a scale or a shift
_UNCHANGED = np.array([[1.0, 0.0]])  # a scale and a shift
_NEWTON_STEPS, _LONGEST_STEP, _SMALLEST_SCALE = 30, 0.5, 0.1
EVEN_ODDS = 0.5
_THRESHOLDS = (EVEN_ODDS, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2)  # for calibrated probabilities, half the best F1
_FEWEST_FOR_THRESHOLD, _LEAST_GAIN = 100, 0.005  # labels in the validation data; of F1


class Calibration(TypedDict):
    """Scores become `scale * score + shift`. Each list has one value, or one for each label."""

    scale: list[float]
    shift: list[float]
    sets: NotRequired[list[list[float]]]  # of several labels: see `fit_sets`
    threshold: NotRequired[float]  # of several labels, unless the settings have one


def calibrated(scores: NDArray, calibration: Calibration | None) -> NDArray:
    return scores if calibration is None else scores * np.array(calibration["scale"]) + calibration["shift"]


def fit_temperature(scores: Floats, belongs: NDArray[np.bool_]) -> Calibration:
    """From `[texts, labels]`. A text whose label the model lacks says nothing about its scores."""
    known = belongs.any(1)
    scores = (scores - scores.max(1, keepdims=True))[known]
    true = scores[belongs[known]]
    losses = [(np.log(np.exp(scale * scores).sum(1)) - scale * true).sum() for scale in _SCALES]
    best = np.argmin(losses + _PRIOR / 2 * np.log(_SCALES) ** 2)
    # Without a mistake, the surest scale would be the likeliest.
    scale = _SCALES[best] if true.any() else min(1.0, _SCALES[best])
    return {"scale": [round(float(scale), 4)], "shift": [0.0]}


def fit_platt(scores: Floats, belongs: NDArray[np.bool_]) -> Calibration:
    """From `[texts, labels]`. A rare label stays near what suits all labels together."""
    shared = _logistic_fits(scores.reshape(-1, 1), belongs.reshape(-1, 1), _UNCHANGED)
    scale, shift = _logistic_fits(scores, belongs, shared.repeat(scores.shape[1], 0)).round(4).T
    return {"scale": scale.tolist(), "shift": shift.tolist()}


def fit_threshold(probabilities: Floats, belongs: NDArray[np.bool_]) -> float:
    """The highest threshold with about the best micro F1. At even odds, hard texts get no label at all."""
    if belongs.sum() < _FEWEST_FOR_THRESHOLD:
        return EVEN_ODDS
    choices = (probabilities >= threshold for threshold in _THRESHOLDS)
    scores = np.array([2 * (chosen & belongs).sum() / (chosen.sum() + belongs.sum()) for chosen in choices])
    return _THRESHOLDS[np.argmax(scores >= scores.max() - _LEAST_GAIN)]


def fit_sets(
    probabilities: Floats, chosen: NDArray[np.bool_], belongs: NDArray[np.bool_]
) -> list[list[float]]:
    """A scale and a shift for the confidence in no label at all, and those for that in some.

    Labels are not independent, so the product of their probabilities is no probability of the whole set.
    """
    odds, right = _log_odds_of_sets(probabilities, chosen), (chosen == belongs).all(1)
    parts = (chosen.any(1) == has_some for has_some in (False, True))
    return [
        _logistic_fits(odds[rows, None], right[rows, None], _UNCHANGED)[0].round(4).tolist() for rows in parts
    ]


def set_confidences(
    probabilities: Floats, chosen: NDArray[np.bool_], calibration: Calibration | None
) -> Floats:
    """`[texts]`: the probability that each has exactly the chosen labels."""
    fits = np.array((calibration and calibration.get("sets")) or _UNCHANGED.repeat(2, 0))
    scale, shift = fits[chosen.any(1).astype(np.int64)].T
    return _sigmoid(scale * _log_odds_of_sets(probabilities, chosen) + shift)


def _log_odds_of_sets(probabilities: Floats, chosen: NDArray[np.bool_]) -> Floats:
    product = np.where(chosen, probabilities, 1 - probabilities).prod(1).clip(1e-12, 1 - 1e-12)
    return np.log(product / (1 - product))


def _sigmoid(scores: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -scores))


def _logistic_fits(scores: Floats, belongs: NDArray[np.bool_], usual: Floats) -> Floats:
    """`[columns, 2]`: the scale and the shift of each column, by Newton's method from the `usual` ones."""
    features, fitted = np.stack([scores, np.ones_like(scores)]), usual.copy()  # [2, rows, columns]
    for _ in range(_NEWTON_STEPS):
        chances = _sigmoid(fitted[:, 0] * scores + fitted[:, 1])
        gradient = np.einsum("irc,rc->ci", features, chances - belongs) + _PRIOR * (fitted - usual)
        curvature = np.einsum("irc,jrc->cij", features * chances * (1 - chances), features)
        step = np.linalg.solve(curvature + _PRIOR * np.eye(2), gradient[..., None])[..., 0]
        fitted -= step / np.maximum(1, np.abs(step).max(1, keepdims=True) / _LONGEST_STEP)
        fitted[:, 0] = np.maximum(fitted[:, 0], _SMALLEST_SCALE)
        if np.abs(step).max() < 1e-4:
            break
    return fitted
