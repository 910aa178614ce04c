"""How to read data: the `[data]` section of the settings, and the reading flags of every command."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from seqsmith.core.errors import InputError
from seqsmith.core.settings import Settings

# These describe one file, so a model does not apply its own to the files that it is given later.
PER_FILE = frozenset({"encoding", "header", "delimiter", "sheet"})
TABLE_OPTIONS = ("encoding", "source_column", "target_column", "header", "delimiter", "sheet")
LEARNED = frozenset({"table", "label_type", "normal_form"})  # training fills these in, for any task


class TrainedTable(Settings):
    """The columns of the training table, by their role in an example."""

    names: dict[str, tuple[str, ...]] = Field(default={}, description="Their names, if it had a header.")
    numbers: dict[str, tuple[PositiveInt, ...]] = Field(default={}, description="Their numbers from 1.")
    width: int = Field(default=0, description="How many columns it had.")


def _listed_names(names: Any) -> Any:
    """One text holds names between commas or, where a name is a comma, between spaces."""
    if not isinstance(names, str):
        return names
    parts = [name.strip() for name in names.split(",")]
    return parts if all(name and " " not in name for name in parts) else names.split()


def _between_commas(choices: Any) -> Any:
    return ",".join(map(str, choices)) if isinstance(choices, list | tuple) and choices else choices


class ReadOptions(Settings):
    """How to read data. A task's schema says which of these it takes."""

    encoding: str | None = Field(
        default=None, description="Text encoding, such as cp1252 or shift_jis; UTF-8 if left out."
    )
    source_column: str | tuple[str, ...] | None = Field(
        default=None,
        description="The table's column of inputs: a name, or a number from 1. "
        "seq2seq and classify also take a list.",
    )
    target_column: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="The table's column of targets, labels or captions: a name, or a number from 1.",
    )
    header: bool | None = Field(default=None, description="Whether a table has a row of column names.")
    delimiter: str | None = Field(
        default=None, description="What separates columns: any text, 'tab', or 'spaces' for two or more."
    )
    sheet: str | None = Field(
        default=None, coerce_numbers_to_str=True, description="The sheet to read, if a workbook has several."
    )
    column: Annotated[str | None, BeforeValidator(_between_commas)] = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="tag: the tag column, as a number from 1 or a name such as upos, xpos, feats or deprel. "
        "Several have commas between them, and 'all' is every one that a tagger can learn. "
        "If left out, the last column, the outer one of nested entities, or UPOS in CoNLL-U.",
    )
    tag_names: Annotated[list[str], BeforeValidator(_listed_names), Field(min_length=1)] | None = Field(
        default=None,
        description="tag: the names of tags that are numbers, in order from 0; 'numbers' keeps the numbers.",
    )
    word_separator: str | None = Field(
        default=None,
        min_length=1,
        description="segment: the characters that separate words, such as '|' or '| '. Detected if left out.",
    )
    format: str | None = Field(
        default=None,
        description="What the data holds. seq2seq: pairs, trees or conversations. "
        "tag and segment: conll, conllu or lines. lm: lines, to read a table as plain text.",
    )
    history: int | None = Field(
        default=None,
        ge=0,
        description="seq2seq: how many turns of a conversation precede the answered one; 2 if left out.",
    )
    detokenize: bool | None = Field(
        default=None, description="seq2seq: undo the spaces around punctuation in tokenised text."
    )
    label_separator: str | None = Field(
        default=None,
        min_length=1,
        description="classify: what separates several labels in one cell; if left out, a cell is one label.",
    )
    label_prefix_end: str | None = Field(
        default=None,
        min_length=1,
        description="classify: keep each label only up to this text; ':' turns DESC:manner into DESC.",
    )
    exact_labels: bool | None = Field(
        default=None, description="classify: labels that differ only in case or a final comma are different."
    )
    part: str | None = Field(default=None, description="lm on frames: the part of an array file to read.")
    table: TrainedTable | None = Field(
        default=None, description="Written by training: the columns that it read, to find them again."
    )
    label_type: Literal["integer", "boolean"] | None = Field(
        default=None, description="Written by training: the type of labels that were not texts."
    )
    normal_form: dict[str, Any] | None = Field(
        default=None, description="Written by training: how text that was not in NFC spelled its letters."
    )

    @field_validator("source_column", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        listed = list(given) if isinstance(given, list | tuple) else [given]
        choices = tuple(str(choice) if type(choice) is int else choice for choice in listed)
        return choices if len(choices) > 1 else next(iter(choices), None)

    def choices(self, option: str) -> tuple[str, ...]:
        """The columns that an option chooses, if any."""
        chosen = getattr(self, option)
        return chosen if isinstance(chosen, tuple) else (chosen,) * bool(chosen)

    def choice(self, option: str) -> str | None:
        """The column that an option chooses, where there can only be one."""
        if len(chosen := self.choices(option)) > 1:
            raise InputError(f"only one --{option.replace('_', '-')} applies to this data. Choose one.")
        return next(iter(chosen), None)
