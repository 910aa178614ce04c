"""The record of a tagged input, and the forms in which it is written."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.settings import suggest
from seqsmith.data.formats.annotation_writing import WRITERS, Prediction
from seqsmith.data.formats.annotations import LABEL_STUDIO
from seqsmith.tasks.predictor import Record
from seqsmith.tasks.tagging.columns import TagColumns
from seqsmith.tasks.tagging.conllu import conllu_fields, to_conllu
from seqsmith.tasks.tagging.inference import Path
from seqsmith.tasks.tagging.schema import InputSentence
from seqsmith.tasks.tagging.tagset import TagSet
from seqsmith.text.multiword import MultiwordTokens

TAGS, CONLLU = "tags", "conllu"
_FORMATS = (TAGS, CONLLU, *WRITERS)
# JSON allows these in a text, but some line readers split there.
_ESCAPED_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def found_spans(given: InputSentence, tags: TagSet, path: Path) -> list[dict[str, Any]]:
    """One column's spans, with their offsets in the text as it was given."""
    spans = []
    for label, first, after in tags.spans(path.ids):
        start, end = given.offsets[first][0], given.offsets[after - 1][1]
        place = {"text": given.text[start:end], "start": start, "end": end}
        spans.append({"label": tags.label(label), **place, "confidence": path.probability(first, after)})
    return spans


@dataclass(frozen=True)
class RecordMaker:
    """The text under "formatted" is in the `format`. If that `is_asked` for, so is the "output"."""

    columns: TagColumns
    multiword: MultiwordTokens
    names: Mapping[str, str]  # as a `Prediction` has them
    format: str
    is_asked: bool
    details: bool  # whether to add offsets, confidences and spans

    def __post_init__(self) -> None:
        if self.format not in _FORMATS:
            raise InputError(
                f"unknown output format '{self.format}'. {suggest(str(self.format), list(_FORMATS))}"
            )
        if self.format in WRITERS and not self.columns.chained[0].scheme:
            raise InputError(
                f"{self.format} takes spans, and this model's tags mark none. Choose conllu or tags."
            )

    @cached_property
    def _fields(self) -> list[str]:
        return conllu_fields(self.columns)

    def record(self, given: InputSentence, paths: Sequence[Path]) -> Record:
        found = dict(zip(self.columns, paths, strict=True))
        written = [tags.written(tags.decode(path.ids, given.words)) for tags, path in found.items()]
        typed = [
            map(int, own) if tags.keeps_numbers else own for tags, own in zip(found, written, strict=True)
        ]
        record: Record = {"input": given.text, "output": list(zip(given.written, *typed, strict=True))}
        if self.details:
            record |= self._details(given, found)
        if self.format == TAGS:
            return record | {"formatted": given.filled(*written)}
        output: Any
        if self.format in WRITERS:
            spans = found_spans(given, self.columns.chained[0], found[self.columns.chained[0]])
            prediction = Prediction(
                given.text, spans, given.offsets, given.sentences, given.source, self.names
            )
            output = WRITERS[self.format](prediction)
            formatted = json.dumps(output, ensure_ascii=False, default=str).translate(_ESCAPED_BREAKS)
        else:
            output = (
                f"{given.filled(*written)}\n"
                if given.is_conllu
                else to_conllu(given, written, self._fields, self.multiword)
            )
            formatted = output.removesuffix("\n")
        return (
            record
            | {"format": self.format, "formatted": formatted}
            | ({"output": output} if self.is_asked else {})
        )

    def _details(self, given: InputSentence, found: Mapping[TagSet, Path]) -> Record:
        """A word's confidence is its lowest in any column."""
        confidences = {tags.name: path.confidences() for tags, path in found.items()}
        details: Record = {
            "offsets": given.offsets,
            "confidences": np.min([*confidences.values()], 0).tolist(),
        }
        if given.paragraphs:
            details["sentences"] = given.sentences
        if len(found) > 1:
            details |= {"columns": list(confidences), "column_confidences": confidences}
        if self.columns.chained[0].scheme:
            details["spans"] = [
                span | ({"column": tags.name} if len(found) > 1 else {})
                for tags in self.columns.chained
                for span in found_spans(given, tags, found[tags])
            ]
        return details


def written_lines(records: Sequence[Record]) -> Iterator[str]:
    """Label Studio imports one array. In CoNLL-U, an input without words has no lines."""
    if records and records[0].get("format") == LABEL_STUDIO:
        yield "["
        yield from (f"{record['formatted']}," for record in records[:-1])
        yield from (records[-1]["formatted"], "]")
        return
    for record in records:
        if record["formatted"] or record.get("format") != CONLLU:
            yield from record["formatted"].split("\n")
