"""Cutting a line into the pieces that a model translates one at a time."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

import regex
import sentencex

from seqsmith.tasks.seq2seq.text.profile import LETTERS, Profile
from seqsmith.tasks.seq2seq.text.spans import LINE_BREAKS, Span
from seqsmith.text.scripts import Offsets, fold_case

TERMINAL = r"[\p{Sentence_Terminal}…។៕།]"
_LINE = re.compile(f"[^{LINE_BREAKS}]+")
_BULLET = re.compile(r"\s*(?:[-*•‣◦]|\d{1,2}[.)]|[a-z]\))\s+(?=\w)")
# The Greek question mark is a semicolon, and the Amharic stop is often typed as two wordspaces.
_LOOK_ALIKE = r"[;\u037e](?<=\p{Greek}.)|፡(?<=፡፡)"
_OTHER_TERMINAL = regex.compile(rf"[{TERMINAL}--[.!?…]]|{_LOOK_ALIKE}", regex.V1)
_PUNCTUATION = regex.compile(r"\p{P}")
_BEFORE_CAPITAL = regex.compile(r"(?<=[\w:).]) +(?=(?P<word>\p{Lu}\w*),? (?P<next>\w))")
_PAUSE = re.compile(r"([:;])(?<=\w.)( +)(?=\S)")
_ENCLOSING = regex.compile(r"[\p{Ps}\p{Pe}\p{Pi}\p{Pf}\"']")
_CLOSERS = regex.compile(r"(?:[\p{Pe}\p{Pi}\p{Pf}\"']|\s»(?!\w))*")
_INNER_TERMINAL = regex.compile(rf"(?:{TERMINAL}|{_LOOK_ALIKE})[^\p{{L}}\p{{N}}]*+[\p{{L}}\p{{N}}]")
_CONSONANTS = re.compile(
    r"(?<![\d'’])(?<!\d )[B-DF-HJ-NP-TV-XZb-df-hj-np-tv-xz][b-df-hj-np-tv-xz]{1,3}\."
)  # Nr., but not 5 km.
_LAST_WORD = regex.compile(r"(?r)([\p{L}\p{M}.]+|(?<![\d.,:])\d{1,2})\.\Z")
# Where to cut a sentence that is too long, the best place first.
_CLAUSE_ENDS = [
    regex.compile(one) for one in (r"[;:；：؛፤]\s*+(?!\d)", r"[,，、،፣–—]\s*+(?!\d)", r"\s+", r"\X")
]


def find_sentences(text: str, spans: list[Span], profile: Profile, fits: Callable[[str], bool]) -> Offsets:
    """Where the pieces are. White space, bullets and the marks between sentences are in none of them."""
    view = _view(text, spans)
    pieces: Offsets = []
    for line in _LINE.finditer(view):
        bullet = _BULLET.match(view, *line.span())
        found = list(_sentences(view, bullet.end() if bullet else line.start(), line.end(), profile))
        for first in range(0, len(found), profile.sentences):
            together = found[first : first + profile.sentences]
            start, end = together[0][0], together[-1][1]
            if end - start <= profile.longest and fits(view[start:end]):
                pieces.append((start, end))
            else:
                pieces += _clauses(view, start, end, profile.usual_length, fits)
    return _whole_spans(pieces, spans)


def whole_text(text: str, spans: list[Span]) -> Offsets:
    """As `find_sentences`, for a text that is not split."""
    return _whole_spans(_stripped(_view(text, spans), 0, len(text)), spans)


def count_sentences(text: str, profile: Profile) -> int:
    return sum(1 for _ in _sentences(text, 0, len(text), profile))


def _view(text: str, spans: list[Span]) -> str:
    """The text with the same offsets, in which no span could end a sentence, and `\\n` breaks the line."""
    pieces, at = [], 0
    for span in spans:
        if span.kind not in ("number", "respelled") and not _PUNCTUATION.fullmatch(span.text):
            filler = "Z" if span.kind == "word" else "\n" if span.text.startswith(("\\n", "\\r")) else " "
            pieces += [text[at : span.start], filler * (span.end - span.start)]
            at = span.end
    return "".join([*pieces, text[at:]])


def _stripped(view: str, start: int, end: int) -> Offsets:
    """The piece without its outer white space, or none if it is blank."""
    piece = view[start:end]
    start, end = end - len(piece.lstrip()), start + len(piece.rstrip())
    return [(start, end)] if start < end else []


def _sentences(view: str, start: int, end: int, profile: Profile) -> Iterator[tuple[int, int]]:
    for first, last in _marked_sentences(view, start, end, profile):
        gaps = [*_missing_stops(view, first, last, profile), *_unknown_pauses(view, first, last, profile)]
        for before, after in sorted(set(gaps)):
            yield first, before
            first = after
        yield first, last


def _missing_stops(view: str, start: int, end: int, profile: Profile) -> Iterator[tuple[int, int]]:
    """The spaces before words that have a capital only at the start of a sentence."""
    if profile.opener_set.isdisjoint(view[start:end].replace(",", "").split()[3:]):
        return
    for gap in _BEFORE_CAPITAL.finditer(view, start, end):
        before = view[max(start, gap.start() - 200) : gap.start()].split()
        is_prose = len(before) > 2 and 3 * sum(word.islower() for word in before) >= len(before)
        is_name = gap["next"].isupper() and not profile.capitalises_nouns and view[gap.start() - 1] != ":"
        if gap["word"] in profile.opener_set and is_prose and not is_name:
            yield gap.span()
            start = gap.end()


def _unknown_pauses(view: str, start: int, end: int, profile: Profile) -> Iterator[tuple[int, int]]:
    """The spaces after colons and semicolons, if training had none: the clauses would run together."""
    for gap in _PAUSE.finditer(view, start, end):
        if profile.alphabet and gap[1] not in profile.characters:
            yield gap.span(2)


def _marked_sentences(view: str, start: int, end: int, profile: Profile) -> Iterator[tuple[int, int]]:
    if _INNER_TERMINAL.search(view, start, end):
        # The library keeps a quotation whole, and a model would drop all but one of its sentences.
        plain, offset = _ENCLOSING.sub(" ", _OTHER_TERMINAL.sub("。", view[start:end])), start
        for found in sentencex.get_sentence_boundaries("en", plain)[:-1]:
            stop = offset + found["start_index"] + len(found["text"].rstrip())
            if stop > start and _ends_sentence(view, start, stop, end, profile):
                closers = _CLOSERS.match(view, stop, end)
                cut = closers.end() if closers else stop
                yield from _stripped(view, start, cut)
                start = cut
    yield from _stripped(view, start, end)


def _ends_sentence(view: str, start: int, stop: int, end: int, profile: Profile) -> bool:
    """The library is not told the language, so abbreviations and ordinals are known from training."""
    last, following = _LAST_WORD.search(view, start, stop), LETTERS.search(view, stop, min(end, stop + 80))
    word, next_word = last[1] if last else "", following[0] if following else ""
    if fold_case(word) in profile.abbreviations:
        return False
    if next_word[:1].islower() and not view[start:stop].islower():
        # In text with capitals, a small letter goes on with the sentence, unless a stop follows a whole word.
        return len(word) > 3 and word in profile.words
    may_be_short_form = last and _CONSONANTS.match(view, last.start())
    if may_be_short_form or (word.isdecimal() and profile.has_ordinals):
        return profile.has_unusual_capital(next_word)
    return True


def _clauses(view: str, start: int, end: int, most: int, fits: Callable[[str], bool]) -> Offsets:
    """Halve a piece at the best place near its middle, until all parts are of a usual length."""
    if end - start <= most and fits(view[start:end]):
        return [(start, end)]
    middle, reach = (start + end) // 2, min(most, (end - start) // 4)
    for pattern in _CLAUSE_ENDS:
        cuts = [found.end() for found in pattern.finditer(view, middle - reach, middle + reach + 1)]
        if (cut := min(cuts, key=lambda at: abs(at - middle), default=end)) < end:
            halves = _stripped(view, start, cut) + _stripped(view, cut, end)
            return [piece for half in halves for piece in _clauses(view, *half, most, fits)]
    return [(start, end)]


def _whole_spans(pieces: Offsets, spans: list[Span]) -> Offsets:
    """Widen the pieces so that none ends within a span, and join those that then overlap."""
    if not spans:
        return pieces
    starts, ends = [span.start for span in spans], [span.end for span in spans]
    whole: Offsets = []
    for start, end in pieces:
        if whole and start < whole[-1][1]:
            start, end = whole[-1][0], max(end, whole.pop()[1])
        if touched := spans[bisect_right(ends, start) : bisect_left(starts, end)]:
            start, end = min(start, touched[0].start), max(end, touched[-1].end)
        whole.append((start, end))
    return _with_partners(whole, spans)


def _with_partners(pieces: Offsets, spans: list[Span]) -> Offsets:
    """Widen each piece to the partners of its tags, where those lie between it and its neighbours."""
    starts, widened = [span.start for span in spans], Offsets()
    for index, (start, end) in enumerate(pieces):
        lowest = widened[-1][1] if widened else 0
        highest = pieces[index + 1][0] if index + 1 < len(pieces) else spans[-1].end
        for span in spans[bisect_left(starts, start) : bisect_left(starts, end)]:
            if (partner := span.partner) and lowest <= partner.start and partner.end <= highest:
                start, end = min(start, partner.start), max(end, partner.end)
        widened.append((start, end))
    return widened
