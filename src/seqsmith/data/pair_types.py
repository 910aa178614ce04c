"""What the readers of pairs take and give."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from seqsmith.core.settings import Settings


class TableSettings(Settings):
    """How to read a text file or a table with two columns of interest."""

    encoding: str | None = Field(default=None, description="Text encoding, such as cp1252 or shift_jis.")
    source_column: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="A table's source column: name, or number from 1.",
    )
    target_column: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="A table's target column: name, or number from 1.",
    )
    header: bool | None = Field(default=None, description="Whether a table has a row of column names.")
    delimiter: str | None = Field(
        default=None, description="What separates columns: any text, 'tab', or 'spaces' for two or more."
    )


class ReadSettings(TableSettings):
    """How to read data files. What is left out is detected."""

    format: Literal["pairs", "trees", "conversations"] | None = Field(
        default=None, description="What the data holds: pairs, trees in Penn brackets, or conversations."
    )
    history: int | None = Field(
        default=None,
        ge=0,
        description="How many turns of a conversation precede the answered one in a source; 2 if left out.",
    )
    detokenize: bool | None = Field(
        default=None, description="Undo the spaces around punctuation in tokenised text; off if left out."
    )


@dataclass(frozen=True)
class Pairs:
    """Examples in file order, each a source with one or more references."""

    sources: list[str]
    targets: list[list[str]]
    lines: list[int]  # where each example starts, counted from 1
    origin: str  # what messages call the data
    unit: str = "line"  # what `lines` count: line, row or item
    format: str = "pairs"  # what was read: pairs, trees or conversations

    def __len__(self) -> int:
        return len(self.sources)

    def select(self, indices: Iterable[int]) -> "Pairs":
        """The examples at these positions, in this order."""
        indices = list(indices)
        return replace(
            self,
            sources=[self.sources[index] for index in indices],
            targets=[self.targets[index] for index in indices],
            lines=[self.lines[index] for index in indices],
        )

    def digest(self) -> str:
        """A hash of the texts and their order, the same whichever format they came in."""
        digest = hashlib.sha256()
        for start in range(0, len(self), 4096):
            chunk = slice(start, start + 4096)
            digest.update(json.dumps([self.sources[chunk], self.targets[chunk]]).encode())
        return digest.hexdigest()

    def grouped(self) -> "Pairs":
        """One example for each distinct source, with all its distinct targets, in first-seen order."""
        references: dict[str, dict[str, None]] = {}
        lines: dict[str, int] = {}
        for source, targets, line in zip(self.sources, self.targets, self.lines, strict=True):
            references.setdefault(source, {}).update(dict.fromkeys(targets))
            lines.setdefault(source, line)
        merged = [list(targets) for targets in references.values()]
        return replace(self, sources=list(references), targets=merged, lines=list(lines.values()))
