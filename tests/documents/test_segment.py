import pytest
from hypothesis import given
from hypothesis import strategies as st
from translators import backwards, translator, upper, without_tags

from seqsmith.documents.segment import Segment, Tag, written
from seqsmith.documents.translating import translate_segments


def pair(name, *pieces):
    return [Tag(f"[{name}]", "open", name), *pieces, Tag(f"[/{name}]", "close", name)]


CODE, MARK = Tag("[code]", is_word=True), Tag("[mark]")
SENTENCE = ["a ", *pair("b", "big ", *pair("i", "red")), " dog ", CODE, " runs"]


def result(pieces, function):
    segment = Segment(pieces)
    translate_segments(translator(function), [segment] * bool(segment.source))
    return written(segment.result())


@pytest.mark.parametrize(
    ("pieces", "source"),
    [
        (SENTENCE, "a <g1>big <g2>red</g2></g1> dog <x3/> runs"),
        ([" ", MARK, *pair("b", " all of it "), MARK, "\n"], "all of it"),
        ([CODE, " comes first"], "<x1/> comes first"),
        (["see", *pair("a", *pair("b", " this ")), "now"], "see <g1>this</g1> now"),
        (["m", *pair("sup", "2")], "m<x1/>"),
        (["type <g1> or \x1b[1m"], "type <x1/> or"),
        (["12.5 ", CODE], ""),
    ],
)
def test_the_model_is_shown_the_words_with_as_few_tags_as_will_do(pieces, source):
    assert Segment(pieces).source == source


def test_tags_move_with_their_words():
    assert result(SENTENCE, backwards) == "runs [code] dog [b][i]red[/i] big[/b] a"


@pytest.mark.parametrize(
    "output",
    [
        "no tags",
        "a <g1>b <g2>c</g2></g1> d",
        "a <g1>b <g2>c</g2></g1> <x3/> <x3/>",
        "a <g1>b <g2>c</g1></g2> <x3/>",
        "a </g1>b <g2>c</g2><g1> <x3/>",
        "a <g2>b <g1>c</g1></g2> <x3/>",
        "a <g1>b <g2></g2></g1> <x3/>",
        "",
    ],
)
def test_an_output_with_wrong_tags_is_replaced_by_a_translation_in_parts(output):
    expected = "A [b]BIG [i]RED[/i][/b] DOG [code] RUNS"
    assert result(SENTENCE, lambda text: output if "<" in text else text.upper()) == expected


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["a.", MARK, " b"], "c.[mark] d"),
        (["a. ", MARK, MARK, "b"], "c. [mark][mark]d"),
        (["a. ", MARK, " b"], "c. [mark] d"),
        (["a.", CODE, " b"], "c. [code] d"),
    ],
)
def test_a_mark_touches_its_word_as_in_the_source(pieces, expected):
    assert result(pieces, lambda text: "c. <x1/> d") == expected


def test_the_punctuation_after_a_tag_survives_a_translation_in_parts():
    pieces = ["see ", *pair("a", "this"), "). Then go"]
    assert result(pieces, lambda text: "word") == "word [a]word[/a]). word"


def test_placeholders_that_take_the_next_argument_keep_their_order():
    name, count = (Tag(markup, is_word=True, ordered=True) for markup in ("%s", "%d"))
    assert result(["so ", name, " has got ", count], backwards) == "so %s got has %d"


@pytest.mark.parametrize("function", [upper, without_tags])
def test_text_that_looks_like_a_tag_stays_text(function):
    assert result(["type <g1> and ", *pair("b", "go")], function) == "TYPE <g1> AND [b]GO[/b]"


_OUTPUTS = st.lists(st.sampled_from(["<g1>", "</g1>", "<g2>", "</g2>", "<x3/>", "<x4/>", "w", " ", "\0"]))


@given(_OUTPUTS.map("".join))
def test_no_output_loses_or_repeats_a_tag(output):
    segment = Segment(SENTENCE)
    translate_segments(translator(lambda text: output), [segment])
    tags = [piece.markup for piece in segment.result() if isinstance(piece, Tag)]
    assert sorted(tags) == sorted(["[b]", "[i]", "[/i]", "[/b]", "[code]"])
    assert [tag for tag in tags if tag != "[code]"] == ["[b]", "[i]", "[/i]", "[/b]"]
