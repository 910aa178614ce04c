"""What every metric provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from seqsmith.core.errors import InputError
from seqsmith.data.normalising import clean

References = Sequence[Sequence[str]]


class Score(NamedTuple):
    """A value on the 0 to 100 scale, and how it was computed."""

    value: float
    signature: str


class CorpusMetric(ABC):
    """A score of all outputs together. The keyword arguments of its constructor are its options."""

    higher_is_better = True
    normalises = True  # so that Unicode's two spellings of an accented letter are the same
    takes_blanks = False  # whether a blank reference says something, such as that there are no links

    def adapt(self, texts: Sequence[str]) -> None:  # noqa: B027 - optional
        """Choose what the options left open, such as the tokenizer, to suit references like these."""

    def prepare(self, outputs: Sequence[str], references: References) -> tuple[list[str], list[list[str]]]:
        """Adapt to these examples, and return them as they are scored. Some may be left with no reference."""
        spelled = clean if self.normalises else str
        self.adapt([text for texts in references for text in texts if text.strip()] or outputs)
        kept = [
            [spelled(text) for text in texts if self.takes_blanks or text.strip()] for texts in references
        ]
        if not any(kept):
            raise InputError("every reference is blank, so there is nothing to score against.")
        return list(map(spelled, outputs)), kept

    @abstractmethod
    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        """The score of these examples."""

    @abstractmethod
    def signature(self, references: References) -> str:
        """Everything that must agree for two scores to be comparable."""

    def score(self, outputs: Sequence[str], references: References) -> Score:
        """The score of those examples that have a reference, with its signature."""
        examples = [example for example in zip(*self.prepare(outputs, references), strict=True) if example[1]]
        outputs, references = [output for output, _ in examples], [texts for _, texts in examples]
        return Score(float(self.corpus_score(outputs, references)), self.signature(references))


class Metric(CorpusMetric):
    """A corpus score made from statistics that add up over examples, so that resampling them is cheap."""

    @abstractmethod
    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        """The numbers that one example adds to the sums."""

    @abstractmethod
    def total(self, sums: Sequence[float]) -> float:
        """The score of the examples whose statistics add up to `sums`."""

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        statistics = map(self.statistics, outputs, references)
        return self.total([sum(column) for column in zip(*statistics, strict=True)])


def count_references(references: References) -> int | None:
    """How many references each example has, or None if that varies. One without any is not scored."""
    counts = set(map(len, references)) - {0}
    return counts.pop() if len(counts) == 1 else None


def without_reference(references: References) -> dict[str, int]:
    """The entry of a report that counts the examples that were left out, if there are any."""
    count = sum(not any(map(str.strip, texts)) for texts in references)
    return {"without_reference": count} if count else {}


def format_signature(references: References | None, **fields: str) -> str:
    """A signature in sacreBLEU's style. Its version counts changes to the definitions in this package."""
    counted = {} if references is None else {"nrefs": count_references(references) or "var"}
    parts = {**counted, **fields, "version": "seqsmith-1"}
    return "|".join(f"{key}:{value}" for key, value in parts.items())


_LARGEST_EXPONENT = 700  # that a float survives


def perplexity(nats_per_unit: float) -> float:
    return math.exp(min(nats_per_unit, _LARGEST_EXPONENT))


def checked_examples(outputs: Any, references: Any) -> tuple[list[str], list[list[str]]]:
    if not _is_list(outputs) or not _is_list(references):
        raise InputError("give a list of outputs, and a list that holds a list of references for each.")
    outputs = list(outputs)
    references = [list(texts) if _is_list(texts) else texts for texts in references]
    if len(outputs) != len(references):
        raise InputError(
            f"the numbers of outputs ({len(outputs):,}) and of lists of references ({len(references):,}) "
            "differ. Give one list of references for each output."
        )
    if not outputs:
        raise InputError("there are no examples to score.")
    for number, (output, texts) in enumerate(zip(outputs, references, strict=True), 1):
        if not isinstance(output, str):
            raise InputError(f"output {number} must be a text, not {type(output).__name__}.")
        if not isinstance(texts, list) or not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(
                f"the references of example {number} must be a list of one or more texts. "
                "With one reference each, pass [[text] for text in references]."
            )
    return outputs, references


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
