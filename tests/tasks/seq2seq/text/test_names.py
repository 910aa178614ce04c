"""Which words count as names."""

import pytest

from seqsmith.tasks.seq2seq.text.names import find_names, may_be_misread
from seqsmith.tasks.seq2seq.text.profile import Profile

WORDS = (
    "Ein ein mit und liest von der Frau Müll Stein Bach Kind Kinder Bild Bilder Kleid Kleider Fischer klein"
)
GERMAN = Profile(
    words=dict.fromkeys([*WORDS.split(), "Spiel", "Spieler"], 50),
    capitalises_sentences=True,
    capitalises_nouns=True,
    seldom_before_nouns=["liest", "mit", "und"],
)
ENGLISH = Profile(words=dict.fromkeys(["The", "the", "met", "and", "of", "baker", "Mr"], 50))


def names(text, profile):
    return [text[start:end] for start, end in find_names(text, None, profile)]


@pytest.mark.parametrize(
    "name",
    [
        *("Müller", "Steinbach", "Angela Fischer", "Ursula von der Leyen", "Jean-Pierre O'Brien"),
        *("J. K. Rowling", "Omar al-Masri", "Dr. Klein", "Müller-Lüdenscheidt", "Ali bin Hamad"),
    ],
)
def test_a_name_is_found_whole(name):
    assert names(f"{name} liest.", GERMAN) == [name]


def test_an_article_shows_that_a_word_of_known_parts_is_a_noun():
    assert names("Ein Steinbach und ein Müller.", GERMAN) == []
    assert names("Frau Steinbach liest mit Müller.", GERMAN) == ["Steinbach", "Müller"]


def test_a_known_word_with_a_capital_is_a_name_beside_a_title_or_a_name():
    assert names("The Baker met Mr Baker and Angela Baker.", ENGLISH) == ["Baker", "Angela Baker"]


def test_a_model_that_copies_needs_help_only_with_names_like_known_words():
    texts = ["mit Müller", "ein Müller", "mit Kowalczyk"]
    assert [may_be_misread(text, 4, len(text), GERMAN) for text in texts] == [True, False, False]
