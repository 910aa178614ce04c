import pytest

from seqsmith.data.detokenize import detokenize


@pytest.mark.parametrize("quotes", ["„“", "„”", "«»", "»«", "»»", "“”", "””", '""', "‚‘", "「」"])
def test_quotes_of_every_convention_hold_on_to_what_they_quote(quotes):
    spaced = "Er sagte {0} ja {1} und ( {0} nein ! {1} ) , dann {0} gut {1} ."
    joined = "Er sagte {0}ja{1} und ({0}nein!{1}), dann {0}gut{1}."
    assert detokenize(spaced.format(*quotes)) == joined.format(*quotes)


def test_nested_and_lone_quotes():
    assert detokenize("« Он сказал „ да “ » .") == "«Он сказал „да“»."
    assert detokenize("the end . ” Then “ a new") == "the end.” Then “a new"
    assert detokenize('a 5 " nail') == 'a 5 " nail'


def test_the_stops_and_commas_of_any_script_join_their_word():
    assert detokenize("वह गया । نعم ، أين ؟ ሄደ ።") == "वह गया। نعم، أين؟ ሄደ።"
