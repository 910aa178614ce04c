"""From users' lines to the sentences that a predictor gets, and from its outputs back to lines."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from seqsmith.core.notices import held_notices
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import first_targets
from seqsmith.generation.phrases import Glossary, Phrases
from seqsmith.metrics import METRICS
from seqsmith.tasks.predictor import Options, Record
from seqsmith.tasks.seq2seq.text.confidence import (
    FEWEST_EXAMPLES,
    Features,
    confidence,
    features_of,
    fit_weights,
)
from seqsmith.tasks.seq2seq.text.masking import Masker, Sentence
from seqsmith.tasks.seq2seq.text.placing import affinities
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor
from seqsmith.tasks.seq2seq.text.profile import Profile, folded_words
from seqsmith.tasks.seq2seq.text.sentences import find_sentences, whole_text
from seqsmith.tasks.seq2seq.text.settings import TEXT_OPTIONS, TextHandling
from seqsmith.tasks.seq2seq.text.spans import find_spans
from seqsmith.text.scripts import is_unspaced

_CALIBRATED_CHARACTERS = 25_000
TOO_LONG = "it has more tokens than model.max_length allows. Shorten it, or add --truncate to read its start."


@dataclass(slots=True)
class _Line:
    sentences: list[Sentence]
    gaps: list[str]  # before, between and after them, as written

    def joined(self, outputs: Sequence[str]) -> str:
        pieces = [self.gaps[0], outputs[0]]
        for before, gap, after in zip(outputs, self.gaps[1:], outputs[1:], strict=False):
            pieces += [_gap_between(before, gap, after), after]
        return "".join([*pieces, self.gaps[-1]])


def _gap_between(before: str, gap: str, after: str) -> str:
    """The source's gap, unless only one of the two scripts puts a space between sentences."""
    if gap not in ("", " ") or not before or not after:
        return gap
    is_wide = unicodedata.east_asian_width(before[-1]) in "FW" and " " not in before
    return "" if is_wide or (not gap and is_unspaced(before[-1]) and is_unspaced(after[0])) else " "


class TextJob:
    """Give `sentences` and `options` to the predictor, and its results to `texts` or `records`.

    A sentence with nothing to translate, and one that is refused, reach the predictor as a blank.
    """

    def __init__(self, predictor: SentencePredictor, data: Dataset, options: Options) -> None:
        given = TextHandling.parse({name: options[name] for name in TEXT_OPTIONS if name in options})
        stored = predictor.settings.text.completed(predictor.profile.translates)
        handling = stored.model_copy(update=given.model_dump(exclude_none=True))
        self._predictor, self._profile, self._data, self._handling = (
            predictor,
            predictor.profile,
            data,
            handling,
        )
        self._masker = Masker(
            self._profile, bool(handling.recase), bool(handling.protect), predictor.carries_stand_ins
        )
        self.options = {name: value for name, value in options.items() if name not in TEXT_OPTIONS}

        demands, self._glossary = None, None
        if handling.split or handling.protect or handling.recase:
            demands = self._read_demands()
            self._lines = [
                self._split(line, demands.demands(row) if demands else ())
                for row, line in enumerate(data.original("source"))
            ]
        else:
            self._lines = [_Line([Sentence(text, text)], ["", ""]) for text in data["source"]]
        self._sentences = [sentence for line in self._lines for sentence in line.sentences]
        rows = [row for row, line in enumerate(self._lines) for _ in line.sentences]
        texts = [sentence.text if sentence.needs_model else "" for sentence in self._sentences]
        too_long = (
            [] if handling.truncate else [at for at, text in enumerate(texts) if not predictor.fits(text)]
        )
        self.refused = sorted({rows[at] for at in too_long})
        for at in too_long:
            texts[at] = ""
        self.sentences = data.select(rows).with_columns(source=texts)
        if demands and len(rows) > len(data):
            self.options |= self._spread(demands)

    def _read_demands(self) -> Phrases | None:
        """The prefix and the required phrases of each line. The glossary is read here, and only here."""
        if "glossary" in self.options:
            self._glossary = self.options["glossary"] = Glossary.of(self.options["glossary"], self._data)
        own = {name: self.options[name] for name in ("prefix", "require") if name in self.options}
        if not own:
            return None
        self.options["phrases"] = phrases = Phrases.read(self._data, own)
        return phrases

    def _split(self, line: str, demands: Sequence[str]) -> _Line:
        profile, handling = self._profile, self._handling
        spans = find_spans(line, profile) if handling.protect else []
        places = (
            find_sentences(line, spans, profile, self._predictor.fits)
            if handling.split
            else whole_text(line, spans)
        )
        if not places:
            return _Line([Sentence("", "")], ["", line if line.strip() or "\n" in line else ""])
        sentences, gaps, at, first = [], [], 0, 0
        for start, end in places:
            own = []
            while first < len(spans) and spans[first].start < end:
                own += [spans[first]] if spans[first].start >= start else []
                first += 1
            # The wording that was asked for is exact, so the model must read and write it as it is.
            terms = (
                [phrase.term or "" for phrase in self._glossary.targets_for(line[start:end])]
                if self._glossary
                else []
            )
            exact = [*filter(None, demands), *terms]
            masker = replace(self._masker, recase=False, unmasked=exact) if exact else self._masker
            sentences.append(masker.mask(line, start, end, own))
            gaps.append(line[at:start])
            at = end
        return _Line(sentences, [*gaps, line[at:]])

    def _spread(self, phrases: Phrases) -> Options:
        """A line's prefix goes to its first sentence, and a required phrase to the one that it suits."""
        prefixes, required = [], []
        for line, prefix, wanted in zip(self._lines, phrases.prefixes, phrases.required, strict=True):
            prefixes += [prefix, *[replace(prefix, text="")] * (len(line.sentences) - 1)]
            own: list[list[Any]] = [[] for _ in line.sentences]
            for phrase in wanted:
                links = [
                    affinities(folded_words(one.text), folded_words(phrase.text), self._profile).sum()
                    + one.needs_model
                    for one in line.sentences
                ]
                own[links.index(max(links))].append(phrase)
            required += own
        return {"phrases": Phrases(prefixes, required, [])}

    def require_all(self) -> None:
        if self.refused:
            raise self._data.error(self.refused[0], TOO_LONG)

    def _restore(self, sentence: Sentence, output: str) -> str:
        return self._masker.restore(sentence, output if sentence.needs_model else sentence.text)

    def _by_line(self, results: Sequence[Any]) -> Iterator[tuple[_Line, Sequence[Any]]]:
        first = 0
        for line in self._lines:
            yield line, results[first : (first := first + len(line.sentences))]

    def texts(self, outputs: Sequence[str]) -> list[str]:
        """The output for each line, from those for the sentences."""
        return [
            line.joined(list(map(self._restore, line.sentences, own))) for line, own in self._by_line(outputs)
        ]

    def features(self, records: Sequence[Record]) -> list[Features]:
        """For each line, the mean of the features from which its sentences' confidence follows."""
        by_line = (
            [
                features_of(one.text, record, self._profile)
                for one, record in zip(line.sentences, own, strict=True)
            ]
            for line, own in self._by_line(records)
        )
        return [{name: fmean(one.get(name, 0) for one in own) for name in own[0]} for own in by_line]

    def records(self, records: Sequence[Record], details: bool) -> list[Record]:
        """The record of each line. Its n-th best output is made of the n-th best of each sentence."""
        results = []
        for text, (line, own) in zip(self._data["source"], self._by_line(records), strict=True):
            lists = [record.get("nbest", [record]) for record in own]
            candidates = [
                self._candidate(line, [one[min(rank, len(one) - 1)] for one in lists], details)
                for rank in range(max(map(len, lists)))
            ]
            results.append(
                {"input": text, **candidates[0], **({"nbest": candidates} if "nbest" in own[0] else {})}
            )
        for row in self.refused:
            results[row] |= {"output": "", "confidence": 0.0, "error": str(self._data.error(row, TOO_LONG))}
        self._data.warn(self.refused, TOO_LONG)
        return results

    def _candidate(self, line: _Line, found: Sequence[Record], details: bool) -> Record:
        parts = [
            self._part(sentence, one, details) for sentence, one in zip(line.sentences, found, strict=True)
        ]
        output = line.joined([part["output"] for part in parts])
        if len(parts) == 1:
            return parts[0] | {"output": output}
        merged: Record = {"output": output, "score": fmean(part["score"] for part in parts)}
        for name, combine in (("log_probability", sum), ("capped", any), ("confidence", min)):
            if name in parts[0]:
                merged[name] = combine(part[name] for part in parts)
        merged["sentences"] = [
            {"input": one.written, **part} for one, part in zip(line.sentences, parts, strict=True)
        ]
        return merged

    def _part(self, sentence: Sentence, found: Record, details: bool) -> Record:
        part = {name: value for name, value in found.items() if name not in ("input", "nbest")}
        part["output"] = self._restore(sentence, found["output"])
        if details:
            features = features_of(sentence.text, found, self._profile)
            is_translated = sentence.needs_model and sentence.text
            part["confidence"] = confidence(features, self._profile.confidence) if is_translated else 1.0
        if "phrases" in part and sentence.slots:
            shown = {
                ord(marker): mark.span.text for marker, mark in reversed(sentence.slots) if len(marker) == 1
            }
            part["phrases"] = [
                phrase | {side: phrase[side].translate(shown) for side in ("source", "target")}
                for phrase in part["phrases"]
            ]
        return part


def calibrated(predictor: SentencePredictor, valid: Dataset) -> Profile:
    """The predictor's profile, with confidence fitted to the chrF of its outputs on validation pairs."""
    step = min(
        1 + sum(map(len, first_targets(valid))) // _CALIBRATED_CHARACTERS, len(valid) // FEWEST_EXAMPLES
    )
    if not step:
        return predictor.profile
    some = valid.select(range(0, len(valid), step))
    with held_notices():
        job = TextJob(predictor, some, {"truncate": True})
        records = predictor.predict(
            job.sentences, {"seed": 0} if getattr(predictor.settings.search, "samples", False) else {}
        )
    outputs = job.texts([record["output"] for record in records])
    chrf = METRICS["chrf"]()
    scores = [
        chrf.score([output], [own]).value / 100
        for output, own in zip(outputs, some.original("targets"), strict=True)
    ]
    return predictor.profile.model_copy(update={"confidence": fit_weights(job.features(records), scores)})
