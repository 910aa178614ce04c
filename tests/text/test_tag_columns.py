"""Each column of a source has its own tokens."""

import pytest

from seqsmith.text.columns import column_kinds
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

WORDS = [a + b + c for a in "ktpV" for b in "aeio" for c in "nlrs"]


@pytest.mark.parametrize(
    ("row", "kinds"),
    [
        ("{word}\tV;{number}", ("text", ";")),
        ("Case=Nom|N={number}\t{word}", ("|", "text")),
        ("{word}\tlanguage{number}\tV {number}", ("text", "tag", " ")),
        ("{word}\t{word}s", ()),
        ("{word};{number}", ()),
    ],
)
def test_columns_of_tags_are_told_from_text(row, kinds):
    assert column_kinds([row.format(word=word, number=at % 3) for at, word in enumerate(WORDS)]) == kinds


@pytest.mark.parametrize("tokens", ["character", "subword", "word"])
def test_a_tag_is_one_token_and_no_letter(tokens):
    settings = TokenizerSettings(tokens=tokens, columns=("text", ";"), detach=True)
    tokenizer = Tokenizer.learn([f"{word}\tV;V.PTCP" for word in WORDS], settings)
    ids, unseen = tokenizer.encode(["Van\tV.PTCP; V", "Van", "Van\tPTCP"])
    assert ids[0][:-3] == ids[1][:-1]
    assert tokenizer.spell(ids[0][-3:-1]) == ["\t2:V.PTCP", "\t2:V"]
    assert unseen == {2: "\t2:PTCP"}
