"""Counting how training pairs are written. Each function gives some fields of a `Profile`."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import regex

from seqsmith.tasks.seq2seq.text.casing import case_style, in_style
from seqsmith.tasks.seq2seq.text.profile import LETTERS, STAND_INS, Profile
from seqsmith.tasks.seq2seq.text.sentences import TERMINAL, count_sentences
from seqsmith.tasks.seq2seq.text.spans import NUMBER, digits_of, find_spans, separators_of
from seqsmith.text.scripts import Casing, fold_case, is_unspaced, script_of, written_without_spaces

Fields = dict[str, Any]

_RARE = 20  # a network needs about this many examples to copy a name faithfully
_COMMON_MARK = 100
_LEAST_EVIDENCE = 10  # examples, to depart from a default
_SAMPLE = 10_000  # texts
_FINAL_STOP = regex.compile(rf"(?r)( ?{TERMINAL})[^\w]*\Z")
_FIRST_WORD = regex.compile(
    rf"(?:^|[{TERMINAL}:][^\w\n]* |[\p{{Pi}}\"„])[^\w\n]*({LETTERS.pattern})", regex.V1 | regex.M
)
_MAY_BE_REWRITTEN = re.compile(
    r"&\w+;|[A-Z]+-?\d\w*"
)  # an entity or a code, but never a placeholder or a tag
_INNER_STOP = regex.compile(r"(?<![\w.])(\p{L}{1,6}(?:\.\p{L}{1,3})*)\. +(\w+)")


class _Words:
    """How often each word of some texts occurs: in `all`, `first` in a sentence, and `inner` to one."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.text = "\n".join(texts)
        words_of = cache(LETTERS.findall)  # most of what stands between two spaces has stood there before
        self.by_text: list[list[str]] = [[*chain(*map(words_of, text.split(" ")))] for text in texts]
        self.all = Counter(chain.from_iterable(self.by_text))
        self.first = Counter[str](_FIRST_WORD.findall(self.text))
        self.inner = self.all - self.first


def target_habits(targets: Sequence[str]) -> Fields:
    some = targets[:: math.ceil(len(targets) / _SAMPLE)]
    inner = _Words(some).inner
    capitals = [word for word in inner if word[0].isupper() and inner[word] > max(2, inner[word.lower()])]
    return {"target_casing": Casing.learn(some).rules, "target_capitals": sorted(capitals)}


def source_habits(sources: Sequence[str], targets: Sequence[str]) -> Fields:
    words = _Words(sources)
    rare = _rare_capitalised(words)
    names = _copied(rare, words, targets)
    capitalises_nouns = _capitalises_nouns(words, names)

    # Of the rarest words that always have a capital, many must be copied, or else the targets transliterate.
    # Where nouns have capitals too, few of those words are names.
    new = {
        word
        for word in rare
        if words.all[word] <= 2 and word in words.inner and word.lower() not in words.all
    }
    enough = (0.02 if capitalises_nouns else 0.25) * len(new)
    copies = _share_script(sources, targets) and (len(new) < _LEAST_EVIDENCE or len(names & new) >= enough)
    known = [word for word, count in words.all.items() if count > 1 and not (copies and word in names)]

    capitalised = sum(count for word, count in words.first.items() if word[0].isupper())
    ordinals, last_numbers = (len(re.findall(rf"\b\d\d?\.{after}", words.text)) for after in (" ", "\n"))
    return {
        "casing": Casing.learn(sources).rules,
        "alphabet": _alphabet(words, targets),
        "words": {word: 1 + words.inner[word] for word in known},
        "copies_names": copies,
        "capitalises_sentences": 2 * capitalised > words.first.total(),
        "capitalises_nouns": capitalises_nouns,
        "seldom_before_nouns": _seldom_before_nouns(words) if capitalises_nouns else [],
        "openers": _openers(words),
        "has_ordinals": last_numbers < _LEAST_EVIDENCE + 3 * ordinals,
        "abbreviations": _abbreviations(words),
    }


def _rare_capitalised(words: _Words) -> set[str]:
    """The rare words with a capital that they do not owe to the start of a sentence."""
    rare = (word for word, count in words.all.items() if count < _RARE and word[0].isupper() and word[1:])
    return {word for word in rare if word in words.inner or word.lower() not in words.all}


def _copied(candidates: set[str], words: _Words, targets: Sequence[str]) -> set[str]:
    """Those that mostly stand in the target as they are."""
    pairs = zip(words.by_text, targets, strict=True)
    copied = Counter(word for own, target in pairs for word in own if word in candidates and word in target)
    return {word for word, count in copied.items() if count >= 0.75 * words.all[word]}


def _capitalises_nouns(words: _Words, names: set[str]) -> bool:
    """News has as many different words with capitals as German, but uses them less. Menus use both cases."""
    inner = words.inner
    capitalised = [word for word in inner if word[0].isupper() and word not in names]
    uses = sum(inner[word] for word in capitalised if inner[word] > inner[word.lower()])
    return len(capitalised) > 0.4 * len(inner) and uses > 0.18 * inner.total()


def _seldom_before_nouns(words: _Words) -> list[str]:
    """After these, a new word with a capital may well be a name."""
    followed, by_capital = Counter[str](), Counter[str]()
    for word, following in chain.from_iterable(map(pairwise, words.by_text[:_SAMPLE])):
        followed[word.lower()] += 1
        by_capital[word.lower()] += following[0].isupper()
    common = (word for word, count in followed.items() if count >= 5 and word in words.all)
    return sorted(word for word in common if by_capital[word] < 0.45 * followed[word])


def _openers(words: _Words) -> list[str]:
    common = [word for word, count in words.first.most_common(1000) if word.istitle() and count > 4]
    inner = words.inner
    return [
        word
        for word in common
        if inner[word] <= words.first[word] / 10 and words.all[word.lower()] > inner[word]
    ]


def _abbreviations(words: _Words) -> list[str]:
    """Short words that nearly always have a full stop inside a line, and not just in one repeated line."""
    with_stops = "\n".join(line for line in words.text.split("\n") if ". " in line)
    found = [(fold_case(word), following) for word, following in _INNER_STOP.findall(with_stops)]
    stopped = Counter(word for word, _ in found)
    evidence = Counter[str]()
    for word, following in set(found):
        evidence[word] += 2 if following.islower() else 1
    uses = Counter[str]()
    for word, count in words.all.items():
        if len(word) <= 6:
            uses[fold_case(word)] += count
    return sorted(
        word
        for word, count in stopped.items()
        if min(count, evidence[word]) > 1 and count >= 0.8 * uses[word]
    )


def _alphabet(words: _Words, targets: Sequence[str]) -> str:
    """A symbol, a punctuation mark or an odd space needs some examples before a model writes it reliably."""
    characters, lines = Counter(words.text), len(words.by_text)
    characters["\n"] -= lines - 1
    guests = set(_guest_scripts(characters, words, targets))

    def is_learnable(character: str, count: int) -> bool:
        if unicodedata.category(character)[0] in "LMN":
            return character not in STAND_INS and script_of(character) not in guests
        return count >= (lines / 20 if character.isspace() else min(_COMMON_MARK, lines / 50))

    return "".join(sorted(one for one, count in characters.items() if is_learnable(one, count)))


def _guest_scripts(characters: Counter[str], words: _Words, targets: Sequence[str]) -> Iterator[str]:
    """Minor scripts whose words the targets copy, as they do Latin names in Chinese or Russian text."""
    letters = Counter[str]()
    for character, count in characters.items():
        if script := script_of(character):
            letters[script] += count * (3 if is_unspaced(character) else 1)  # one holds more
    minor = {script for script, count in letters.items() if count < 0.3 * letters.total()}
    guests = {word for word in words.all if script_of(word[0]) in minor}
    copied = _copied(guests, words, targets) if guests else set()
    for script in minor:
        own = {word for word in guests if script_of(word[0]) == script}
        if 2 * len(own & copied) >= len(own) and (own or letters[script] < 0.01 * letters.total()):
            yield script


def _share_script(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """Whether most letters of the sources also occur in the targets."""
    letters, known = Counter(filter(str.isalpha, "".join(sources[:200]))), set("".join(targets[:2000]))
    return 2 * sum(count for letter, count in letters.items() if letter in known) > letters.total()


def number_habits(sources: Sequence[str], targets: Sequence[str], profile: Profile) -> Fields:
    """Which spans the targets keep, and how they write numbers."""
    seen, kept = Counter[str](), Counter[str]()
    numbers: list[tuple[str, str | None]] = []  # each as its source and its target write it
    for source, target in zip(sources, targets, strict=True):
        for span in find_spans(source, profile):
            if span.kind == "number" and span.text[0] != "%" and (number := NUMBER.search(span.text)):
                text, twin = number[0], _twin(number[0], target)
                numbers.append((text, twin))
                seen[text] += 1
                kept[text] += twin is not None
            elif _MAY_BE_REWRITTEN.fullmatch(span.text):
                seen[span.text] += 1
                kept[span.text] += span.text in target
    are_kept = [twin is not None for number, twin in numbers if len(number) > 1]  # one digit is often a word
    twins = [(number, twin) for number, twin in numbers if twin is not None]
    return {
        "copies_numbers": len(are_kept) < _LEAST_EVIDENCE or 2 * sum(are_kept) >= len(are_kept),
        "rewritten": sorted(text for text, count in seen.items() if count > 2 and 2 * kept[text] < count),
        "separators": _separators(twins),
        "digits": _digits(twins),
    }


def _twin(number: str, target: str) -> str | None:
    """The target's number with the same digits."""
    return next((one for one in NUMBER.findall(target) if digits_of(one) == digits_of(number)), None)


def _separators(twins: Sequence[tuple[str, str]]) -> dict[str, str]:
    counts = Counter[tuple[str, str]]()
    for number, twin in twins:
        if len(keys := separators_of(number)) == len(written := separators_of(twin)):
            counts.update(zip(keys, (key[0] for key in written), strict=True))
    usual = dict(pair for pair, count in reversed(counts.most_common()) if count > 1)
    # Comma and point change places, so the evidence for one holds for the other.
    if usual.get(",") == "." or usual.get(".000") == ",":
        usual = {",": ".", ".000": ","} | usual
    elif usual.get(".") == "," or usual.get(",000") == ".":
        usual = {".": ",", ",000": "."} | usual
    return {key: one for key, one in usual.items() if key[0] != one}


def _digits(twins: Sequence[tuple[str, str]]) -> str:
    """The targets' 0 to 9, if they are usually not the sources'."""
    zeros = Counter(tuple(ord(one[0]) - int(one[0]) for one in pair) for pair in twins)
    source_zero, zero = max(zeros, key=zeros.__getitem__, default=(0, 0))
    return "" if zero == source_zero else "".join(chr(zero + digit) for digit in range(10))


def usual_stop(texts: Sequence[str], share: float) -> str:
    """The mark that ends most of the texts, if more than this share end in one."""
    stops = Counter(found[1] for text in texts if (found := _FINAL_STOP.search(text)))
    return stops.most_common(1)[0][0] if stops.total() > share * len(texts) else ""


def line_habits(sources: Sequence[str], targets: Sequence[str], profile: Profile) -> Fields:
    """How long the sources are, how they end, and which of their styles the targets do not take up."""
    styled, followed, stop = Counter[str](), Counter[str](), usual_stop(sources, 0.7)
    for source, target in zip(sources, targets, strict=True):
        if style := case_style(LETTERS.findall(source), profile):
            styled[style] += 1
            followed[style] += in_style(target, style, source, profile) == target
        if not _FINAL_STOP.search(source):
            styled["unfinished"] += 1
            followed["unfinished"] += not _FINAL_STOP.search(target)
    common = [style for style, count in styled.items() if count >= max(_LEAST_EVIDENCE, len(sources) / 50)]
    usual, longest = np.quantile(list(map(len, sources)), [0.9, 1])
    # Where no mark ends a sentence, as in Thai, length alone shows that a line holds several.
    is_unmarked = 2 * styled["unfinished"] > len(sources) and written_without_spaces(sources)
    return {
        "full_stop": stop if stop.strip() not in ("?", "!") else "",
        "unfollowed": sorted(style for style in common if 2 * followed[style] < styled[style]),
        "sentences": max(1, int(np.quantile([count_sentences(text, profile) for text in sources], 0.6))),
        "usual_length": max(60, int(usual)),
        "longest": max(60, int(usual * 1.3)) if is_unmarked else max(250, int(longest * 1.4)),
    }
