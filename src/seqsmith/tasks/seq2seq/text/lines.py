"""A user's lines as masked sentences, with the wording that was asked for each."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse, islice
from typing import NamedTuple

from seqsmith.core.notices import held_notices
from seqsmith.data.dataset import Dataset
from seqsmith.generation.phrases import Glossary, Phrase
from seqsmith.generation.spelling import PhraseMatcher
from seqsmith.tasks.seq2seq.text.casing import LONGEST_MINOR_WORD
from seqsmith.tasks.seq2seq.text.masking import Masker, Sentence
from seqsmith.tasks.seq2seq.text.messages import AccessKey, as_branch, branches, without_access_key
from seqsmith.tasks.seq2seq.text.names import is_ordinary
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor
from seqsmith.tasks.seq2seq.text.profile import Profile
from seqsmith.tasks.seq2seq.text.sentences import find_sentences, whole_text
from seqsmith.tasks.seq2seq.text.settings import TextHandling
from seqsmith.tasks.seq2seq.text.spans import Span, find_spans, with_lone_mark
from seqsmith.tasks.seq2seq.text.wording import Wording, with_terms
from seqsmith.text.scripts import Offsets, is_unspaced

_NO_WORDING = Wording()
_SOFT_HYPHEN = re.compile(r"(?<=\w)\xad(?=\w)")


@dataclass(slots=True)
class Line:
    sentences: list[Sentence]  # its own, and then those of its messages' branches
    gaps: Sequence[str] = ("", "")  # before, between and after its own, as written
    messages: Sequence["Message"] = ()
    key: AccessKey | None = None

    def joined(self, outputs: Sequence[str]) -> str:
        """The line's translation, from one for each of its `sentences`."""
        if len(outputs) == 1 and not self.key:
            return self.gaps[0] + outputs[0] + self.gaps[1]
        own = len(self.gaps) - 1  # sentences
        pieces = [self.gaps[0], outputs[0]]
        for index in range(1, own):
            pieces += [_gap_between(outputs[index - 1], self.gaps[index], outputs[index]), outputs[index]]
        text, rest = "".join([*pieces, self.gaps[-1]]), iter(outputs[own:])
        for message in self.messages:
            text = text.replace(message.written, message.joined(rest), 1)
        return self.key.put_into(text) if self.key else text


class Message(NamedTuple):
    """A plural or a selection. Its sentence reads it as one placeholder, and each branch is a line."""

    written: str
    places: Offsets
    branches: list[Line]

    def joined(self, outputs: Iterator[str]) -> str:
        text, at = "", 0
        for (start, end), line in zip(self.places, self.branches, strict=True):
            output = line.joined(list(islice(outputs, len(line.sentences))))
            text += self.written[at:start] + as_branch(output, self.written[start:end], self.written)
            at = end
        return text + self.written[at:]


def _gap_between(before: str, gap: str, after: str) -> str:
    """The source's gap, unless only one of the two scripts puts a space between sentences."""
    if gap not in ("", " ") or not before or not after:
        return gap
    is_wide = unicodedata.east_asian_width(before[-1]) in ("F", "W") and any(map(is_unspaced, before))
    return "" if is_wide or (not gap and is_unspaced(before[-1]) and is_unspaced(after[0])) else " "


class LineReader:
    def __init__(
        self, predictor: SentencePredictor, handling: TextHandling, glossary: Glossary | None
    ) -> None:
        self._predictor, self._handling, self._glossary = predictor, handling, glossary
        self._profile = predictor.profile
        recase, protect = bool(handling.recase), bool(handling.protect)
        self._masker = Masker(
            self._profile, recase, protect, predictor.carries_stand_ins, predictor.copies_words
        )

    def read(self, text: str, wording: Wording = _NO_WORDING) -> Line:
        words = [] if wording.forced else _words_of_one_sentence(text, self._profile)
        if words and self._predictor.fits(text):
            new = filterfalse(self._profile.words.__contains__, words)
            unusual = [word for word in new if not is_ordinary(word, self._profile)]
            if not (unusual or _may_be_title(words)):  # it needs none of the steps
                return Line([Sentence(text, text)])
            if all(part.isalpha() for word in unusual for part in word.split("-")):  # it has no spans
                return Line([self._masker_for(text, wording).mask(text, 0, len(text), [])])
        key, spans = None, []
        if self._handling.protect:
            text, key = without_access_key(_SOFT_HYPHEN.sub("", text), self._profile)
            spans = find_spans(text, self._profile)
        line = self._split(text, with_terms(text, spans, wording.forced), wording)
        line.key = key
        for span in spans:
            if span.text.startswith("{") and (places := branches(span.text)):
                lines = [
                    self.read(span.text[start:end], wording._replace(prefix="")) for start, end in places
                ]
                line.messages = [*line.messages, Message(span.text, places, lines)]
                line.sentences += [sentence for branch in lines for sentence in branch.sentences]
        return line

    def _split(self, text: str, spans: list[Span], wording: Wording) -> Line:
        if self._handling.split:
            places = find_sentences(text, spans, self._profile, self._predictor.fits)
        else:
            places = whole_text(text, spans)
        if not places:
            return Line([Sentence("", "")], ["", text if text.strip() or "\n" in text else ""])
        sentences, gaps, at, starts = [], [], 0, [span.start for span in spans]
        for start, end in places:
            own = spans[bisect_left(starts, start) : bisect_left(starts, end)]
            if len(places) > 1 and self._handling.protect:
                own = with_lone_mark(text, start, end, own, self._profile)
            sentence = self._masker_for(text[start:end], wording).mask(text, start, end, own)
            if wording.prefix and not sentence.is_verbatim:
                wording = wording._replace(prefix="")
            sentences.append(sentence)
            gaps.append(text[at:start])
            at = end
        return Line(sentences, [*gaps, text[at:]])

    def _masker_for(self, sentence: str, wording: Wording) -> Masker:
        phrases = self._glossary.targets_for(sentence) if self._glossary else []
        terms = [one.term for one in phrases if one.term and one not in wording.forced]
        if not (terms or wording.prefix or wording.required):
            return self._masker
        return replace(self._masker, must_be_read=partial(wording.must_be_read, terms=terms))

    def unused_terms(self, lines: Sequence[Line]) -> dict[int, list[Phrase]]:
        """By line, the glossary's phrases that the model does not write of its own accord.

        A search that must add one tends to append it, and keep the model's own word as well.
        """
        assert self._glossary is not None
        asked = [
            (row, sentence.text, phrases)
            for row, line in enumerate(lines)
            for sentence in line.sentences
            if (phrases := self._glossary.targets_for(sentence.text))
        ]
        with held_notices():
            records = self._predictor.predict(Dataset.of(source=[text for _, text, _ in asked]), {})
        unused: dict[int, list[Phrase]] = {}
        for (row, _, phrases), record in zip(asked, records, strict=True):
            for phrase in phrases:
                if not PhraseMatcher((phrase.text, *phrase.alternatives)).find(record["output"]):
                    unused.setdefault(row, []).append(phrase)
        return unused


def _words_of_one_sentence(text: str, profile: Profile) -> list[str]:
    """Its parts between spaces and commas, if it starts, ends and is spelled as training sentences are."""
    if not (profile.capitalises_sentences and text.endswith(".") and text[0].isupper()):
        return []
    words = text[:-1].replace(", ", " ").split(" ")
    is_usual = len(text) <= profile.longest and profile.characters.issuperset(text)
    return words if is_usual and profile.opener_set.isdisjoint(words[1:]) else []


def _may_be_title(words: list[str]) -> bool:
    return not any(len(word) > LONGEST_MINOR_WORD for word in filter(str.islower, words))
