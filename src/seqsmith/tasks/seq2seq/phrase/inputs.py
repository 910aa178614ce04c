"""The input of the decoder: tokens, stand-ins for unknown words, copies and required phrases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.generation.phrases import Phrase
from seqsmith.statistical.phrase.features import WORD_FEATURES, feature_rows
from seqsmith.statistical.phrase.options import Offers
from seqsmith.statistical.phrase.table import LONGEST_PHRASE, PhraseTable
from seqsmith.tasks.seq2seq.phrase.language import Language, word_features
from seqsmith.tasks.seq2seq.phrase.settings import SourceSettings
from seqsmith.text.scripts import is_word, match_key
from seqsmith.text.word_parts import WordParts

_MOST_NAMES = 0.2  # of all words
RARE = 2  # a word that was seen no more often may have been aligned wrongly, so it can be copied too


@dataclass(frozen=True)
class Inputs:
    tokens: list[list[str]]  # as the decoder reads them
    sentences: Sequences
    offers: Offers
    forced: NDArray[np.bool_]  # for each token, whether it stands for a required phrase
    walls: NDArray[np.bool_]  # for each token, whether it is a closing mark, which keeps its place
    target: Language  # with the offers' tokens added


@dataclass(frozen=True)
class _Word:
    """A written word; or the words of a term, as one token that only its `required` targets translate."""

    written: str
    tokens: list[str]
    required: Sequence[str] = ()
    copy: dict[str, float] | None = None  # the features of copying it, if that is offered


@dataclass
class _Offered:
    """Collects offers, in the order of their starts."""

    target: Language
    spans: list[tuple[int, int]] = field(default_factory=list)
    tokens: list[list[str]] = field(default_factory=list)
    features: list[dict[str, float]] = field(default_factory=list)

    def add(self, start: int, length: int, tokens: list[str], features: dict[str, float]) -> None:
        self.spans.append((start, length))
        self.tokens.append(tokens)
        self.features.append(features)

    def offers(self) -> Offers:
        targets = Sequences.pack(map(self.target.number, self.tokens))
        names = {name for own in self.features for name in own}
        values: dict[str, Any] = {name: [own.get(name, 0.0) for own in self.features] for name in names}
        owners = np.repeat(np.arange(len(targets)), targets.lengths)
        by_token = word_features(self.target, (token for own in self.tokens for token in own))
        for name, column in zip(WORD_FEATURES, by_token.T, strict=True):
            values[name] = np.bincount(owners, column, len(targets))
        rows = feature_rows(values | {"phrases": 1.0, "words": targets.lengths}, len(targets))
        starts, lengths = np.array(self.spans, np.int64).reshape(-1, 2).T
        return Offers(starts, lengths, targets, rows)


def _closing_marks(words: Sequence[_Word]) -> int:
    """Where the marks at the end of a sentence begin."""
    end = len(words)
    while end and not (words[end - 1].required or is_word(words[end - 1].written)):
        end -= 1
    return end


class InputReader:
    def __init__(
        self,
        source: Language,
        target: Language,
        counts: Indices,
        table: PhraseTable,
        settings: SourceSettings,
    ) -> None:
        self._source, self._target, self._table, self._settings = source, target, table, settings
        tokens, translatable = list(source.ids), np.flatnonzero(table.translatable(len(source.ids)))
        self._translatable = {tokens[token]: int(counts[token]) for token in translatable}
        self._counts = self._translatable if source.cutter is None else source.word_counts

    @cached_property
    def _parts(self) -> WordParts:
        return WordParts({word: 1 + count for word, count in self._counts.items()})

    @property
    def capitalises_nouns(self) -> bool:
        """Whether more words of the training sources start with a capital than names account for."""
        capitalised = sum(count for word, count in self._counts.items() if word[0].isupper())
        return capitalised > _MOST_NAMES * sum(self._counts.values())

    def unknown_share(self, texts: Sequence[str]) -> float:
        """The share of the texts' tokens that the phrase table lacks."""
        tokens = (token for text in texts for token in self._source.cut(self._source.words(text)))
        return float(np.mean([token not in self._translatable for token in tokens]))

    def prepare(self, texts: Sequence[str], required: Sequence[Sequence[Phrase]] = ()) -> Inputs:
        source, offered = self._source, _Offered(replace(self._target, ids={**self._target.ids}))
        sentences, forced, walls = [], list[bool](), list[bool]()
        for row, text in enumerate(texts):
            written = source.spacing.split(text)
            words = list(map(self._read, source.truecaser.lower(written), written))
            for phrase in required[row] if required else ():
                self._force(words, phrase)
            closing = _closing_marks(words)
            for place, word in enumerate(words):
                self._offer(word, len(forced), offered)
                walls += [place >= closing] * len(word.tokens)
                forced += [bool(word.required)] * len(word.tokens)
            sentences.append([token for word in words for token in word.tokens])
        ids, is_forced = self._numbered(sentences), np.array(forced, np.bool_)
        ids.ids[is_forced] = len(source.ids)
        return Inputs(sentences, ids, offered.offers(), is_forced, np.array(walls, np.bool_), offered.target)

    def _numbered(self, sentences: Sequence[Sequence[str]]) -> Sequences:
        ids = self._source.ids
        return Sequences.pack([ids.get(token, len(ids)) for token in tokens] for tokens in sentences)

    def _read(self, word: str, written: str) -> _Word:
        count = self._counts.get(word)
        stand_ins = [] if count is not None else self._stand_ins(word, written)
        tokens = self._source.cut(stand_ins or [word])
        if self._settings.copy_rare and self._is_another_name(stand_ins, written):
            stand_ins, tokens = [], [written]
        is_lacking = len(tokens) == 1 and tokens[0] not in self._translatable
        is_doubtful = self._settings.copy_rare and (count or 0) <= RARE and len(tokens) <= LONGEST_PHRASE
        if not (is_lacking or is_doubtful):
            return _Word(written, tokens)
        is_name = not word.islower()
        copy = {"copied": 1.0, "copied_names": is_name, "copied_known": bool(count or stand_ins)}
        return _Word(written, tokens, copy=copy | {"copied_pieces": len(tokens)})

    def _is_another_name(self, stand_ins: list[str], written: str) -> bool:
        """Whether the stand-in is a name that translations keep, such as Patrick for Patricia."""
        kept = self._target.word_counts or self._target.ids
        is_name = len(stand_ins) == 1 and stand_ins[0][0].isupper() and stand_ins[0] in kept
        return is_name and match_key(stand_ins[0]) != match_key(written)

    def _stand_ins(self, word: str, written: str) -> list[str]:
        """Known words to translate in its place; none if it is better copied."""
        settings, parts = self._settings, self._parts
        if settings.back_off and (form := parts.other_form(self._source.spacing.bare(word))):
            return [form]
        if written in (self._target.word_counts or self._target.ids):
            return []
        for spelling in dict.fromkeys([written, word]):
            if settings.back_off and (relative := parts.relative(spelling)):
                return [relative]
            if settings.split_compounds and (pieces := parts.split(spelling)):
                return pieces
        return []

    def _offer(self, word: _Word, start: int, offered: _Offered) -> None:
        target = self._target
        for text in word.required:
            offered.add(start, 1, target.cut(target.spacing.split(text)), {})
        if word.copy is not None:
            copy = target.spacing.adopt(word.written, self._source.spacing)
            offered.add(start, len(word.tokens), target.cut([copy]), word.copy)
        if len(word.tokens) > 1:
            for place, token in enumerate(word.tokens, start):
                if token not in self._translatable:
                    offered.add(place, 1, [token], {"copied": 1.0, "copied_pieces": 1.0})

    def _force(self, words: list[_Word], phrase: Phrase) -> None:
        """Put a required phrase in place of the words that it translates, or else before the last marks."""
        end = _closing_marks(words)
        spans = (*self._spelling(words, phrase.term or phrase.text), *self._translated_as(words, phrase.text))
        start, end = next(
            (span for span in spans if not any(word.required for word in words[slice(*span)])), (end, end)
        )
        written = self._source.spacing.join(word.written for word in words[start:end])
        words[start:end] = [_Word(written, [written], (phrase.text, *phrase.alternatives))]

    def _spelling(self, words: list[_Word], text: str) -> Iterator[tuple[int, int]]:
        """The spans of words that spell this text, whatever its case and spacing."""
        wanted, keys = match_key(text), [match_key(self._source.spacing.bare(word.written)) for word in words]
        for start in range(len(words)):
            end, found = start, ""
            while end < len(words) and found != wanted and wanted.startswith(found):
                end, found = end + 1, found + keys[end]
            if found == wanted:
                yield start, end

    def _translated_as(self, words: list[_Word], text: str) -> list[tuple[int, int]]:
        """The spans of words for which the table has this translation, the likeliest first."""
        table, target = self._table, self._target
        wanted = [target.ids.get(token) for token in target.cut(target.spacing.split(text))]
        nodes = table.match(self._numbered([[token for word in words for token in word.tokens]]))
        bounds = np.cumsum([0, *(len(word.tokens) for word in words)])
        found = []
        for start in range(len(words)):
            for end in range(start + 1, int(np.searchsorted(bounds, bounds[start] + table.longest, "right"))):
                node = nodes[bounds[start], bounds[end] - bounds[start] - 1]
                rows = range(table.offsets[node], table.offsets[node + 1])
                scores = (
                    table.entries.scores[row].sum() for row in rows if table.entries.targets[row] == wanted
                )
                found += [(-score, start, end) for score in scores]
        return [(start, end) for _, start, end in sorted(found)]
