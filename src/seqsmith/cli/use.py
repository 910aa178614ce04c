"""`seqsmith predict`, `evaluate`, `score`, `generate` and `metric`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import seqsmith
from seqsmith.cli import options
from seqsmith.cli.inputs import batches_of
from seqsmith.cli.output import write_json, write_lines, write_pieces, write_scores
from seqsmith.core.errors import InputError


def _load(model: Path, flags: options.ModelFlags) -> "seqsmith.Model":
    device, threads = flags["device"], flags["threads"]
    if flags["ensemble"]:
        models = [model, *flags["ensemble"]]
        return seqsmith.ensemble(models, flags["weight"] or None, device=device, threads=threads)
    if flags["weight"]:
        raise InputError("--weight applies only with --ensemble.")
    return seqsmith.load(model, device=device, threads=threads)


def _load_advisers(advice: options.AdviceFlags, flags: options.ModelFlags) -> dict[str, Any]:
    """Once, however many inputs follow."""
    return {
        name: seqsmith.load(one, device=flags["device"], threads=flags["threads"])
        if isinstance(one, Path)
        else one
        for name, one in advice.items()
    }


def _phrase_options(flags: options.PhraseFlags) -> dict[str, Any]:
    """The API takes texts and files under one name."""
    if flags["prefix"] is not None and flags["prefix_file"]:
        raise InputError("give --prefix or --prefix-file, not both.")
    return {
        "prefix": flags["prefix_file"] or flags["prefix"],
        "require": [*(flags["require"] or ()), *filter(None, [flags["require_file"]])] or None,
        "glossary": flags["glossary"],
        "ban": [*(flags["ban"] or ()), *filter(None, [flags["ban_file"]])] or None,
    }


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
    search: options.SearchFlags,
    phrases: options.PhraseFlags,
    advice: options.AdviceFlags,
    loading: options.ModelFlags,
    batch_size: options.BatchSize = None,
    reading: options.InputFlags,
) -> None:
    """Write an output for each input.

    That is a line for each line, picture or question, a CoNLL file with its tags filled in, or a video's
    timed sentences.
    """
    given = {**search, **_phrase_options(phrases), **_load_advisers(advice, loading), **reading}
    loaded = _load(model, loading)
    done = failed = 0
    follows_lines = bool(phrases["prefix_file"] or phrases["require_file"])
    for batch in batches_of(loaded, inputs or [], given | {"follows_lines": follows_lines}):
        records = loaded.predict(batch, details=True, nbest=nbest, batch_size=batch_size, **given)
        if as_json:
            write_json(records)
        elif nbest:
            write_lines(
                f"{number}\t{candidate['score']:.4f}\t{candidate['output']}"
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
    advice: options.AdviceFlags,
    loading: options.ModelFlags,
    batch_size: options.BatchSize = None,
    reading: options.PairFlags,
) -> None:
    """Score a model's outputs against references."""
    given = {**search, **_phrase_options(phrases), **advice, **reading}
    scores = _load(model, loading).evaluate(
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
    records = _load(model, loading).score(data, batch_size=batch_size, stream=stream, **reading)
    if as_json:
        write_json(records)
        return
    by_token = (" ".join(f"{value:.4f}" for value in record["token_log_probabilities"]) for record in records)
    write_lines(
        f"{record['log_probability']:.4f}\t{line}" for record, line in zip(records, by_token, strict=True)
    )


@options.with_groups
def generate(
    model: options.ModelPath,
    *,
    prompt: Annotated[str, Option(metavar="TEXT", help="The text to go on from.")] = "",
    drawing: options.DrawingFlags,
    loading: options.ModelFlags,
) -> None:
    """Write text drawn from a language model, as it comes."""
    write_pieces(_load(model, loading).generate(prompt, streaming=True, **drawing))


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
    encoding: options.Encoding = None,
    unit: Annotated[str | None, Option(help="For accuracy: lines or tags. For f1: spans or words.")] = None,
    column: options.TagColumn = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Leave out videos without predictions, which else score 0.")
    ] = False,
) -> None:
    """Score any system's output against references."""
    given = {"tokenizer": tokenizer, "lowercase": lowercase or None, "unit": unit, "column": column}
    given["skip_missing"] = skip_missing or None
    scores = seqsmith.metric(name, output, *references or (), encoding=encoding, **given)
    write_scores(scores, as_json)
