"""`seqsmith train`, `recipe` and `data`."""

import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import seqsmith
from seqsmith import cli
from seqsmith.cli import options
from seqsmith.cli.console import say_ready, watching_training
from seqsmith.cli.output import write_json, write_lines, write_scores
from seqsmith.core.settings import merge
from seqsmith.data.catalogue.recipes import find_recipe, read_recipe, recipe_names
from seqsmith.data.catalogue.sets import data_sets
from seqsmith.data.io import read_lines


@options.with_groups
def train(
    task: options.Task,
    train: Annotated[
        list[Path],
        Option(metavar="DATA...", help="The task's files, such as one table, or sources and targets."),
    ],
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    valid: options.Valid = None,
    test: Annotated[
        list[Path] | None,
        Option(metavar="DATA...", help="Score the model on this data at the end, beside a trivial baseline."),
    ] = None,
    arch: Annotated[
        str | None,
        Option(
            help="transformer, lstm, gru, rnn, bahdanau, sutskever, convs2s, tcn, bytenet, cnn, feedforward, "
            "memn2n, convcap, masked-transformer, ngram, phrase or auto. Default: the best for the task."
        ),
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="ARCH", help="Take the encoder of this architecture.")
    ] = None,
    decoder: Annotated[
        str | None, Option(metavar="ARCH", help="Take the decoder of this architecture.")
    ] = None,
    time: Annotated[str | None, Option(help="Time for the whole command: 90s, 10m, 2h.")] = None,
    epochs: options.Epochs = None,
    steps: options.Steps = None,
    seed: Annotated[int | None, Option(metavar="N", help="Random seed. Default: 1.")] = None,
    init: Annotated[Path | None, Option(metavar="MODEL", help="Fine-tune this model.")] = None,
    pretrained: Annotated[
        str | None,
        Option(metavar="NAME", help="tag, classify: start from this Hugging Face text encoder, or folder."),
    ] = None,
    teacher: Annotated[
        list[Path] | None,
        Option(metavar="MODEL", help="Also learn this model's outputs. Repeat for an ensemble."),
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="FILE", help="tag, classify: the inputs that the teacher labels.")
    ] = None,
    dictionary: Annotated[
        Path | None,
        Option(metavar="FILE", help="seq2seq: also learn from this table of words and translations."),
    ] = None,
    monolingual: Annotated[
        Path | None, Option(metavar="FILE", help="seq2seq: also learn from this text in the target language.")
    ] = None,
    languages: Annotated[
        str | None,
        Option(
            metavar="CODES", help="For the model card and serve: such as en, or de,en from German to English."
        ),
    ] = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
    *,
    reading: options.PairFlags,
) -> None:
    """Train a model, or resume training it.

    With no budget, training stops when validation stops improving. Tokens, sizes and regularisation are
    chosen from the data and the budget.
    """
    from seqsmith.api.head_start import head_start

    settings = options.parse_assignments(assignments) | options.data_settings(reading)
    given = merge(settings, {"seed": seed, "training": {"time": time, "steps": steps}})
    with head_start(task, train, valid, config, given, threads), watching_training() as show:
        model = seqsmith.train(
            task,
            train,
            valid,
            test=test or None,
            out=out,
            arch=arch,
            encoder=encoder,
            decoder=decoder,
            time=time,
            epochs=epochs,
            steps=steps,
            seed=seed,
            device=device,
            threads=threads,
            init=init,
            pretrained=pretrained,
            teacher=teacher or None,
            unlabelled=unlabelled,
            dictionary=dictionary,
            monolingual=monolingual,
            languages=languages,
            config=config,
            settings=settings,
            overwrite=overwrite,
            on_progress=show,
            started=cli.STARTED,
        )
    if model.test_scores is not None:
        write_scores(model.test_scores, as_json)
    if model.folder is not None:  # of several processes, one has the folder
        say_ready(out)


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
    encoding: options.Encoding = None,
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
    out = out or Path(f"{path.stem}-model")
    with watching_training() as on_progress:
        result = seqsmith.run_recipe(
            path,
            out=out,
            time=time,
            arch=arch,
            seed=seed,
            device=device,
            threads=threads,
            encoding=encoding,
            settings=options.parse_assignments(assignments),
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


def list_data_sets() -> None:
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


def get_data_set(name: Annotated[str, Argument(metavar="NAME", help="A name from `data list`.")]) -> None:
    """Fetch a data set, and print its folder.

    The folder that SEQSMITH_DATA names is used first. Downloads go to the user's cache folder or to
    SEQSMITH_CACHE, and come from GitHub or from SEQSMITH_MIRROR.
    """
    from seqsmith.data.catalogue.download import fetch

    write_lines([str(fetch(name).folder)])
