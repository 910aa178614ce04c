"""From users' lines to the sentences that a predictor gets, and from its outputs back to lines."""

from collections.abc import Iterator, Sequence
from functools import cache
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
from seqsmith.tasks.seq2seq.text.lines import Line, LineReader
from seqsmith.tasks.seq2seq.text.masking import Sentence
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor
from seqsmith.tasks.seq2seq.text.profile import Profile
from seqsmith.tasks.seq2seq.text.restoring import restore
from seqsmith.tasks.seq2seq.text.settings import TEXT_OPTIONS, TextHandling
from seqsmith.tasks.seq2seq.text.wording import Wording, by_sentence

_CALIBRATED_CHARACTERS = 25_000
_COPIED_WORD = 0.5  # the confidence in a new word on its own, which is copied but may be no name
TOO_LONG = "it has more tokens than model.max_length allows. Shorten it, or add --truncate to read its start."

_usual_handling = cache(TextHandling.completed)


class TextJob:
    """Give `sentences` and `options` to the predictor, and its results to `texts` or `records`.

    A sentence with nothing to translate, and one that is refused, reach the predictor as a blank.
    """

    def __init__(self, predictor: SentencePredictor, data: Dataset, options: Options) -> None:
        handling = _usual_handling(predictor.settings.text, predictor.profile.translates)
        if given := {name: options[name] for name in TEXT_OPTIONS if name in options}:
            handling = handling.model_copy(update=TextHandling.parse(given).model_dump(exclude_none=True))
        self._profile, self._data = predictor.profile, data
        if "ban" in options:  # a word's usual translation may be the banned one
            self._profile = self._profile.model_copy(update={"glosses": {}})
        self.options = {name: value for name, value in options.items() if name not in TEXT_OPTIONS}
        if "glossary" in options:
            self.options["glossary"] = Glossary.of(options["glossary"], data)
        reader = LineReader(predictor, handling, self.options.get("glossary"))
        self._has_stand_ins = predictor.carries_stand_ins
        if handling.split or handling.protect or handling.recase:
            self._lines = self._read(reader)
        else:
            self._lines = [Line([Sentence(text, text)], ["", ""]) for text in data["source"]]

        rows = [row for row, line in enumerate(self._lines) for _ in line.sentences]
        texts = ["" if one.is_verbatim else one.text for line in self._lines for one in line.sentences]
        too_long = [at for at, text in enumerate(texts) if not (handling.truncate or predictor.fits(text))]
        self.refused = sorted({rows[at] for at in too_long})
        for at in too_long:
            texts[at] = ""
        self.sentences = (data if len(rows) == len(data) else data.select(rows)).with_columns(source=texts)

    def _read(self, reader: LineReader) -> list[Line]:
        texts = self._data.original("source")
        asked = {name: value for name, value in self.options.items() if name in ("prefix", "require")}
        phrases = Phrases.read(self._data, asked) if asked else None
        wordings = [Wording()] * len(texts)
        if phrases:
            demands = map(phrases.demands, range(len(texts)))
            wordings = [Wording(prefix, required) for prefix, *required in demands]
        lines = list(map(reader.read, texts, wordings))
        if self._profile.taught and self._has_stand_ins and "glossary" in self.options:
            for row, unused in reader.unused_terms(lines).items():
                lines[row] = reader.read(texts[row], wordings[row]._replace(forced=unused))
        if phrases:
            self.options["phrases"] = by_sentence(phrases, [line.sentences for line in lines], self._profile)
        return lines

    def require_all(self) -> None:
        if self.refused:
            raise self._data.error(self.refused[0], TOO_LONG)

    def copied(self, row: int) -> dict[int, str]:
        """The text for which each stand-in of one of `sentences` stands, as a table for `str.translate`."""
        return _copied([one for line in self._lines for one in line.sentences][row])

    def _restore(self, sentence: Sentence, output: str) -> str:
        output = sentence.text if sentence.is_verbatim else output
        return restore(sentence, output, self._profile, self._has_stand_ins)

    def _by_line(self, results: Sequence[Any]) -> Iterator[tuple[Line, Sequence[Any]]]:
        first = 0
        for line in self._lines:
            yield line, results[first : first + len(line.sentences)]
            first += len(line.sentences)

    def texts(self, outputs: Sequence[str]) -> list[str]:
        """The output for each line, from those for the sentences."""
        sentences = (one for line in self._lines for one in line.sentences)
        restored = list(map(self._restore, sentences, outputs))
        return [line.joined(own) for line, own in self._by_line(restored)]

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
        results: list[Record] = []
        for text, (line, own) in zip(self._data["source"], self._by_line(records), strict=True):
            if "nbest" not in own[0]:
                results.append({"input": text, **self._candidate(line, own, details)})
                continue
            lists = [record["nbest"] for record in own]
            candidates = [
                self._candidate(line, [one[min(rank, len(one) - 1)] for one in lists], details)
                for rank in range(max(map(len, lists)))
            ]
            results.append({"input": text, **candidates[0], "nbest": candidates})
        return self._with_refusals(results)

    def bare_records(self, outputs: Sequence[str]) -> list[Record]:
        """Records without scores, from the output for each sentence."""
        pairs = zip(self._data["source"], self.texts(outputs), strict=True)
        return self._with_refusals([{"input": text, "output": output} for text, output in pairs])

    def _with_refusals(self, results: list[Record]) -> list[Record]:
        for row in self.refused:
            results[row] |= {"output": "", "confidence": 0.0, "error": str(self._data.error(row, TOO_LONG))}
        self._data.warn(self.refused, TOO_LONG)
        return results

    def _candidate(self, line: Line, found: Sequence[Record], details: bool) -> Record:
        if len(found) == 1:
            part = self._part(line.sentences[0], found[0], details)
            part["output"] = line.joined([part["output"]])
            return part
        parts = [
            self._part(sentence, one, details) for sentence, one in zip(line.sentences, found, strict=True)
        ]
        output = line.joined([part["output"] for part in parts])
        merged: Record = {"output": output, "score": fmean(part["score"] for part in parts)}
        for name, combine in (("log_probability", sum), ("capped", any), ("confidence", min)):
            if name in parts[0]:
                merged[name] = combine(part[name] for part in parts)
        merged["sentences"] = [
            {"input": one.written, **part} for one, part in zip(line.sentences, parts, strict=True)
        ]
        return merged

    def _part(self, sentence: Sentence, found: Record, details: bool) -> Record:
        part: Record = found | {"output": self._restore(sentence, found["output"])}
        for name in ("input", "nbest"):
            part.pop(name, None)
        if details:
            part["confidence"] = self._confidence(sentence, found)
        if "phrases" in part and sentence.slots:
            shown = _copied(sentence)
            part["phrases"] = [
                phrase | {side: phrase[side].translate(shown) for side in ("source", "target")}
                for phrase in part["phrases"]
            ]
        return part

    def _confidence(self, sentence: Sentence, found: Record) -> float:
        if sentence.text and not sentence.is_verbatim:
            return confidence(features_of(sentence.text, found, self._profile), self._profile.confidence)
        is_one_word = any(slot.mark.span.text.isalpha() for slot in sentence.slots)
        return _COPIED_WORD if is_one_word else 1.0


def _copied(sentence: Sentence) -> dict[int, str]:
    return {ord(marker): mark.span.text for marker, mark in reversed(sentence.slots) if len(marker) == 1}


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
        samples = getattr(getattr(predictor.settings, "search", None), "samples", False)
        records = predictor.predict(job.sentences, {"seed": 0} if samples else {})
    outputs = job.texts([record["output"] for record in records])
    chrf = METRICS["chrf"]()
    scores = [
        chrf.score([output], [own]).value / 100
        for output, own in zip(outputs, some.original("targets"), strict=True)
    ]
    return predictor.profile.model_copy(update={"confidence": fit_weights(job.features(records), scores)})
