"""A story is read whole, unless the model was trained to forget."""

import pytest

import seqsmith

FILLER = ["It rained."] * 60
TOLD = [([f"Ann went to the {place}."], "Where is Ann?", place) for place in ("hall", "yard")]


def test_every_sentence_is_read_whatever_else_is_in_the_batch():
    model = seqsmith.train("qa", TOLD, TOLD, steps=3, settings={"model.linear_start": 0})
    asked = [(TOLD[0][0] + FILLER[:count], "Where is Ann?") for count in (0, 52, 60)]
    alone = [model.predict([one], details=True)[0] for one in asked]
    assert [len(record["hops"][0]) for record in alone] == [1, 53, 61]
    scores = [record["score"] for record in model.predict(asked, details=True)]
    assert scores == pytest.approx([record["score"] for record in alone], abs=1e-5)


def test_the_memory_fits_the_training_stories_unless_it_is_set_or_they_are_very_long():
    told = [(story + FILLER, question, answer) for story, question, answer in TOLD]
    assert seqsmith.train("qa", told, told, steps=1).settings["model"]["memory"] == 61
    longer = [(story * 3, question, answer) for story, question, answer in told]
    model = seqsmith.train("qa", longer, longer, steps=1)
    assert model.settings["model"]["memory"] == 50
    assert model.predict([longer[0][:2]], details=True)[0]["story"] == longer[0][0]
    short = seqsmith.train("qa", told, told, steps=1, settings={"model.memory": 5})
    assert short.predict([told[0][:2]], details=True)[0]["story"] == FILLER[:5]


def test_sentences_beyond_the_memory_count_but_not_by_their_number():
    model = seqsmith.train("qa", TOLD, TOLD, steps=3, settings={"model.linear_start": 0})
    asked = [(TOLD[0][0] * count + FILLER[:50], "Where is Ann?") for count in (1, 200)]
    one, many = (sum(record["hops"][0][:-50]) for record in model.predict(asked, details=True))
    assert many == pytest.approx(one, rel=1e-3) and one > 1e-3
