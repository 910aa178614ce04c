"""Write the two references: commands.md from the commands' help, settings.md from the settings classes."""

import contextlib
import inspect
import json
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from seqsmith.architectures.registry import DECODERS, ENCODERS
from seqsmith.cli.app import app
from seqsmith.core.settings import Settings
from seqsmith.tasks import TASKS
from seqsmith.tasks.lm.settings import FrameModellingSettings
from seqsmith.training.settings import TrainingSettings

COMMANDS_INTRODUCTION = """\
# Commands

This reference lists every command and flag. `docs/generate.py` writes it from the text that
`seqsmith COMMAND --help` prints. `python -m seqsmith` is the same program, and `seqsmith --version` prints
its version. `--show-completion` prints a script for completion in your shell, and `--install-completion`
installs it.

Results go to standard output in UTF-8, while progress, notices and warnings go to standard error. A flag
that takes `DATA...` takes every word up to the next flag, so put TASK or MODEL before it. Patterns such as
`*.txt` are left to the shell, and the shells of Windows do not expand them.

| Exit status | Meaning |
|---|---|
| 0 | The command succeeded, or the program that was reading its output left early. |
| 1 | Training diverged, writing failed, or a system of `compare` failed. The last good model is kept. |
| 2 | The input or the command line was wrong. One message gives the file, line, cause and remedy. |
| 130, 143 | Ctrl-C or SIGTERM stopped the command. Training saves its state first. |
"""
SETTINGS_INTRODUCTION = """\
# Settings

This reference lists every setting. You can give one with `--set section.key=value`, in a TOML file that
`--config` names, or in `settings=` from Python. A default marked *chosen* is
[fitted to the data and the budget](training.md#what-is-chosen-for-you). `docs/generate.py` writes this page
from the settings classes.
"""
KINDS = {
    **{task: TASKS[task].method({}).Settings for task in TASKS.names()},
    "lm on frames": FrameModellingSettings,
    "ngram": TASKS["lm"].method({"arch": "ngram"}).Settings,
    "phrase": TASKS["seq2seq"].method({"arch": "phrase"}).Settings,
}
CHOSEN = {
    *("window", "tiers", "weight_dropout", "size", "grid", "seconds_apart", "anchors"),
    *("metric", "tokens", "vocabulary", "decompose", "shared_vocabulary", "tie_output", "max_length_ratio"),
    *("copy_source", "detach", "unfold_ratio", "head", "word_dropout", "networks", "features", "characters"),
    *("width", "layers", "dropout", "heads", "feed_forward", "attention_width"),
    *("batch_tokens", "sort_pool", "learning_rate", "momentum", "weight_decay", "warmup", "patience"),
}


def choices(annotation: object) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return [f"`{choice}`" for choice in typing.get_args(annotation)]
    return [choice for part in typing.get_args(annotation) for choice in choices(part)]


def table(title: str, settings: type[Settings]) -> str:
    rows = [f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
    for name, field in settings.model_fields.items():
        if isinstance(field.default, Settings) or field.default_factory:
            continue
        default = (
            "*chosen*"
            if name in CHOSEN
            else ""
            if field.default is None
            else f"`{json.dumps(field.default)}`"
        )
        allowed = f" One of {', '.join(options)}." if (options := choices(field.annotation)) else ""
        rows.append(f"| `{name}` | {default} | {field.description}{allowed} |")
    return "\n".join(rows) + "\n"


def settings_page() -> str:
    sections: dict[type[Settings], list[str]] = {}
    tasks_of: dict[type[Settings], list[str]] = {}
    for task, top in KINDS.items():
        parts = {f"`[{name}]`": type(field.default) for name, field in top.model_fields.items()}
        for title, settings in ({"Top level": top} | parts).items():
            if issubclass(settings, Settings):
                sections[settings] = list(dict.fromkeys([*sections.get(settings, []), title]))
                tasks_of[settings] = list(dict.fromkeys([*tasks_of.get(settings, []), task]))
    for settings, tasks in tasks_of.items():
        if settings is not TrainingSettings:
            sections[settings][-1] += f" of {', '.join(tasks)}"
    for registry in (ENCODERS, DECODERS):
        for name in registry.names():
            sections.setdefault(registry[name].Settings, []).append(
                f'`[{registry.kind}]` with `name = "{name}"`'
            )
    return "\n".join(
        [
            SETTINGS_INTRODUCTION,
            *(table(", ".join(titles), settings) for settings, titles in sections.items()),
        ]
    )


class HelpSections:
    """Stands in for the formatter of `--help`, and keeps the rows under each heading."""

    def __init__(self) -> None:
        self.rows: dict[str, tuple[tuple[str, str], ...]] = {}
        self._heading = ""

    @contextlib.contextmanager
    def section(self, heading: str) -> Iterator[None]:
        self._heading = heading
        yield

    def write_dl(self, rows: list[tuple[str, str]]) -> None:
        self.rows[self._heading] = tuple(row for row in rows if "--help" not in row[0])


def commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each command that can be run, with its full name, such as `data get`."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def flag_row(flag: str, meaning: str) -> str:
    meaning = re.sub(r"(?<![`\w-])--[a-z][a-z0-9-]*", r"`\g<0>`", meaning)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{flag}`", meaning)) + " |"


def commands_page() -> str:
    """A group of flags that several commands share is listed once, and linked to afterwards."""
    parts = [COMMANDS_INTRODUCTION]
    first_listed: dict[object, str] = {}
    for name, command in commands(typer.main.get_command(app)):
        context, sections = typer.Context(command), HelpSections()
        command.format_options(context, sections)
        usage = " ".join(["seqsmith", name, *command.collect_usage_pieces(context)])
        parts += [f"## {name}\n", f"```text\n{usage}\n```\n", inspect.cleandoc(command.help) + "\n"]
        for heading, rows in sections.rows.items():
            owner = name if heading in ("Arguments", "Options") else first_listed.setdefault(rows, name)
            if owner != name:
                parts.append(f"It also takes the flags under “{heading}” of [`{owner}`](#{owner}).\n")
            elif rows:
                lines = [f"| {heading} | Meaning |", "|---|---|", *(flag_row(*row) for row in rows)]
                parts.append("\n".join(lines) + "\n")
    return "\n".join(parts)


PAGES = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for page, render in PAGES.items():
        Path(__file__).with_name(page).write_text(render(), encoding="utf-8")
