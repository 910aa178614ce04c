"""`seqsmith translate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from seqsmith.cli import options
from seqsmith.cli.console import say, showing_progress
from seqsmith.core.errors import InputError


@options.with_groups
def translate(
    model: options.ModelPath,
    files: Annotated[
        list[Path],
        Argument(metavar="FILE", help="Text, Markdown, HTML, docx, PO, XLIFF, SRT or WebVTT documents."),
    ],
    *,
    out: Annotated[str, Option(metavar="PATH", help="The translated file, or a folder for several.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier translations in --out.")] = False,
    format: Annotated[
        str | None, Option(help="txt, md, html, docx, po, xliff, srt or vtt. Default: the extension.")
    ] = None,
    encoding: options.Encoding = None,
    language: Annotated[
        str | None, Option(metavar="CODE", help="The translation's language, for formats that state theirs.")
    ] = None,
    beam: options.Beam = None,
    length_penalty: options.LengthPenalty = None,
    glossary: options.Glossary = None,
    ban: options.Ban = None,
    reranking: options.RerankingFlags,
    loading: options.ModelFlags,
    batch_size: options.BatchSize = None,
) -> None:
    """Translate documents, keeping their structure and formatting.

    In PO and XLIFF files, existing translations stay, and new ones are marked as needing review.
    """
    loaded = options.load_model(model, loading)
    with showing_progress() as show:
        summaries = loaded.translate(
            files,
            out,
            overwrite=overwrite,
            format=format,
            encoding=encoding,
            language=language,
            progress=lambda done: show("Translating", done),
            beam=beam,
            length_penalty=length_penalty,
            glossary=glossary,
            ban=ban or None,
            batch_size=batch_size,
            **reranking,
        )
    for summary in summaries:
        total = summary["translated"] + summary["untranslated"]
        done = (
            f"translated {summary['translated']:,} of {total:,} segments" if total else "nothing to translate"
        )
        say(f"Wrote {summary['out']}: {done}.")
    if refused := sum(summary["refused"] for summary in summaries):
        raise InputError(f"the model refused {refused:,} of the segments; see above. The others are written.")
