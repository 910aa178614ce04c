"""Where the paragraphs and sentences of a raw text start, once its words are found."""

import re
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import regex
import sentencex

from seqsmith.text.lexicon import fold, hashed
from seqsmith.text.scripts import Offsets

_LINE_BREAK = re.compile("\r*\n|[\r\v\x85\u2028]")
_PARAGRAPH_BREAK = re.compile("[\f\u2029]")
_WRAPPED_WIDTHS = range(60, 101)  # of a line that was broken to fit a page
# The Amharic stop is often typed as two wordspaces, and Tibetan's shad is no terminal to Unicode.
_STOP = regex.compile(r"[\p{Sentence_Terminal}…។៕།]+|፡፡")
_GREEK = regex.compile(r"\p{Greek}")
_CLOSING, _QUOTE = regex.compile(r"[\p{Pe}”]+"), regex.compile(r"[\p{Pi}\p{Pf}\"']+")
_LONGEST_ABBREVIATION = 3  # before a small letter


def is_blank_line(gap: str) -> bool:
    """Whether the space between two words ends a paragraph however the lines are wrapped."""
    return len(_LINE_BREAK.findall(gap)) > 1 or bool(_PARAGRAPH_BREAK.search(gap))


def _is_full(line: str) -> bool:
    return len(line) in _WRAPPED_WIDTHS and (line[-1].isalpha() or line[-1] == ",")


def are_wrapped(lines: Sequence[str]) -> bool:
    """Whether a text's paragraphs were broken into lines of one width."""
    inner = [line.rstrip() for line, following in pairwise(lines) if line.strip() and following.strip()]
    fits = max(map(len, lines), default=0) < _WRAPPED_WIDTHS.stop
    return fits and 2 * sum(map(_is_full, inner)) > len(inner)


def paragraph_starts(text: str, words: Offsets, joins_lines: bool = False) -> list[int]:
    """The index of each paragraph's first word.

    A blank line ends a paragraph. So does any line, unless `joins_lines`, or it breaks off within a sentence.
    """
    starts, line_start = [0] * bool(words), 0
    if not (_LINE_BREAK.search(text) or _PARAGRAPH_BREAK.search(text)):
        return starts
    for index, ((_, end), (start, _)) in enumerate(pairwise(words), 1):
        if is_blank_line(gap := text[end:start]) or _LINE_BREAK.search(gap):
            is_full = _is_full(text[line_start:end])
            if is_blank_line(gap) or not (joins_lines or is_full or text[start].islower()):
                starts.append(index)
            line_start = start
    return starts


def sentence_starts(
    text: str, words: Offsets, paragraphs: Sequence[int], inner_stops: Container[str] = ()
) -> list[int]:
    """The index of each sentence's first word. `inner_stops` are the `stop_key`s of stops that end none."""
    starts = []
    for first, after in pairwise([*paragraphs, len(words)]):
        own = words[first:after]
        starts += [first, *(first + start for start in _later_starts(text, own, inner_stops))]
    return starts


def stop_key(word: str, stop: str) -> str:
    """What a model stores of a word and the stop after it."""
    return hashed(fold(word) + stop)


@lru_cache(2**16)
def is_stop(word: str) -> bool:
    return bool(_STOP.fullmatch(word))


def _later_starts(text: str, offsets: Offsets, inner_stops: Container[str]) -> Iterator[int]:
    """An abbreviation that the word splitter keeps whole, such as `Nr.`, is no stop."""
    words, first, after = [text[start:end] for start, end in offsets], 0, 0

    def is_attached(index: int) -> bool:
        return offsets[index][0] == offsets[index - 1][1]

    for at, word in enumerate(words):
        is_greek_question = word in (";", "\u037e") and _GREEK.match(words[at - 1])
        if at < max(after, first + 1) or not (is_stop(word) or is_greek_question):
            continue
        after = at + 1
        while after < len(words) and (
            is_stop(words[after])
            or _CLOSING.fullmatch(words[after])
            or (_QUOTE.fullmatch(words[after]) and _closes(text, offsets[after], is_attached(after)))
        ):
            after += 1
        if after == len(words) or words[after] in (",", ";", ":") or (word.isascii() and is_attached(after)):
            continue
        before = words[at - 1] if is_attached(at) else ""
        is_number = at == first + 1 and before.isdecimal()  # of an item in a list
        if not (
            is_number or (inner_stops and stop_key(words[at - 1], word) in inner_stops)
        ) and _ends_sentence(words[first], before, "".join(words[at:after]), words[after]):
            yield (first := after)


def _closes(text: str, quote: tuple[int, int], is_attached: bool) -> bool:
    """Whether a quotation mark after a stop belongs to its sentence. French puts a space before it."""
    start, end = quote
    if text[start] == "»" and not is_attached:
        return not text[end : end + 1].strip()
    return is_attached and not (text[start] in "“‘" and text[end : end + 1].isalpha())


def _ends_sentence(first: str, before: str, marks: str, following: str) -> bool:
    """`first` is the sentence's first word, and `before` any word that the `marks` are attached to."""
    if marks == "." and _is_abbreviation(before):
        return False
    if not following[0].islower():
        return True
    if marks.startswith(("..", "…")):
        return False
    return first[0].islower() or (marks == "." and not 0 < len(before) <= _LONGEST_ABBREVIATION)


@lru_cache(2**14)
def _is_abbreviation(word: str) -> bool:
    """An initial, or one of those that the library knows from English, which many languages borrow."""
    if len(word) == 1:
        return word.lower() != word.upper()
    return (
        word.isalpha() and word.isascii() and len(list(sentencex.segment("en", f"See {word}. Ada did."))) == 1
    )
