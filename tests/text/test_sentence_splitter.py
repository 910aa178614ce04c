from itertools import pairwise

import pytest

from seqsmith.tasks.tagging.annotations import SpanSplitter

_LONG = "The committee met on Tuesday to hear from the mayor of New"


@pytest.mark.parametrize(
    "marked",
    [
        "It rains. |We stay! |Do you? |Yes",
        "Dr. Smith met J. K. Rowling at example.com for 3.5 hours. |Good.",
        'He said "Go." |She went (fast.) |"Why?" he asked. |“So.”',
        "« Il pleut. » |Oui. |»Nein.«",
        "Yahoo! is big... and older. |so it goes. |really",
        "1. Open it. |2. Close it.",
        "你好。|“再见！”|好",
        "नमस्ते। |ठीक है। |ሰላም፡፡ |Τι; |Ναι",
        "A title\r\n|A line that goes\r\non\n\n|and a paragraph\u2029|too",
        f"Now {_LONG}\nYork.\n|Next",
        "\n. . ?",
    ],
)
def test_sentences_start_at_the_bars(marked):
    text, splitter = marked.replace("|", ""), SpanSplitter()
    words = splitter.words_in(text)
    cuts = [0, *(words[at][0] for at in splitter.starts(text, words)[1][1:]), None]
    assert [text[start:end] for start, end in pairwise(cuts)] == marked.split("|")
