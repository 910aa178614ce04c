"""`seqsmith data`: public data sets."""

import textwrap
from typing import Annotated

import typer

from seqsmith.cli.help import Command
from seqsmith.cli.output import write_lines
from seqsmith.data.catalogue.sets import data_sets

app = typer.Typer(help="List and fetch public data sets.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list", cls=Command)
def list_sets() -> None:
    """Show the data sets, with their credits and licences."""
    lines = []
    for data_set in data_sets().values():
        lines += [
            "",
            f"{data_set.name}: {data_set.description}",
            f"  credit   {data_set.credit}",
            f"  licence  {data_set.licence}",
            f"  origin   github.com/{data_set.repository} at {data_set.commit[:10]}",
            *textwrap.wrap(
                " ".join(data_set.files), 100, initial_indent="  files    ", subsequent_indent=" " * 11
            ),
        ]
    write_lines(lines[1:])


@app.command(cls=Command)
def get(name: Annotated[str, typer.Argument(metavar="NAME", help="A name from `data list`.")]) -> None:
    """Fetch a data set, and print its folder.

    The folder that SEQSMITH_DATA names is used first. Downloads go to the user's cache folder or to
    SEQSMITH_CACHE, and come from GitHub or from SEQSMITH_MIRROR.
    """
    from seqsmith.data.catalogue.download import fetch

    write_lines([str(fetch(name).folder)])
