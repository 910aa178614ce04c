import codecs

import pytest
from translators import shown, translated

from seqsmith import InputError

WRAPPED = """\
A title

This paragraph was wrapped at a margin, as those of
old books and of e-mails are. It has a second
sentence too.

> A quotation is wrapped at the very same margin as
> all the rest.

  - An item of a list can be so long that it takes
    two lines.
  -\xa0A short one
"""


def test_wrapped_lines_are_one_paragraph():
    assert shown("txt", WRAPPED) == [
        "A title",
        "This paragraph was wrapped at a margin, as those of old books and of e-mails are. "
        "It has a second sentence too.",
        "A quotation is wrapped at the very same margin as all the rest.",
        "An item of a list can be so long that it takes two lines.",
        "A short one",
    ]
    assert translated("txt", WRAPPED) == WRAPPED.upper()


def test_a_longer_translation_is_wrapped_at_the_same_margin():
    lines = translated("txt", WRAPPED, lambda text: f"{text} {text}").splitlines()
    assert len(lines) > len(WRAPPED.splitlines())
    assert max(map(len, lines)) <= 51
    assert sum(line.startswith("> ") for line in lines) == 3


@pytest.mark.parametrize(
    "lines",
    [
        ["A dog runs across the green meadow.", "A woman reads a book in the garden.", "Two men cook."],
        ["Council approves the new city budget", "Storm closes schools in the north", "Team wins the cup"],
        ["a dog runs across the green meadow", "a woman reads a book in the garden"],
        ["Dear Ann,", "thank you."],
        ["A long line " * 20 + "without an end", "and another."],
    ],
)
def test_lines_that_stand_alone_are_not_joined(lines):
    assert shown("txt", "\n".join(lines)) == lines


def test_chinese_is_joined_and_wrapped_without_spaces():
    text = "一只狗跑过绿色的草地然后它又跑回了自己\n的家里。\n"
    assert shown("txt", text) == [text.replace("\n", "")]
    assert translated("txt", text, lambda one: one.replace("狗", "小狗")).split("\n")[1] == "己的家里。"


def test_columns_and_page_breaks_stay():
    assert (
        translated("txt", "name\tfirst value    last\n\x0cpage\n") == "NAME\tFIRST VALUE    LAST\n\x0cPAGE\n"
    )


@pytest.mark.parametrize(
    ("mark", "codec", "encoding"),
    [
        (b"", "utf-8", None),
        (codecs.BOM_UTF8, "utf-8", None),
        (codecs.BOM_UTF16_LE, "utf-16-le", None),
        (codecs.BOM_UTF16_BE, "utf-16-be", None),
        (b"", "cp1252", "cp1252"),
    ],
)
@pytest.mark.parametrize("text", [WRAPPED.replace("\n", "\r\n"), "größer\r\n\n12\rtwo  \r\r\nno end"])
def test_encoding_mark_and_line_ends_stay(mark, codec, encoding, text):
    assert translated("txt", mark + text.encode(codec), encoding=encoding) == mark + text.upper().encode(
        codec
    )


def test_a_translation_that_the_encoding_cannot_hold_is_utf_8():
    assert (
        translated("txt", b"5\xb0\nHund\n", lambda text: "собака", encoding="cp1252")
        == "5°\nсобака\n".encode()
    )


def test_bytes_of_another_encoding_are_refused_with_their_line():
    with pytest.raises(InputError, match=r"file.txt, line 2: .* --encoding"):
        translated("txt", b"one\ngr\xf6\xdfer\n")
