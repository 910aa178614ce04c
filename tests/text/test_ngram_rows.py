"""The rows of n-grams that a classifier's linear model reads."""

import json
import math
from itertools import pairwise

import numpy as np
import pytest

from seqsmith.text.ngrams import NGrams

TEXTS = [["I", "met", "Ann", "and", "met", "Bo"], ["we", "met", "Bo", "and", "Cy"], ["so"], [""]]
NGRAMS = NGrams.learn(TEXTS, 10_000)
FREQUENCIES = json.loads(NGRAMS.to_json())["frequencies"]


def rows_of(texts):
    offsets, columns, values = NGRAMS.encode(texts)
    assert len(offsets) == len(texts) + 1
    return [dict(zip(columns[a:b], values[a:b], strict=True)) for a, b in pairwise(offsets)]


def test_encoding_finds_each_ngram_in_as_many_texts_as_learning_did():
    assert np.bincount(NGRAMS.encode(TEXTS).columns).tolist() == list(FREQUENCIES.values())
    assert FREQUENCIES["xmet X and"] == FREQUENCIES["gmet and"] == 2


def test_a_repeated_word_counts_by_its_logarithm():
    (row,), names = rows_of(TEXTS[:1]), list(FREQUENCIES)
    assert row[names.index("wmet")] / row[names.index("wand")] == pytest.approx(1 + math.log(2))


def test_a_row_does_not_depend_on_the_texts_around_it():
    texts = [*TEXTS, [], ["never", "Seen"]]
    assert rows_of(texts * 700) == [rows_of([text])[0] for text in texts] * 700
    assert rows_of([]) == []
