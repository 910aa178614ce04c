"""One sentence as a model should read it: in its usual case, with stand-ins, and without tags or emoji."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

import regex

from seqsmith.data.io import clean
from seqsmith.tasks.seq2seq.text.casing import case_style, respellings
from seqsmith.tasks.seq2seq.text.names import find_names, may_be_misread
from seqsmith.tasks.seq2seq.text.placing import Mark
from seqsmith.tasks.seq2seq.text.profile import (
    LETTERS,
    NUMBER_STAND_INS,
    STAND_INS,
    WORD_STAND_INS,
    Profile,
    Style,
)
from seqsmith.tasks.seq2seq.text.sentences import TERMINAL
from seqsmith.tasks.seq2seq.text.spans import NUMBER, Span, blanked, with_span
from seqsmith.text.scripts import is_unspaced

STAND_INS_BY_KIND = {"word": WORD_STAND_INS, "number": NUMBER_STAND_INS}
_LETTER = regex.compile(rf"[\p{{L}}--[{STAND_INS}]]", regex.V1)
_OPENS_WITH_SPAN = regex.compile(r"\W*0")  # once it is blanked
_STARTS_WORD = regex.compile(r"[\w<%{$#@&`\\[]")
_FINISHED = regex.compile(rf"(?r)(?:{TERMINAL}|[:;,፡])[^\w]*\Z")
_OPEN_ENDING = regex.compile(r"(?r)(?<=\w) ?(\.\.\.|…|:)\Z")


class Slot(NamedTuple):
    """A span that the model is expected to write, as `marker`."""

    marker: str
    mark: Mark


@dataclass(slots=True)
class Sentence:
    text: str  # what the model reads
    written: str  # what the user wrote
    style: Style | None = None
    is_verbatim: bool = False  # it has only spans and punctuation, and needs no model
    recased: bool = False  # whether the output takes its case and ending; wording that was asked for is exact
    added_stop: bool = False
    ending: str = ""  # an ellipsis or a colon, with which the output must end too
    slots: list[Slot] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)  # the spans that the model does not read


@dataclass(frozen=True)
class Masker:
    profile: Profile
    recase: bool
    protect: bool
    has_stand_ins: bool  # whether the model carries them through
    copies_words: bool = False  # whether it needs none for plain digits and most names
    must_be_read: Callable[[str], bool] | None = None  # given if some wording is asked of the output

    def mask(
        self, line: str, start: int, end: int, spans: list[Span], stand_ins: Mapping[str, str] | None = None
    ) -> Sentence:
        """The sentence `line[start:end]`, with these spans. `stand_ins` has those of each kind."""
        sentence = Sentence("", line[start:end], recased=self.recase and not self.must_be_read)
        bare = clean(blanked(line, spans, start, end))
        words = LETTERS.findall(bare)
        if self.recase:
            sentence.style = case_style(words, self.profile)
        if sentence.style == "uncapitalised" and _OPENS_WITH_SPAN.match(bare):
            sentence.style = None  # as in "%d files"
        has_only_spans = bool(spans) and not (self.must_be_read or _LETTER.search(bare))
        if sentence.style or not all(map(self.profile.words.__contains__, words)):
            spans = self._with_words(line, start, end, spans, sentence.style)
        if self.must_be_read:
            spans = [span for span in spans if not self._is_needed(span, line)]
        self._write(sentence, line, start, end, spans, stand_ins or STAND_INS_BY_KIND)
        has_bare_digits = not sentence.slots and NUMBER.search(sentence.text)  # which the model spells out
        sentence.is_verbatim = not has_bare_digits and (has_only_spans or not _LETTER.search(sentence.text))
        if sentence.recased and not sentence.is_verbatim:
            self._finish(sentence)
        return sentence

    def _with_words(
        self, line: str, start: int, end: int, spans: list[Span], style: Style | None
    ) -> list[Span]:
        """The spans, with those of names and of words that are respelled."""
        profile = self.profile
        if self.protect and self.has_stand_ins and profile.copies_names:
            bare = blanked(line, [span for span in spans if line[span.start] != "’"], start, end)
            for first, last in find_names(bare, style, profile):
                if style or not self.copies_words or may_be_misread(bare, first, last, profile):
                    name = Span(start + first, start + last, "word", line[start + first : start + last])
                    spans = with_span(spans, name)
        if self.recase:
            respelled = respellings(blanked(line, spans, start, end), start, style, profile)
            spans = sorted([*spans, *respelled], key=lambda span: span.start)
        return spans

    def _is_needed(self, span: Span, line: str) -> bool:
        """Whether the span gives way to the wording. So do the empty tags that would change a word's case."""
        written = line[span.start : span.end]
        return span.kind != "respelled" and self.must_be_read is not None and self.must_be_read(written)

    def _write(
        self,
        sentence: Sentence,
        line: str,
        at: int,
        end: int,
        spans: list[Span],
        stand_ins: Mapping[str, str],
    ) -> None:
        """Give the sentence its text, slots and marks, from `line[at:end]`."""
        text, following = "", {kind: cycle(own) for kind, own in stand_ins.items()}
        for span in spans:
            text += clean(line[at : span.start])
            at = max(at, span.end)
            if span.kind == "respelled":
                text += span.text
            elif marker := self._marker(span, line, following):
                sentence.slots.append(Slot(marker, Mark(span, len(text))))
                text += marker
            else:
                before, after = line[span.start - 1 : span.start], line[span.end : span.end + 1]
                offset, joins_words = len(text), _would_join_words(span, text[-1:], after)
                # It is taken out, and must leave no two spaces, no space before a comma and no joined words.
                if at < end and after == " " and text[-1:] in ("", " "):
                    at += 1
                elif span.partner is None and text.endswith(" ") and not _STARTS_WORD.match(after):
                    text, offset = text[:-1], offset - 1
                elif joins_words:
                    text += " "
                sentence.marks.append(Mark(span, offset, not before.strip(), after.isspace(), joins_words))
        sentence.text = (text + clean(line[at:end])).rstrip()

    def _marker(self, span: Span, line: str, stand_ins: Mapping[str, Iterator[str]]) -> str | None:
        """What the model reads for a span. One without stand-ins still reads what it may be able to copy."""
        if span.kind not in stand_ins:
            return None
        written = line[span.start : span.end]
        if self.copies_words and written == span.text and written.isdecimal():
            return written
        if self.has_stand_ins:
            return next(stand_ins[span.kind])
        is_plain = (written[0].isalnum() or written[0] == "&") and not span.is_address
        return written if is_plain and self.profile.characters.issuperset(written) else None

    def _finish(self, sentence: Sentence) -> None:
        """End the text as training sentences end. A model that knows only full stops gets one."""
        stop = self.profile.full_stop
        if ending := _OPEN_ENDING.search(sentence.text):
            sentence.ending = "…" if sentence.written.endswith("…") else ending[1]
            sentence.text = sentence.text[: ending.start()] if stop else sentence.text
        if stop and not _FINISHED.search(sentence.text):
            sentence.text, sentence.added_stop = sentence.text + stop, True


def _would_join_words(span: Span, before: str, after: str) -> bool:
    """A pair of tags may also stand within a word, as in <b>W</b>ord."""
    if span.partner is not None:
        return bool(span.text) and after.isupper() and before.isalnum() and not before.isupper()
    return before.isalnum() and bool(_STARTS_WORD.match(after)) and after != "<" and not is_unspaced(after)
