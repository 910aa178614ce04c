"""Finding what a translation must carry over: numbers, addresses, placeholders, tags and unknown symbols."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import regex

from seqsmith.tasks.seq2seq.text.profile import LETTERS, STAND_INS, Profile
from seqsmith.text.scripts import UNSPACED, is_unspaced

# A word or a number has a part in its sentence. A mark, such as an emoji, has only a place, and so has each
# tag of a pair. Respelled text is what the model reads instead of what is written.
Kind = Literal["word", "number", "mark", "opening", "closing", "respelled"]
SLOT_KINDS = ("word", "number")  # the model reads a stand-in for these

LINE_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_DEEPEST_TAGS = 32  # deeper ones are placed as marks
_NUMBER = r"\d{1,3}(?:[ \u00a0\u202f]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,:/'’٫٬–-]\d+)*"
_UNIT = (
    r"(?:[x×]\d+)+|(?:[A-Z]{1,3}|[kmc]?m|[km]?g|m[ls]|p[xt]|k[BWV]h?|[kMG]?Hz)(?![a-zA-Z])"  # 3x4, 3D, 5km
)
_IN_ADDRESS = rf"[^\s<>\"\u3000-\u303f\uff00-\uffef{UNSPACED}]"
_IN_MAILBOX = rf"[[\w.+-]--{UNSPACED}]"
_IN_NAME = rf"[\w--{UNSPACED}]"
_FILE_NAME = rf"\.?{_IN_NAME}++(?:[.-]{_IN_NAME}++)*+"
# An address leaves the sentence its punctuation, and a bracket that it did not open.
_ADDRESS_END = r"(?<![.,;:!?'\]}\p{Pi}\p{Pf}])(?<!\)(?<!\(\S{0,100}\)))"
_PRINTF = r"(?<!\d)%(?:\d+\$|\(\w+\))?[-+#0]*+\d*(?:\.\d+)?(?:hh?|ll?|z)?"  # without its last letter
# For each kind of span, the ways to write one. At any place, the first that matches counts.
_PATTERNS = {
    "tag": [r"<(?P<slash>/?)(?P<name>[A-Za-z0-9][\w:.-]*+)(?:\s[^<>=]*+=[^<>]*+|\s*/?)>", r"<!--[^<>]*-->"],
    "address": [
        rf"(?<![a-zA-Z])(?:[a-zA-Z]{{2,10}}://|www\.|mailto:){_IN_ADDRESS}+{_ADDRESS_END}",
        rf"(?<!{_IN_MAILBOX}){_IN_MAILBOX}{{1,64}}+@[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+",
        # example.org/a, notes.txt
        r"(?<![a-zA-Z0-9.-])[a-zA-Z][a-zA-Z0-9-]++(?:\.[a-z0-9-]++)*\.[a-z]{2,4}\b"
        rf"(?:/{_IN_ADDRESS}*{_ADDRESS_END})?",
        rf"(?<![^\s(\"'„“«])(?:~|\.\.?|/{_FILE_NAME})(?:/{_FILE_NAME})+/?",  # /usr/bin, ~/notes
        rf"(?<![\w./-])(?:{_FILE_NAME}/)++{_FILE_NAME}(?<=\.[a-z]{{1,4}})",  # src/main.c
        rf"(?<!\w)[A-Z]:(?:\\{_FILE_NAME})+\\?",  # C:\Users
    ],
    "count": [rf"{_PRINTF}[difu]", r"(?<![\w&#])#(?![\w{#])"],  # the second is ICU's
    "placeholder": [
        r"[%$#]?\{(?:[^{}]++|\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+\})*+\}",  # braces, four deep
        rf"{_PRINTF}[sSxXeEgGcpr@]",
        r"(?<!\d)%\d+",
        r"`[^`]++`",
        r"\\u[0-9a-fA-F]{4}",
        r"&(?:[a-z]{2,8}|#\d{1,7});",
        rf"(?<!{_IN_NAME})[@#$](?=\p{{L}}){_IN_NAME}+",  # @anna, #topic, $HOME
        r"(?<!\S)(?:--[a-z][a-z-]*[a-z]|\.[a-z]{3,}\b)",  # --flag, .gitignore
        r"(?<!\w)(?:[a-zA-Z_][a-zA-Z0-9_.]{0,64}+\(\)|[A-Z](?:\+\+|#)(?!\w))",  # print(), C++
        r"(?<![\w+])(?:[A-Z][a-z]{1,7}\+)++[A-Z0-9][a-z0-9]?\b",  # Ctrl+S
        r"(?<![a-zA-Z0-9_](?<!\\[nrt]))(?:[a-z]++\.){0,4}"
        r"[a-zA-Z0-9]*+_[a-zA-Z0-9_]*[a-zA-Z0-9]_*",  # snake_case
    ],
    "escape": [r"(?:\\[nrt])+"],
    "emoji": [
        r"(?:(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[0-9#*]\ufe0f?\u20e3)\X)+",
        r"(?<!\S)[:;]-?[()DP](?![^\s.,!?])",
        r"\[[.…]{0,3}\]",  # an omission, which has only a place too
    ],
    "code": [
        r"(?<![a-zA-Z0-9])[A-Z]++(?:-?\d[a-zA-Z0-9]*|&[A-Z]+\b)",  # A380, AT&T
        r"(?<![a-zA-Z0-9])[A-Z][a-zA-Z]*+\d[a-zA-Z0-9]*",  # Win32
        r"(?<!\w)[A-Z]{1,2}(?:<x\d+/>[A-Z]{0,2})++(?!\w)",  # H₂O, as a document's reader shows it
    ],
    "phone": [r"(?<![\w.,])(?:\+\d|0\d|\(\d{2,5}\))(?:[ /-]?(?:\(\d+\)|\d)){6,15}+(?![.,:]?\d)"],
    "number": [
        r"(?P<sign>(?<![^\s(\[=])[-−–+±#])?"
        rf"(?P<before>\p{{Sc}}\s?)?(?P<digits>{_NUMBER})(?P<unit>{_UNIT})?"
        r"(?P<after>(?:\s(?![%$](?:[\w({@]|[-+#.]\d)))?(?:[\p{Sc}%‰]|°[CF]?\b|°))?"
    ],
    "stand_in": [f"[{STAND_INS}]+"],
}
_ANY_PATTERN = "|".join(f"(?P<{name}>{'|'.join(ways)})" for name, ways in _PATTERNS.items())
_SPAN = regex.compile(
    rf"(?! |(?<=(?<!\\)[a-zA-Z])[a-z])(?:{_ANY_PATTERN})", regex.V1
)  # none starts in a word
_MAY_HOLD_SPAN = re.compile(
    r"[\d_@#%${<&+`[/\\©®\u203c-\u3299\U00010600-\U00010606\U0001f000-\U0001faff]|[.:]\w|[:;]-?[()]|;[DP]|--|\(\)"
)
NUMBER = regex.compile(_NUMBER)
_AFTER_LABEL = regex.compile(
    r"(?<=(?:\w \w*\p{Lu}\p{Ll}+|\b[Vv]ersion|§) |\bv)\d+\.\d\d?(?!\d)"
)  # Python 3.11
_SEPARATOR = regex.compile(r"(?<=\d)\D(?=(\d+))")
_SYMBOL_OR_WORDS = regex.compile(rf"{LETTERS.pattern}|{UNSPACED}+|\X", regex.V1)
_QUOTES = '"“”„«»「」'
_QUOTE_OR_BRACKET = re.compile(f"[{_QUOTES}()]")
_PLAIN_FORMS = {
    **dict.fromkeys("’‘‚ʼ´", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑–—", "-"),
    **dict.fromkeys("\u00ad\u2060\ufeff\u200e\u200f", ""),
}


@dataclass(slots=True)
class Span:
    start: int
    end: int
    kind: Kind
    text: str  # as the output gets it; for respelled text, as the model does
    partner: "Span | None" = None  # the other tag of a pair
    is_address: bool = False


def find_spans(line: str, profile: Profile) -> list[Span]:
    """The spans of a line, in order. Names are found later, once the case of their sentence is known."""
    spans = _compounded(line, _patterned(line, profile)) if _MAY_HOLD_SPAN.search(line) else []
    if profile.alphabet and not profile.characters.issuperset(line):
        unknown = _unknown(blanked(line, spans), profile)
        if not any(span.partner for span in spans):
            _pair_brackets(unknown)
        spans += unknown
        spans.sort(key=lambda span: span.start)
    return spans


def blanked(line: str, spans: list[Span], start: int = 0, end: int | None = None) -> str:
    """`line[start:end]` without these spans: words and numbers become zeros, and the rest spaces."""
    pieces = []
    for span in spans:
        filler = "0" if span.kind in SLOT_KINDS else " "
        pieces += [line[start : span.start], filler * (span.end - span.start)]
        start = span.end
    return "".join([*pieces, line[start:end]])


def with_span(spans: list[Span], new: Span) -> list[Span]:
    """The spans in order, with a new one in place of any that start within it."""
    first, last = (bisect_left(spans, at, key=lambda span: span.start) for at in (new.start, new.end))
    return [*spans[:first], new, *spans[last:]]


def _patterned(line: str, profile: Profile) -> Iterator[Span]:
    open_tags: list[tuple[str, Span]] = []
    for match in _SPAN.finditer(line):
        span = Span(match.start(), match.end(), "word", match[0], is_address=bool(match["address"]))
        if match["number"]:
            span = _number(match, profile)
            if not profile.copies_numbers or match["digits"] in profile.rewritten:
                continue
        elif match[0] in profile.rewritten:
            continue
        elif match["count"] or match["phone"]:
            span.kind = "number"
        elif match["emoji"] or match["escape"]:
            span.kind = "mark"
        elif match["tag"]:
            _pair_tag(match, span, open_tags)
        yield span


def _compounded(line: str, spans: Iterable[Span]) -> list[Span]:
    """The spans, with one for each run such as `%s.%s` or `names[%d]`, whose parts must stay together."""
    result: list[Span] = []
    for span in spans:
        if span.kind == "closing" and result[-1] is span.partner and result[-1].end == span.start:
            start = result.pop().start  # an empty element, which a program fills with words
            span = Span(start, span.end, "word", line[start : span.end])
        if span.kind in SLOT_KINDS:
            before, after = line[span.start - 1 : span.start], line[span.end : span.end + 1]
            if before + after in ("<>", "[]"):
                span.start, span.end, span.text = span.start - 1, span.end + 1, before + span.text + after
            last = result[-1] if result and result[-1].kind in SLOT_KINDS else None
            if last and (gap := line[last.end : span.start]) in ("", ".", "=", "/", ":"):
                last.end, last.text = span.end, last.text + gap + span.text
                last.is_address |= span.is_address
                continue
        result.append(span)
    return result


def _number(match: regex.Match[str], profile: Profile) -> Span:
    """Its sign belongs to a number, and so does a unit or a currency that the model could not translate."""
    sign, before, digits, after = (match[name] or "" for name in ("sign", "before", "digits", "after"))
    if not sign and profile.characters.issuperset(before):
        before = ""
    after = (match["unit"] or "") + ("" if profile.characters.issuperset(after) else after)
    start, end = match.span("digits")
    is_label = not profile.capitalises_nouns and _AFTER_LABEL.match(match.string, match.start())
    text = sign + before + reformatted(digits, profile, keeps_separators=bool(is_label)) + after
    return Span(start - len(sign + before), end + len(after), "number", text)


def _pair_tag(match: regex.Match[str], span: Span, open_tags: list[tuple[str, Span]]) -> None:
    """An empty element between words stands for one, as a picture or a piece of code does."""
    name, line = match["name"], match.string
    touches_word = line[span.start - 1 : span.start].isalnum() or line[span.end : span.end + 1].isalnum()
    is_empty = match[0].endswith("/>")
    span.kind = "word" if is_empty and not touches_word and name != "br" else "mark"
    if match["slash"] and name in (names := [one for one, _ in open_tags]):
        at = len(names) - 1 - names[::-1].index(name)
        pair_up(open_tags[at][1], span)
        del open_tags[at:]
    elif name and not (match["slash"] or is_empty or name == "br") and len(open_tags) < _DEEPEST_TAGS:
        open_tags.append((name, span))


def _pair_brackets(spans: list[Span]) -> None:
    """Brackets that the model does not know go around their words as tags do."""
    opened: list[Span] = []
    for span in (span for span in spans if span.kind == "mark"):
        if unicodedata.category(span.text[0]) == "Ps" and len(opened) < _DEEPEST_TAGS:
            opened.append(span)
        elif unicodedata.category(span.text[0]) == "Pe" and opened:
            pair_up(opened.pop(), span)


def pair_up(opening: Span, closing: Span) -> None:
    opening.kind, opening.partner, closing.kind, closing.partner = "opening", closing, "closing", opening


def _unknown(line: str, profile: Profile) -> list[Span]:
    """Symbols that training hardly saw, and words of another script."""
    known, spans = profile.characters, list[Span]()
    for match in _SYMBOL_OR_WORDS.finditer(line):
        text, (start, end) = match[0], match.span()
        if known.issuperset(text) or text == "0" or not text.strip(LINE_BREAKS):
            continue
        if text[0].isalpha():
            if not _is_foreign(text, profile):
                continue
            if spans and spans[-1].kind == "word" and line[spans[-1].end : start] in ("", " ", "-", "'"):
                start = spans.pop().start  # such words in a row are one name
            spans.append(Span(start, end, "word", line[start:end]))
        elif text in "'-" and line[start - 1 : start].isalpha() and line[end : end + 1].isalpha():
            continue
        elif known.issuperset(plain := _plain_form(text)):
            spans.append(Span(start, end, "respelled", plain))
        elif not text.isdecimal():
            spans.append(Span(start, end, "mark", text))
    return spans


def _is_foreign(word: str, profile: Profile) -> bool:
    """Whether none of its letters is known. A script such as Chinese has too many for that to tell."""
    if is_unspaced(word[0]) and profile.has_unspaced_letters:
        return False
    letters = unicodedata.normalize("NFKD", word)
    return profile.characters.isdisjoint(word + letters.lower() + letters.upper())


def _plain_form(symbol: str) -> str:
    return " " if symbol.isspace() else _PLAIN_FORMS.get(symbol, unicodedata.normalize("NFKC", symbol))


def with_lone_mark(line: str, start: int, end: int, spans: list[Span], profile: Profile) -> list[Span]:
    """A sentence's spans, with one for a quotation mark or a bracket whose partner is in another sentence.

    A model would drop it, or add a partner.
    """
    found = [
        one for one in _QUOTE_OR_BRACKET.finditer(line, start, end) if not _is_within(one.start(), spans)
    ]
    if len(found) != 1:
        return spans
    mark = found[0][0]
    is_straightened = mark in _QUOTES and next(iter(profile.lexicon.get(mark, ())), "") == '"'
    return with_span(spans, Span(*found[0].span(), "mark", '"' if is_straightened else mark))


def _is_within(at: int, spans: list[Span]) -> bool:
    return any(span.start <= at < span.end and span.kind != "respelled" for span in spans)


def separators_of(number: str) -> list[str]:
    """The key in `Profile.separators` of each separator. Dates, times and versions have none."""
    keys = [found[0] + "000" * (len(found[1]) == 3) for found in _SEPARATOR.finditer(number)]
    is_quantity = all(key.endswith("000") for key in keys[:-1]) and set(":/–-").isdisjoint(number)
    return keys if is_quantity else []


def reformatted(number: str, profile: Profile, keeps_separators: bool) -> str:
    """A number with the separators and the digits that the training targets would give it."""
    keys = separators_of(number) if profile.separators and not keeps_separators else []
    written = [profile.separators.get(key, key[0]) for key in keys]
    if keys and len(set(written)) == len(set(keys)):  # thousands must stay distinct from decimals
        following = iter(written)
        number = _SEPARATOR.sub(lambda _: next(following), number)
    if profile.digits:
        number = "".join(profile.digits[int(one)] if one.isdecimal() else one for one in number)
    return number


def digits_of(number: str) -> str:
    return "".join(str(int(one)) for one in number if one.isdecimal())
