"""Write docs/settings.md from the settings classes."""

import json
import typing
from pathlib import Path

from seqsmith.architectures.registry import DECODERS, ENCODERS
from seqsmith.core.settings import Settings
from seqsmith.tasks import TASKS, task_class
from seqsmith.tasks.lm.settings import FrameModellingSettings
from seqsmith.training.settings import TrainingSettings

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

Set any of these with `--set section.key=value`, in a `--config` file, or in `settings=` from Python.
A default marked *chosen* is [fitted to the data and the budget](training.md#what-is-chosen).
`docs/generate_settings.py` writes this page.
"""
KINDS = {
    **{task: TASKS[task].Settings for task in TASKS.names()},
    "lm on frames": FrameModellingSettings,
    "ngram": task_class("lm", {"arch": "ngram"}).Settings,
    "phrase": task_class("seq2seq", {"arch": "phrase"}).Settings,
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


def render() -> str:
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
        [INTRODUCTION, *(table(", ".join(titles), settings) for settings, titles in sections.items())]
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
