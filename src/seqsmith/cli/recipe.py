"""`seqsmith recipe`: from public data to a test score."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from seqsmith import cli
from seqsmith.cli import options
from seqsmith.cli.console import say_ready, watching_training
from seqsmith.cli.output import write_json, write_lines, write_scores
from seqsmith.cli.train import parse_assignment
from seqsmith.data.catalogue.recipes import find_recipe, read_recipe, recipe_names
from seqsmith.data.io import read_lines


def recipe(
    name: Annotated[
        str | None, Argument(metavar="NAME|FILE.toml", help="Left out, the recipes are listed.")
    ] = None,
    show: Annotated[bool, Option("--show", help="Print the recipe's TOML instead of running it.")] = False,
    out: Annotated[
        Path | None, Option(metavar="MODEL", help="The model folder to write. Default: NAME-model.")
    ] = None,
    time: Annotated[
        str | None, Option(help="Time for training, in place of the recipe's budget: 90s, 10m, 2h.")
    ] = None,
    arch: Annotated[str | None, Option(help="An architecture in place of the recipe's.")] = None,
    assignments: options.Assignments = None,
    seed: Annotated[int | None, Option(metavar="N", help="Random seed. Default: the recipe's, or 1.")] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Fetch a recipe's data, train, and print the test scores.

    The same command resumes.
    """
    if name is None:
        _list_recipes(as_json)
        return
    path = find_recipe(name)
    if show:
        write_lines(read_lines(path))
        return
    from seqsmith.api.recipes import run_recipe

    out = out or Path(f"{path.stem}-model")
    with watching_training() as on_progress:
        result = run_recipe(
            path,
            out=out,
            time=time,
            arch=arch,
            seed=seed,
            device=device,
            threads=threads,
            settings=dict(map(parse_assignment, assignments or [])),
            overwrite=overwrite,
            on_progress=on_progress,
            started=cli.STARTED,
        )
    write_scores(result.scores, as_json)
    say_ready(out)


def _list_recipes(as_json: bool) -> None:
    recipes = {name: read_recipe(name) for name in recipe_names()}
    rows = [
        {
            "name": name,
            "time": found.settings.get("training", {}).get("time"),
            "description": found.description,
        }
        for name, found in recipes.items()
    ]
    if as_json:
        write_json(rows)
    else:
        width = max(map(len, recipes))
        write_lines(f"{row['name']:{width}}  {row['time'] or '':>4}  {row['description']}" for row in rows)
