"""`seqsmith compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import seqsmith
from seqsmith.cli import options
from seqsmith.cli.console import say, watching_training
from seqsmith.cli.output import write_json, write_lines
from seqsmith.cli.train import parse_assignment
from seqsmith.core.errors import InputError


def _paths_by_name(words: list[str] | None) -> dict[str, list[Path]]:
    """Paths that are given the same name are runs of one system."""
    from seqsmith.comparison.entries import default_names

    plain = [word for word in words or () if "=" not in word or Path(word).exists()]
    defaults, named = iter(default_names(plain)), dict[str, list[Path]]()
    for word in words or ():
        name, path = (next(defaults), word) if word in plain else word.split("=", 1)
        named.setdefault(name, []).append(Path(path))
    return named


def _architectures(words: list[str] | None, assignments: list[str] | None) -> tuple[dict[str, Any], Any]:
    """The settings of each, and those that they share."""
    own: dict[str, dict[str, Any]] = {}
    for word in words or ():
        name, _, arch = word.partition("=")
        if name in own:
            raise InputError(
                f"--arch {name} is given twice. Name a variant, as in --arch wide={arch or name}."
            )
        own[name] = {"arch": arch or name}
    shared: dict[str, Any] = {}
    for key, value in map(parse_assignment, assignments or []):
        name, colon, setting = key.rpartition(":")
        if colon and name not in own:
            raise InputError(
                f"--set {key}: there is no --arch called {name}. Add it, or leave '{name}:' out."
            )
        (own[name] if colon else shared)[setting] = value
    return own, shared


@options.with_groups
def compare(
    task: Annotated[str, Argument(metavar="TASK", help="The task, as for train.")],
    test: Annotated[list[Path], Option(metavar="DATA...", help="The data on which all systems are scored.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the report, the scores and the models.")],
    train: Annotated[list[Path] | None, Option(metavar="DATA...", help="Training data for --arch.")] = None,
    valid: options.Valid = None,
    arch: Annotated[
        list[str] | None, Option(metavar="[NAME=]ARCH", help="An architecture to train. Repeatable.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]MODEL", help="A trained model. Repeatable; those of one NAME are its runs."),
    ] = None,
    predictions: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]FILE", help="Another system's outputs for --test. Repeatable, as --model is."),
    ] = None,
    time: Annotated[str | None, Option(help="Time for each training run: 90s, 10m, 2h.")] = None,
    epochs: options.Epochs = None,
    steps: options.Steps = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Train each architecture with N seeds.")] = 1,
    seed: Annotated[
        int | None, Option(metavar="N", help="The seed of the split and of the first run. Default: 1.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The score to rank by. Default: the task's usual one.")
    ] = None,
    beam: Annotated[
        int | None, Option(min=1, metavar="N", help="Beam width of all networks. Default: each one's.")
    ] = None,
    tokenizer: options.BleuTokenizer = None,
    lowercase: options.Lowercase = False,
    config: options.Config = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="[NAME:]KEY=VALUE", help="A setting for all architectures, or for one."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace models in --out that were trained differently.")
    ] = False,
    as_json: options.Json = False,
    device: options.Device = None,
    threads: options.Threads = None,
    *,
    reading: options.PairFlags,
) -> None:
    """Compare several systems on one test set.

    They are architectures to train, trained models, or other systems' outputs. Each architecture gets the
    same split and the whole budget. The same command resumes. If a system fails, the others are still
    reported, and the exit status is 1.
    """
    architectures, settings = _architectures(arch, assignments)
    settings |= options.data_settings(reading)
    with watching_training() as show:
        comparison = seqsmith.compare(
            task,
            train,
            valid,
            test=test,
            arch=architectures,
            models=_paths_by_name(model),
            predictions=_paths_by_name(predictions),
            out=out,
            time=time,
            epochs=epochs,
            steps=steps,
            seeds=seeds,
            seed=seed,
            metric=metric,
            beam=beam,
            tokenizer=tokenizer,
            lowercase=lowercase,
            device=device,
            threads=threads,
            config=config,
            settings=settings,
            overwrite=overwrite,
            on_progress=show,
        )
    if as_json:
        write_json([comparison.to_dict()])
    else:
        write_lines(str(comparison).split("\n"))
    say(f"The report is {out / 'report.html'}")
    if comparison.failures:
        raise typer.Exit(1)
