"""Intervals and paired tests: against sacreBLEU's, and where a naive test goes wrong."""

import random

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

import seqsmith
from seqsmith.metrics import significance
from seqsmith.metrics.classes import class_details
from seqsmith.metrics.measures import ClassMeasure, Measure
from seqsmith.metrics.significance import estimate, paired_test

WORDS = [f"{start}{end}" for start in "bdgklm" for end in ("a", "on", "ist")]


def sentences(count):
    draw = random.Random(0)
    return [" ".join(draw.choices(WORDS, k=draw.randint(4, 14))) for _ in range(count)]


def damaged(lines, share, seed):
    draw = random.Random(seed)
    return [
        " ".join(draw.choice(WORDS) if draw.random() < share else w for w in one.split()) for one in lines
    ]


def shares(*runs):
    return [Measure.mean(100 * np.asarray(run), "") for run in runs]


def test_p_values_and_intervals_are_sacrebleus(monkeypatch):
    monkeypatch.delenv("SACREBLEU_SEED", raising=False)
    monkeypatch.setattr(significance, "_WEIGHTS_AT_ONCE", 101 * 37)  # the draws must not depend on this
    wanted = sentences(101)
    outputs = {
        name: damaged(wanted, share, name) for name, share in zip("abcd", (0.2, 0.21, 0.24, 0.4), strict=True)
    }
    ours = seqsmith.compare("seq2seq", test=[(one, one) for one in wanted], predictions=outputs).to_dict()
    metrics = {"bleu": BLEU(force=True), "chrf": CHRF()}
    _, theirs = PairedTest(list(outputs.items()), metrics, [wanted], test_type="bs")()

    p_values = []
    for metric, label in (("bleu", "BLEU"), ("chrf", "chrF2")):
        for name, result in zip(outputs, theirs[label], strict=True):
            (score,) = (one["scores"][metric] for one in ours["systems"] if one["name"] == name)
            assert score["value"] == pytest.approx(result.score)
            assert (score["high"] - score["low"]) / 2 == pytest.approx(result.ci, abs=1e-4)
            if name != "a":
                sides = {"a", name}
                (pair,) = (
                    p for p in ours["pairs"] if p["metric"] == metric and {p["first"], p["second"]} == sides
                )
                assert pair["p_value"] == pytest.approx(result.p_value)
                p_values.append(pair["p_value"])
    assert min(p_values) < 0.01 and max(p_values) > 0.1


@pytest.mark.parametrize("runs", [1, 3])
def test_a_system_is_never_different_from_itself(runs):
    own = shares(*np.random.default_rng(0).random((runs, 200)))
    found = paired_test(*estimate([own, own[::-1]]))
    assert (found.difference, found.p_value, found.clear) == (0, 1, False)


def test_a_lead_on_a_handful_of_examples_is_not_clear():
    def lead(examples):
        return paired_test(*estimate([shares([1] * examples), shares([0] * examples)]))

    assert lead(5).p_value < 0.05 and not lead(5).clear
    assert lead(6).clear


def test_a_lead_within_the_spread_of_seeds_is_not_clear():
    def runs(*accuracies):
        return shares(*(np.arange(2000) < 20 * accuracy for accuracy in accuracies))

    assert paired_test(*estimate([runs(72), runs(70)])).clear
    assert paired_test(*estimate([runs(71.9, 72, 72.1), runs(69.9, 70, 70.1)])).clear
    first, second = estimate([runs(68, 72, 76), runs(66, 70, 74)])
    unsteady = paired_test(first, second)
    assert unsteady.difference == pytest.approx(2) and unsteady.p_value > 0.3 and not unsteady.clear
    # Student's t with two degrees of freedom: 4.30 standard errors of 4 / sqrt(3).
    assert first.interval() == pytest.approx((72 - 9.9, 72 + 9.9), abs=2)


def test_equal_systems_seldom_get_a_winner():
    right = np.random.default_rng(1).random((200, 300)) < 0.7
    estimates = estimate([shares(one) for one in right])
    winners = sum(paired_test(*estimates[at : at + 2]).clear for at in range(0, 200, 2))
    assert winners <= 9


def test_macro_f1_of_a_resample_is_that_of_the_repeated_examples():
    draw = random.Random(0)
    outputs, wanted = ([set(draw.sample("abcdefg", draw.randint(0, 2))) for _ in range(12)] for _ in range(2))
    counts = [draw.randint(0, 2) for _ in outputs]
    repeated = [
        [one for one, count in zip(side, counts, strict=True) for _ in range(count)]
        for side in (outputs, wanted)
    ]
    found = ClassMeasure(outputs, wanted, "").scores(np.array([counts], float))
    classes = class_details(*repeated, multiple=True)["classes"].values()
    assert found[0] == pytest.approx(np.mean([scores["f1"] for scores in classes]))
