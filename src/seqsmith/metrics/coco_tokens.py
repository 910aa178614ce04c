"""The tokens that COCO's caption scores count: Penn Treebank tokens, in lower case, without punctuation."""

import re
import unicodedata
from functools import cache

# Their full stop belongs to the token.
_ABBREVIATIONS = (
    "mr mrs ms dr drs prof sen rep gov gen col lt sgt capt cpl maj adm rev hon pres jr sr esq bros "
    "st ste mt ft ave blvd rd sq bldg dept univ assn inc co corp ltd plc intl natl etc vs al cf est ext tel "
    "jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri "
    "ala ariz calif colo conn ct fla ga ind kan ky md mich minn mo mont neb nev okla penn tenn va vt wis wyo"
)
_ABBREVIATIONS_IF_CAPITALISED = "Ark Del Ill La Mass Miss Ore Pa Tex Wash"
_SPELLINGS = {
    **dict.fromkeys("‘‛‹›", "`"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("–—―", " -- "),
    **dict.fromkeys("‐‑", "-"),
    **dict.fromkeys("\xad\u200b\ufeff", ""),
    "’": "'",
    "…": " ... ",
    "€": " $ ",
    "£": " # ",
    "¢": " cents ",
    "¼": " 1/4 ",
    "½": " 1/2 ",
    "¾": " 3/4 ",
    "⅓": " 1/3 ",
    "⅔": " 2/3 ",
}
# COCO lists the brackets among the punctuation in upper case, so after lower-casing they stay.
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}

# Symbols outside ASCII are set apart first, so whatever else is outside it counts as a letter.
_LETTER = r"[^\s\x00-@\[-`{-\x7f]"
_ALNUM = r"[^\s\x00-/:-@\[-`{-\x7f]"
_END = rf"(?!{_ALNUM})"
_CLITIC = rf"(?:n't|'(?:[smd]|re|ve|ll)){_END}"
_PART = rf"(?:[dlo]'(?={_ALNUM}{{2}}))?{_ALNUM}+"

_JOINS = re.compile(
    rf"(?<={_ALNUM})(?={_CLITIC})|(?<=\bcan)(?=not\b)|(?<=\b(?:gon|wan))(?=na\b)|(?<=\bgot)(?=ta\b)"
    r"|(?<=\b(?:gim|lem))(?=me\b)",
    re.IGNORECASE,
)
# As in a lexer, the rule with the longest match gives the token.
_RULES = [
    re.compile(rule, re.IGNORECASE)
    for rule in (
        rf"{_PART}(?:[-_]{_PART})*",  # twin-hulled, o'clock
        rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)+",  # example.com
        r"[a-z0-9]+(?:-[a-z]+){0,2}(?:/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}",  # and/or, 1/2
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",  # 1,000.5, 10:30
        r"\d+(?:[.,]\d+)+(?:-[a-z0-9]+)+",  # 3.5-inch
        r"(?-i:[A-Z]+(?:[&+][A-Z]+)+)",  # AT&T
        r"[a-z](?:\.[a-z])+\.|[a-z]\.(?= )|(?:nos?|figs?)\.(?= ?\d)",  # p.m., an initial, No. 5
        rf"(?:{_ABBREVIATIONS.replace(' ', '|')}|(?-i:{_ABBREVIATIONS_IF_CAPITALISED.replace(' ', '|')}))\.",
        rf"{_LETTER}{_ALNUM}*\.(?=[,;:])",  # a full stop before a comma marks an abbreviation
        rf"{_CLITIC}|'n'|'(?:n|em|till?|cause|[2-9]0s){_END}",
        rf"{_LETTER}+[aeiouy]'[aeiou]{_LETTER}*",  # ma'am
        r"https?://[^\s\"<>|()]*[^\s\"<>|().!?{},-]|\w[\w.+-]{0,63}@\w+(?:[.-]\w+)*",
        rf"#{_LETTER}+|@[a-z_]\w*",
        r"[?!]+|\.{3,}|-+|\*+|_+|#+|\S",
    )
]
_PUNCTUATION = re.compile(r"""['"`?!,:;]|\.+|-{1,4}""")
_PLAIN_WORD = re.compile(r" *(?:([A-Za-z]+),?(?: |$))?")


def coco_tokens(text: str) -> list[str]:
    """`A man's dog doesn't run.` gives `a man 's dog does n't run`."""
    if not text.isascii():
        text = "".join(map(_respelled, unicodedata.normalize("NFC", text)))
    text = _JOINS.sub(" ", " ".join(text.replace("&amp;", "&").split()))
    tokens, position = [], 0
    while position < len(text):
        plain = _PLAIN_WORD.match(text, position)
        if plain and plain[0]:
            token, position = plain[1], plain.end()
        else:
            token = max((match[0] for rule in _RULES if (match := rule.match(text, position))), key=len)
            position += len(token)
        if token and not _PUNCTUATION.fullmatch(token):
            tokens.append(_BRACKETS.get(token) or token.lower())
    return tokens


@cache
def _respelled(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    is_symbol = not character.isascii() and unicodedata.category(character)[0] in "PS"
    return f" {character} " if is_symbol else character
