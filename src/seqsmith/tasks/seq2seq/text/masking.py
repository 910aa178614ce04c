"""One sentence as a model should read it, and the way from the model's output back to the user's text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, pairwise
from typing import NamedTuple

import regex

from seqsmith.data.io import clean
from seqsmith.tasks.seq2seq.text.casing import case_style, in_style, respellings
from seqsmith.tasks.seq2seq.text.placing import Mark, affinities, place_marks
from seqsmith.tasks.seq2seq.text.profile import (
    LETTERS,
    NUMBER_STAND_INS,
    STAND_INS,
    WORD_STAND_INS,
    Profile,
    Style,
    folded_words,
)
from seqsmith.tasks.seq2seq.text.sentences import TERMINAL
from seqsmith.tasks.seq2seq.text.spans import NUMBER, Span, blanked, digits_of
from seqsmith.text.scripts import Casing, is_unspaced

_STAND_IN = re.compile(f"[{STAND_INS}]")
_LETTER = regex.compile(rf"[\p{{L}}--[{STAND_INS}]]", regex.V1)
_FINISHED = regex.compile(rf"(?r)(?:{TERMINAL}|[:;,])[^\w]*\Z")
_FINAL_STOP = regex.compile(rf"(?r)\s*(?<!\.)[{TERMINAL}--[!?！？؟…]](?=[\p{{Pe}}\p{{Pf}}\"']*\Z)", regex.V1)
_WIDE_PUNCTUATION = dict(zip("！？，；：（）。、", "!?,;:().,", strict=True))
_LONGEST_WORD = 40
_LONGEST_SPELLED_OUT = 2  # digits of a number that a model may have written as a word
Edit = tuple[int, int, str]  # the text that replaces a part of the output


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
    recased: bool = False
    added_stop: bool = False
    slots: list[Slot] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)


@dataclass(frozen=True)
class Masker:
    profile: Profile
    recase: bool
    protect: bool
    has_stand_ins: bool  # whether the model carries them through
    unmasked: Sequence[str] = ()  # texts whose spans the model reads as they are

    def mask(
        self, line: str, start: int, end: int, spans: list[Span], stand_ins: Mapping[str, str] | None = None
    ) -> Sentence:
        """The sentence `line[start:end]`, with these spans. `stand_ins` has those of each kind."""
        profile, written = self.profile, line[start:end]
        bare = blanked(line, spans, start, end) if spans else written
        words = LETTERS.findall(clean(bare))
        style = case_style(words, profile) if self.recase else None
        if style or not all(map(profile.words.__contains__, words)):
            names = self.protect and self.has_stand_ins and profile.copies_names
            more = list(respellings(bare, start, style, profile, self.recase, names))
            spans = sorted(spans + more, key=lambda span: span.start)
        if self.unmasked:
            spans = [span for span in spans if not self._is_unmasked(line[span.start : span.end])]
        sentence = Sentence("", written, style, recased=self.recase)
        if spans:
            self._fill(
                sentence,
                line,
                start,
                end,
                spans,
                stand_ins or {"word": WORD_STAND_INS, "number": NUMBER_STAND_INS},
            )
        else:
            sentence.text = clean(written)
        unmasked_digits = not sentence.slots and NUMBER.search(sentence.text)
        sentence.is_verbatim = not (_LETTER.search(sentence.text) or unmasked_digits)
        if (
            self.recase
            and profile.full_stop
            and not (sentence.is_verbatim or _FINISHED.search(sentence.text))
        ):
            sentence.text, sentence.added_stop = sentence.text + profile.full_stop, True
        return sentence

    def _is_unmasked(self, text: str) -> bool:
        return any(text in other or other in text for other in self.unmasked)

    def _fill(
        self,
        sentence: Sentence,
        line: str,
        at: int,
        end: int,
        spans: list[Span],
        stand_ins: Mapping[str, str],
    ) -> None:
        text, following = "", {kind: cycle(own) for kind, own in stand_ins.items()}
        for span in spans:
            text += clean(line[at : span.start])
            at, before, after = (
                max(at, span.end),
                line[span.start - 1 : span.start],
                line[span.end : span.end + 1],
            )
            if span.kind == "respelled":
                text += span.text
                continue
            if marker := self._marker(span, line, following):
                sentence.slots.append(Slot(marker, Mark(span, len(text))))
                text += marker
                continue
            offset = len(text)
            if at < end and after == " " and text[-1:] in ("", " "):
                at += 1
            elif span.partner is None and text[-1:] == " " and not after.isalnum() and after != "<":
                text = text[:-1]
            elif span.partner is None and text[-1:].isalnum() and after.isalnum() and not is_unspaced(after):
                text += " "
            sentence.marks.append(Mark(span, min(offset, len(text)), not before.strip(), after.isspace()))
        sentence.text = (text + clean(line[at:end])).rstrip()

    def _marker(self, span: Span, line: str, stand_ins: Mapping[str, Iterator[str]]) -> str | None:
        """A model without stand-ins still reads the spans that it may be able to copy."""
        if span.kind not in stand_ins:
            return None
        if self.has_stand_ins:
            return next(stand_ins[span.kind])
        written = line[span.start : span.end]
        return written if self.profile.characters.issuperset(written) and not span.is_address else None

    def _glossed(self, sentence: Sentence, output: str) -> str:
        """A single word gets its usual translation, if the model has written something unrelated."""
        profile, word = self.profile, sentence.text.removesuffix(self.profile.full_stop)
        gloss = profile.glosses.get(profile.usual_form(word) or "") if sentence.added_stop else None
        if gloss is None or affinities(folded_words(word), folded_words(output), profile).any():
            return output
        return Casing(profile.target_casing).capitalise(gloss) if output[:1].isupper() else gloss

    def restore(self, sentence: Sentence, output: str) -> str:
        """The model's output in the user's case, holding each of the sentence's spans once."""
        output = self._glossed(sentence, output) if len(sentence.written) <= _LONGEST_WORD else output
        if sentence.added_stop and "unfinished" not in self.profile.unfollowed:
            output = _FINAL_STOP.sub("", output, 1)
        if sentence.recased and (sentence.style or not self.profile.capitalises_sentences):
            output = in_style(output, sentence.style, sentence.written, self.profile)
        output = self.profile.normal_form.apply(output)
        if not (sentence.slots or sentence.marks or (self.profile.taught and _STAND_IN.search(output))):
            return output
        output, edits, lost = (_fill_stand_ins if self.has_stand_ins else _mend_copies)(
            output, sentence.slots
        )
        marks = sorted(sentence.marks + lost, key=lambda mark: (mark.span.start, mark.span.end))
        placed = place_marks(sentence.text, output, marks, self.profile) if marks else []
        return _assemble(output, edits, placed, Casing(self.profile.target_casing))


def _fill_stand_ins(output: str, slots: list[Slot]) -> tuple[str, list[Edit], list[Mark]]:
    """The output without needless stand-ins, what replaces the others, and the spans that have none."""
    unused, waiting, filled = list(_STAND_IN.finditer(output)), [], {}
    for slot in slots:
        if found := next((one for one in unused if one[0] == slot.marker), None):
            unused.remove(found)
            filled[found.start()] = slot.mark.span.text
        else:
            waiting.append(slot.mark)
    for found, mark in zip(unused, waiting, strict=False):  # the model mixed them up
        filled[found.start()] = mark.span.text
    kept, edits = "", list[Edit]()
    for at, character in enumerate(output):
        if at in filled:
            if edits and edits[-1][1] == len(kept):
                kept += " "
            edits.append((len(kept), len(kept) + 1, filled[at]))
        if at in filled or character not in STAND_INS:
            kept += "" if character == " " and not kept else character
        elif not output[at + 1 : at + 2].isalpha():
            kept = kept.removesuffix(" ")
    return kept, edits, waiting[len(unused) :]


def _mend_copies(output: str, slots: list[Slot]) -> tuple[str, list[Edit], list[Mark]]:
    """As `_fill_stand_ins`, for spans that the model read as written. A garbled number is corrected."""
    wanted = {digits_of(number) for slot in slots for number in NUMBER.findall(slot.marker)}
    numbers = list(NUMBER.finditer(output))
    written = {digits_of(number[0]) for number in numbers}
    garbled = (number for number in numbers if digits_of(number[0]) not in wanted)
    edits, lost = list[Edit](), []
    for marker, mark in slots:
        if NUMBER.fullmatch(marker) is None:
            lost += [] if marker in output or marker.startswith("&") else [mark]
        elif digits_of(marker) not in written:
            if number := next(garbled, None):
                edits.append((*number.span(), marker))
            elif len(marker) > _LONGEST_SPELLED_OUT:
                lost.append(mark)
    return output, edits, lost


def _assemble(output: str, edits: list[Edit], placed: list[tuple[int, Mark]], casing: Casing) -> str:
    letters = list(output)  # what each character of the output becomes
    for (start, opening), (end, _) in pairwise(placed):
        if opening.span.kind == "opening" and not opening.span.text and start < end:  # a word in capitals
            letters[start:end] = [casing.upper(letter) for letter in output[start:end]]
    for start, end, text in edits:
        letters[start:end] = [text, *[""] * (end - start - 1)]
    result, at = "", 0
    for offset, mark in placed:
        result, at = result + "".join(letters[at:offset]), max(at, offset)
        before, after, is_tag = result[-1:], output[at : at + 1], mark.span.partner is not None
        is_word = mark.span.kind in ("word", "number")
        if not is_tag and (mark.space_before or is_word) and _takes_space(before):
            result += " "
        elif (
            before
            and after == " "
            and mark.space_before
            and not mark.space_after
            and mark.span.kind != "closing"
        ):
            result, at = result + " ", at + 1  # it clings to the next word, as an opening bracket does
            after = ""
        is_wide = mark.span.text in _WIDE_PUNCTUATION and _takes_space(before)
        result += _WIDE_PUNCTUATION[mark.span.text] if is_wide else mark.span.text
        if not is_tag and (mark.space_after or is_word) and after.isalnum() and _takes_space(after):
            result += " "
    return result + "".join(letters[at:])


def _takes_space(neighbour: str) -> bool:
    return bool(neighbour.strip()) and not is_unspaced(neighbour)
