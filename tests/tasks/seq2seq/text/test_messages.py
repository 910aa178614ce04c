"""The messages of programs: plurals, selections, access keys and endings."""

import pytest
import toy_translation


@pytest.fixture(scope="module")
def model():
    return toy_translation.model()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "{n, plural, offset:1 =0 {Ein Hund rennt.} other {# Vogel singt. Ein Bär wartet.}}",
            "{n, plural, offset:1 =0 {A dog runs.} other {# bird sings. A bear waits.}}",
        ),
        (
            "Ein Mann rennt mit {n, plural, one {Hund} other {}} im Wald.",
            "A man runs with {n, plural, one {dog} other {}} in forest.",
        ),
        (
            "{g, select, male {Mann mit {n, plural, other {<b>#</b> Hund}}} other {{name} singt}}",
            "{g, select, male {man with {n, plural, other {<b>#</b> dog}}} other {{name} sings}}",
        ),
        (
            "{ $n ->\n    [one] Ein Hund rennt.\n   *[other] { $n } Bär singt.\n}",
            "{ $n ->\n    [one] A dog runs.\n   *[other] { $n } bear sings.\n}",
        ),
        ("&Hund", "&dog"),
        ("Ein _Vogel singt…", "_A bird sings…"),
        ("Ein Hund &rennt...", "A dog &runs..."),
        ("Ein Ga_rten mit {r}:", "A ga_rden with {r}:"),
        ("Hund(&G)", "do&g"),
        ("Ein Hund\\nEin Bär singt.\\n", "A dog\\nA bear sings.\\n"),
        ("Ein Hund rennt<br>im Wald.", "A dog runs<br>in forest."),
        ("Ein Hund rennt mit _name.", "A dog runs with _name."),
        ("Ein Hund rennt mit im_Wald.", "A dog runs with im_Wald."),
    ],
)
def test_texts_are_translated_and_the_syntax_stays(model, text, expected):
    assert model.predict(text) == expected


def test_a_script_without_keys_gets_the_key_in_brackets():
    model = toy_translation.model(translate=lambda text: "狗。")
    assert model.predict("Ein &Hund…") == "狗(&H)…"


def test_an_apostrophe_does_not_quote_a_placeholder():
    model = toy_translation.model(translate=lambda text: text.replace("Hund ", "l'"))
    assert model.predict("{n, plural, other {Hund {name}}}") == "{n, plural, other {l''{name}}}"
