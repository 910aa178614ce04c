"""Span annotations as a tagger's examples: from character offsets to words with tags.

Such data has a row for each text, whose `extra` has the "text" as it was written and its "spans".
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import regex

from seqsmith.core.errors import InputError
from seqsmith.data.annotated import SPAN_TABLE, in_order, merged_files, read_annotated, records_in, records_of
from seqsmith.data.checks import Finding
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.annotations import TOOLS
from seqsmith.data.formats.json import JSON, read_records
from seqsmith.data.io import DataFile
from seqsmith.data.normalising import clean, original_spans
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Rows, Schema
from seqsmith.data.sentences import Tagged
from seqsmith.data.spans import Span, tags_of
from seqsmith.data.table import Records, Table
from seqsmith.text.lexicon import fold
from seqsmith.text.scripts import SEPARATOR, UNSPACED, Offsets
from seqsmith.text.sentence_splitter import (
    is_blank_line,
    is_stop,
    paragraph_starts,
    sentence_starts,
    stop_key,
)

_WORD = regex.compile(
    rf"[\p{{L}}--{UNSPACED}][[\p{{L}}\p{{M}}\xad\u200c\u200d]--{UNSPACED}]*|\p{{Nd}}+(?!\p{{M}})"
    rf"|\.{{2,}}|\u1361{{2}}|(?!{SEPARATOR})\X",
    regex.V1,
)
_MOST_SLIPS = 0.05  # the share of spans that may cut a word by mistake
_FEWEST_HOSTS, _LONGEST_AFFIX = 2, 10
_BINARY_SUFFIXES = (".spacy", ".pkl", ".pickle")


@dataclass(frozen=True)
class SpanSplitter:
    """Cuts a text wherever a span may start or end: into runs of letters, runs of digits and other graphemes.

    Nobody annotated its words, so they may be as small as the spans need.
    """

    prefixes: Sequence[str] = ()  # what spans leave out of their words, as Hebrew's do; the longest first
    suffixes: Sequence[str] = ()  # as Korean's or Turkish ones do
    inner_stops: Sequence[str] = ()  # as `sentence_starts` takes them: those within spans
    joins_lines: bool = False  # whether spans go on in the next line

    @classmethod
    def learn(cls, data: Dataset, earlier: Self | None = None) -> Self:
        """What annotations need, beside what an `earlier` splitter has."""
        earlier = earlier or cls()
        hosts: tuple[dict[str, set[str]], ...] = ({}, {})
        stops, joins_lines, cut = set(earlier.inner_stops), earlier.joins_lines, 0
        for text, spans in zip(data.extra["text"], data.extra["spans"], strict=True):
            words = cls().words_in(text) if spans else []
            lines = set(paragraph_starts(text, words)) - set(paragraph_starts(text, words, True))
            for span in spans:
                _, first, after = covering(words, span)
                own = [text[start:end] for start, end in words[first:after]]
                stops |= {stop_key(word, stop) for word, stop in pairwise(own) if is_stop(stop)}
                joins_lines |= not lines.isdisjoint(range(first + 1, after))
                affixes = (
                    (text[words[first][0] : span.start], text[span.end : words[after - 1][1]]) if own else ()
                )
                cut += any(affixes)
                for side, affix in zip(hosts, affixes, strict=False):
                    side.setdefault(fold(clean(affix)), set()).add(text[span.start : span.end])
        is_habit = cut > _MOST_SLIPS * sum(map(len, data.extra["spans"]))
        prefixes, suffixes = (
            {
                *known,
                *(one for one in side if is_habit and _is_affix(one) and len(side[one]) >= _FEWEST_HOSTS),
            }
            for known, side in zip((earlier.prefixes, earlier.suffixes), hosts, strict=True)
        )
        return cls(_longest_first(prefixes), _longest_first(suffixes), sorted(stops), joins_lines)

    @cached_property
    def _stops(self) -> frozenset[str]:
        return frozenset(self.inner_stops)

    def split(self, text: str) -> Offsets:
        """Where the words of a normalised text are."""
        words = [word.span() for word in _WORD.finditer(text)]
        if not (self.prefixes or self.suffixes):
            return words
        return [part for start, end in words for part in pairwise(self._cuts(text, start, end))]

    def _cuts(self, text: str, start: int, end: int) -> list[int]:
        word = fold(text[start:end])
        if len(word) != end - start:
            return [start, end]
        stem_end = next((end - len(one) for one in self.suffixes if word[1:].endswith(one)), end)
        stem = word[: stem_end - start - 1]
        stem_start = next((start + len(one) for one in self.prefixes if stem.startswith(one)), start)
        return sorted({start, stem_start, stem_end, end})

    def words_in(self, text: str) -> Offsets:
        """Where the words are in a text as it was written."""
        return original_spans(text, self.split(clean(text)))

    def starts(self, text: str, words: Offsets) -> tuple[list[int], list[int]]:
        """The index of the first word of each paragraph, and of each sentence."""
        paragraphs = paragraph_starts(text, words, self.joins_lines)
        return paragraphs, sentence_starts(text, words, paragraphs, self._stops)

    def tagged(self, data: Dataset) -> Dataset:
        """With the "words" and "tags" of each text."""
        sentences, tags = [], []
        for text, spans in zip(data.extra["text"], data.extra["spans"], strict=True):
            words = self.words_in(text)
            sentences.append([text[start:end] for start, end in words])
            tags.append(
                tags_of(outermost([covering(words, span) for span in outermost(spans)]), len(words), "bio")
            )
        data = replace(data, columns={"words": sentences, "tags": tags}, originals={})
        return data.select(row for row, words in enumerate(sentences) if words).normalised()

    def in_sentences(self, data: Dataset) -> Dataset:
        """With a row for each sentence. Only a blank line cuts a span."""
        rows, texts, spans = [], [], []
        for row, (text, own) in enumerate(zip(data.extra["text"], data.extra["spans"], strict=True)):
            words, own = self.words_in(text), outermost(own)
            inner = {
                at
                for span in own
                for _, first, after in [covering(words, span)]
                for at in range(first + 1, after)
            }
            starts = [
                at
                for at in self.starts(text, words)[1]
                if at not in inner or is_blank_line(text[words[at - 1][1] : words[at][0]])
            ]
            offsets = [(span.start, span.end) for span in own]
            for first, after in pairwise([*starts, len(words)]):
                start, end = words[first][0], words[after - 1][1]
                within = own[slice(*covering(offsets, Span("", start, end))[1:])]
                rows.append(row)
                texts.append(text[start:end])
                spans.append(
                    [
                        Span(one.label, max(one.start, start) - start, min(one.end, end) - start)
                        for one in within
                    ]
                )
        return self.tagged(replace(data.select(rows), extra={"text": texts, "spans": spans}))

    def note_misfits(self, data: Dataset) -> None:
        """Warn of the spans that a tagger cannot learn as they are."""
        cut, crossing = [], []
        for row, (text, spans) in enumerate(zip(data.extra["text"], data.extra["spans"], strict=True)):
            words = self.words_in(text) if spans else []
            starts, ends = {start for start, _ in words}, {end for _, end in words}
            cut += [row for span in spans if span.start not in starts or span.end not in ends]
            crossing += [
                row for span in spans if regex.search(r"\n\s*\n|[\f\u2029]", text[span.start : span.end])
            ]
        data.warn(cut, f"spans that cut a word: {len(cut):,}. They are learned with the whole word.")
        data.warn(
            crossing, f"spans that cross a paragraph: {len(crossing):,}. They are learned as a span in each."
        )


def _is_affix(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_AFFIX


def _longest_first(affixes: set[str]) -> list[str]:
    return sorted(affixes, key=lambda affix: (-len(affix), affix))


def covering(words: Offsets, span: Span) -> Span:
    """The span of the words that share a character with a span of characters."""
    first = bisect_right(words, span.start, key=lambda word: word[1])
    return Span(span.label, first, bisect_left(words, span.end, key=lambda word: word[0]))


def outermost(spans: Sequence[Span]) -> list[Span]:
    """Without the spans that overlap a longer one, or an equally long one before them."""
    taken, kept = set[int](), []
    for span in sorted(spans, key=lambda span: span.start - span.end):
        if (places := range(span.start, span.end)) and taken.isdisjoint(places):
            taken.update(places)
            kept.append(span)
    return in_order(kept)


def is_annotated(data: Dataset) -> bool:
    return "spans" in data.extra


def overlapping_spans(data: Dataset) -> Iterator[Finding]:
    """A finding for each span that a tagger cannot learn, since it gives a word one tag."""
    for row, spans in enumerate(data.extra.get("spans", ())):
        for label, start, end in in_order(set(spans) - set(outermost(spans))):
            message = f"the {label} span {data.extra['text'][row][start:end]!r:.60} overlaps another."
            yield Finding(row, "overlapping-span", message, removed=False)


def texts_with_spans(data: Dataset) -> Dataset:
    """With the "text" and the "spans" as its columns."""
    return replace(data, columns={role: data.extra[role] for role in ("text", "spans")}, originals={})


def _examples(texts: Dataset) -> Dataset:
    return SpanSplitter().tagged(replace(texts, extra={**texts.extra, **texts.columns}))


def _read(records: Records, schema: Schema, options: ReadOptions) -> Dataset | None:
    if (texts := read_annotated(records, options.column, isinstance(schema, TaggerOutputs))) is None:
        return None
    data = _examples(texts)
    rows, total = [found.row for found in overlapping_spans(data)], sum(map(len, texts["spans"]))
    effect = "A tagger learns the longer of two; scores count both."
    data.warn(rows, f"spans that overlap another: {len(rows):,} of {total:,}. {effect}")
    return data


def _read_json(file: DataFile, schema: Schema, options: ReadOptions) -> Rows:
    data = _read(records_in(file), schema, options)
    return read_records(file) if data is None else data


def _refuse_binary(file: DataFile, *_: Any) -> Rows:
    remedy = "Write each document's Doc.to_json() on a line of a .jsonl file."
    raise InputError(f"spaCy's binary files and pickles are not read. {remedy}", file.name)


class TaggedOrAnnotated(Tagged):
    """Tagged sentences, or the span annotations of raw texts."""

    formats = (
        Format(lambda file, *_: file.suffix in _BINARY_SUFFIXES, _refuse_binary),
        replace(JSON, read=_read_json),
        SPAN_TABLE,
        *Tagged.formats[1:],
    )

    # Their files are recognised by what they hold.
    named_formats: ClassVar[Mapping[str, Format | None]] = {**Tagged.named_formats, **dict.fromkeys(TOOLS)}

    def from_records(self, records: Records, options: ReadOptions) -> Table | Dataset:
        data = _read(records, self, options)
        return super().from_records(records, options) if data is None else data

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        data = _read(records_of(table), self, options)
        return super().from_table(table, options) if data is None else data

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        if is_annotated(data) and data.files:
            return _examples(merged_files(texts_with_spans(data)))
        return super().finish(data, options)


class TaggerOutputs(TaggedOrAnnotated):
    """A system's outputs, which may stand beside the annotations."""
