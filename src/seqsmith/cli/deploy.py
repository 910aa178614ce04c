"""`seqsmith export` and `serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import seqsmith
from seqsmith.cli import options
from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.serve.limits import MIB, Limits

_BODY_MIB = Limits.body_bytes // MIB


@options.with_groups
def export(
    model: options.ModelPath,
    format: Annotated[
        str,
        Option(help="engine, onnx or ctranslate2 for a network; arpa for n-grams; moses for phrase tables."),
    ],
    out: Annotated[Path, Option(metavar="PATH", help="The file or folder to write.")],
    int8: Annotated[bool, Option("--int8", help="8-bit weights: smaller and faster.")] = False,
    shortlist: Annotated[
        list[Path] | None,
        Option(metavar="DATA...", help="seq2seq: learn from these pairs which words each source may need."),
    ] = None,
    member: Annotated[
        str | None,
        Option(metavar="NAME", help="Of a combination, export this member alone, such as network."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file or the earlier export in --out.")
    ] = False,
    threads: options.Threads = None,
    *,
    reading: options.BitextFlags,
) -> None:
    """Write a model for deployment, or in another tool's format."""
    loaded = seqsmith.load(model, device="cpu", threads=threads)
    loaded.export(
        format, out, int8=int8, shortlist=shortlist or None, member=member, overwrite=overwrite, **reading
    )


def serve(
    models: Annotated[list[Path], Argument(metavar="MODEL", help="Model folders.", show_default=False)],
    host: Annotated[
        str, Option(help="The address to listen on; 0.0.0.0 admits other machines, and needs a key.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    allow_anyone: Annotated[
        bool, Option("--allow-anyone", help="Admit other machines even without a key in SEQSMITH_API_KEY.")
    ] = False,
    languages: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]CODES", help="A translator's languages, such as de,en. Repeat for others."),
    ] = None,
    no_access_log: Annotated[bool, Option("--no-access-log", help="Write no line for each request.")] = False,
    max_body: Annotated[int, Option(min=1, metavar="MIB", help="Most MiB in a request.")] = _BODY_MIB,
    max_inputs: Annotated[int, Option(min=1, metavar="N", help="Most inputs in a request.")] = Limits.inputs,
    max_characters: Annotated[
        int, Option(min=1, metavar="N", help="Most characters in a text.")
    ] = Limits.characters,
    max_queue: Annotated[int, Option(min=1, metavar="N", help="Most inputs that may wait.")] = Limits.queue,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Serve models over HTTP, with a page on which to try them.

    Translators also answer LibreTranslate's clients. If the variable SEQSMITH_API_KEY is set, requests need
    that key.
    """
    for package in ("fastapi", "uvicorn", "python_multipart"):
        require(package)
    if max_queue < max_inputs:
        raise InputError(f"--max-queue ({max_queue}) must hold one request: --max-inputs is {max_inputs}.")
    from seqsmith.serve.access import Access
    from seqsmith.serve.running import listen, run
    from seqsmith.serve.served import name_models, tell_languages

    with listen(host, port) as listening:  # first, so that a port in use is reported before the slow part
        access = Access.for_host(host, may_be_open=allow_anyone, is_logged=not no_access_log)
        loaded = [seqsmith.load(folder, device=device, threads=threads) for folder in models]
        named = dict(zip(name_models(models), loaded, strict=True))
        tell_languages(named, languages or ())
        run(named, listening, Limits(max_body * MIB, max_inputs, max_characters, max_queue), access)
