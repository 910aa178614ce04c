"""From a model's output for a masked sentence back to the user's text."""

import re
import unicodedata
from itertools import pairwise
from typing import NamedTuple

import regex

from seqsmith.tasks.seq2seq.text.casing import in_style
from seqsmith.tasks.seq2seq.text.masking import Sentence, Slot
from seqsmith.tasks.seq2seq.text.placing import Mark, affinities, place_marks
from seqsmith.tasks.seq2seq.text.profile import STAND_INS, Profile, folded_words
from seqsmith.tasks.seq2seq.text.sentences import TERMINAL
from seqsmith.tasks.seq2seq.text.spans import NUMBER, SLOT_KINDS, digits_of
from seqsmith.text.scripts import Casing, is_unspaced

_STAND_IN = re.compile(f"[{STAND_INS}]")
_FINAL_STOP = regex.compile(rf"(?r)\s*(?<!\.)[{TERMINAL}--[!?！？؟…]](?=[\p{{Pe}}\p{{Pf}}\"']*\Z)", regex.V1)
_OPENING = regex.compile(r"[\p{Ps}\p{Pi}\p{Pf}\"'¿¡<]")
_NARROW = dict(zip("！？，；：（）。、", "!?,;:().,", strict=True))
_LONGEST_WORD = 40
_LONGEST_SPELLED_OUT = 2  # digits of a number that a model may have written as a word


class _Edit(NamedTuple):
    """The text that replaces a part of the output."""

    start: int
    end: int
    text: str


class _Filled(NamedTuple):
    output: str
    edits: list[_Edit]
    lost: list[Mark]  # of the slots that the model did not write


def restore(sentence: Sentence, output: str, profile: Profile, has_stand_ins: bool) -> str:
    """The model's output in the user's case, holding each of the sentence's spans once."""
    if sentence.recased:
        output = _in_form(sentence, output, profile)
    output = profile.normal_form.apply(output)
    wrote_stand_in = profile.taught and not output.isascii() and _STAND_IN.search(output)
    if not (sentence.slots or sentence.marks or wrote_stand_in):
        return output
    edits, lost, copies = list[_Edit](), list[Mark](), sentence.slots
    if has_stand_ins:
        copies = [slot for slot in sentence.slots if slot.marker not in STAND_INS]
        output, edits, lost = _fill_stand_ins(
            output, [one for one in sentence.slots if one.marker in STAND_INS]
        )
    if copies:
        _, mended, unwritten = _mend_copies(output, copies)
        edits, lost = edits + mended, lost + unwritten
    marks = sorted(sentence.marks + lost, key=lambda mark: (mark.span.start, mark.span.end))
    placed = place_marks(sentence.text, output, marks, profile) if marks else []
    return _assemble(output, edits, placed, Casing(profile.target_casing))


def _in_form(sentence: Sentence, output: str, profile: Profile) -> str:
    """The output with the case and the ending that the user's sentence had."""
    if sentence.added_stop and len(sentence.written) <= _LONGEST_WORD:
        output = _glossed(sentence.text.removesuffix(profile.full_stop), output, profile)
    if sentence.ending or (sentence.added_stop and "unfinished" not in profile.unfollowed):
        output = _FINAL_STOP.sub("", output, 1)
    if sentence.ending and output and not output.endswith(("...", "…", ":", "：", "?", "!")):
        output += (
            "："
            if sentence.ending == ":" and unicodedata.east_asian_width(output[-1]) == "W"
            else sentence.ending
        )
    if sentence.style or not profile.capitalises_sentences:
        output = in_style(output, sentence.style, sentence.written, profile)
    return output


def _glossed(word: str, output: str, profile: Profile) -> str:
    """A single word gets its usual translation, if the model has written something unrelated."""
    gloss = profile.glosses.get(profile.usual_form(word) or "")
    if gloss is None or affinities(folded_words(word), folded_words(output), profile).any():
        return output
    return Casing(profile.target_casing).capitalise(gloss) if output[:1].isupper() else gloss


def _fill_stand_ins(output: str, slots: list[Slot]) -> _Filled:
    """Each slot's text replaces its stand-in, and those that are left over are taken out."""
    unused, waiting, texts = list(_STAND_IN.finditer(output)), list[Mark](), dict[int, str]()
    for slot in slots:
        if found := next((one for one in unused if one[0] == slot.marker), None):
            unused.remove(found)
            texts[found.start()] = slot.mark.span.text
        else:
            waiting.append(slot.mark)
    for found, mark in zip(unused, waiting, strict=False):  # the model mixed them up
        texts[found.start()] = mark.span.text

    kept, edits, at = "", list[_Edit](), 0
    for found in _STAND_IN.finditer(output):
        kept, at = (kept + output[at : found.start()]).lstrip(" "), found.end()
        if found.start() in texts:
            if edits and edits[-1].end == len(kept):  # two in a row
                kept += " "
            edits.append(_Edit(len(kept), len(kept) + 1, texts[found.start()]))
            kept += found[0]
        elif not output[at : at + 1].isalpha():
            kept = kept.removesuffix(" ")
    return _Filled((kept + output[at:]).lstrip(" "), edits, waiting[len(unused) :])


def _mend_copies(output: str, slots: list[Slot]) -> _Filled:
    """As `_fill_stand_ins`, for spans that the model read as written. A garbled number is corrected."""
    wanted = {digits_of(number) for slot in slots for number in NUMBER.findall(slot.marker)}
    numbers = list(NUMBER.finditer(output))
    written = {digits_of(number[0]) for number in numbers}
    garbled = (number for number in numbers if digits_of(number[0]) not in wanted)
    edits, lost = list[_Edit](), list[Mark]()
    for marker, mark in slots:
        if not NUMBER.fullmatch(marker):
            if marker not in output and not marker.startswith("&"):  # an entity is rewritten as a word is
                lost.append(mark)
        elif digits_of(marker) not in written:
            if number := next(garbled, None):
                edits.append(_Edit(number.start(), number.end(), marker))
            elif len(marker) > _LONGEST_SPELLED_OUT:
                lost.append(mark)
    return _Filled(output, edits, lost)


def _assemble(output: str, edits: list[_Edit], placed: list[tuple[int, Mark]], casing: Casing) -> str:
    """The output with its edits, and with each mark at its offset."""
    letters = list(output)  # what each character becomes
    for (start, opening), (end, _) in pairwise(placed):
        if opening.span.kind == "opening" and not opening.span.text and start < end:  # a word in capitals
            letters[start:end] = [casing.upper(letter) for letter in output[start:end]]
    for start, end, text in edits:
        letters[start:end] = [text, *[""] * (end - start - 1)]
    result, at = "", 0
    for offset, mark in placed:
        result, at = result + "".join(letters[at:offset]), max(at, offset)
        text, takes_space = _spaced(mark, result[-1:], output[at : at + 1])
        result, at = result + text, at + takes_space
    return result + "".join(letters[at:])


def _spaced(mark: Mark, before: str, after: str) -> tuple[str, bool]:
    """Its text with the spaces that it needs between these characters, and whether that replaces `after`."""
    span = mark.span
    text = _NARROW.get(span.text, span.text) if _needs_space(before) else span.text
    if mark.parts_words and after == " " and span.kind == "mark":
        return text, True
    clings = mark.space_before and not mark.space_after and mark.span.kind in ("opening", "mark")
    if clings and before and after == " " and (span.partner or _OPENING.match(text)):
        return f" {text}", True  # it goes with the next word
    if span.partner is not None:
        return text, False
    is_word = span.kind in SLOT_KINDS
    if (mark.space_before or is_word) and _needs_space(before):
        text = f" {text}"
    if (mark.space_after or is_word) and after.isalnum() and _needs_space(after):
        text = f"{text} "
    return text, False


def _needs_space(neighbour: str) -> bool:
    return bool(neighbour.strip()) and not is_unspaced(neighbour)
