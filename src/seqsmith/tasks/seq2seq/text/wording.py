"""Prefixes, required phrases and glossary terms, for a line that is read as masked sentences."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from seqsmith.generation.phrases import Phrase, Phrases
from seqsmith.generation.spelling import is_boundary
from seqsmith.tasks.seq2seq.text.masking import Sentence
from seqsmith.tasks.seq2seq.text.placing import affinities
from seqsmith.tasks.seq2seq.text.profile import Profile, folded_words
from seqsmith.tasks.seq2seq.text.spans import Span


class Wording(NamedTuple):
    """What was asked of one line's output."""

    prefix: str = ""
    required: Sequence[str] = ()
    forced: Sequence[Phrase] = ()  # of the glossary; stand-ins take the place of their terms

    def must_be_read(self, span: str, terms: Sequence[str]) -> bool:
        """Whether the model must read a span as it is, to write it as a part of what was asked for."""
        return (
            span in self.prefix
            or any(span in phrase and span != phrase for phrase in self.required)
            or any(span in term or term in span for term in terms)
        )


def with_terms(text: str, spans: list[Span], phrases: Sequence[Phrase]) -> list[Span]:
    """The spans, with one that gives its phrase for each place of a term. Longer terms come first."""
    padded = f" {text} "
    for phrase in sorted(phrases, key=lambda one: -len(one.term or "")):
        pattern = r"\s+".join(map(re.escape, (phrase.term or "").split()))
        for start, end in (found.span() for found in re.finditer(pattern, text, re.IGNORECASE)):
            is_whole = all(is_boundary(padded[at], padded[at + 1]) for at in (start, end))
            if is_whole and all(span.end <= start or end <= span.start for span in spans):
                spans = [*spans, Span(start, end, "word", phrase.text)]
    return sorted(spans, key=lambda span: span.start)


def by_sentence(phrases: Phrases, lines: Sequence[Sequence[Sentence]], profile: Profile) -> Phrases:
    """A line's prefix goes to its first sentence with words, a required phrase to the one that it suits."""
    prefixes, required = [], []
    for sentences, prefix, wanted in zip(lines, phrases.prefixes, phrases.required, strict=True):
        first = next((at for at, sentence in enumerate(sentences) if not sentence.is_verbatim), 0)
        prefixes += [prefix if at == first else Phrase("") for at in range(len(sentences))]
        carried = {slot.mark.span.text for sentence in sentences for slot in sentence.slots}
        own: list[list[Phrase]] = [[] for _ in sentences]
        for phrase in (one for one in wanted if one.text not in carried):
            words = folded_words(phrase.text)
            links = [
                (not one.is_verbatim, affinities(folded_words(one.text), words, profile).sum())
                for one in sentences
            ]
            own[links.index(max(links))].append(phrase)
        required += own
    return Phrases(prefixes, required, [])
