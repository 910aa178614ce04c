"""The tokenizer and the formulas of the COCO caption evaluation."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from rapidfuzz.distance import LCSseq

ORDERS = (1, 2, 3, 4)
RECALL_WEIGHT = 1.2  # ROUGE-L's beta
LENGTH_SPREAD = 6  # CIDEr-D's sigma
# COCO's guards against dividing by zero. They show in a mean over small corpora, such as videos.
_MATCH_FLOOR, _COUNT_FLOOR = 1e-15, 1e-9

_Ngrams = Counter[tuple[str, ...]]


class Sentence:
    """Tokens, whose n-grams are counted once for all scores."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens

    @cached_property
    def ngrams(self) -> list[_Ngrams]:
        shifted = [self.tokens[order - 1 :] for order in ORDERS]
        return [Counter(zip(*shifted[:order], strict=False)) for order in ORDERS]


Example = tuple[Sentence, Sequence[Sentence]]  # an output and its references


def bleu_statistics(output: Sentence, references: Sequence[Sentence]) -> list[int]:
    """The output's length, the closest reference's, then the matched and all n-grams of each order."""
    length = len(output.tokens)
    _, closest = min((abs(len(other.tokens) - length), len(other.tokens)) for other in references)
    statistics = [length, closest]
    for index, produced in enumerate(output.ngrams):
        matched: dict[tuple[str, ...], int] = {}
        for reference in references:
            wanted = reference.ngrams[index]
            for ngram in produced.keys() & wanted.keys():
                matched[ngram] = max(matched.get(ngram, 0), min(produced[ngram], wanted[ngram]))
        statistics += [sum(matched.values()), max(length - index, 0)]
    return statistics


def bleu_from_sums(sums: Sequence[float], order: int) -> float:
    length, wanted_length, *counts = sums
    precision = math.prod(
        (counts[2 * index] + _MATCH_FLOOR) / (counts[2 * index + 1] + _COUNT_FLOOR) for index in range(order)
    )
    shortfall = (wanted_length + _COUNT_FLOOR) / (length + _MATCH_FLOOR)
    return 100 * precision ** (1 / order) * math.exp(min(0, 1 - shortfall))


def bleu_scores(examples: Iterable[Example]) -> dict[str, float]:
    """`bleu_1` to `bleu_4` of a corpus."""
    rows = (bleu_statistics(*example) for example in examples)
    sums = [sum(column) for column in zip(*rows, strict=True)]
    return {f"bleu_{order}": bleu_from_sums(sums, order) for order in ORDERS}


def rouge_l(output: Sentence, references: Sequence[Sentence]) -> float:
    """From 0 to 1. The best precision and the best recall may come from different references."""
    common = [LCSseq.similarity(output.tokens, reference.tokens) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(output.tokens)
    recall = max(size / len(other.tokens) for size, other in zip(common, references, strict=True) if size)
    return (1 + RECALL_WEIGHT**2) * precision * recall / (recall + RECALL_WEIGHT**2 * precision)


def cider(examples: Sequence[Example]) -> float:
    """CIDEr-D times 100."""
    return math.fsum(cider_of_each(examples)) / len(examples)


def cider_of_each(examples: Sequence[Example], weighted: bool = True) -> list[float]:
    """Times 100. If `weighted`, an n-gram weighs less the more of these examples have it in a reference."""
    frequencies = Counter(
        ngram
        for _, references in examples
        for ngram in set().union(*(ngrams for reference in references for ngrams in reference.ngrams))
    )
    rarest = math.log(len(examples)) if weighted else 1.0
    weights = {
        ngram: rarest - math.log(count) for ngram, count in frequencies.items() if weighted and count > 1
    }

    def vectors(sentence: Sentence) -> list[dict[tuple[str, ...], float]]:
        return [
            {key: count * weights.get(key, rarest) for key, count in own.items()} for own in sentence.ngrams
        ]

    scores = []
    for output, references in examples:
        total, produced = 0.0, vectors(output)
        for reference in references:
            gap = (len(output.tokens) - len(reference.tokens)) / LENGTH_SPREAD
            for given, wanted in zip(produced, vectors(reference), strict=True):
                if overlap := math.fsum(
                    min(given[key], wanted[key]) * wanted[key] for key in given.keys() & wanted
                ):
                    norms = math.hypot(*given.values()) * math.hypot(*wanted.values())
                    total += overlap / norms * math.exp(-(gap**2) / 2)
        scores.append(1000 * total / (len(ORDERS) * len(references)))
    return scores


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
