"""`seqsmith predict`, `evaluate`, `score` and `metric`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import seqsmith
from seqsmith.cli import options
from seqsmith.cli.console import say
from seqsmith.cli.output import write_json, write_lines, write_scores


def _typed_lines() -> Iterator[list[str]]:
    say("Type one input on each line, and end with Ctrl-D.")
    return ([line] for line in sys.stdin)


def predict(
    model: options.ModelPath,
    inputs: Annotated[
        list[Path] | None, Argument(metavar="[INPUT]...", help="Files of inputs. Default: standard input.")
    ] = None,
    beam: options.Beam = None,
    nbest: Annotated[
        int | None, Option(min=1, help="Write up to this many outputs each: input number, score, text.")
    ] = None,
    length_penalty: options.LengthPenalty = None,
    max_length_ratio: options.MaxLengthRatio = None,
    batch_size: options.BatchSize = None,
    as_json: options.Json = False,
    device: options.Device = None,
    threads: options.Threads = None,
    encoding: options.Encoding = None,
    source_column: options.SourceColumn = None,
    header: options.Header = None,
    delimiter: options.Delimiter = None,
) -> None:
    """Write one output line for each input line."""
    loaded = seqsmith.load(model, device=device, threads=threads)
    done = 0
    for batch in inputs or (_typed_lines() if sys.stdin.isatty() else [Path("-")]):
        records = loaded.predict(
            batch,
            details=True,
            beam=beam,
            nbest=nbest,
            length_penalty=length_penalty,
            max_length_ratio=max_length_ratio,
            batch_size=batch_size,
            encoding=encoding,
            source_column=source_column,
            header=header,
            delimiter=delimiter,
        )
        if as_json:
            write_json(records)
        elif nbest:
            write_lines(
                f"{number}\t{candidate['score']:.4f}\t{candidate['output']}"
                for number, record in enumerate(records, done + 1)
                for candidate in record["nbest"]
            )
        else:
            write_lines(record["output"] for record in records)
        done += len(records)


def evaluate(
    model: options.ModelPath,
    data: options.DataPaths,
    beam: options.Beam = None,
    length_penalty: options.LengthPenalty = None,
    max_length_ratio: options.MaxLengthRatio = None,
    batch_size: options.BatchSize = None,
    tokenizer: options.BleuTokenizer = None,
    lowercase: options.Lowercase = False,
    as_json: options.Json = False,
    device: options.Device = None,
    threads: options.Threads = None,
    encoding: options.Encoding = None,
    source_column: options.SourceColumn = None,
    target_column: options.TargetColumn = None,
    header: options.Header = None,
    delimiter: options.Delimiter = None,
) -> None:
    """Score a model's outputs against references."""
    scores = seqsmith.load(model, device=device, threads=threads).evaluate(
        data,
        beam=beam,
        length_penalty=length_penalty,
        max_length_ratio=max_length_ratio,
        batch_size=batch_size,
        tokenizer=tokenizer,
        lowercase=lowercase or None,
        encoding=encoding,
        source_column=source_column,
        target_column=target_column,
        header=header,
        delimiter=delimiter,
    )
    write_scores(scores, as_json)


def score(
    model: options.ModelPath,
    data: options.DataPaths,
    batch_size: options.BatchSize = None,
    as_json: options.Json = False,
    device: options.Device = None,
    threads: options.Threads = None,
    encoding: options.Encoding = None,
    source_column: options.SourceColumn = None,
    target_column: options.TargetColumn = None,
    header: options.Header = None,
    delimiter: options.Delimiter = None,
) -> None:
    """Write the log-probability of each given target, a tab, and that of each of its tokens."""
    records = seqsmith.load(model, device=device, threads=threads).score(
        data,
        batch_size=batch_size,
        encoding=encoding,
        source_column=source_column,
        target_column=target_column,
        header=header,
        delimiter=delimiter,
    )
    if as_json:
        write_json(records)
        return
    by_token = (" ".join(f"{value:.4f}" for value in record["token_log_probabilities"]) for record in records)
    write_lines(
        f"{record['log_probability']:.4f}\t{line}" for record, line in zip(records, by_token, strict=True)
    )


def metric(
    name: Annotated[
        str,
        Argument(metavar="NAME", help="A score that evaluate prints, such as bleu or chrf."),
    ],
    output: Annotated[str, Argument(metavar="OUTPUT", help="A system's output lines; - is standard input.")],
    references: Annotated[list[str], Argument(metavar="REFERENCE...", help="Files of reference lines.")],
    tokenizer: options.BleuTokenizer = None,
    lowercase: options.Lowercase = False,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Score any system's output against references."""
    scores = seqsmith.metric(
        name, output, *references, encoding=encoding, tokenizer=tokenizer, lowercase=lowercase or None
    )
    write_scores(scores, as_json)
