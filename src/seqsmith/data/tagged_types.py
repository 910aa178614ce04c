"""What the readers of tagged and segmented sentences take and give."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.settings import Settings


class TagReadSettings(Settings):
    """How to read files of words and tags. What is left out is detected."""

    encoding: str | None = Field(default=None, description="Text encoding, such as cp1252 or shift_jis.")
    column: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="The tag column: a number from 1, or a CoNLL-U name such as upos, xpos, feats or deprel. "
        "If left out, the last column, or UPOS in CoNLL-U.",
    )
    format: Literal["conll", "conllu", "lines"] | None = Field(
        default=None, description="What a file holds: CoNLL columns, CoNLL-U, or a sentence a line."
    )


@dataclass(frozen=True)
class Tagged:
    """Sentences in file order, with a tag for each word; segmented sentences have empty lists of tags."""

    words: list[list[str]]
    tags: list[list[str]]
    lines: list[int]  # where each sentence starts, counted from 1
    origin: str  # what messages call the data
    unit: str = "line"  # what `lines` count: line, row or item
    columns: int | None = None  # how many the file had, if it had any
    files: list[str] | None = None  # of each, if several were joined

    def __len__(self) -> int:
        return len(self.words)

    def select(self, indices: Iterable[int]) -> "Tagged":
        """The sentences at these positions, in this order."""
        indices = list(indices)
        return replace(
            self,
            words=[self.words[index] for index in indices],
            tags=[self.tags[index] for index in indices],
            lines=[self.lines[index] for index in indices],
            files=self.files and [self.files[index] for index in indices],
        )

    def digest(self) -> str:
        """A hash of the words, the tags and their order, the same whichever format they came in."""
        digest = hashlib.sha256()
        for sentence in zip(self.words, self.tags, strict=True):
            digest.update(json.dumps(sentence).encode())
        return digest.hexdigest()


def join_tagged(parts: Sequence[Tagged]) -> Tagged:
    """The sentences of several sources, none of which may be empty. Lines count within each source."""
    for part in parts:
        if not part:
            raise InputError("there are no sentences in it.", part.origin)
    return Tagged(
        [words for part in parts for words in part.words],
        [tags for part in parts for tags in part.tags],
        [line for part in parts for line in part.lines],
        " + ".join(part.origin for part in parts),
        parts[0].unit,
        next((part.columns for part in parts if part.columns), None),
        [part.origin for part in parts for _ in part.lines] if len(parts) > 1 else None,
    )
