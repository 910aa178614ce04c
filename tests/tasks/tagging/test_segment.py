import pytest
from toy import write_lines
from toy_words import segmented, sentences, succeed, train

import seqsmith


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


def test_a_segmentation_is_scored_as_the_tags_of_its_characters():
    (record,) = train("segment", segmented(20), steps=1).score(["大学生 学"])
    assert (record["source"], record["target"]) == (list("大学生学"), list("BIES"))
    assert len(record["token_log_probabilities"]) == 4
