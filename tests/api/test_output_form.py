"""A model writes its letters as its training text composed them."""

import json
import unicodedata

import pytest
from toy_vision import encoded, noise

import seqsmith
from seqsmith.tasks.captioning.task import CAPTION

LINE = unicodedata.normalize("NFD", "một bốn chín")


@pytest.mark.parametrize("is_table", [False, True])
def test_a_language_model_writes_the_form_of_its_text(is_table, tmp_path):
    text = {"text": [LINE] * 9} if is_table else [LINE] * 9
    seqsmith.train("lm", text, arch="ngram", out=tmp_path, threads=1)
    model = seqsmith.load(tmp_path)
    assert model.predict("một", nbest=1) == [LINE.partition(" ")[2]]
    assert (
        model.generate(temperature=0) == "".join(model.generate(temperature=0, streaming=True)) == f"{LINE}\n"
    )


def test_each_picture_keeps_its_own_captions_as_written(tmp_path):
    rows = [("a.png", LINE), ("a.png", "hai"), ("b.png", "ba")]
    for name, _ in rows:
        (tmp_path / name).write_bytes(encoded(noise(0)))
    (path := tmp_path / "captions.jsonl").write_text(
        "\n".join(json.dumps({"image": name, "caption": caption}) for name, caption in rows)
    )
    train, _ = CAPTION.split(path, path, {})
    assert list(train.original("captions")) == [[LINE, "hai"], ["ba"]]
    assert train["captions"][0] == ["một bốn chín", "hai"]
    assert train.info["reading"]["normal_form"]["decomposed"]


def test_a_network_remembers_the_form_too():
    assert seqsmith.train("lm", [LINE], [LINE], steps=1).settings["data"]["normal_form"]["decomposed"]
