import random

import pytest
from readers import read_segmented
from toy import write_lines
from toy_words import segmented, sentences, succeed, train

import seqsmith
from seqsmith.data.options import ReadOptions


def test_segmenting(tmp_path, command):
    lines = segmented(120)
    train("segment", write_lines(tmp_path / "train.txt", lines[20:]), out=tmp_path / "model")
    raw = write_lines(tmp_path / "raw.txt", ["大学生喜欢中国。", "", "中 国人"])
    assert succeed(command, "predict", tmp_path / "model", raw) == "大学生 喜欢 中国 。\n\n中 国 人\n"
    model = seqsmith.load(tmp_path / "model")
    assert model.evaluate(lines[:20])["f1"] == 100
    assert model.evaluate([line.replace(" ", "\xa0") for line in lines[:20]])["f1"] == 100
    with pytest.raises(seqsmith.InputError, match="not trained for tag"):
        seqsmith.train("tag", sentences(9), init=tmp_path / "model")
    found = model.predict("人\u0e31 喜欢", details=True)
    assert (found["output"], found["offsets"]) == ("人\u0e31 喜欢", [(0, 2), (3, 5)])
    draw, pieces = random.Random(0), ["中国", "人", "e\u0301", "\uf900", "\u1112\u1161", "\r\n", "\xa0", "\t"]
    texts = ["\ufeff" * (n % 2) + "".join(draw.choices(pieces, k=8)) for n in range(50)]
    for text, record in zip(texts, model.predict(texts, details=True), strict=True):
        assert (
            [text[start:end] for start, end in record["offsets"]]
            == record["words"]
            == record["output"].split()
        )
        assert "".join(record["words"]) == "".join(text.lstrip("\ufeff").split())


def test_a_segmentation_is_scored_as_the_tags_of_its_characters():
    (record,) = train("segment", segmented(20), steps=1).score(["大学生 学"])
    assert (record["source"], record["target"]) == (list("大学生学"), list("BIES"))
    assert len(record["token_log_probabilities"]) == 4


def test_words_with_spaces_stay_whole_in_outputs_and_references():
    draw, words = random.Random(0), ["bệnh viện", "xây dựng", "tôi", "học sinh", "thích", "."]
    examples = [draw.choices(words, k=5) for _ in range(100)]
    model = train("segment", examples)
    assert model.predict("tôi xây dựng bệnh viện.") == "tôi | xây dựng | bệnh viện | ."
    assert model.predict("học\xa0sinh thích\tbệnh\tviện") == "học sinh | thích | bệnh viện"
    assert model.evaluate(examples)["f1"] == 100
    assert model.evaluate([["bệnh", "viện", "tôi thích", "."]])["recall"] == 25


@pytest.mark.parametrize(
    ("line", "given", "words"),
    [
        ("ខ្ញុំ\u200bចង់ បាយ\u200bទឹក", None, ["ខ្ញុំ", "ចង់", "បាយ", "ទឹក"]),
        ("ฉัน|กิน ข้าว|แล้ว", None, ["ฉัน", "กิน", "ข้าว", "แล้ว"]),
        ("ฉัน|กิน| |ต่าง ๆ", None, ["ฉัน", "กิน", "ต่าง ๆ"]),
        ("tôi | thích | học sinh", None, ["tôi", "thích", "học sinh"]),
        ("tôi| thích| học sinh", None, ["tôi", "thích", "học sinh"]),
        ("tôi thích học_sinh", None, ["tôi", "thích", "học sinh"]),
        ("tôi|thích|học sinh", "|", ["tôi", "thích", "học sinh"]),
        ("un|kind word|s", "| ", ["un", "kind", "word", "s"]),
        ("我/喜欢/猫", "/", ["我", "喜欢", "猫"]),
        ("राम घर गया | वह सो गया |", None, ["राम", "घर", "गया", "|", "वह", "सो", "गया", "|"]),
    ],
)
def test_a_notation_is_read_and_written_again(line, given, words):
    data = read_segmented([line], ReadOptions(word_separator=given))
    assert data["words"] == [words]
    notation = data.info["notation"]
    text = line.replace("_", " ").replace(notation.separator.strip() or "\0", "")
    offsets = []
    for word in words:
        start = text.index(word, offsets[-1][1] if offsets else 0)
        offsets.append((start, start + len(word)))
    assert notation.write(text, offsets) == line


def test_the_output_has_the_separator_of_the_training_data(tmp_path):
    train("segment", [line.replace(" ", "\u200b") for line in segmented(100)], out=tmp_path)
    assert seqsmith.load(tmp_path).predict("大学生喜欢 中国\u200b人") == "大学生\u200b喜欢 中国\u200b人"
    assert seqsmith.metric("recall", ["中国|人|学"], ["中国\u200b人学"])["recall"] == 50


@pytest.mark.parametrize(
    "lines", [["tôi|thích|học sinh", "a|b"], ["我/喜欢/猫", "好/吗"], ["我;爱 猫;好", "好;吗"]]
)
def test_an_unclear_separator_is_asked_for(lines, tmp_path):
    with pytest.raises(seqsmith.InputError, match="--word-separator"):
        train("segment", write_lines(tmp_path / "train.txt", lines))
