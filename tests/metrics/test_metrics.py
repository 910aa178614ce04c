import math
import subprocess
import sys

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from seqsmith.core.errors import InputError
from seqsmith.metrics import METRICS, compute, report
from seqsmith.metrics.captions import CAPTION_METRICS
from seqsmith.metrics.registry import REFERENCE_FREE_METRICS, TREE_METRICS

TEXTS = st.lists(st.sampled_from(["a", "b", "The", "the", "it's", "x_1", "3.5", "."]), max_size=9).map(
    " ".join
)
EXAMPLES = st.lists(
    st.tuples(TEXTS, st.lists(TEXTS.filter(bool), min_size=1, max_size=3)), min_size=1, max_size=4
)


@given(EXAMPLES)
def test_bleu_and_chrf_equal_sacrebleu(examples):
    outputs, references = zip(*examples, strict=True)
    most = max(map(len, references))
    streams = list(zip(*(texts + [None] * (most - len(texts)) for texts in references), strict=True))
    for name, oracle in (("bleu", sacrebleu.BLEU()), ("chrf", sacrebleu.CHRF())):
        value, signature = compute(name, outputs, references)
        assert value == pytest.approx(oracle.corpus_score(outputs, streams).score)
        assert signature == str(oracle.get_signature())


@given(EXAMPLES)
def test_rouge_equals_rouge_score_on_ascii(examples):
    outputs, references = zip(*examples, strict=True)
    for name, key in (("rouge_1", "rouge1"), ("rouge_2", "rouge2"), ("rouge_l", "rougeL")):
        best = [RougeScorer([key]).score_multi(texts, output)[key].fmeasure for output, texts in examples]
        assert compute(name, outputs, references).value == pytest.approx(100 * sum(best) / len(best))


def test_bleu_worked_example():
    expected = 100 * math.exp(1 - 6 / 5) * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    assert compute("bleu", ["a b c d x"], [["a b c d e f"]]).value == pytest.approx(expected)


def test_bleu_on_chinese_takes_the_tokenizer_that_is_named():
    outputs, references = ["我今天很喜欢猫"], [["我今天很喜欢狗"]]
    assert compute("bleu", outputs, references).value == pytest.approx(100 * (3 / 7) ** 0.25)
    assert compute("bleu", outputs, references, tokenizer="13a").value == 0


def test_bleu_is_quiet_on_tokenised_text(caplog):
    assert compute("bleu", ["a b c d ."] * 120, [["a b c d ."]] * 120).value == 100
    assert not caplog.records


def test_exact_match_takes_any_reference_and_any_run_of_whitespace():
    outputs, references = [" a  b\t", "A", "ab", ""], [["x", "a b"], ["a"], ["a b"], ["", "c"]]
    assert compute("exact_match", outputs, references).value == 25


@pytest.mark.parametrize(
    ("outputs", "references", "rate"),
    [
        (["a b c", "x"], [["q", "a b c d"], ["y"]], 40),
        (["a b"], [["a", "a b c"]], 100 / 3),
        (["a b"], [["a b c", "a"]], 100 / 3),
        (["a b c"], [["x"]], 300),
        (["a b", "c"], [["a b"], [""]], 0),
    ],
)
def test_token_error_rate(outputs, references, rate):
    assert compute("token_error_rate", outputs, references).value == pytest.approx(rate)


@pytest.mark.parametrize(
    ("output", "reference", "f1"),
    [
        ("Привет, мир!", "привет дом", 50),
        ("किताब मेरी", "किताब मेरा", 50),
        ("für", "fär", 0),
        ("我爱猫猫", "我爱狗狗", 50),
    ],
)
def test_rouge_keeps_letters_and_marks_of_any_script(output, reference, f1):
    assert compute("rouge_1", [output], [[reference]]).value == f1


def test_report_hands_each_metric_its_options():
    names = [name for name in METRICS if name not in (*TREE_METRICS, "aer", *CAPTION_METRICS)] + ["rouge_l"]
    scores = report(names, ["A b c d"], [["a b c d"]], lowercase=True, tokenizer="none")
    signatures = scores.pop("signatures")
    assert scores == {**dict.fromkeys(names, 100), "token_error_rate": 0}
    assert all("case:lc" in signatures[name] for name in names)
    assert {name for name in names if "nrefs:1|" not in signatures[name]} == set(REFERENCE_FREE_METRICS)
    assert "tok:none" in signatures["bleu"]


@pytest.mark.parametrize(
    ("name", "outputs", "references", "options", "message"),
    [
        ("blue", ["a"], [["a"]], {}, "Did you mean 'bleu'"),
        ("bleu", ["a", "b"], ["a", "b"], {}, "list of one or more texts"),
        ("bleu", ["a", "b"], [["a", "b"]], {}, r"outputs \(2\).*references \(1\)"),
        ("bleu", "a", [["a"]], {}, "list of outputs"),
        ("bleu", [["a"]], [["a"]], {}, "output 1 must be a text"),
        ("chrf", ["a", "b"], [["a"], []], {}, "example 2"),
        ("chrf", [], [], {}, "no examples"),
        ("bleu", ["a"], [["a"]], {"tokenizer": "flores200"}, "unknown BLEU tokenizer"),
        ("rouge_1", ["a"], [["a"]], {"order": 3}, "not an option of rouge_1"),
    ],
)
def test_bad_requests_are_refused(name, outputs, references, options, message):
    with pytest.raises(InputError, match=message):
        compute(name, outputs, references, **options)


def test_importing_metrics_loads_neither_sacrebleu_nor_torch():
    code = "import sys, seqsmith.metrics; assert not {'sacrebleu', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
