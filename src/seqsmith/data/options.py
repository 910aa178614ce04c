"""How to read data: the `[data]` section of the settings, and the reading flags of every command."""

from pydantic import Field

from seqsmith.core.settings import Settings

# These describe one file, so a model does not apply its own to the files that it is given later.
PER_FILE = frozenset({"encoding", "header", "delimiter"})
TABLE_OPTIONS = ("encoding", "source_column", "target_column", "header", "delimiter")


class ReadOptions(Settings):
    """How to read data. A task's schema says which of these it takes."""

    encoding: str | None = Field(
        default=None, description="Text encoding, such as cp1252 or shift_jis; UTF-8 if left out."
    )
    source_column: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="The table's column of inputs: a name, or a number from 1.",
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
    column: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="tag: the tag column, as a number from 1 or a name such as upos, xpos, feats or deprel. "
        "If left out, the last column, or UPOS in CoNLL-U.",
    )
    format: str | None = Field(
        default=None,
        description="What the data holds. seq2seq: pairs, trees or conversations. "
        "tag and segment: conll, conllu or lines.",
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
    part: str | None = Field(default=None, description="lm on frames: the part of an array file to read.")
