"""Raw text to words, split as tagged corpora usually are."""

import re
import unicodedata
from collections.abc import Callable

Offsets = list[tuple[int, int]]

_WHOLE = re.compile(
    r"""(?: (?:https?://|www\.) (?:[^()]|\([^()]*\))* (?:[\w/=]|\([^()]*\))
          | [@\#]\w+
          | [-+−]?[.,]?\d+ (?:[.,:/]\d+)*
          | (?:[^\W\d_]\.){2,}
          | [:;=]-?[()DP] | <3 )""",
    re.VERBOSE,
)
_CLITIC = re.compile(r"(?:n['’]t|['’](?:s|m|d|re|ve|ll))\Z", re.IGNORECASE)
_LONGEST_PEELED = 2000  # peeling takes quadratic time


def split_words(text: str, known: Callable[[str], bool]) -> Offsets:
    """Where the words are. Punctuation and clitics are peeled off a piece until what is left is known."""
    offsets: Offsets = []
    for piece in re.finditer(r"\S+", text):
        start, end = piece.span()
        endings: Offsets = []
        while 1 < end - start <= _LONGEST_PEELED and not _stays_whole(text[start:end], known):
            leading, trailing = _next_peel(text[start:end], known)
            if leading:
                offsets.append((start, start + leading))
            elif trailing:
                endings.append((end - trailing, end))
            else:
                break
            start, end = start + leading, end - trailing
        offsets += [(start, end), *reversed(endings)]
    return offsets


def _stays_whole(piece: str, known: Callable[[str], bool]) -> bool:
    return known(piece) or len(set(piece)) == 1 or bool(_WHOLE.fullmatch(piece) or _CLITIC.match(piece))


def _next_peel(piece: str, known: Callable[[str], bool]) -> tuple[int, int]:
    """How many characters come off the start, or else off the end. A run such as `...` is one word."""
    leading = len(piece) - len(piece.lstrip(piece[0])) if _is_punctuation(piece[0]) else 0
    trailing = len(piece) - len(piece.rstrip(piece[-1])) if _is_punctuation(piece[-1]) else 0
    if not trailing and (clitic := _CLITIC.search(piece)):
        trailing = len(clitic[0])
    if leading and not _WHOLE.match(piece) and not (trailing and known(piece[:-trailing])):
        return leading, 0
    return 0, trailing


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith(("P", "Sc")) or character in "<>`"
