"""The flags that several commands share, singly and in groups, and their values as the API takes them."""

import copy
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypedDict, get_args, get_type_hints, is_typeddict

from typer import Argument, Option

import seqsmith
from seqsmith.core.errors import InputError
from seqsmith.core.nesting import parse_toml

TASK_NAMES = "{tasks}"  # in a help text, it is replaced by the registry's names

Task = Annotated[str, Argument(metavar="TASK", help=f"{TASK_NAMES}.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model folder.", show_default=False)]
DataPaths = Annotated[list[Path], Argument(metavar="DATA", help="The task's files, as for train.")]

Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. Default: cuda if usable, else cpu.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="CPU threads. Default: one for each core.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the model in --out, once the new one is done.")
]
Json = Annotated[bool, Option("--json", help="Write JSON, with all details.")]

Valid = Annotated[
    list[Path] | None, Option(metavar="DATA...", help="Validation data. Default: a part of --train.")
]
Epochs = Annotated[int | None, Option(min=1, metavar="N", help="Train for N passes over the data.")]
Steps = Annotated[int | None, Option(min=1, metavar="N", help="Train for N updates of the weights.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings; flags win over it.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any setting, as in settings.toml. Repeatable."),
]

Encoding = Annotated[str | None, Option(help="Text encoding, such as cp1252 or shift_jis. Default: UTF-8.")]
TargetColumn = Annotated[str | None, Option(help="A table's target column: name, or number from 1.")]
TagColumn = Annotated[
    list[str] | None,
    Option(help="The column of tags: a number from 1, or a name. Several: upos,xpos,feats,lemma, or all."),
]
BatchSize = Annotated[
    int | None, Option(min=1, metavar="N", help="Inputs handled at once. It does not change results.")
]

Stream = Annotated[
    bool | None,
    Option("--stream/--no-stream", help="lm: read each line after the one before. Default: as trained."),
]
Temperature = Annotated[
    float | None, Option(metavar="T", help="Sample: below 1 more safely, above 1 more freely.")
]
TopK = Annotated[int | None, Option(metavar="K", help="Sample among the K likeliest tokens.")]
TopP = Annotated[float | None, Option(metavar="P", help="Sample among the likeliest, up to a total of P.")]
Seed = Annotated[int | None, Option(metavar="N", help="Make sampling repeatable.")]

Beam = Annotated[
    int | None, Option(min=1, metavar="N", help="Beam width; 1 is greedy. Default: the model's, usually 5.")
]
LengthPenalty = Annotated[float | None, Option(help="Rank by log-probability / length to this power.")]
Glossary = Annotated[
    Path | None, Option(metavar="FILE", help="A table of source terms and the phrases they require.")
]
Ban = Annotated[list[str] | None, Option(metavar="PHRASE", help="Never write these words. Repeatable.")]

BleuTokenizer = Annotated[
    str | None,
    Option("--tokenizer", help="BLEU's tokenizer: 13a, intl, zh, char, none. For captions: coco, none."),
]
Lowercase = Annotated[bool, Option("--lowercase", help="Ignore letter case when scoring.")]


class ModelFlags(TypedDict):
    ensemble: Annotated[
        list[Path] | None, Option(metavar="OTHER_MODEL", help="Combine MODEL with this one. Repeatable.")
    ]
    weight: Annotated[
        list[float] | None, Option(help="A model's share in the ensemble: once for each, MODEL first.")
    ]
    device: Device
    threads: Threads


class FileFlags(TypedDict):
    encoding: Encoding
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether a table names its columns.")]
    delimiter: Annotated[str | None, Option(help="What separates a table's columns. Default: detected.")]
    sheet: Annotated[str | None, Option(help="The sheet to read, if a workbook has several.")]


class TableFlags(FileFlags):
    source_column: Annotated[
        list[str] | None, Option(help="A table's source column: name, or number from 1. Repeatable.")
    ]


class BitextFlags(TableFlags):
    target_column: TargetColumn


class InputFlags(TableFlags):
    format: Annotated[
        str | None,
        Option(
            help="seq2seq: pairs, trees, conversations. tag, segment: conll, conllu, lines. "
            "lm: lines. dense-caption: webvtt output. Default: detected."
        ),
    ]
    detokenize: Annotated[
        bool | None, Option("--detokenize/--no-detokenize", help="Undo spaces around punctuation.")
    ]
    column: TagColumn
    part: Annotated[
        str | None,
        Option(help="Which arrays of frames, or subset of captions, to read. found: pictures that exist."),
    ]


class PairFlags(InputFlags):
    history: Annotated[
        int | None, Option(metavar="N", help="Conversations: turns before the answered one. Default: 2.")
    ]
    target_column: TargetColumn
    tag_names: Annotated[
        str | None,
        Option(metavar="NAMES", help="Names for tags that are numbers, such as O,B-PER,I-PER; or numbers."),
    ]
    word_separator: Annotated[
        str | None, Option(metavar="TEXT", help="segment: what separates the words. Default: detected.")
    ]
    label_separator: Annotated[str | None, Option(help="What separates several labels in one cell.")]
    label_prefix_end: Annotated[
        str | None, Option(metavar="TEXT", help="Keep each label only up to this text.")
    ]


class SearchFlags(TypedDict):
    threshold: Annotated[
        float | None, Option(help="classify with several labels: the probability that one needs.")
    ]
    beam: Beam
    length_penalty: LengthPenalty
    min_length: Annotated[int | None, Option(metavar="N", help="Fewest tokens in an output.")]
    max_length: Annotated[
        int | None, Option(metavar="N", help="Most tokens in an output, whatever the input's length.")
    ]
    max_length_ratio: Annotated[float | None, Option(help="Output tokens allowed for each input token.")]
    max_length_extra: Annotated[int | None, Option(metavar="N", help="Output tokens allowed on top of that.")]
    no_repeat_ngram: Annotated[int | None, Option(metavar="N", help="Never write N tokens in a row twice.")]
    sample: Annotated[bool | None, Option("--sample/--no-sample", help="Draw outputs at random.")]
    temperature: Temperature
    top_k: TopK
    top_p: TopP
    seed: Seed
    mbr: Annotated[int | None, Option(metavar="N", help="Of N candidates, take the one most like the rest.")]
    mbr_metric: Annotated[str | None, Option(metavar="NAME", help="How --mbr compares. Default: chrf.")]


class RerankingFlags(TypedDict):
    lm: Annotated[
        Path | None, Option(metavar="MODEL", help="A language model to fuse in, or to rerank with.")
    ]
    lm_weight: Annotated[float | None, Option(help="The weight of --lm. Default: 0.1.")]
    reverse: Annotated[
        Path | None, Option(metavar="MODEL", help="A model of the other direction, to rerank with.")
    ]
    reverse_weight: Annotated[float | None, Option(help="The weight of --reverse. Default: 0.5.")]
    rerank: Annotated[int | None, Option(metavar="N", help="Outputs to rerank. Default: the --beam, or 10.")]


class SamplingFlags(TypedDict):
    temperature: Temperature
    top_k: TopK
    top_p: TopP
    seed: Seed
    lines: Annotated[int | None, Option(metavar="N", help="Stop after this many lines.")]
    max_length: Annotated[
        int | None, Option(metavar="N", help="Most tokens, or frames, to add to the prompt.")
    ]


class PhraseFlags(TypedDict):
    prefix: Annotated[str | None, Option(metavar="TEXT", help="Start every output with this.")]
    prefix_file: Annotated[Path | None, Option(metavar="FILE", help="A prefix for each input, one a line.")]
    require: Annotated[
        list[str] | None, Option(metavar="PHRASE", help="Put this in every output. Repeatable.")
    ]
    require_file: Annotated[
        Path | None, Option(metavar="FILE", help="A line for each input: its phrases, between tabs.")
    ]
    glossary: Glossary
    ban: Ban
    ban_file: Annotated[Path | None, Option(metavar="FILE", help="Phrases to ban, one a line.")]
    split: Annotated[bool | None, Option("--split/--no-split", help="Translate sentence by sentence.")]
    protect: Annotated[
        bool | None,
        Option("--protect/--no-protect", help="Carry numbers, addresses, tags and new names over."),
    ]
    recase: Annotated[bool | None, Option("--recase/--no-recase", help="Give the output the input's case.")]
    truncate: Annotated[
        bool | None,
        Option("--truncate/--no-truncate", help="Cut an input that is too long; do not refuse it."),
    ]


_HEADINGS = {
    ModelFlags: "Models and hardware",
    FileFlags: "Reading files",
    BitextFlags: "Reading files",
    InputFlags: "Reading files",
    PairFlags: "Reading files",
    SearchFlags: "Search and sampling",
    RerankingFlags: "Help from other models",
    SamplingFlags: "Sampling",
    PhraseFlags: "Wording",
}


def _under(heading: str, hint: Any) -> Any:
    kind, option = get_args(hint)
    option = copy.copy(option)
    option.rich_help_panel = heading
    return Annotated[kind, option]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer a flag for each key of a keyword-only TypedDict parameter. One not given is None."""
    groups: dict[str, dict[str, Any]] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_typeddict(parameter.annotation):
            groups[name] = get_type_hints(parameter.annotation, include_extras=True)
            parameters += [
                parameter.replace(
                    name=flag, annotation=_under(_HEADINGS[parameter.annotation], hint), default=None
                )
                for flag, hint in groups[name].items()
            ]
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        gathered = {name: {flag: values.pop(flag) for flag in flags} for name, flags in groups.items()}
        command(**values, **gathered)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def load_model(model: Path, flags: ModelFlags) -> "seqsmith.Model":
    """Load MODEL, or the ensemble that the flags make of it."""
    device, threads = flags["device"], flags["threads"]
    if flags["ensemble"]:
        models = [model, *flags["ensemble"]]
        return seqsmith.ensemble(models, flags["weight"] or None, device=device, threads=threads)
    if flags["weight"]:
        raise InputError("--weight applies only with --ensemble.")
    return seqsmith.load(model, device=device, threads=threads)


def phrase_options(flags: PhraseFlags) -> dict[str, Any]:
    """The wording flags as the API takes them: texts and files under one name."""
    if flags["prefix"] is not None and flags["prefix_file"]:
        raise InputError("give --prefix or --prefix-file, not both.")
    return {
        "prefix": flags["prefix_file"] or flags["prefix"],
        "require": [*(flags["require"] or ()), *filter(None, [flags["require_file"]])] or None,
        "glossary": flags["glossary"],
        "ban": [*(flags["ban"] or ()), *filter(None, [flags["ban_file"]])] or None,
        "split": flags["split"],
        "protect": flags["protect"],
        "recase": flags["recase"],
        "truncate": flags["truncate"],
    }


def data_settings(reading: PairFlags) -> dict[str, Any]:
    """The reading flags that were given, as settings."""
    return {f"data.{key}": value for key, value in reading.items() if value is not None}


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """The settings that `--set` gave, by dotted key."""
    settings = {}
    for assignment in assignments or ():
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes key=value, such as model.width=256 (given {assignment!r})")
        try:
            settings[key.strip()] = parse_toml(f"value = {text}")["value"]
        except ValueError:
            settings[key.strip()] = text  # a word without quotes
    return settings
