"""COCO's tokens and caption scores."""

import json
import math
import random

import pytest
from hypothesis import given, settings, strategies

import seqsmith
from seqsmith.core.errors import InputError
from seqsmith.metrics import compute, report
from seqsmith.metrics.captions import CAPTION_METRICS, caption_measures
from seqsmith.metrics.coco import coco_tokens

OUTPUTS = ["A dog runs on the grass.", "Two cats sleep"]
REFERENCES = [["a dog runs on the beach", "The dog's running."], ["Two cats sleep on a red bed!"]]
RESULTS = [{"image_id": 7, "caption": OUTPUTS[0]}, {"image_id": "3", "caption": OUTPUTS[1]}]
ANNOTATIONS = [
    {"image_id": picture, "caption": text}
    for picture, texts in ((3, REFERENCES[1]), (9, ["unused"]), (7, REFERENCES[0]))
    for text in texts
]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("A man's dog doesn't run.", "a man 's dog does n't run"),
        ("The dogs' bowl -- it’s “empty”…", "the dogs bowl it 's empty"),
        ("I can't, cannot, won't; gonna", "i ca n't can not wo n't gon na"),
        ("eggs,ham and/or twin-hulled boats", "eggs ham and/or twin-hulled boats"),
        ("$1,000.50 at 10:30 p.m. for #25, 5%", "$ 1,000.50 at 10:30 p.m. for # 25 5 %"),
        ("Dr. J. Lee on Main St.", "dr. j. lee on main st."),
        ("a car wash. Plan B.", "a car wash plan b"),
        ("a (red) AT&T van", "a -lrb- red -rrb- at&t van"),
        ("five o'clock, rock 'n' roll, a 3.5-inch disk", "five o'clock rock 'n' roll a 3.5-inch disk"),
        ("cafe\u0301 Привет, किताब\xa0मेरी", "café привет किताब मेरी"),
        (" .\n", ""),
    ],
)
def test_tokens(text, tokens):
    assert coco_tokens(text) == tokens.split()


@settings(deadline=None, max_examples=200)
@given(strategies.text("abnst19é'’.,-/&@#_!\" \n"))
def test_tokens_keep_every_letter_and_digit(text):
    assert [*filter(str.isalnum, "".join(coco_tokens(text)))] == [*filter(str.isalnum, text)]


def test_bleu_clips_counts_and_takes_the_closest_length():
    assert compute("bleu_1", ["a a a b"], [["a a c", "a d d d d"]]).value == pytest.approx(50)
    assert compute("bleu_2", ["a b c"], [["a b x c"]]).value == pytest.approx(
        100 * 0.5**0.5 / math.e ** (1 / 3)
    )


def test_rouge_l_takes_precision_and_recall_from_different_references():
    references = [["a b c x x x", "a"]]
    assert compute("rouge_l", ["a b c"], references, tokenizer="coco").value == pytest.approx(100)
    assert compute("rouge_l", ["a b c"], references).value == pytest.approx(200 / 3)


def test_rouge_l_ignores_the_tokenizer_of_bleu():
    scores = report(["bleu", "rouge_l"], OUTPUTS, REFERENCES, tokenizer="none")
    assert (scores["rouge_l"], scores["signatures"]["rouge_l"]) == compute("rouge_l", OUTPUTS, REFERENCES)


def caption_scores(*examples):
    measures = caption_measures(*examples)
    signatures = {name: measure.signature for name, measure in measures.items()}
    return {name: measure.value for name, measure in measures.items()} | {"signatures": signatures}


def test_cider_weighs_rare_ngrams_and_length():
    assert compute("cider", ["a b c d", "e f g h"], [["a b c d"], ["e f g h"]]).value == pytest.approx(1000)
    # `a` is in every reference, so only `b` counts: one order of four, in one example of two.
    score = compute("cider", ["b", "a"], [["a b"], ["a c"]]).value
    assert score == pytest.approx(125 * math.exp(-1 / 72))


def test_all_scores_at_once_equal_each_alone():
    together = caption_scores(OUTPUTS, REFERENCES)
    alone = report(CAPTION_METRICS, OUTPUTS, REFERENCES, tokenizer="coco")
    assert together.pop("signatures") == alone.pop("signatures")
    assert together == pytest.approx(alone)


def test_empty_captions_score_nothing_and_flat_references_are_refused():
    scores = caption_scores(["", "."], [["a dog"], [""]])
    assert [scores[name] for name in CAPTION_METRICS] == pytest.approx([0] * 6, abs=1e-3)
    with pytest.raises(InputError, match="list of one or more texts"):
        compute("cider", ["a", "b"], ["a", "b"])
    with pytest.raises(InputError, match="no tokenizer '13a'"):
        compute("cider", OUTPUTS, REFERENCES, tokenizer="13a")


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (2, [100.0, 63.245553, 0.000464, 1e-06, 46.853899, 22.077686]),
        (7, [59.677419, 45.404665, 23.443745, 0.002368, 51.32332, 144.642645]),
        (20, [75.838926, 48.493243, 23.408505, 0.001932, 56.193854, 112.977982]),
    ],
)
def test_scores_equal_those_recorded_from_pycocoevalcap(count, expected):
    generator = random.Random(count)

    def texts(count):
        return [" ".join(generator.choices("abcdef", k=generator.randint(1, 12))) for _ in range(count)]

    outputs = texts(count)
    scores = caption_scores(outputs, [texts(generator.randint(1, 5)) for _ in outputs], "none")
    assert [scores[name] for name in CAPTION_METRICS] == pytest.approx(expected, abs=1e-6)


def write_coco(folder, results=RESULTS):
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "truth.json").write_text(json.dumps({"images": [{"id": 7}], "annotations": ANNOTATIONS}))
    return folder / "results.json", folder / "truth.json"


@pytest.mark.parametrize("name", CAPTION_METRICS)
def test_the_command_joins_coco_files_by_picture(name, tmp_path, command):
    status, output, errors = command("metric", name, *write_coco(tmp_path), "--json")
    assert status == 0
    assert json.loads(output)[name] == pytest.approx(caption_scores(OUTPUTS, REFERENCES)[name])
    assert "1 of the 3 annotated pictures have no result" in errors
    assert json.loads(output)["missing_pictures"] == 1 and "|pictures:2/3" in output


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([*RESULTS, RESULTS[0]], "item 3: picture 7 has a second caption"),
        ([{"image_id": 5, "caption": "a"}], "item 1: picture 5 has no caption in"),
        ([{"image_id": 7, "caption": None}], 'item 1: it has no usable "caption"'),
        ([], "no captions"),
    ],
)
def test_bad_results_are_named(results, message, tmp_path):
    with pytest.raises(InputError, match=message):
        seqsmith.metric("cider", *write_coco(tmp_path, results))


def test_json_files_are_not_mistaken_for_lines_nor_lines_for_json(tmp_path):
    results, truth = write_coco(tmp_path)
    with pytest.raises(InputError, match="results first"):
        seqsmith.metric("rouge_l", truth, results)
    with pytest.raises(InputError, match="only against COCO"):
        seqsmith.metric("cider", results, results)
    truth.write_text('{"timestamp": [1, 2]}\n' * 2)
    assert seqsmith.metric("exact_match", truth, truth)["exact_match"] == 100


def test_published_coco_scores(public_data):
    folder = public_data / "caption-metrics"
    tokenized = json.loads((folder / "tokenized.json").read_text())
    references = [row["refs"] for row in tokenized]
    scores = caption_scores([row["test"] for row in tokenized], references, "none")
    published = [57.93995755, 40.43912974, 27.85363857, 19.08290438, 39.62526936, 59.97905185]
    assert [scores[name] for name in CAPTION_METRICS] == pytest.approx(published, abs=1e-7)

    raw = json.loads((folder / "references.json").read_text())["annotations"]
    assert [" ".join(coco_tokens(row["caption"])) for row in raw] == [
        t for texts in references for t in texts
    ]
    files = folder / "captions_val2014_fakecap_results.json", folder / "references.json"
    for name in ("bleu_4", "rouge_l", "cider"):
        assert seqsmith.metric(name, *files)[name] == pytest.approx(scores[name])
