"""The commands that judge models: `seqsmith evaluate`, `score`, `metric`, `compare` and `inspect`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import seqsmith
from seqsmith.cli import options
from seqsmith.cli.console import say, watching_training
from seqsmith.cli.output import write_json, write_lines, write_scores
from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile
from seqsmith.data.io import STANDARD_INPUT, read_text


@options.with_groups
def evaluate(
    model: options.ModelPath,
    data: options.DataPaths,
    *,
    tokenizer: options.BleuTokenizer = None,
    lowercase: options.Lowercase = False,
    stream: options.Stream = None,
    as_json: options.Json = False,
    search: options.SearchFlags,
    phrases: options.PhraseFlags,
    reranking: options.RerankingFlags,
    loading: options.ModelFlags,
    batch_size: options.BatchSize = None,
    reading: options.PairFlags,
) -> None:
    """Score a model's outputs against references."""
    given = {**search, **options.phrase_options(phrases), **reranking, **reading}
    scores = options.load_model(model, loading).evaluate(
        data, batch_size=batch_size, tokenizer=tokenizer, lowercase=lowercase or None, stream=stream, **given
    )
    write_scores(scores, as_json)


@options.with_groups
def score(
    model: options.ModelPath,
    data: options.DataPaths,
    *,
    stream: options.Stream = None,
    as_json: options.Json = False,
    loading: options.ModelFlags,
    batch_size: options.BatchSize = None,
    reading: options.PairFlags,
) -> None:
    """Write the log-probability of given texts.

    Each target or line gets its natural logarithm, a tab, and that of each of its tokens.
    """
    records = options.load_model(model, loading).score(data, batch_size=batch_size, stream=stream, **reading)
    if as_json:
        write_json(records)
        return
    by_token = (" ".join(f"{value:.4f}" for value in record["token_log_probabilities"]) for record in records)
    write_lines(
        f"{record['log_probability']:.4f}\t{line}" for record, line in zip(records, by_token, strict=True)
    )


@options.with_groups
def metric(
    name: Annotated[
        str,
        Argument(metavar="NAME", help="A score that evaluate prints, such as bleu or chrf."),
    ],
    output: Annotated[str, Argument(metavar="OUTPUT", help="A system's output lines; - is standard input.")],
    references: Annotated[
        list[str] | None, Argument(metavar="REFERENCE", help="Files of reference lines.")
    ] = None,
    tokenizer: options.BleuTokenizer = None,
    lowercase: options.Lowercase = False,
    as_json: options.Json = False,
    unit: Annotated[str | None, Option(help="For accuracy: lines or tags. For f1: spans or words.")] = None,
    column: options.TagColumn = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Leave out videos without predictions, which else score 0.")
    ] = False,
    *,
    reading: options.FileFlags,
) -> None:
    """Score any system's output against references."""
    given = {"tokenizer": tokenizer, "lowercase": lowercase or None, "unit": unit, "column": column}
    given["skip_missing"] = skip_missing or None
    scores = seqsmith.metric(name, output, *references or (), **reading, **given)
    write_scores(scores, as_json)


@options.with_groups
def compare(
    task: options.Task,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the report, the scores and the models.")],
    test: Annotated[
        list[Path] | None, Option(metavar="DATA...", help="The data on which all systems are scored.")
    ] = None,
    folds: Annotated[
        int | None,
        Option(min=2, metavar="K", help="Cross-validate on --train in K folds, in place of --test."),
    ] = None,
    train: Annotated[list[Path] | None, Option(metavar="DATA...", help="Training data for --arch.")] = None,
    valid: options.Valid = None,
    arch: Annotated[
        list[str] | None, Option(metavar="[NAME=]ARCH", help="An architecture to train. Repeatable.")
    ] = None,
    pretrained: Annotated[
        str | None, Option(metavar="NAME", help="tag, classify: start each architecture from this encoder.")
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
        bool,
        Option(
            "--overwrite",
            help="Replace another comparison in --out, and models that were trained differently.",
        ),
    ] = False,
    as_json: options.Json = False,
    device: options.Device = None,
    threads: options.Threads = None,
    *,
    reading: options.PairFlags,
) -> None:
    """Compare systems on one test set, or by cross-validation.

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
            test=test or None,
            folds=folds,
            arch=architectures,
            pretrained=pretrained,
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
    """The settings of each `--arch`, and those that they share."""
    own: dict[str, dict[str, Any]] = {}
    for word in words or ():
        name, _, arch = word.partition("=")
        if name in own:
            raise InputError(
                f"--arch {name} is given twice. Name a variant, as in --arch wide={arch or name}."
            )
        own[name] = {"arch": arch or name}
    shared: dict[str, Any] = {}
    for key, value in options.parse_assignments(assignments).items():
        name, colon, setting = key.rpartition(":")
        if colon and name not in own:
            raise InputError(
                f"--set {key}: there is no --arch called {name}. Add it, or leave '{name}:' out."
            )
        (own[name] if colon else shared)[setting] = value
    return own, shared


def inspect(
    model: options.ModelPath,
    input: Annotated[
        str | None,
        Argument(metavar="INPUT", help="A text, a picture or a video; - reads a text from standard input."),
    ] = None,
    *,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.", show_default=False)],
    target: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="seq2seq: follow this output, not the model's own. An aligner's other side."
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file in --out.")] = False,
    encoding: options.Encoding = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Write a page that looks inside a model.

    It shows the parts and the training curves, and what the model does with INPUT.
    """
    from seqsmith.inspection import inspecting
    from seqsmith.pages.document import require_plots
    from seqsmith.tasks.base import FILE_KINDS

    require_plots()
    OutputFile(out, [model, input], overwrite)
    opened = inspecting.open_model(model, device, threads)
    task = getattr(opened, "_task", None)  # an aligner has none
    takes_files = task is not None and task.input_kind in FILE_KINDS
    given: Any = input if input is None or takes_files else _typed_text(input, encoding)
    if target is not None:
        if input is None or not (task is None or task.follows_target):
            raise InputError("--target needs an INPUT, and a seq2seq model or an aligner.")
        given = (given, target)
    inspecting.inspect(opened, given).save(out, overwrite=overwrite)
    say(f"Wrote {out}.")


def _typed_text(given: str, encoding: str | None) -> str:
    if given == STANDARD_INPUT:
        return read_text(given, encoding)
    if os.path.isfile(given):  # noqa: PTH113 - Path refuses a text that is too long for a name
        remedy = "For the file's text, give - < FILE. For this text itself, pipe it to -."
        raise InputError(f"INPUT is a text, but this is also a file's name. {remedy}", given)
    return given
