"""From texts to the decoder's input, and from its results to records."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.decoder import Decoder, SearchSettings, Translations
from seqsmith.statistical.phrase.features import FEATURES, LanguageModel, as_vector, weighted
from seqsmith.statistical.phrase.table import PhraseTable, offsets_of, select
from seqsmith.tasks.seq2seq.phrase.settings import SourceSettings, TextSettings
from seqsmith.text.scripts import Casing
from seqsmith.text.spacing import Spacing, Truecaser, looks_tokenized
from seqsmith.text.tokenizer import sample
from seqsmith.text.word_parts import WordParts

_SAMPLE = 50_000  # texts from which the habits of punctuation are learned
_RARE = 5  # a word seen more often is learned whole


@dataclass(frozen=True)
class Language:
    """One side's tokenisation, casing and vocabulary."""

    spacing: Spacing
    truecaser: Truecaser
    ids: dict[str, int]  # in the order of the ids

    @classmethod
    def learn(cls, texts: Sequence[str], settings: TextSettings) -> Self:
        """Learn spacing and casing. The vocabulary starts empty."""
        some = sample(texts, _SAMPLE)
        tokenize = not looks_tokenized(some) if settings.tokenize is None else settings.tokenize
        spacing = Spacing.learn(some) if tokenize else Spacing(None)
        sentences = map(spacing.split, texts if settings.truecase else ())
        return cls(spacing, Truecaser.learn(sentences, Casing.learn(some)), {})

    def split(self, text: str) -> list[str]:
        return self.truecaser.lower(self.spacing.split(text))

    def join(self, words: list[str]) -> str:
        return self.spacing.join(self.truecaser.restore(words))

    def absorb(self, texts: Iterable[str]) -> Sequences:
        """The texts as ids. New words join the vocabulary."""
        ids = self.ids
        return Sequences.pack([ids.setdefault(word, len(ids)) for word in self.split(text)] for text in texts)

    def with_compounds_split(self, text: Sequences, other: "Language") -> tuple[Self, Sequences]:
        """The language and the text with rare compounds split. A word that `other` has too stays whole."""
        counts = dict(zip(self.ids, np.bincount(text.ids, minlength=len(self.ids)).tolist(), strict=True))
        parts = WordParts(counts)
        ids: dict[str, int] = {}
        spellings = Sequences.pack(
            [
                ids.setdefault(part, len(ids))
                for part in (count <= _RARE and word not in other.ids and parts.split(word)) or [word]
            ]
            for word, count in counts.items()
        )
        pieces = select(spellings, text.ids.astype(np.int64))
        lengths = np.diff(offsets_of(pieces.lengths)[offsets_of(text.lengths)])
        return replace(self, ids=ids), Sequences(pieces.ids, lengths)

    def dump(self) -> bytes:
        names = self.truecaser.names
        content = {
            "habits": self.spacing.habits,
            "names": None if names is None else sorted(names),
            "casing": self.truecaser.casing.rules,
            "words": list(self.ids),
        }
        return json.dumps(content, ensure_ascii=False).encode()

    @classmethod
    def load(cls, content: bytes) -> Self:
        stored = json.loads(content)
        ids = {word: index for index, word in enumerate(stored["words"])}
        casing = Casing(stored.get("casing", "default"))
        return cls(Spacing(stored["habits"]), Truecaser(stored["names"], casing), ids)


Candidate = dict[str, Any]


@dataclass(frozen=True)
class System:
    """Everything that training makes, but for the weights."""

    source: Language
    target: Language
    source_counts: Indices
    table: PhraseTable
    models: Mapping[str, LanguageModel]


@dataclass(frozen=True)
class Inputs:
    """Source texts, prepared for the decoder."""

    tokens: list[list[str]]  # as the decoder reads them
    sentences: Sequences
    copies: NDArray[np.int32]
    target: Language  # with the copied words added


class Translator:
    def __init__(self, system: System, settings: SourceSettings) -> None:
        self._source, self._target, self._settings = system.source, system.target, settings
        self.decoder = Decoder(system.table, system.models)
        words, translatable = list(system.source.ids), system.table.translatable(len(system.source.ids))
        self._known = {
            words[word]: 1 + int(system.source_counts[word]) for word in np.flatnonzero(translatable)
        }
        self._parts = WordParts(self._known)

    def prepare(self, texts: Sequence[str]) -> Inputs:
        source, target = (
            self._source,
            Language(self._target.spacing, self._target.truecaser, {**self._target.ids}),
        )
        sentences, copies = [], []
        for text in texts:
            written, tokens = source.spacing.split(text), []
            for original, word in zip(written, source.truecaser.lower(written), strict=True):
                known = [word] if word in self._known else self._stand_ins(word, original)
                tokens += known or [word]
                copy = None if known else target.spacing.adopt(original, source.spacing)
                copies += [0] * len(known) if copy is None else [target.ids.setdefault(copy, len(target.ids))]
            sentences.append(tokens)
        ids = Sequences.pack([source.ids.get(word, len(source.ids)) for word in words] for words in sentences)
        return Inputs(sentences, ids, np.array(copies, np.int32), target)

    def unknown_share(self, texts: Sequence[str]) -> float:
        """The share of the texts' tokens that the phrase table lacks."""
        return float(
            np.mean([word not in self._known for text in texts for word in self._source.split(text)])
        )

    def _stand_ins(self, word: str, original: str) -> list[str]:
        """Known words to translate in its place; none if it is better copied."""
        settings, parts = self._settings, self._parts
        if settings.back_off and (form := parts.other_form(self._source.spacing.bare(word))):
            return [form]
        if original in self._target.ids:
            return []
        for spelling in dict.fromkeys([original, word]):
            if settings.back_off and (relative := parts.relative(spelling)):
                return [relative]
            if settings.split_compounds and (pieces := parts.split(spelling)):
                return pieces
        return []

    def translate(
        self,
        texts: Sequence[str],
        weights: dict[str, float],
        search: SearchSettings,
        count: int,
        threads: int,
    ) -> Iterator[list[Candidate]]:
        """Up to `count` candidates for each text, best first. No text may be blank."""
        inputs, vector = self.prepare(texts), as_vector(weights)
        words, sources = list(inputs.target.ids), iter(inputs.tokens)
        for batch in self.decoder.translate(inputs.sentences, inputs.copies, vector, search, count, threads):
            results = _results(batch, weights)
            for size, tokens in zip(batch.counts.tolist(), sources, strict=False):
                by_text: dict[str, Candidate] = {}
                for ids, phrases, score, features in islice(results, size):
                    output = [words[word] for word in ids]
                    text = self._target.join(output)
                    phrases = self._phrases(tokens, output, phrases)
                    by_text.setdefault(
                        text, {"output": text, "score": score, "phrases": phrases, "features": features}
                    )
                yield list(by_text.values())

    def _phrases(
        self, source: list[str], output: list[str], phrases: list[list[int]]
    ) -> list[dict[str, Any]]:
        unused = iter(output)
        return [
            {
                "source": self._source.spacing.join(source[start:end]),
                "target": self._target.spacing.join(islice(unused, length)),
                "span": [start, end],
            }
            for start, end, length in phrases
        ]


def _results(
    batch: Translations, weights: dict[str, float]
) -> Iterator[tuple[list[int], Any, float, dict[str, float]]]:
    scores, phrases = weighted(batch.features, as_vector(weights)).tolist(), iter(batch.phrases.tolist())
    values = batch.features[:, [FEATURES.index(name) for name in weights]].tolist()
    for index, count in enumerate(batch.phrase_counts.tolist()):
        features = dict(zip(weights, values[index], strict=True))
        yield batch.words[index], list(islice(phrases, count)), scores[index], features
