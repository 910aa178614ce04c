"""SRT and WebVTT subtitles. A sentence is translated whole, and shared out among its cues and lines again."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from html import escape, unescape
from itertools import groupby, pairwise

from rich.cells import cell_len

from seqsmith.core.errors import InputError
from seqsmith.data.formats.editable import EditableText
from seqsmith.documents.document import Document, Source, Template
from seqsmith.documents.lines import cuts, ends_sentence, joint, unbreakable
from seqsmith.documents.segment import Piece, Tag, core_of, partners, separated, text_of, with_tags, written

_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)[,.](\d{1,3})"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?:\s.*)?")
_DAMAGED_TIMING = re.compile(r"[\d:,.\s]*-->|\d+:\d\d(?::\d\d)?[,.]\d+\s*-*>")
_COMMENT = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")
_MARKUP = re.compile(r"(</?[A-Za-z\d][^<>]*>|\{\\[^{}]*\})")
_SPEAKER = re.compile(r"(?:[-–—]|>>)+ *|[♪♫]+ *")
_LONGEST_PAUSE = 2.0  # seconds between the cues of a sentence
_MOST_CUES, _MOST_LINES = 6, 24  # of a sentence, since automatic captions have no punctuation to end it
_PUNCTUATION_BONUS = 8  # columns by which a cut may move to follow a comma or a full stop


def read_srt(source: Source) -> Document:
    return _read(source.text(), is_webvtt=False)


def read_webvtt(source: Source) -> Document:
    return _read(source.text(), is_webvtt=True)


@dataclass(frozen=True)
class _Cue:
    number: int
    start: float
    end: float


@dataclass(frozen=True)
class _Line:
    """A line of a cue. What stands before and after its words, such as a dash or italics, stays in place."""

    cue: _Cue
    start: int
    end: int
    before: list[Piece]
    words: list[Piece]
    after: list[Piece]
    is_new_speaker: bool

    @property
    def text(self) -> str:
        return text_of(self.words)

    @property
    def has_loose_tags(self) -> bool:
        """Whether it has tags that must not move to another cue, such as a word's time."""
        return sum(isinstance(piece, Tag) for piece in self.words) > 2 * len(partners(self.words))


def _read(file: EditableText, is_webvtt: bool) -> Document:
    template, sentence = Template(file.text), list[_Line]()
    escaped, unescaped = (_escape_webvtt, unescape) if is_webvtt else (_escape_srt, str)
    for cue, found in _text_lines(file, is_webvtt):
        line = _parse_line(cue, found, unescaped)
        if sentence and not _continues(sentence, line):
            _add_sentence(template, sentence, escaped)
            sentence = []
        sentence.append(line)
    if sentence:
        _add_sentence(template, sentence, escaped)
    return template.document(file)


def _text_lines(file: EditableText, is_webvtt: bool) -> Iterator[tuple[_Cue, re.Match[str]]]:
    """The lines of text, each with its cue. Numbers, identifiers, comments and styles are passed over."""
    if is_webvtt and not re.match(r"\s*WEBVTT\b", file.text):
        raise InputError("a WebVTT file starts with the word WEBVTT. Add it.", file.name, 1)
    cue, lines = None, list(re.finditer(r"^.*", file.text, re.MULTILINE))
    in_comment, starts_block = False, True
    for number, line in enumerate(lines, 1):
        text = line[0].strip()
        precedes_timing = number < len(lines) and "-->" in lines[number][0]
        if timing := _TIMING.fullmatch(text):
            times = timing.groups()
            cue, in_comment = _Cue(number, _seconds(*times[:4]), _seconds(*times[4:])), False
        elif not text:
            in_comment = False
        elif in_comment or (is_webvtt and starts_block and _COMMENT.match(text)):
            in_comment = True
        elif _DAMAGED_TIMING.match(text):
            raise _no_timing(file, number, is_webvtt)
        elif precedes_timing and (starts_block or text.isdecimal()):
            pass  # the cue's number or identifier
        elif not cue or (starts_block and (is_webvtt or text.isdecimal())):
            raise _no_timing(file, number + text.isdecimal(), is_webvtt)
        else:
            yield cue, line
        # In WebVTT, a line of spaces does not end a cue.
        starts_block = not text and (starts_block or not (is_webvtt and cue and line[0]))


def _no_timing(file: EditableText, line: int, is_webvtt: bool) -> InputError:
    example = "00:01:02,500 --> 00:01:04,000".replace(",", "." if is_webvtt else ",")
    return InputError(f"a cue needs its timing here, such as {example}. Mend it.", file.name, line)


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _parse_line(cue: _Cue, found: re.Match[str], unescaped: Callable[[str], str]) -> _Line:
    parts = with_tags(found[0], _MARKUP, _tag)
    pieces = separated(unescaped(part) if isinstance(part, str) else part for part in parts)
    before: list[Piece] = []
    after: list[Piece] = []
    while True:
        core = core_of(pieces)
        before, pieces, after = before + pieces[: core.start], pieces[core], pieces[core.stop :] + after
        if not (pieces and isinstance(first := pieces[0], str) and (dash := _SPEAKER.match(first))):
            break
        before.append(dash[0])
        pieces = separated([first[dash.end() :], *pieces[1:]])
    is_new_speaker = bool(text_of(before).strip()) or "<v" in written(before)
    return _Line(cue, *found.span(), before, pieces, after, is_new_speaker)


def _tag(markup: str) -> Tag:
    if not (found := re.match(r"<(/?)([A-Za-z]+)", markup)):
        return Tag(markup)
    return Tag(markup, "close" if found[1] else "open", found[2].lower())


def _continues(sentence: list[_Line], line: _Line) -> bool:
    last = sentence[-1]
    if not (last.text and line.text) or last.has_loose_tags or line.has_loose_tags:
        return False
    is_caption = last.text.endswith((")", "]", "♪", "♫")) or line.text.startswith("[")
    is_sign = last.text.isupper() and not line.text.isupper()
    if line.is_new_speaker or is_caption or is_sign or ends_sentence(last.text):
        return False
    if line.cue == last.cue:
        return len(sentence) < _MOST_LINES
    return line.cue.start - last.cue.end <= _LONGEST_PAUSE and len({one.cue for one in sentence}) < _MOST_CUES


def _add_sentence(template: Template, lines: list[_Line], escaped: Callable[[str], str]) -> None:
    pieces = list(lines[0].words)
    for last, line in pairwise(lines):
        pieces += [joint(last.text, line.text), *line.words]
    segment = template.segment(pieces, flows=True)
    cues = [list(group) for _, group in groupby(lines, lambda line: line.cue)]

    def write(index: int) -> str | None:
        if not segment.is_changed:
            return None
        shares = _shared_out(segment.result(), [sum(len(line.text) for line in cue) for cue in cues])
        share = next(filter(None, shares[index::-1]))  # with too few words, the last ones stay on the screen
        own = _shared_out(share, [len(line.text) for line in cues[index]])
        texts = [
            "\n" * bool(at and words) + written([*line.before, *words, *line.after], escaped)
            for at, (line, words) in enumerate(zip(cues[index], own, strict=True))
        ]
        return "".join(texts)

    for index, cue in enumerate(cues):
        template.rewrite(cue[0].start, cue[-1].end, partial(write, index))


def _shared_out(pieces: list[Piece], weights: list[int]) -> list[list[Piece]]:
    """Shares in proportion to `weights`. A pair of tags that is cut is closed, and opened again."""
    if len(weights) == 1:
        return [pieces]
    closers = {pieces[start]: pieces[end] for start, end in partners(pieces).items()}
    parts: list[list[Piece]] = [[]]
    for piece in pieces:
        units: Iterable[Piece] = unbreakable(piece) if isinstance(piece, str) else [piece]
        for at, unit in enumerate(units):
            if text_of(parts[-1]).strip() and (at or text_of(parts[-1]).endswith(" ")):
                parts.append([])
            parts[-1].append(unit)
    texts = list(map(text_of, parts))
    bonuses = [
        _PUNCTUATION_BONUS * (text.rstrip().endswith((",", "，", "、")) or ends_sentence(text))
        for text in texts
    ]
    shares, unclosed = [], list[Piece]()
    for start, end in pairwise(cuts(list(map(cell_len, texts)), bonuses, weights)):
        share = [*unclosed, *(unit for part in parts[start:end] for unit in part)]
        present = set(share)
        unclosed = [piece for piece in share if piece in closers and closers[piece] not in present]
        if share and isinstance(share[-1], str):
            share[-1] = share[-1].rstrip(" ")
        shares.append([*share, *map(closers.__getitem__, reversed(unclosed))] if start < end else [])
    return shares


def _escape_webvtt(text: str) -> str:
    return escape(text, quote=False).replace("\xa0", "&nbsp;")


def _escape_srt(text: str) -> str:
    """SRT has no escapes, so what a player would take for markup or a timing gets a look-alike."""
    return re.sub(r"<(?=/?[A-Za-z])", "‹", text).replace("-->", "→").replace("{\\", "{＼")
