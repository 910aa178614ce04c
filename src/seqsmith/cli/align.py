"""`seqsmith align`."""

import csv
import io
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import seqsmith
from seqsmith.cli import options
from seqsmith.cli.output import write_lines
from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile, as_plain_cell
from seqsmith.data.io import format_suffix


@options.with_groups
def align(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="Tokenised lines; alone, `source ||| target` lines or a table. Default: standard input.",
            show_default=False,
        ),
    ] = "-",
    target: Annotated[str | None, Argument(metavar="TARGET", help="Their translations.")] = None,
    method: Annotated[str | None, Option(help="joint (the default), hmm, diagonal, ibm2 or ibm1.")] = None,
    symmetrisation: Annotated[
        str | None,
        Option(
            help="posterior, grow-diag-final-and, grow-diag-final, grow-diag, intersection, union, forward "
            "or reverse. Default: the first for joint, else the second."
        ),
    ] = None,
    threshold: Annotated[float | None, Option(help="For posterior: higher gives fewer, surer links.")] = None,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Keep the aligner in this folder.")] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Use this aligner; do not train.")
    ] = None,
    lexicon: Annotated[
        Path | None, Option(metavar="FILE", help="Write the translations of words, as TSV or .csv.")
    ] = None,
    assignments: options.Assignments = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the model in --save, and the --lexicon file.")
    ] = False,
    threads: options.Threads = None,
    *,
    reading: options.BitextFlags,
) -> None:
    """Link the words of sentence pairs. Writes a line such as `0-0 2-1` for each, source first, from 0."""
    paths = [source] if target is None else [source, target]
    flags = {"method": method, "symmetrisation": symmetrisation, "threshold": threshold, **reading}
    given = options.parse_assignments(assignments)
    if misplaced := sorted(given.keys() & {"data", "save", "overwrite", "threads"}):
        raise InputError(f"'{misplaced[0]}' is not a setting. Leave it out of --set.")
    given |= {key: value for key, value in flags.items() if value is not None}
    if model and save:
        raise InputError("--model uses an aligner that is saved already. Leave out --save.")
    output = lexicon and OutputFile(lexicon, [paths, model], overwrite, flag="--lexicon")
    if model:
        alignment = seqsmith.load_aligner(model, threads=threads).align(paths, **given)
    else:
        alignment = seqsmith.align(paths, save=save, overwrite=overwrite, threads=threads, **given)
    if output:
        _write_lexicon(alignment.aligner, output)
    write_lines(alignment.pharaoh())


def _write_lexicon(aligner: "seqsmith.Aligner", output: OutputFile) -> None:
    """Tab-separated with the words as they are, or, as `.csv`, made safe for spreadsheets."""
    rows = [["source", "target", "forward", "reverse", "links"]]
    for source, target, forward, reverse, links in aligner.lexicon():
        rows.append([source, target, f"{forward:.4g}", f"{reverse:.4g}", f"{links:.1f}"])
    if format_suffix(output.path) == ".csv":
        table = io.StringIO()
        csv.writer(table).writerows([as_plain_cell(cell) for cell in row] for row in rows)
        output.write([table.getvalue().encode("utf-8-sig")])
    else:
        output.write(("\t".join(row) + "\n").encode() for row in rows)
