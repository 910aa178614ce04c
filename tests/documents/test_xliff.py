from xml.etree import ElementTree

import pytest
from translators import HOSTILE_AS_TEXT, backwards, hostile, shown, translated

from seqsmith import InputError

NEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def version_1(body):
    return (
        "<?xml version='1.0'?>\n"
        "<xliff version='1.2' xmlns='urn:oasis:names:tc:xliff:document:1.2'><!-- é -->\n"
        f"<file original='a' source-language='en' datatype='plaintext'><body>\n{body}\n</body></file></xliff>"
    )


def version_2(body, target=' trgLang="de"'):
    root = f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"{target}>'
    return f'{root}<file id="f">{body}</file></xliff>'


def unit(source, target=""):
    return f"<trans-unit id='1'><source>{source}</source>{target}</trans-unit>"


def test_a_new_target_follows_its_source_with_its_state_and_a_note():
    body = "<trans-unit id='1'>\n  <source>a &amp; %@</source>{}\n  <note>why</note>\n</trans-unit>"
    added = f"\n  <target {NEW}>A &amp; %@</target>"
    added += '\n  <note from="seqsmith">Machine translation, confidence 0.50</note>'
    assert translated("xliff", version_1(body.format("")), confidence=0.5) == version_1(body.format(added))


@pytest.mark.parametrize("target", ["<target/>", "<target> </target>", '<target state="new">a</target>'])
def test_a_target_that_holds_no_translation_is_filled_in(target):
    assert translated("xliff", version_1(unit("a", target))) == version_1(
        unit("a", f"<target {NEW}>A</target>")
    )


@pytest.mark.parametrize(
    "content",
    [
        version_1(unit("a", "<target>b</target>") + unit("OK", "<target>OK</target>")),
        version_1(unit("a", "<target state='new'>a draft</target>")),
        version_1(unit("<x id='1'/>", "<target><x id='1'/></target>")),
        version_1(f"<group translate='no'>{unit('a')}</group>"),
        version_2('<unit id="1" translate="no"><segment><source>a</source></segment></unit>', ""),
        version_2('<unit id="1"><segment><source>a</source><target>b</target></segment></unit>'),
    ],
)
def test_translated_and_locked_units_stay(content):
    assert translated("xliff", content, confidence=0.5) == content


def test_inline_elements_move_with_their_words():
    bold = '<bpt id="3">&lt;b></bpt>{}<ept id="3">&lt;/b></ept>'
    source = f'one <g id="1">two three</g> <x id="2"/> {bold.format("four five")} <ph id="4">code</ph>'
    target = f'<ph id="4">code</ph> {bold.format("five four")} <x id="2"/> <g id="1">three two</g> one'
    expected = version_1(unit(source, f"<target {NEW}>{target}</target>"))
    assert translated("xliff", version_1(unit(source)), backwards) == expected


def test_a_segmented_source_gives_a_segmented_target():
    marked = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
    segmented = f"<seg-source>{marked.format('a b', 'c d')}</seg-source>"
    target = f"<target {NEW}>{marked.format('b a', 'd c')}</target>"
    written = translated("xliff", version_1(unit("a b c d", segmented)), backwards)
    assert written == version_1(unit("a b c d", segmented + target))


def test_version_2_marks_the_segment_and_names_the_language():
    text = '{} <pc id="1">{}</pc> <mrk id="2" translate="no">kept</mrk>'
    source = f"<source>{text.format('a', 'b')}</source>"
    ignorable = "<ignorable><source> </source></ignorable>"
    original = version_2(f'<unit id="1"><segment>{source}</segment>{ignorable}</unit>', "")
    assert translated("xliff", original, confidence=0.5, language="de") == version_2(
        '<unit id="1"><notes><note category="seqsmith">Machine translation, confidence 0.50</note></notes>'
        f'<segment state="translated" subState="seqsmith:needs-review">{source}'
        f"<target>{text.format('A', 'B')}</target></segment>{ignorable}</unit>"
    )


def test_line_breaks_count_unless_they_only_indent_the_file():
    assert shown("xliff", version_1(unit("a\nb") + unit("\n  c\n  d\n"))) == ["a\nb", "c d"]


def test_an_output_stays_text():
    root = ElementTree.fromstring(translated("xliff", version_1(unit("a")), hostile))
    assert root.find(".//{*}target").text.split() == HOSTILE_AS_TEXT.split()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (version_1(unit("a & b")), "line 4: not valid XML"),
        (version_1(unit("a"))[:-20], "line 5: not valid XML"),
        (version_1("<trans-unit id='1'/>"), "line 4: this <trans-unit> has no <source>"),
        (version_1("<group>" * 300 + "</group>" * 300), "line 4: its elements are nested over 200 deep"),
        ('<!DOCTYPE xliff [\n<!ENTITY a "b">]><xliff>&a;</xliff>', "line 2: it has XML entities"),
        ('<!DOCTYPE xliff SYSTEM "xliff.dtd"><xliff>&a;</xliff>', "line 1: it has XML entities"),
        ("<html/>", "line 1: this is not XLIFF"),
    ],
)
def test_damage_is_refused_with_its_line(content, message):
    with pytest.raises(InputError, match=f"file.xliff, {message}"):
        translated("xliff", content)
