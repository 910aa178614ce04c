"""`seqsmith predict` and `generate`."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import seqsmith
from seqsmith.cli import options
from seqsmith.cli.console import say
from seqsmith.cli.output import write_json, write_lines, write_pieces, write_rows
from seqsmith.core.errors import InputError
from seqsmith.core.files import refuse_inputs
from seqsmith.data.formats.lines import holds_table, reads_a_column
from seqsmith.data.io import (
    COMPRESSED_SUFFIXES,
    STANDARD_INPUT,
    NumberedLines,
    decode,
    display_name,
    line_parts,
    split_lines,
)
from seqsmith.data.options import ReadOptions

_READ_WHOLE_BYTES = 2**20
_END_KEYS = "Ctrl-Z and Enter" if os.name == "nt" else "Ctrl-D"


@options.with_groups
def predict(
    model: options.ModelPath,
    inputs: Annotated[
        list[Path] | None,
        Argument(metavar="INPUT", help="Files of inputs, pictures or videos. Default: standard input."),
    ] = None,
    *,
    nbest: Annotated[
        int | None, Option(min=1, metavar="N", help="Write up to N outputs each: input number, score, text.")
    ] = None,
    as_json: options.Json = False,
    output_format: Annotated[
        str | None,
        Option(metavar="NAME", help="tag: write tags, conllu, doccano, prodigy, spacy or label-studio."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write the table with prediction and confidence added: .csv, .tsv, .xlsx, .jsonl, .parquet.",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file in --out.")] = False,
    search: options.SearchFlags,
    phrases: options.PhraseFlags,
    reranking: options.RerankingFlags,
    loading: options.ModelFlags,
    batch_size: options.BatchSize = None,
    reading: options.InputFlags,
) -> None:
    """Write an output for each input.

    That is a line for each line, picture or question, a CoNLL file with its tags filled in, or a video's
    timed sentences. With --out it is a table, which keeps every row and cell of INPUT.
    """
    if out is not None and (as_json or nbest):
        raise InputError("--out writes one prediction in each row. Leave --json and --nbest out.")
    rerankers = {  # loaded once, however many calls follow
        name: seqsmith.load(folder, device=loading["device"], threads=loading["threads"])
        for name, folder in reranking.items()
        if isinstance(folder, Path)
    }
    given = {**search, **options.phrase_options(phrases), **reranking, **rerankers, **reading}
    given["output_format"] = output_format
    loaded = options.load_model(model, loading)
    if out is not None:
        refuse_inputs(out, [loading["ensemble"]])
        loaded.predict(
            _one_table(loaded, inputs), out=out, overwrite=overwrite, batch_size=batch_size, **given
        )
        say(f"Wrote {out}.")
        return
    done = failed = 0
    for batch in batches_of(loaded, inputs or [], given):
        records = loaded._records(batch, {"nbest": nbest, "batch_size": batch_size, **given}, details=as_json)
        if as_json:
            write_json(records)
        elif nbest:
            write_rows(
                [str(number), f"{candidate['score']:.4f}", str(candidate["output"])]
                for number, record in enumerate(records, done + 1)
                for candidate in record["nbest"]
            )
        else:
            write_lines(loaded._task.written(records))
        done, failed = done + len(records), failed + sum("error" in record for record in records)
    if failed:
        raise InputError(
            f"{failed:,} of {done:,} inputs could not be read; see above. The others are written."
        )


def _one_table(model: "seqsmith.Model", inputs: list[Path] | None) -> Any:
    from seqsmith.tasks.base import FILE_KINDS

    if inputs and model._task.input_kind in FILE_KINDS:
        return inputs
    if inputs and inputs[1:]:
        raise InputError("--out takes one INPUT. Run the command for each.")
    return inputs[0] if inputs else Path(STANDARD_INPUT)


def batches_of(model: "seqsmith.Model", inputs: list[Path], given: Mapping[str, Any]) -> Iterator[Any]:
    """What to give each call of `Model.predict`: a part of INPUT if its lines stand alone, or else all of it.

    `given` are the options of those calls.
    """
    from seqsmith.tasks.base import FILE_KINDS

    kind, encoding = model._task.input_kind, given.get("encoding")
    is_typed, takes_files = not inputs and sys.stdin.isatty(), kind in FILE_KINDS
    if is_typed or (len(inputs) > 1 and not takes_files):  # there are several calls
        if _files(given, "prefix", "require"):
            raise InputError(
                "--prefix-file and --require-file follow the lines of one INPUT. Give exactly one."
            )
        for pipe in _pipes(given):
            raise InputError("a pipe can be read only once, so it serves one INPUT. Save it as a file.", pipe)
    if is_typed and kind == "story":
        say(f"Type the stories with their questions, and end with {_END_KEYS}.")
        yield Path(STANDARD_INPUT)
    elif is_typed:
        say(f"Type one input on each line, and end with {_END_KEYS}.")
        for text in decode(sys.stdin.buffer, display_name(STANDARD_INPUT), encoding):
            for line in split_lines(text):
                yield [line.strip() if takes_files else model._task.from_text(line, model._predictor)]
    elif takes_files and (inputs or kind == "video"):  # the output for videos is one document
        yield inputs or Path(STANDARD_INPUT)
    else:
        for path in inputs or [Path(STANDARD_INPUT)]:
            yield from _parts(model, path, given) if _can_stream(model, path, given) else [path]


def _parts(model: "seqsmith.Model", path: Path, given: Mapping[str, Any]) -> Iterator[NumberedLines]:
    """Runs of lines as they arrive, or all at once if the first ones show a table."""
    parts = line_parts(str(path), given.get("encoding"))
    first = next(parts)
    reading = ReadOptions(header=given.get("header"), table=model._predictor.settings.data.table)
    if holds_table(first.as_file(), model._task.input_schema, reading):
        first.extend(line for part in parts for line in part)
    yield first
    yield from parts


def _files(given: Mapping[str, Any], *names: str) -> list[Path]:
    """The files among the values of these options."""
    values = (given.get(name) for name in names)
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, Path)]


def _pipes(given: Mapping[str, Any]) -> list[Path]:
    """The pipes among the files that each call reads anew."""
    return [
        file for file in _files(given, "glossary", "ban") if str(file) == STANDARD_INPUT or file.is_fifo()
    ]


def _can_stream(model: "seqsmith.Model", path: Path, given: Mapping[str, Any]) -> bool:
    is_plain_file = path.is_file() and path.suffix not in COMPRESSED_SUFFIXES
    if is_plain_file and path.stat().st_size <= _READ_WHOLE_BYTES:
        return False
    # A seed gives a repeated line new samples, which takes knowing all the lines before it.
    if _files(given, "prefix", "require") or _pipes(given) or given.get("seed") is not None:
        return False
    if given.get("output_format") == "label-studio":  # which is one array
        return False
    reading = ReadOptions.parse({name: given.get(name) for name in ReadOptions.model_fields})
    return not reads_a_column(path, reading) and model._task.reads_by_line(reading, model._predictor)


@options.with_groups
def generate(
    model: options.ModelPath,
    *,
    prompt: Annotated[str, Option(metavar="TEXT", help="The text to go on from.")] = "",
    sampling: options.SamplingFlags,
    loading: options.ModelFlags,
) -> None:
    """Write text drawn from a language model, as it comes."""
    write_pieces(options.load_model(model, loading).generate(prompt, streaming=True, **sampling))
