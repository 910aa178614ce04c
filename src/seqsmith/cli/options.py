"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model folder.", show_default=False)]
DataPaths = Annotated[
    list[str], Argument(metavar="DATA...", help="One table, or parallel files: sources, then references.")
]

Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. Default: the best one present.")]
Threads = Annotated[int | None, Option(min=1, help="CPU threads. Default: one for each core.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the model in --out, once the new one is done.")
]
Json = Annotated[bool, Option("--json", help="Write JSON, with all details.")]

Encoding = Annotated[str | None, Option(help="Encoding of the files. Default: detected.")]
SourceColumn = Annotated[str | None, Option(help="A table's source column: name, or number from 1.")]
TargetColumn = Annotated[str | None, Option(help="A table's target column: name, or number from 1.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether a table names its columns.")]
Delimiter = Annotated[str | None, Option(help="What separates a table's columns. Default: detected.")]

Beam = Annotated[int | None, Option(min=1, help="Beam width; 1 is greedy. Default: the model's, usually 5.")]
LengthPenalty = Annotated[float | None, Option(help="Rank by log-probability / length to this power.")]
MaxLengthRatio = Annotated[float | None, Option(help="Output tokens allowed for each input token.")]
BatchSize = Annotated[int | None, Option(min=1, help="Inputs handled at once. It does not change results.")]

BleuTokenizer = Annotated[
    str | None, Option("--tokenizer", help="BLEU's tokenizer: 13a, intl, zh, char, none.")
]
Lowercase = Annotated[bool, Option("--lowercase", help="Ignore letter case when scoring.")]
