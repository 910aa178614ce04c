"""Scores that are right in every script and normal form, and with missing references."""

import random
from unicodedata import normalize

import pytest
import sacrebleu

import seqsmith
from seqsmith import InputError
from seqsmith.metrics.captions import caption_measures
from seqsmith.metrics.events import event_scores

UNSPACED = {
    "zh": ["一只狗在草地上跑。", "我用 iPhone 拍了照片。"],
    "ja": ["犬が芝生を走っている。", "猫はソファで寝ます。"],
    "th": ["สุนัขวิ่งบนสนามหญ้า", "แมวนอนอยู่บนโซฟา ตอนเช้า"],
    "km": ["ឆ្កែ\u200bរត់\u200bលើ\u200bស្មៅ", "ឆ្មា\u200bដេក\u200bក្នុង\u200bផ្ទះ"],
    "bo": ["ཁྱི་རྩྭ་ཐང་ལ་རྒྱུག", "ཞི་མི་ཁང་པའི་ནང་ཉལ།"],
    "am": ["ውሻው፡በሜዳ፡ላይ፡ይሮጣል።", "ድመቷ፡ቤት፡ውስጥ፡ተኛች።"],
}


def score(name, outputs, *references, **options):
    result = seqsmith.metric(name, outputs, *references, **options)
    return round(result[name], 2), result["signatures"][name]


@pytest.mark.parametrize("language", UNSPACED)
def test_identical_text_without_spaces_gets_the_best_score(language):
    texts = UNSPACED[language]
    for name in ("bleu", "rouge_1", "rouge_2", "rouge_l", "bleu_4"):
        value, signature = score(name, texts, texts)
        tokenizer = "grapheme" if name != "bleu" else "zh" if language == "zh" else "char"
        assert value == 100 and f"tok:{tokenizer}|" in signature
    assert score("cider", texts, texts)[0] == 1000
    assert caption_measures(texts, [[text] for text in texts])["cider"].value == pytest.approx(1000)
    events = {"video": [(0, 1, texts[0])]}
    assert event_scores(events, [events])["bleu_4"] == pytest.approx(100)
    assert 0 < score("token_error_rate", [text[1:] for text in texts], texts)[0] < 25


@pytest.mark.parametrize(
    "text", ["一 只 狗 在 草地 上 跑 。", "สุนัข วิ่ง บน สนาม หญ้า", "개가 잔디 위를 달리고 있다"]
)
def test_segmented_text_is_scored_by_its_words(text):
    for name, tokenizer in {"bleu": "13a", "bleu_4": "coco", "token_error_rate": "whitespace"}.items():
        assert f"tok:{tokenizer}|" in score(name, [text], [text])[1]


def test_text_is_scored_as_given_in_any_normal_form(tmp_path, caplog):
    rng, words = random.Random(0), ["ọ̀rẹ́", "ilé", "việt", "한글", "ज़रा", "ni", "\u212b"]
    caplog.set_level("INFO", "seqsmith")
    for _ in range(5):
        lines = [" ".join(rng.choices(words, k=8)) for _ in range(4)]
        outputs, references = ([normalize(rng.choice(["NFC", "NFD"]), one) for one in lines] for _ in "ab")
        for name, texts in (("out", outputs), ("ref", references)):
            (tmp_path / name).write_text("\n".join(texts), "utf-8")
        for given in ((outputs, references), (tmp_path / "out", tmp_path / "ref")):
            assert score("chrf", *given)[0] == round(sacrebleu.corpus_chrf(outputs, [references]).score, 2)
            assert score("bleu", *given)[0] == round(sacrebleu.corpus_bleu(outputs, [references]).score, 2)
            assert [score(name, *given)[0] for name in ("exact_match", "token_error_rate")] == [100, 0]
        compared = seqsmith.compare(
            "seq2seq", test=list(zip("abcd", references, strict=True)), predictions={"a": outputs, "b": lines}
        )
        assert round(compared.scores["a"]["chrf"], 2) == score("chrf", outputs, references)[0]
    assert "another Unicode normal form" in caplog.text


def test_a_blank_is_no_reference():
    outputs = ["a b c d e", "f g h i j", "k l m n o"]
    references = [outputs[0], " ", outputs[2]]
    for name in ("bleu", "chrf", "rouge_l", "exact_match", "accuracy", "macro_f1", "bleu_4"):
        result = seqsmith.metric(name, outputs, references)
        assert (round(result[name], 2), result["examples"], result["without_reference"]) == (100, 2, 1)
    test = list(zip("xyz", references, strict=True))
    assert (
        seqsmith.compare("seq2seq", test=test, predictions={"a": outputs, "b": outputs}).scores["a"]["bleu"]
        == 100
    )
    longer = [f"{output} u v w x y z" for output in outputs]
    assert score("bleu", outputs, longer, [""] * 3) == score("bleu", outputs, longer)
    with pytest.raises(InputError, match="every reference is blank"):
        seqsmith.metric("bleu", outputs, [""] * 3)


def test_rouge_keeps_joiners_and_follows_the_language_in_case():
    assert score("rouge_1", ["می\u200cروم", "ශ්\u200dරී"], ["می\u200cخورد", "ශ්\u200dරම"])[0] == 0
    assert score("rouge_1", ["IŞIK İNSAN"], ["ışık insan"])[0] == 100
    assert score("exact_match", ["IŞIK İNSAN"], ["ışık insan"], lowercase=True)[0] == 100


def test_the_error_rate_of_unspaced_phones_counts_symbols():
    value, signature = score("token_error_rate", ["dɔɡz", "bɔ̃ʒuʁ", "a"], ["dɔɡs", "bɔʒuʁ", "a"])
    assert value == 20 and "tok:grapheme" in signature


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "micro_f1"])
def test_several_labels_are_a_set_which_may_be_empty(name):
    references = ["cheap\tfood", "", "food"]
    assert score(name, ["food\tcheap", "", "food"], references)[0] == 100
    expected = {"accuracy": 66.67, "macro_f1": 90, "micro_f1": 85.71}[name]
    assert score(name, ["food\tcheap", "food", "food"], references)[0] == expected


def test_cider_tells_outputs_apart_on_one_example():
    right, wrong = (score("cider", [text], ["a dog runs fast"]) for text in ("a dog runs fast", "cats sleep"))
    assert (right[0], wrong[0]) == (1000, 0) and "idf:none" in right[1]
