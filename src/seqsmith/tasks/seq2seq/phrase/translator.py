"""Translating texts with a phrase-based system: into records, plain texts, or lists to tune on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from seqsmith.data.batching import Indices
from seqsmith.generation.phrases import Phrase
from seqsmith.statistical.phrase.decoder import Decoder, SearchSettings, Translations
from seqsmith.statistical.phrase.features import FEATURES, LanguageModel, Vector, as_vector, weighted
from seqsmith.statistical.phrase.lists import NBestLists
from seqsmith.statistical.phrase.overlap import References, spell
from seqsmith.statistical.phrase.table import PhraseTable, offsets_of, respelled
from seqsmith.tasks.seq2seq.phrase.inputs import InputReader, Inputs
from seqsmith.tasks.seq2seq.phrase.language import Language, word_features
from seqsmith.tasks.seq2seq.phrase.settings import SourceSettings
from seqsmith.text.splitters import JOINER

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
class Search:
    """What one call asks of the decoder."""

    weights: dict[str, float]
    settings: SearchSettings
    count: int
    threads: int
    samples: bool = False  # whether samples follow the best translation, in place of the next best


class Translator:
    """No text that it is given may be blank."""

    def __init__(self, system: System, settings: SourceSettings) -> None:
        self._source, self._target = source, target = system.source, system.target
        self.reader = InputReader(source, target, system.source_counts, system.table, settings)
        self._decoder = Decoder(system.table, system.models, word_features(target, target.ids))

    def candidates(
        self, texts: Sequence[str], search: Search, required: Sequence[Sequence[Phrase]] = ()
    ) -> Iterator[list[Candidate]]:
        """Distinct translations of each text with their scores, phrases and features, best first."""
        inputs, names, first = self.reader.prepare(texts, required), list(search.weights), 0
        for batch in self._decode(inputs, search):
            scores, phrases = (
                weighted(batch.features, as_vector(search.weights)),
                iter(batch.phrases.tolist()),
            )
            features = batch.features[:, [FEATURES.index(name) for name in names]].tolist()
            outputs = self._tokens(inputs, batch, first)
            for row, (start, stop) in enumerate(pairwise(offsets_of(batch.counts).tolist()), first):
                by_text: dict[str, Candidate] = {}
                for index in range(start, stop):
                    text = self._text(outputs[index], required[row] if required else ())
                    spans = list(islice(phrases, batch.phrase_counts[index]))
                    if text not in by_text:
                        by_text[text] = {
                            "output": text,
                            "score": float(scores[index]),
                            "phrases": self._phrases(inputs.tokens[row], outputs[index], spans),
                            "features": dict(zip(names, features[index], strict=True)),
                        }
                yield list(by_text.values())
            first += len(batch.counts)

    def outputs(
        self, texts: Sequence[str], search: Search, required: Sequence[Sequence[Phrase]] = ()
    ) -> Iterator[list[str]]:
        """The mere translations of each text, which takes less time. Samples may repeat."""
        inputs, first = self.reader.prepare(texts, required), 0
        for batch in self._decode(inputs, search):
            outputs = iter(self._tokens(inputs, batch, first))
            for row, count in enumerate(batch.counts.tolist(), first):
                yield [
                    self._text(tokens, required[row] if required else ()) for tokens in islice(outputs, count)
                ]
            first += len(batch.counts)

    def references(self, targets: Sequence[Sequence[str]]) -> References:
        """References as `lists` spells translations: in tokens, and without the first word's capital."""
        target = self._target
        return References.of(
            [["".join(map(target.spelling, target.words(text))) for text in own] for own in targets]
        )

    def lists(self, inputs: Inputs, references: References, search: Search) -> NBestLists:
        """The features and n-gram matches of each sentence's translations."""
        spellings = spell([self._target.spelling(token) for token in inputs.target.ids])
        sizes, features, statistics, first = [], [], [], 0
        for batch in self._decode(inputs, search):
            statistics.append(references.statistics(respelled(batch.words, spellings), batch.counts, first))
            features.append(batch.features.astype(np.float32))
            sizes.append(batch.counts)
            first += len(batch.counts)
        return NBestLists(np.concatenate(sizes), np.vstack(features), np.vstack(statistics))

    def _decode(self, inputs: Inputs, search: Search) -> Iterator[Translations]:
        weights: Vector = as_vector(search.weights)
        return self._decoder.translate(
            inputs.sentences,
            inputs.offers,
            inputs.walls,
            weights,
            search.settings,
            search.count,
            search.threads,
            search.samples,
        )

    def _tokens(self, inputs: Inputs, batch: Translations, first: int) -> list[list[str]]:
        """The tokens of each translation of a batch, whose sentences start at `first`."""
        tokens = np.array(list(inputs.target.ids), object)[batch.words.ids].tolist()
        if inputs.forced.any():  # no unfinished word may run into a required phrase
            sentences = offsets_of(inputs.sentences.lengths)[first : first + len(batch.counts)]
            starts = np.repeat(np.repeat(sentences, batch.counts), batch.phrase_counts) + batch.phrases[:, 0]
            for place in offsets_of(batch.phrases[:, 2])[:-1][inputs.forced[starts]].tolist():
                tokens[place - 1] = tokens[place - 1].removesuffix(JOINER)
        return [tokens[start:stop] for start, stop in pairwise(offsets_of(batch.words.lengths).tolist())]

    def _text(self, tokens: list[str], required: Sequence[Phrase]) -> str:
        """A required phrase keeps its case, even at the start."""
        text = self._target.join(tokens)
        if all(any(one in text for one in (phrase.text, *phrase.alternatives)) for phrase in required):
            return text
        return self._target.join(tokens, as_sentence=False)

    def _phrases(
        self, source: list[str], output: list[str], phrases: list[list[int]]
    ) -> list[dict[str, Any]]:
        unused = iter(output)
        return [
            {
                "source": self._source.join(source[start:end], as_sentence=False),
                "target": self._target.join(list(islice(unused, length)), as_sentence=False),
                "span": [start, end],
            }
            for start, end, length in phrases
        ]
