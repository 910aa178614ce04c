"""A label is the same one in every file, whichever program spelled it."""

import pytest

import seqsmith
from seqsmith.tasks.classify.task import CLASSIFY

TEXTS = ["a good film", "a bad film", "good soup", "bad soup"]


def examples(labels):
    return list(zip(TEXTS, labels * 2, strict=True))


@pytest.mark.parametrize(
    ("trained", "other"),
    [([1, 0], ["1.0", "0.0"]), (["1.0", "0.0"], [1, 0]), ([True, False], ["True", "FALSE"])],
)
def test_validation_tests_and_other_systems_may_spell_labels_otherwise(trained, other):
    train, valid = CLASSIFY.split(examples(trained), examples(other), {})
    assert valid["labels"] == train["labels"]
    assert CLASSIFY.measure(train, list(map(str, other * 2)), {})["accuracy"].value == 100


def test_evaluate_and_metric_take_a_float_for_its_integer():
    model = seqsmith.train("classify", examples([1, 0]), examples([1, 0]), steps=2)
    assert model.evaluate(examples(["1.0", "0.0"])) == model.evaluate(examples([1, 0]))
    assert seqsmith.metric("accuracy", ["1", "0", "1"], ["1.0", "0.0", "1.5"])["accuracy"] == pytest.approx(
        200 / 3
    )


def test_exact_labels_stay_apart():
    _, valid = CLASSIFY.split(
        examples(["us", "it"]), examples(["US", "it"]), {"data": {"exact_labels": True}}
    )
    assert valid["labels"][0] == ["US"]
