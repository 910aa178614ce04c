import random
from itertools import pairwise, product

import pytest

from seqsmith.api.scoring import metric
from seqsmith.core.errors import InputError
from seqsmith.data.spans import Span, bioes_follows, detect_scheme, spans_of, tags_of
from seqsmith.metrics import compute
from seqsmith.metrics.tagging import span_classes, tag_measures

TAGS = ["O", *(f"{prefix}-{label}" for prefix in "BIES" for label in ("A", "B-C"))]


@pytest.mark.parametrize(
    ("scheme", "tags"),
    [
        ("iob1", "I-A I-A B-A O I I I"),
        ("bio", "B-A I-A B-A O B I I"),
        ("bioes", "B-A E-A S-A O B I E"),
        ("bilou", "B-A L-A U-A O B I L"),
        ("bmes", "B-A E-A S-A O B M E"),
    ],
)
def test_schemes(scheme, tags):
    spans = [Span("A", 0, 2), Span("A", 2, 3), Span("", 4, 7)]
    assert tags_of(spans, 7, scheme) == tags.split()
    assert spans_of(tags.split()) == spans
    assert detect_scheme([tags.split()] * 9 + [["I-A", "O", "B-A", "O", "S-A", "0"]]) == scheme


def test_plain_tags_have_no_scheme():
    assert detect_scheme([["NN", "B-X", "VB", "I-X", "S"]]) is None


def test_bioes_allows_exactly_the_sequences_that_spans_give():
    for tags in product(TAGS, repeat=3):
        legal = all(bioes_follows(*pair) for pair in pairwise([None, *tags, None]))
        assert legal == (tags_of(spans_of(tags), 3, "bioes") == list(tags))


def test_scores_equal_seqeval():
    seqeval = pytest.importorskip("seqeval.metrics")
    rng = random.Random(0)
    references = [rng.choices(TAGS, k=rng.randint(1, 9)) for _ in range(200)]
    outputs = [[rng.choice([tag, tag, rng.choice(TAGS)]) for tag in tags] for tags in references]
    measures = tag_measures(outputs, references, spans=True)
    lines = [" ".join(tags) for tags in outputs], [[" ".join(tags)] for tags in references]
    for name in ("precision", "recall", "f1", "accuracy"):
        expected = pytest.approx(100 * getattr(seqeval, f"{name}_score")(references, outputs))
        score = compute(name, *lines, **({"unit": "tags"} if name == "accuracy" else {}))
        assert (measures[name].value, measures[name].signature) == score == (expected, score.signature)
    found = span_classes(outputs, references)["B-C"]
    expected = seqeval.classification_report(references, outputs, output_dict=True)["B-C"]
    assert found["recall"] == pytest.approx(100 * expected["recall"])
    assert found["support"] == expected["support"]


def test_words_and_whole_lines():
    assert compute("precision", ["ab a b c"], [["a b ab c"]]).value == 25
    assert compute("recall", ["ab c"], [["a b c"]]).value == pytest.approx(100 / 3)
    assert compute("accuracy", ["very good", "very bad"], [["very good"]] * 2).value == 50


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("f1", {}, "numbers of tags"),
        ("accuracy", {"unit": "tags"}, "numbers of tags"),
        ("f1", {"unit": "words"}, "other characters"),
    ],
)
def test_mismatched_examples_are_refused(name, options, message):
    with pytest.raises(InputError, match=f"example 2: .*{message}"):
        compute(name, ["O", "O"], [["O"], ["O B-A"]], **options)


def test_files(tmp_path):
    def score(name, output, reference):
        (tmp_path / "out").write_text(output)
        (tmp_path / "ref").write_text(reference)
        return metric(name, tmp_path / "out", tmp_path / "ref")[name]

    conll = "Ann B-PER\nran O\n\nto O\nRome B-LOC\n"
    assert score("recall", conll.replace("B-LOC", "O"), conll) == 50
    assert score("accuracy", conll.replace("B-LOC", "O"), conll) == 75
    assert score("recall", "B-A O\nO O\n", "B-A O\nO B-A\n") == 50
    assert score("accuracy", "Group A\nTeam A\n" * 5, "Group A\n" * 10) == 50
    with pytest.raises(InputError, match="line 4: sentence 2 has other words"):
        score("f1", conll.replace("Rome", "Oslo"), conll)
    conllu = "".join(f"{number}\t{word}\t_\tX" + "\t_" * 6 + "\n" for number, word in enumerate("abc", 1))
    assert score("precision", "ab c\n", conllu) == 50
    with pytest.raises(InputError, match="Use accuracy"):
        score("f1", conllu, conllu)
