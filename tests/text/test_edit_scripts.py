import random

import pytest

from seqsmith.data.normalising import clean
from seqsmith.text.edit_scripts import EditScript, are_lemmas
from seqsmith.text.scripts import Casing


@pytest.mark.parametrize(
    ("seen", "new"),
    [
        ("cities city", "Ponies pony"),
        ("Paris Paris", "McFly McFly"),
        ("Americans American", "NGOs NGO"),
        ("PARIS Paris", "oslo Oslo"),
        ("gesagt sagen", "gemacht machen"),
        ("Männer Mann", "Kälter Kalt"),
        ("книгами книга", "Школами школа"),
        ("λόγους λόγος", "ΔΡΌΜΟΥΣ δρόμος"),
        ("食べた 食べる", "見た 見る"),
        ("갔다 가다", "샀다 사다"),
        ("الكتب كتب", "المدن مدن"),
    ],
)
def test_a_script_gives_the_lemma_of_another_word(seen, new):
    script = EditScript.named(EditScript.between(*seen.split(), Casing()).name)
    word, lemma = new.split()
    assert script.apply(word, Casing()) == lemma


def test_a_script_fits_only_words_with_what_it_replaces():
    for seen, word in ("cities city", "dogs"), ("cities city", "ies"), ("went go", "wentwent"):
        assert EditScript.between(*seen.split(), Casing()).apply(word, Casing()) is None


def test_turkish_keeps_its_two_kinds_of_i():
    turkic = Casing("turkic")
    script = EditScript.between("Kitaplar", "kitap", turkic)
    assert [script.apply(word, turkic) for word in ("Işıklar", "İnsanlar")] == ["ışık", "insan"]


def test_every_script_gives_its_own_lemma():
    draw = random.Random(0)
    for size in [6] * 300 + [150] * 3:
        word, lemma = (
            clean("".join(draw.choices("abAßİıé\u0301Σς갔 _", k=draw.randint(1, size)))) for _ in "ab"
        )
        assert EditScript.named(EditScript.between(word, lemma, Casing()).name).apply(word, Casing()) == lemma


def test_lemmas_are_told_from_tags():
    def are(words, tags):
        return are_lemmas(list(zip(words.split(), tags.split(), strict=True)))

    assert are("Nouns are not verbs . , !", "noun be not verb . , !")
    assert not are("Nouns are not verbs . , !", "NOUN AUX PART NOUN . , !")
    assert not are("noun1 noun2 noun3 verb1 verb4", "NOUN NOUN NOUN VERB VERB")
