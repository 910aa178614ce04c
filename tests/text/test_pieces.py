import numpy as np
import pytest
import toy_pretrained
from hypothesis import given, strategies

from seqsmith.text.pieces import PieceSplitter

SPLITTER = PieceSplitter(toy_pretrained.tokenizer().to_str().encode(), 18)


def spelled(sentences):
    """The pieces that each word is read from, and the windows."""
    pieces = SPLITTER.in_windows(map(SPLITTER.split, sentences))
    windows = [
        [toy_pretrained.VOCABULARY[id_] for id_ in pieces.windows[at]] for at in range(len(pieces.windows))
    ]
    places = zip(pieces.window_of, *pieces.places, strict=True)
    return [" ".join(windows[window][start : start + length]) for window, start, length in places], windows


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["ask", "Bob", "."], ["ask", "B ##o ##b", "."]),
        (["中", "国", "中"], ["[UNK]"] * 3),  # one word to this tokenizer, as running text has no spaces
        (["中", "国", "in"], ["中国", "中国", "in"]),
        (["is", "n't"], ["is", "##n ' t"]),
        (["[SEP]"], ["[ S ##E ##P ]"]),
        ([""], ["[UNK]"]),
    ],
)
def test_words_are_read_as_running_text(words, expected):
    assert spelled([words])[0] == expected


@given(
    strategies.lists(
        strategies.lists(strategies.sampled_from(["ask", "in", "ab"]), min_size=1, max_size=60),
        min_size=1,
        max_size=3,
    )
)
def test_windows_fit_the_model_and_lose_no_word(sentences):
    words, windows = spelled(sentences)
    assert [word.replace(" ##", "") for word in words] == [
        word for sentence in sentences for word in sentence
    ]
    assert all(len(window) <= 18 and (window[0], window[-1]) == ("[CLS]", "[SEP]") for window in windows)


def test_a_word_longer_than_a_window_is_read_from_its_start():
    pieces = SPLITTER.in_windows([SPLITTER.split(["in", "a" * 90, "in"])])
    assert np.all(pieces.places.starts + pieces.places.lengths < pieces.windows.lengths[pieces.window_of])
    assert spelled([["in", "a" * 90, "in"]])[0][::2] == ["in", "in"]
