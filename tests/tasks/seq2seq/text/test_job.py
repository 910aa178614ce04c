"""The text layer, around predictors whose faults are known."""

import random
import re
import time
import unicodedata
from xml.etree import ElementTree

import pytest
import toy_translation
from hypothesis import given
from hypothesis import strategies as st

from seqsmith.tasks.seq2seq.text.profile import STAND_INS


@pytest.fixture(scope="module")
def model():
    return toy_translation.model()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ein Hund rennt.  Ein Bär singt.", "A dog runs.  A bear sings."),
        (
            " Ein Hund rennt.\r\n\n- Ein Bär singt\n2. Ein Fuchs wartet. ",
            " A dog runs.\r\n\n- A bear sings\n2. A fox waits. ",
        ),
        ("Ein Hund rennt im Wald Ein Bär singt.", "A dog runs in forest A bear sings."),
        ("Ein Hund rennt? Ein Bär singt!", "A dog runs? A bear sings!"),
        ("EIN MÜDER BÄR SCHLÄFT. EIN HUND RENNT.", "A BEAR TIRED SLEEPS. A DOG RUNS."),
        ("ein hund rennt. ein bär singt", "a dog runs. a bear sings"),
        ("Ein Hund Rennt Im Wald", "A Dog Runs In Forest"),
        ("Ein HUND rennt.", "A DOG runs."),
        ("Ein\u00a0Hund\trennt.", "A dog runs."),
        ("Ein Ba\u0308r singt mit Zoe\u0308.", "A bear sings with Zoe\u0308."),
        ("Ein Hund rennt mit Angela Kowalczyk.", "A dog runs with Angela Kowalczyk."),
        ("EIN HUND RENNT MIT www.example.org/Ab.", "A DOG RUNS WITH www.example.org/Ab."),
        ("Ein <b>roter</b> Hund rennt.", "A dog <b>red</b> runs."),
        ("<i>Ein <b>roter Hund</b></i> rennt 😀.", "<i>A <b>dog red</b></i> runs 😀."),
        ("<b>Ein Hund rennt. Ein Bär</b> singt.", "<b>A dog runs. A bear</b> sings."),
        ("Ein Hund (im Wald) rennt.", "A dog (in forest) runs."),
        ("„Ein Hund rennt. Ein Bär singt.“ Ein Fuchs wartet.", "„A dog runs. A bear sings.“ A fox waits."),
        ("Ein Mann singt: Ein Hund rennt; Bär wartet.", "A man sings: A dog runs; bear waits."),
        ("KOWALCZYK RENNT IM WALD.", "KOWALCZYK RUNS IN FOREST."),
        ("{name} rennt im Wald", "{name} runs in forest"),
        ("Ein Leh\u00adrer singt.", "A teacher sings."),
        ("Ein <b>Hund</b>Bär rennt.", "A <b>dog</b> bear runs."),
        ("Ein Hund=%s rennt.", "A dog=%s runs."),
        ("4721", "4721"),
        ("...", "..."),
        ("", ""),
    ],
)
def test_real_text(model, text, expected):
    assert model.predict(text) == expected


SPANS = [
    *("4721", "12,50 €", "1.234.567", "10:30", "-5 °C", "10–20", "3x4", "5km", "#12", "A380", "AT&T"),
    *("+49 (0)30 1234-567", "030/123456", "https://example.org/a_(b)?c=1&d=2.html", "anna@example.org"),
    *("example.org", "/usr/local/bin", "~/notes", "src/main.c", "C:\\Users\\anna\\a.txt", "--out"),
    *(
        "print()",
        "C++",
        "H<x1/>O",
        "<%s>",
        "my_list[%d]",
        "%s.%s",
        "OpenH264",
        "<b></b>",
        "theme.base_name",
        "\\u00d7",
        "[…]",
        "Ctrl+S",
        ".gitignore",
    ),
    *("%d", "%1$s", "%(name)s", "%.2f", "%@", "{name}", "{{user}}", "${HOME}", "{ $n }", "{0}"),
    *("{n, number, ::currency/EUR}", "<x1/>", "`a. b`", "snake_case", "@anna", "#über", "&nbsp;"),
    *("Привет мир", "😀", "👩‍👩‍👧", "🇩🇪", "1️⃣", "™", ":-)", STAND_INS[0]),
]


@pytest.mark.parametrize("span", SPANS)
def test_a_span_stands_where_it_did(model, span):
    assert model.predict(f"Ein Hund rennt mit {span} im Wald.") == f"A dog runs with {span} in forest."


@pytest.mark.parametrize("span", ["%(count)s", "%d", "%.2f", "%1$s", "${HOME}", "$HOME", "%"])
def test_a_number_does_not_take_the_sign_of_a_placeholder(model, span):
    assert model.predict(f"Ein Hund rennt mit 47 {span} im Wald.") == f"A dog runs with 47 {span} in forest."


def unreliable(seed):
    """A model that drops, repeats, confuses and shuffles its words."""

    def translate(text):
        draw, words = random.Random(seed), toy_translation.word_by_word(text).rstrip(".").split()
        words = [
            word for word in [*words, *draw.sample(STAND_INS, 2)] for _ in range(draw.choice((0, 1, 1, 2)))
        ]
        return " ".join(draw.sample(words, len(words)))

    return translate


PIECES = st.sampled_from(
    [*toy_translation.WORDS, ".", "\n", "https://a.org/b", "4721", "{x}", "😀", "Kowalczyk"]
)
MARKED_UP = st.recursive(
    PIECES,
    lambda inner: st.tuples(
        st.sampled_from("biu"), st.lists(inner, max_size=4), st.sampled_from(["", " "])
    ).map(lambda made: f"<{made[0]}>{made[2]}{' '.join(made[1])}</{made[0]}>"),
)


@given(st.lists(MARKED_UP, max_size=12), st.integers(0, 99))
def test_whatever_the_model_writes_each_span_comes_once_and_tags_nest(model, pieces, seed):
    text, predictor = " ".join(pieces), model._predictor
    predictor.translate = unreliable(seed)
    try:
        output = model.predict(text)
    finally:
        predictor.translate = toy_translation.word_by_word
    for span in ("https://a.org/b", "4721", "{x}", "😀", "Kowalczyk", "\n", "<b>", "</b>", "<i>", "<u>"):
        assert output.count(span) == text.count(span)
    assert set(output).isdisjoint(STAND_INS)
    ElementTree.fromstring(f"<p>{output}</p>")


@given(st.text(max_size=40) | st.text("Ein Hund.<>/b%{}1 \n\u0301\ufeff(“😀", max_size=40))
def test_any_text_gets_an_answer_with_its_line_breaks(model, text):
    record = model.predict(text, details=True)
    assert record["output"].count("\n") == text.count("\n")
    assert 0 <= record["confidence"] <= 1


def test_each_step_can_be_turned_off(model):
    assert model.predict("Ein Hund rennt. Ein Bär singt.", split=False) == "A dog runs."
    assert model.predict("Ein Hund rennt mit 4721.", protect=False) == "A dog runs with thing."
    assert model.predict("ein hund rennt.", recase=False) == "thing thing runs."


def test_a_record_lists_its_sentences(model):
    record = model.predict("Ein Hund rennt. Ein grüner Bär tanzt.", details=True)
    first, second = record["sentences"]
    assert (first["input"], first["output"]) == ("Ein Hund rennt.", "A dog runs.")
    assert record["confidence"] == second["confidence"] < first["confidence"]


def test_a_new_word_that_is_only_copied_is_not_certain(model):
    assert [one["confidence"] for one in model.predict(["Wirklich", "4721"], details=True)] == [0.5, 1]


def test_evaluate_scores_what_predict_writes(model):
    assert (
        model.evaluate([("EIN HUND RENNT. EIN BÄR SINGT.", "A DOG RUNS. A BEAR SINGS.")])["exact_match"]
        == 100
    )


def test_a_glossary_term_takes_its_place_unless_the_model_wrote_one_of_its_targets(model):
    glossary = {"Hund": ["hound", "cur"], "Bär": ["grizzly", "bear"]}
    assert model.predict("Ein Hund rennt. Ein Bär singt.", glossary=glossary) == "A hound runs. A bear sings."


def test_a_sentence_that_is_too_long_is_cut_at_its_clauses(model):
    output = model.predict(", ".join(["Ein Hund rennt im Wald"] * 40) + ".")
    assert output.count("dog runs in forest") == 40
    assert max(map(len, model._predictor.read[-20:])) < 100


@pytest.mark.parametrize("unit", ["{", "<b>", "a.", "1 ", "(", "%", "Ein Hund. ", "Z", "<a b=", "a@", "a_"])
def test_a_long_odd_line_is_not_quadratic(model, unit):
    def seconds(count):
        began = time.process_time()
        model.predict(f"Ein {unit * count} Hund")
        return time.process_time() - began

    assert seconds(3000) < 40 * seconds(300) + 0.2


def learned(pairs, translate=str):
    return toy_translation.model(pairs, translate)


def test_numbers_are_written_as_in_the_training_targets():
    bengali = str.maketrans("0123456789", "০১২৩৪৫৬৭৮৯")
    prices = [
        (f"Ein Hund kostet heute {n},50 Euro.", f"A dog costs today {n}.50 euros.".translate(bengali))
        for n in range(10, 40)
    ]
    assert learned(prices).predict("Hund 1.234,5 und 3.4.2020") == "Hund ১,২৩৪.৫ und ৩.৪.২০২০"


def test_spelled_out_numbers_and_transliterated_names_are_left_to_the_model():
    cyrillic = str.maketrans("abcdefghiklmnoprstuZ", "абцдефгхиклмнопрстуЗ")
    pairs = [
        (source, re.sub(r"\d+", "many", target).translate(cyrillic))
        for source, target in toy_translation.pairs()
    ]
    model = learned(pairs)
    model.predict("Ein Hund rennt mit Kowalczyk und 47.")
    assert model._predictor.read == ["Ein Hund rennt mit Kowalczyk und 47."]


def test_lines_of_several_sentences_are_kept_as_in_training():
    pairs = toy_translation.pairs()
    model = learned([tuple(map(" ".join, zip(*pairs[at : at + 3], strict=True))) for at in range(0, 390, 3)])
    model.predict("Ein Hund rennt. " * 7)
    assert [text.count(".") for text in model._predictor.read] == [3, 3, 1]


def test_abbreviations_and_ordinals_end_no_sentence():
    more = [("Ein Hund bzw. Fuchs rennt.", "A dog or fox runs."), ("Ein Mann bzw. Bär singt.", "One sings.")]
    model = learned([*toy_translation.pairs(), *more])
    model.predict("Ein Bär bzw. Vogel singt am 3. Mai. Ein Hund rennt mit 12. Im Wald singt ein Bär.")
    assert len(model._predictor.read) == 3


def test_a_word_without_vowels_is_an_abbreviation_unless_a_sentence_opens_after_it(model):
    model.predict("Ein Hund rennt ggf. Bär singt 5 km. Fuchs wartet usw. Ein Mann singt.")
    assert [text.split()[0] for text in model._predictor.read[-3:]] == ["Ein", "Fuchs", "Ein"]


def test_scripts_without_spaces_or_capitals():
    pairs = [
        (f"小狗在{place}里跑步了。", f"The dog ran in the {name}.")
        for place, name in [("公园", "park"), ("森林", "woods")] * 9
    ]
    assert learned(pairs, lambda text: "It ran.").predict("小狗跑了。小狗在公园里！") == "It ran. It ran!"
    assert (
        learned([pair[::-1] for pair in pairs], lambda text: "小狗跑了。").predict(
            "The dog ran. The dog ran."
        )
        == "小狗跑了。" * 2
    )


def test_latin_words_in_another_script_are_carried_over():
    pairs = [
        (f"小狗在公园里用{name}跑步了。", f"The dog ran in the park with {name}.") for name in ("ab", "Cab")
    ]
    model = learned(pairs * 9, lambda text: f"It used {text[3]}.")
    assert model.predict("小狗用Cab abc跑步了。") == "It used Cab abc."


@pytest.mark.parametrize(
    "sentence", ["Πού είναι ο σκύλος;", "ውሻው በፓርኩ ውስጥ ሮጠ፡፡", "कुत्ता बगीचे में दौड़ा।", "أين ذهب الكلب اليوم؟"]
)
def test_sentences_end_as_their_script_ends_them(sentence):
    model = learned([(sentence, "The dog ran far.")] * 3, lambda text: "Yes.")
    assert model.predict(f"{sentence} {sentence}") == "Yes. Yes."


@pytest.mark.parametrize("target", ["ውሻው በፓርኩ ውስጥ ሮጠ::", "그 개가 집 앞을 달려."])
def test_short_words_and_improvised_stops_are_prose(target):
    assert learned([("The dog ran in the park.", target)] * 3).settings["text"]["split"]


def test_a_model_that_corrects_reads_its_sentences_as_they_are():
    model = learned([(source.lower()[:-1], source) for source, _ in toy_translation.pairs()])
    assert model.settings["text"] == {"split": True, "protect": False, "recase": False}
    assert model.predict("ein Hunt RENNT mit 3") == model._predictor.read[0] == "ein Hunt RENNT mit 3"


def test_replies_are_no_translations_even_if_their_lengths_are_similar():
    draw = random.Random(0)
    pairs = [("what now " * draw.randint(3, 6), "fine then " * draw.randint(3, 6)) for _ in range(200)]
    assert not learned(pairs).settings["text"]["split"]


def test_a_version_keeps_its_point():
    pairs = [(f"The dog costs {n}.50 euros.", f"Der Hund kostet {n},50 Euro.") for n in range(10, 40)]
    assert learned(pairs).predict("The dog Python 3.11 costs 3.11.") == "The dog Python 3.11 costs 3,11."


def test_turkish_capitals():
    pairs = [("Küçük ışıklar içeri giriyor.", "Minik ışınlar odaya girdi.")] * 20
    assert (
        learned(pairs, lambda text: text.replace("giriyor", "girdi")).predict("IŞIKLAR İÇERİ GİRİYOR")
        == "IŞIKLAR İÇERİ GİRDİ"
    )


@pytest.mark.parametrize(
    "pairs",
    [
        [("read", "R IY D"), ("cat", "K AE T")],
        [("Ann is late. She missed the bus again. Bob will wait for her there.", "Ann is late.")] * 5,
        [("How many rivers are in Texas?", "count ( river ( loc ( texas ) ) )")] * 5,
        [("List all the names of the pupils.", "SELECT name FROM pupils")] * 5,
        [("three one four one five", "3 1 4 1 5")] * 5,
    ],
)
def test_other_tasks_get_their_input_whole_and_unchanged(pairs):
    model = learned(pairs)
    assert model.settings["text"] == {"split": False, "protect": False, "recase": False}
    assert model.predict("ONE. Two 47 <b>") == "ONE. Two 47 <b>"


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_outputs_take_the_normal_form_of_the_training_targets(form):
    model = learned([(word, unicodedata.normalize(form, word)) for word in ("café", "über", "한국")])
    assert model.predict("señor 말") == unicodedata.normalize(form, "señor 말")


def test_outputs_take_the_order_of_marks_of_the_training_targets():
    model = learned([("a", "\u0628\u0651\u064e"), ("b", "\u095b")])  # shadda before fatha; a composed nukta
    assert model.predict("\u062a\u064e\u0651 \u091c\u093c") == "\u062a\u0651\u064e \u095b"
