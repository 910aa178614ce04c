import pysubs2
import pytest
from translators import HOSTILE_AS_TEXT, backwards, hostile, shown, translated

from seqsmith import InputError


def srt(*texts, pause=0):
    timings = (f"00:00:{(1 + pause) * at:02},000 --> 00:00:{(1 + pause) * at + 1:02},000" for at in range(9))
    return "".join(f"{at}\n{timing}\n{text}\n\n" for at, (text, timing) in enumerate(zip(texts, timings), 1))  # noqa: B905


WEBVTT = """\
WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

NOTE a comment
that goes on

intro
00:01.000 --> 00:02.000 align:start line:0
<v Bob>{}

00:03.000 --> 00:04.000
<c.loud>{}</c>
""".replace("{ color: red }", "{{ color: red }}")


def test_a_sentence_over_several_cues_and_lines_is_translated_whole():
    cues = srt("<i>When I came home,</i>\n<i>the dog was</i>", "asleep on <b>the sofa</b>.", "Why?")
    assert shown("srt", cues) == ["When I came home, the dog was asleep on <g1>the sofa</g1>.", "Why?"]
    outputs = {"Why?": "Warum?"}
    sentence = "Als ich heimkam, schlief der Hund gerade <g1>auf dem Sofa</g1>."
    assert translated("srt", cues, lambda text: outputs.get(text, sentence)) == srt(
        "<i>Als ich heimkam,</i>\n<i>schlief der Hund</i>", "gerade <b>auf dem Sofa</b>.", "Warum?"
    )


@pytest.mark.parametrize(
    "cues",
    [
        srt("- one two\n- three four"),
        srt("one two", "three four", pause=5),
        srt("[one two]", "three four"),
        srt("ONE TWO", "three four"),
    ],
)
def test_speakers_pauses_sounds_and_signs_end_a_sentence(cues):
    assert len(shown("srt", cues)) == 2


def test_dashes_and_positions_stay_in_place():
    assert translated("srt", srt("{\\an8}- one two\n- three four"), backwards) == srt(
        "{\\an8}- two one\n- four three"
    )


@pytest.mark.parametrize(
    ("output", "cues"),
    [
        ("<g1>aaa bbb ccc ddd</g1>", ["<b>aaa bbb</b>", "<b>ccc ddd</b>"]),
        ("<g1>我回家的时候，狗在睡觉</g1>", ["<b>我回家的时候，</b>", "<b>狗在睡觉</b>"]),
        ("<g1>Ja</g1>", ["<b>Ja</b>", "<b>Ja</b>"]),
    ],
)
def test_every_cue_gets_words_and_whole_tags(output, cues):
    assert translated("srt", srt("one <b>two</b>", "six ten"), lambda text: output) == srt(*cues)


def test_webvtt_keeps_its_comments_styles_identifiers_and_settings():
    original = WEBVTT.format("Fish &amp; chips.", "One <00:03.500>two")
    assert translated("vtt", original) == WEBVTT.format("FISH &amp; CHIPS.", "ONE <00:03.500>TWO")


def test_an_output_stays_text():
    escaped = HOSTILE_AS_TEXT.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert translated("vtt", WEBVTT.format("a.", "b."), hostile) == WEBVTT.format(escaped, escaped)
    written = translated("srt", srt("One.", "Two\nlines."), hostile)
    assert (written.count("-->"), written.count("<"), written.count("\n\n")) == (2, 0, 2)
    assert [(cue.start, cue.end) for cue in pysubs2.SSAFile.from_string(written)] == [(0, 1000), (1000, 2000)]


def test_srt_without_numbers_or_blank_lines_is_read():
    cues = "00:00:01.000 --> 00:00:02.000\nOne.\n2\n0:00:03,5 --> 0:00:04,0\nTwo.\n\nThree.\n"
    assert translated("srt", cues) == cues.upper()


@pytest.mark.parametrize(
    ("format", "text", "line"),
    [
        ("srt", srt("One.") + "2\n00:00:03,000 -> 00:00:04,000\nTwo.\n", 6),
        ("srt", srt("One.") + "2\n00:00:03,000 --> 00:00:\nTwo.\n", 6),
        ("srt", srt("One.") + "2\nTwo.\n", 6),
        ("srt", "Just some text.\n", 1),
        ("vtt", srt("One."), 1),
        ("vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nOne.\n\nTwo.\n", 6),
    ],
)
def test_damage_is_refused_with_its_line(format, text, line):
    with pytest.raises(InputError, match=f"file.{format}, line {line}: "):
        translated(format, text)
