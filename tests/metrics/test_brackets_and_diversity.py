import pytest

from seqsmith.api.scoring import metric
from seqsmith.core.errors import InputError
from seqsmith.data.io import read_lines
from seqsmith.metrics import compute

GOLD = "(ROOT (S (NP-SBJ-1 (D the) (N dog)) (VP (V gave) (PRT (R up))) (. .)))"


@pytest.mark.parametrize(
    ("output", "f1"),
    [
        ("( (S (NP=2 (X the) (X dog)) (VP (X gave) (ADVP (X up)) (X .))))", 100),
        ("(TOP (S (NP the dog) (VP gave (PRT (R up)) (NP (-NONE- *))) (Z (X .))))", 100),
        ("(S (NP (NP the dog)) (VP gave (PRT (R up))) .)", 200 * 4 / 9),
        ("(S (NP the dog gave) (PP (R up)) .)", 200 * 1 / 7),
        ("(S (NP the (. dog)) (VP gave (PRT (. up))) .)", 100),
    ],
)
def test_brackets_count_as_in_evalb(output, f1):
    assert compute("bracket_f1", [output], [[GOLD]]).value == pytest.approx(f1)


@pytest.mark.parametrize("output", ["", "()", GOLD[:-1], GOLD + GOLD, GOLD.replace("dog", "cat")])
def test_a_malformed_output_is_not_skipped(output):
    assert compute("bracket_f1", [GOLD, output], [[GOLD]] * 2).value == pytest.approx(200 * 4 / 12)
    assert compute("well_formed", [GOLD, output], [[GOLD]] * 2).value == 50


def test_the_best_reference_counts():
    assert compute("bracket_f1", [GOLD], [["(S the dog gave up .)", GOLD]]).value == 100


def test_files_may_be_indented(tmp_path):
    indented, gold, output = GOLD.replace(" (VP", "\n  (VP"), tmp_path / "gold", tmp_path / "output"
    gold.write_text(f"{indented}\n\n{indented}\n\n")
    assert metric("bracket_f1", gold, gold)["bracket_f1"] == 100
    for text in (f"\n{GOLD}\n", f"{indented[:-1]}\n\n{indented}\n"):
        output.write_text(text)
        assert metric("well_formed", output, gold)["well_formed"] == 50
    output.write_text(GOLD)
    with pytest.raises(InputError, match="numbers of trees differ: 1 in"):
        metric("bracket_f1", output, gold)


def test_a_malformed_reference_is_named(tmp_path):
    (tmp_path / "gold").write_text(f"{GOLD}\n\n{GOLD[:-1]}")
    with pytest.raises(InputError, match="gold, line 3: the tree is not closed"):
        metric("bracket_f1", [GOLD, GOLD], tmp_path / "gold")
    with pytest.raises(InputError, match="reference of example 2"):
        compute("well_formed", [GOLD, ""], [[GOLD], ["dog"]])


def test_distinct_counts_over_all_outputs():
    outputs = ["a b a b", "A b", ""]
    assert metric("distinct_1", outputs)["distinct_1"] == 50
    assert metric("distinct_2", outputs)["distinct_2"] == 75
    assert metric("distinct_2", outputs, outputs, lowercase=True)["distinct_2"] == 50
    assert metric("distinct_2", ["a"])["distinct_2"] == 0


def test_exact_match_ignores_the_indentation_of_django(public_data):
    code = public_data / "django" / "all.code.gz"
    indented = read_lines(code)
    stripped = [" ".join(line.split()) for line in indented]
    assert stripped != indented
    assert metric("exact_match", stripped, code)["exact_match"] == 100
