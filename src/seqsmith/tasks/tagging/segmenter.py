"""A segmenter in use. It tags each character, or each syllable, with its place in a word (BIOES)."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple, Self

import numpy as np
import regex

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.normalising import original_spans
from seqsmith.data.spans import Span, tags_of
from seqsmith.tasks.predictor import Options, Record
from seqsmith.tasks.tagging.predictor import ChainPredictor
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.words import Labels
from seqsmith.text.boundaries import WORD_PART
from seqsmith.text.lexicon import Lexicon, fold
from seqsmith.text.scripts import Offsets, written_without_spaces
from seqsmith.text.segmentation import ZERO_WIDTH_SPACE, Notation

_FREE, _STARTS_WORD, _CONTINUES_WORD = range(3)
_ZERO_WIDTH_JOINER = "\u200d"
_SYLLABLE = regex.compile(rf"{WORD_PART}+|\S", regex.V1)
_CHARACTER = regex.compile(r"\S")
_FEWEST_SPACED = 0.02  # the share of words with spaces from which text is read by syllables


class Units(NamedTuple):
    """What a segmenter tags, and which spaces may lie within a word."""

    syllables: bool = False  # as in Vietnamese; otherwise characters
    inner_spaces: Sequence[str] = ()  # the two characters around each such space in training, folded
    separators: str = ""  # what parts words in an input, beside spaces

    @classmethod
    def learn(cls, sentences: Sequence[Sequence[str]], notation: Notation) -> Self:
        spaced = [word.split() for word in chain(*sentences) if " " in word]
        pairs = {fold(one[-1] + other[0]) for parts in spaced for one, other in pairwise(parts)}
        return cls(by_syllables(sentences), sorted(pairs), notation.separator.strip() + ZERO_WIDTH_SPACE)

    def find(self, text: str) -> Offsets:
        units = (_SYLLABLE if self.syllables else _CHARACTER).finditer(text)
        return [unit.span() for unit in units if not unit[0].isspace() and unit[0] not in self.separators]

    def tagged(self, data: Dataset) -> Dataset:
        """The units of each sentence as its "words", with their "tags"."""
        units, tags = [], []
        for words in data["words"]:
            parts = [[word[start:end] for start, end in self.find(word)] for word in words]
            bounds = pairwise(accumulate(filter(None, map(len, parts)), initial=0))
            units.append(list(chain(*parts)))
            tags.append(tags_of([Span("", *own) for own in bounds], len(units[-1]), "bioes"))
        return data.with_columns(words=units, tags=tags)

    def constraints(self, text: str, offsets: Offsets) -> list[int]:
        """Whether each unit must start a word, must continue one, or may do either."""
        found = [_STARTS_WORD]
        for (_, end), (start, _) in pairwise(offsets):
            pair = text[end - 1] + text[start]
            if end == start:
                is_attached = unicodedata.category(pair[1])[0] == "M" or _ZERO_WIDTH_JOINER in pair
                found.append(_CONTINUES_WORD if is_attached else _FREE)
                continue
            may_join = (self.syllables and _SYLLABLE.fullmatch(pair)) or fold(pair) in self.inner_spaces
            found.append(_FREE if may_join and text[end:start].isspace() else _STARTS_WORD)
        return found


def by_syllables(sentences: Sequence[Sequence[str]]) -> bool:
    """Whether this is a language that puts spaces between the syllables of its words."""
    spaced = sum(" " in word for word in chain(*sentences))
    return spaced > _FEWEST_SPACED * sum(map(len, sentences)) and not written_without_spaces(
        map("".join, sentences)
    )


def learn_segmenting(train: Dataset, known: Labels | None) -> Labels:
    """What a model stores about its units and its output. An `--init` model keeps its kind of unit."""
    notation = train.info.get("notation", Notation())
    units = Units.learn(train["words"], notation)
    if known is not None:
        earlier = Units(**known.get("units", {}))
        spaces = sorted({*earlier.inner_spaces, *units.inner_spaces})
        units = units._replace(syllables=earlier.syllables, inner_spaces=spaces)
    if units.inner_spaces and notation.joiner is None:  # the data came as lists, or with a word a line
        notation = Notation(" | ", " | ", " ") if units.syllables else Notation(joiner="\xa0")
    return {"units": units._asdict(), "notation": notation._asdict()}


class SegmentPredictor(ChainPredictor):
    def __init__(self, settings: TagSettings, lexicon: Lexicon, labels: Labels) -> None:
        super().__init__(settings, lexicon, labels)
        self.units, self.notation = Units(**labels.get("units", {})), Notation(**labels.get("notation", {}))

    def with_members(self, predictors: Sequence[Self], weights: Sequence[float]) -> Self:
        if any(other.units.syllables != self.units.syllables for other in predictors):
            raise InputError("the models of an ensemble must all read characters, or all syllables.")
        return super().with_members(predictors, weights)

    def tagged(self, data: Dataset) -> Dataset:
        return self.units.tagged(data)

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        located = [(text, self.units.find(text)) for text in data["text"]]
        constraints = Sequences.pack(self.units.constraints(text, own) for text, own in located if own)
        starts = np.array([name in ("B", "S") for name in self.tags.names])
        forbidden = np.stack([np.zeros_like(starts), ~starts, starts])  # [constraints, tags]
        units = [[text[start:end] for start, end in own] for text, own in located]
        paths = self.paths(units, options, forbidden=lambda batch: forbidden[constraints.take(batch).ids])
        records = []
        for text, (_, own), (path,) in zip(data.original("text"), located, paths, strict=True):
            spans = self.tags.spans(path.ids)
            bounds = original_spans(text, [(own[span.start][0], own[span.end - 1][1]) for span in spans])
            records.append(
                {
                    "input": text,
                    "output": self.notation.write(text, bounds),
                    "words": [text[start:end] for start, end in bounds],
                    "offsets": bounds,
                    "confidences": [path.probability(span.start, span.end) for span in spans],
                }
            )
        return records
