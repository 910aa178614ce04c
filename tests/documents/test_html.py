import re

import pytest
from translators import HOSTILE_AS_TEXT, backwards, hostile, shown, translated

from seqsmith import InputError
from seqsmith.documents.html import tokenize

# Words in «» are prose. Everything else has to stay.
PAGE = """\
<!DOCTYPE html>
<html lang=en><head><title>«Fish» &amp; «chips»</title><meta name="description" content="«My page»">
<meta name="viewport" content="width=device-width">
<style>p { color: red }</style><script>if (a<b) say("hello")</script></head>
<BODY class = 'plain'><!-- a comment -->
<p>
  «Some» <b>«bold»</b> «text»&nbsp;«and» <code>&lt;<i>y</i></code>, <a href="x" title='«a link»'>«link»</a>.
<p><img src=a alt="«A dog»"><br/>«Hello», {{ user.name }}{% if a > b %} «and» &lt;g1&gt;{% endif %}
<p translate="no" title="kept">Kept <span translate="yes">«but this»</span> kept
<p>«After» <span class="x notranslate">Brand <span>name</span></span> «it» <svg><text>kept</text></svg>
<ul><li translate=no>One<li>«Two»</ul><pre>kept <b>too</b></pre>
<input placeholder="«Search»" value="kept"><input type=submit value="«Go»"><textarea>kept</textarea>
<p>«So» <b>«badly» <i>«nested»</b> «tags»</i> «stay»</span>
</BODY></html>
"""


def test_only_the_prose_changes():
    assert translated("html", re.sub("[«»]", "", PAGE)) == re.sub("«(.*?)»", lambda one: one[1].upper(), PAGE)


def test_a_block_is_shown_whole_and_a_menu_link_by_link():
    page = "<nav><a href=a>Home</a> | <a href=b>About us</a></nav><p>A <a href=c>big\n  dog</a> runs<div>far"
    assert shown("html", page) == ["Home", "About us", "A <g1>big dog</g1> runs", "far"]


def test_elements_move_with_their_words_and_their_attributes_are_translated():
    page = '<p>See <a href="u" title="my dog">the dog</a> <img alt=one&#32;two> here</p>'
    expected = '<p>here <img alt="two one"> <a href="u" title="dog my">dog the</a> See</p>'
    assert translated("html", page, backwards) == expected


def test_an_output_stays_text():
    page = re.sub("[«»]", "", PAGE)
    before, after = (tokenize(one)[0] for one in (page, translated("html", page, hostile)))
    assert [(one.kind, one.name, list(one.attributes)) for one in after if one.kind != "text"] == [
        (one.kind, one.name, list(one.attributes)) for one in before if one.kind != "text"
    ]
    assert next(one for one in after if one.name == "img").attributes["alt"] == HOSTILE_AS_TEXT


def test_a_page_keeps_the_encoding_that_it_declares():
    page = b'<meta charset="iso-8859-1"><p>gr\xfcn'
    assert translated("html", page, lambda text: f"{text} я") == page + b" &#1103;"


def test_the_language_is_set_if_it_is_given():
    assert translated("html", "<html lang=de>a", language="pt-BR") == '<html lang="pt-BR">A'


@pytest.mark.parametrize("damage", ["<!-- never closed\n<p>b</p>", '<a href="x'])
def test_a_page_that_is_cut_off_is_refused_with_the_line(damage):
    with pytest.raises(InputError, match=r"file\.html, line 2: a tag or comment starts here"):
        translated("html", f"<p>a</p>\n{damage}")
