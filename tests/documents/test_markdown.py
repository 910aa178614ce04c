import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from translators import HOSTILE_AS_TEXT, backwards, hostile, shown, translated

rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render

# Words in «» are prose. Everything else has to stay.
PAGE = """\
---
title: Front matter
---

# «1. The *big* title» {#anchor} ##

«Underlined»
==========

«Some __bold__ text,» `code`, [«a link»](http://a.b/c_d "«its title»"), ![«a picture»](x.png),

<https://x.y>, https://a.b/__init__.py «and» &copy; «a note»[^note] «on» $x^2$ «for $5 in» {{< short code >}}.

«Press» <kbd>Ctrl</kbd> «or» <span translate="no">Go</span> «at» <b title="«once»">«once»</b>,\\
«after a break».

> [!NOTE]
> «A quotation that goes on and on and on and on and on»
> «over two lines».

- [x] «a task»
  1. «nested»

| «Name» | «One \\| two» |
|------|--:|
| `a\\|b` «cell» |   «name»   |

```python
fenced code
```

    indented code

<div align="center">
  <img src="a.png" alt="«A logo»"> «and words»
</div>

<div translate="no">

Not this.

</div>

::: tip
«Inside»
:::

!!! note "«A title»"
    «Its body»

<!-- a comment -->

[label]: http://r
[^note]: «The note».
[^other]: «Another».
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_the_prose_changes(line_end):
    page = PAGE.replace("\n", line_end)
    expected = re.sub("«(.*?)»", lambda prose: prose[1].upper(), page)
    assert translated("md", re.sub("[«»]", "", page)) == expected


def test_a_translation_that_equals_its_source_changes_no_byte():
    page = "A   *spaced* \\. &#65;\n   paragraph [label]\n\n[label]: u\n"
    assert translated("md", page, str) == page


def test_a_paragraph_is_shown_whole_with_its_markup_as_tags():
    assert shown("md", "A **big\ndog** &amp; `x` [runs](u) \\*.") == [
        "A <g1>big dog</g1> & <x2/> <g3>runs</g3> *."
    ]


@pytest.mark.parametrize("link", ["[the label]", "[the label][]"])
def test_a_link_that_its_text_names_keeps_its_target(link):
    page = translated("md", f"See {link}\n\n[the label]: /u\n", backwards)
    assert rendered(page) == '<p><a href="/u">label the</a> See</p>\n'


def test_emphasis_holds_where_stars_would_not():
    page = translated("md", "a **b** c", lambda text: "这是<g1>“重点”</g1>内容")
    assert rendered(page) == "<p>这是<strong>“重点”</strong>内容</p>\n"


BLOCKS = ["x", "# x", "x\n===", "> - x", "| x |\n|---|", "x | 1\n---|---", "[x](u)", "*x*", "<div>x</div>"]


def same_page_with(text, block):
    """Whether the block with this translation renders as it does with that text in place of its own."""
    page = html.unescape(rendered(translated("md", block, lambda source: text)).replace("&lt;", "‹"))
    expected = rendered(block).replace("x", text.replace("<", "‹"))
    return page.split() == expected.split()


@pytest.mark.parametrize("block", BLOCKS)
def test_an_output_stays_text(block):
    assert same_page_with(HOSTILE_AS_TEXT, block)


_SYNTAX = [*"*_`[]()<>!#|\\~&-+=:$ a", "1.", "---", "```", "&amp;", "<b>", "{{", "}}", "[^a]", "!!! "]


@given(st.lists(st.sampled_from(_SYNTAX), min_size=1).map("".join).filter(str.strip), st.sampled_from(BLOCKS))
def test_no_output_becomes_markup(text, block):
    assert same_page_with(text.strip(), block)


def test_outputs_leave_the_structure_of_a_whole_page():
    page = re.sub("[«»]", "", PAGE)
    before, after = (re.findall(r"<\w+", rendered(one)) for one in (page, translated("md", page, hostile)))
    assert after == before
