"""From raw text to words and back: spacing, truecasing, compounds and endings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqsmith.text.scripts import Casing
from seqsmith.text.spacing import Spacing, Truecaser, looks_tokenized
from seqsmith.text.word_parts import WordParts

AWKWARD = st.text("ab1 .,\"'(-|￭␣\t\xa0\u0301中文_", max_size=14)
ENGLISH = Spacing.learn(['A man\'s dog (a pug) says "hi", twice.', 'Yes, "it" is: $5.', 'A "b c.'])


@given(st.lists(AWKWARD, max_size=4), AWKWARD)
def test_any_text_survives_any_habits(training, text):
    for spacing in (Spacing.learn(training), Spacing(None)):
        tokens = spacing.split(text)
        assert spacing.join(tokens) == " ".join(filter(None, text.split(" ")))
        assert all(token and " " not in token for token in tokens)


def test_only_a_departure_from_habit_is_spelled_out():
    tokens = ENGLISH.split('A dog\'s "ball", 3.5 m , (red).')
    assert " ".join(tokens) == 'A dog \' s " ball ￭"␣ , 3.5 m ␣,␣ ( red ) .'


@pytest.mark.parametrize(
    ("training", "tokens", "text"),
    [
        ("Quoi ? Oui, l'eau !", "l ' air , non ?", "l'air, non ?"),
        ("A U.S field.", "a field . a woman", "a field. a woman"),
        ("¿Qué? ¿Sí?", "¿ no ?", "¿no?"),
        ("我爱你。你爱我。", "你 爱 我 。", "你爱我。"),
    ],
)
def test_habits_come_from_the_text(training, tokens, text):
    spacing = Spacing.learn([training])
    assert spacing.split(text) == tokens.split()
    assert spacing.join(tokens.split()) == text


def test_vowel_signs_stay_in_their_word():
    assert Spacing.learn(["ठीक है।"]).split("किताब हिंदी।") == ["किताब", "हिंदी", "।"]


def test_a_copied_mark_takes_the_habit_of_its_new_language_if_there_is_one():
    french = Spacing.learn(["Oui : a/b."])
    copied = [ENGLISH.adopt(token, french) for token in french.split("x : a/b")]
    assert ENGLISH.join(copied) == "x: a/b"


def test_tokenised_text_is_recognised():
    assert looks_tokenized(["a man &apos;s dog , &quot; rex &quot; .", "mr. x runs ."])
    assert not looks_tokenized(["Quoi ? Oui, merci.", "Bien."])
    assert not looks_tokenized(["no marks at all"])


def test_only_a_capital_that_is_due_to_position_is_taken_away():
    truecaser = Truecaser.learn(map(str.split, ["The dog saw Paris", "A dog saw the Paris dog"]), Casing())
    for text, lowered in [
        ('" The dog', '" the dog'),
        ("Paris", "Paris"),
        ("NASA won", "NASA won"),
        ("3 A", "3 A"),
    ]:
        assert truecaser.lower(text.split()) == lowered.split()
        assert truecaser.restore(lowered.split()) == text.split()
    assert truecaser.restore(["iPhone"]) == ["iPhone"]


def test_lower_case_text_gets_no_capitals():
    truecaser = Truecaser.learn([["x", "=", "None"], ["if", "x"], ["Foo", "()"]], Casing())
    assert truecaser.restore(["if"]) == ["if"]
    assert truecaser.lower(["Foo"]) == ["Foo"]


def test_rare_words_are_read_as_known_ones():
    counts = {"Arbeit": 50, "Platz": 80, "Haus": 90, "Tür": 40, "Haustür": 70, "washing": 60, "ton": 60}
    parts = WordParts(counts | {"kleinen": 9, "kleiner": 3})
    assert parts.split("Arbeitsplatz") == ["Arbeit", "Platz"]
    assert parts.split("Haustür") == []
    assert parts.split("Washington") == []
    assert parts.relative("kleinem") == "kleinen"
    assert parts.relative("Hausmeister") is None
    assert parts.other_form("HAUS") == "Haus"


@pytest.mark.parametrize(
    ("texts", "firsts"),
    [
        (["İnsanlar geldi", "Işıklar söndü", "Dün ışıklar yandı"], ["insanlar", "ışıklar", "dün"]),
        (["IJs is koud", "Ik zie ijs"], ["ijs", "ik"]),
    ],
)
def test_truecasing_follows_the_language(texts, firsts):
    truecaser = Truecaser.learn(map(str.split, texts), Casing.learn(texts))
    lowered = [truecaser.lower(text.split()) for text in texts]
    assert [words[0] for words in lowered] == firsts
    assert [" ".join(truecaser.restore(words)) for words in lowered] == texts


def test_every_unspaced_script_is_split_unless_a_model_stored_other_letters():
    assert Spacing.learn(["ꆈꌠꁱꂷ"]).split("ꆈꌠꁱ") == ["ꆈ", "ꌠ", "ꁱ"]
    assert Spacing({}, "\u3400-\u9fff").split("ꆈꌠꁱ") == ["ꆈꌠꁱ"]
