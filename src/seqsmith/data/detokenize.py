"""Undoing the spaces that a tokenizer put around punctuation and English clitics."""

import re
from collections.abc import Iterator

import regex

_CLITIC = re.compile(r"(?<=\w)(?: ['’] ?|['’] )(s|t|m|d|ll|ve|re|clock|am)(?![\w'’-])", re.IGNORECASE)
_NEGATION = re.compile(r"(?<=\w) (?=n['’]t\b)", re.IGNORECASE)
# Marks join only where they stand alone, which spares `:)` and `.5`. Each match ends with its space.
_CLOSING = regex.compile(
    r"(?<=[^\s|]) (?=(?:[\p{Terminal_Punctuation}--[;:፡]]+|[;:%)\]])\"?(?!\S))", regex.V1
)
_OPENING = re.compile(r"(?<!\S)(?:[(\[¿¡]|[$£€¥](?= \d)) ")
# One language's opening quote is another's closing one, so only pairing tells which side a quote belongs to.
_PAIRS = ('""', "“”", "„“", "„”", "””", "‘’", "‚‘", "‚’", "«»", "»«", "»»", "‹›", "›‹", "››", "「」", "『』")
_QUOTE = re.compile(rf"(?<!\S)[{''.join(_PAIRS)}](?!\S)")
_OPENERS = {pair[0] for pair in _PAIRS}


def detokenize(text: str) -> str:
    """`I'll go, ok?` for `I ’ ll go , ok ?`."""
    text = _CLITIC.sub(lambda clitic: "'" + (clitic[1] if clitic[1].isupper() else clitic[1].lower()), text)
    text = _NEGATION.sub("", text)
    gaps = {match.end() - 1 for pattern in (_CLOSING, _OPENING) for match in pattern.finditer(text)}
    gaps.update(_inside_quotes(text))
    return re.sub(" ", lambda space: "" if space.start() in gaps else " ", text)


def _inside_quotes(text: str) -> Iterator[int]:
    """The positions just after the opening quotes and just before the closing ones."""
    unclosed: list[int] = []
    for quote in _QUOTE.finditer(text):
        if unclosed and text[unclosed[-1]] + quote[0] in _PAIRS:
            yield from (unclosed.pop() + 1, quote.start() - 1)
        elif quote[0] in _OPENERS:
            unclosed.append(quote.start())
    # A quotation may go on in the next text. Its lone quote is read as in English.
    yield from (at + 1 for at in unclosed if text[at] in "“„")
    yield from (at - 1 for at in unclosed if text[at] == "”")
