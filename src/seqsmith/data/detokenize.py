"""Undoing the spaces that a tokenizer put around punctuation and English clitics."""

import re

_CLITIC = re.compile(r"(?<=\w)(?: ['’] ?|['’] )(s|t|m|d|ll|ve|re|clock|am)(?![\w'’-])", re.IGNORECASE)
_NEGATION = re.compile(r"(?<=\w) (?=n['’]t\b)", re.IGNORECASE)
_QUOTED = re.compile(r'(?<!\S)" ([^"]+) "(?!\S)')
# Marks join only where they stand alone, which spares `:)` and `.5`.
_CLOSING = re.compile(r"(?<=[^\s|]) (?=(?:[.,!?]+|[;:%)\]”])\"?(?!\S))")
_OPENING = re.compile(r"(?<!\S)([(\[“¿¡]|[$£€¥](?= \d)) ")


def detokenize(text: str) -> str:
    """`I'll go, ok?` for `I ’ ll go , ok ?`."""
    text = _CLITIC.sub(lambda clitic: "'" + (clitic[1] if clitic[1].isupper() else clitic[1].lower()), text)
    text = _QUOTED.sub(r'"\1"', _NEGATION.sub("", text))
    return _OPENING.sub(r"\1", _CLOSING.sub("", text))
