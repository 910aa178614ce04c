import random
import unicodedata

import pytest

from seqsmith.text import scripts
from seqsmith.text.scripts import Casing, fold_case, match_key

FAMILY = "👨\u200d👩\u200d👧"


def test_knows_the_scripts_without_spaces():
    assert all(map(scripts.is_unspaced, "李𠀀々のカーｶกัລខမབꆈꦲㄅ"))
    assert not any(map(scripts.is_unspaced, "aé한ㄱＡक።አب1。😀 \u0301"))
    assert scripts.written_without_spaces(["我用iPhone拍了照片。", "ผมชอบแมว"])
    assert not scripts.written_without_spaces(["Shanghai (上海) is a city.", "나는 학생이다"])
    assert not scripts.written_without_spaces([])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It's 3.14, (ok)?", "It's|3.14|,|(|ok|)|?"),
        ("አበበ፡ወደ፡ጎንደር፡ሄደ።", "አበበ|ወደ|ጎንደር|ሄደ|።"),
        ("བཀྲ་ཤིས།", "བ|ཀྲ|ཤི|ས|།"),
        ("李华用iPhoneとカメ。", "李|华|用|iPhone|と|カ|メ|。"),
        ("น้ำดี", "น้ำ|ดี"),
        ("می\u200cروم ශ්\u200dරී हिन्दी", "می\u200cروم|ශ්\u200dරී|हिन्दी"),
        (f"hi{FAMILY}🇩🇪🇫🇷👍🏽", f"hi|{FAMILY}|🇩🇪|🇫🇷|👍🏽"),
        ("cafe\u0301s\u00a0a\u200bb\u3000c", "cafe\u0301s|a|b|c"),
    ],
)
def test_words(text, expected):
    assert scripts.words(text) == expected.split("|")


def test_words_keep_everything_but_separators():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("aZ9.'’ \t\u200b\u200c\u200d\u0301፡李กั😀क्-", k=rng.randrange(12)))
        assert "".join(scripts.words(text)) == "".join(c for c in text if not scripts.is_separator(c))


@pytest.mark.parametrize(
    ("sample", "small", "capitalised", "capitals"),
    [
        ("Işıklar yanıyor", "insanlar", "İnsanlar", "İNSANLAR"),
        ("Işıklar yanıyor", "ışıklar", "Işıklar", "IŞIKLAR"),
        ("It is in this city, Diyarbakır, is it, in Mimi's mind", "it", "It", "IT"),
        ("IJs is koud", "ijzer", "IJzer", "IJZER"),
        ("Ijesztő", "ijedt", "Ijedt", "IJEDT"),
        ("", "οδός", "Οδός", "ΟΔΟΣ"),
        ("", "τσάι", "Τσάι", "ΤΣΑΪ"),
        ("", "ένας", "Ένας", "ΕΝΑΣ"),
        ("", "straße", "Straße", "STRASSE"),
        ("", "ǆep", "ǅep", "ǄEP"),
        ("", "კატა", "კატა", "ᲙᲐᲢᲐ"),
    ],
)
def test_casing(sample, small, capitalised, capitals):
    casing = Casing(Casing.learn([sample]).rules)
    assert (casing.capitalise(small), casing.upper(small)) == (capitalised, capitals)
    assert casing.lower(capitalised) == casing.decapitalise(capitalised) == small
    assert len({fold_case(word) for word in (small, capitalised, capitals, small.upper())}) == 1


def test_match_key_ignores_case_spacing_and_normal_form_only():
    text = "Où est l'été ?"
    variants = [text, text.upper(), unicodedata.normalize("NFD", text), " Où\u00a0est  l' été?\u200b"]
    assert len(set(map(match_key, variants))) == 1
    assert match_key("A\x1fb c") == match_key("a\u00a0B\x1fc")
    assert match_key("Ou est l'été ?") != match_key(text) != match_key("Où est l'été !")
