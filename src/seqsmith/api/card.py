"""The model card: a folder's README, in the format of the Hugging Face Hub."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from seqsmith import __version__
from seqsmith.api.facts import CARD, Facts
from seqsmith.pages.plain_table import printable
from seqsmith.storage.folder import ModelFolder
from seqsmith.storage.readme import place_card
from seqsmith.tasks import PURPOSES
from seqsmith.tasks.base import Task
from seqsmith.tasks.predictor import Predictor

_HASHES = (
    "A 32-bit hash of each training input. It cannot be read back, but lets somebody test whether a text of "
    "theirs was among the inputs."
)
_SETTINGS = "The settings, with the names of any table columns and of files that were given in them."
_INHERITED = (
    "It started from an earlier model or learned from a teacher, so it can also hold all that those kept of "
    "their own training text, and any text that a teacher labelled."
)
_MEMORY = "The weights, from which a network can repeat examples that it has memorised."


@dataclass(frozen=True)
class Subject:
    """What a card says of a kind of model, whatever its data."""

    task: str
    purpose: str
    hub_task: str
    architecture: str
    commands: Sequence[str]
    kept: Sequence[str]  # of the training text
    needs_pytorch: bool = False
    takes_test: bool = True

    @classmethod
    def of(cls, task: Task, predictor: Predictor) -> Self:
        commands = ["predict . INPUT", "evaluate . TEST_DATA", "serve ."]
        if task.translates:
            commands.insert(1, "translate . DOCUMENT --out TRANSLATION")
        if predictor.generate_options is not None:
            commands.insert(0, "generate .")
        parts = [predictor, *predictor.parts.values()]
        networks = [part for part in parts if part.has_network]
        kept = [sentence for part in parts for sentence in part.kept_text]
        kept += [_MEMORY] * bool(networks) + [_HASHES] * predictor.seen.is_known + [_SETTINGS]
        architecture = _code(predictor.settings.arch)
        if predictor.parts:
            architecture += f", a combination of {', '.join(map(_code, predictor.parts))}"
        return cls(
            task.name,
            *PURPOSES.get(task.name, ("a sequence model", "other")),
            architecture,
            commands,
            list(dict.fromkeys(kept)),
            any(part.has_module and not part.can_compile for part in networks),
        )


def write_card(path: Path, subject: Subject, facts: Facts) -> None:
    """Record the facts in a complete folder's manifest, and write its card."""
    folder = ModelFolder(path)
    folder.amend_manifest({CARD: facts.model_dump(mode="json", exclude_defaults=True)})
    export = folder.manifest().get("export")
    sections = [
        f"# A seqsmith {_code(subject.task)} model",
        *_introduction(subject, facts, export),
        "## How to run it",
        *_usage(subject, export),
        *_data(facts),
        *(_scores(facts, export) if subject.takes_test else ()),
        "## What it keeps of the training text",
        "Share this folder only with people who may see the following.",
        _bullets([*subject.kept, *[_INHERITED] * facts.inherits]),
    ]
    metadata = "\n".join(_metadata(subject, facts, export))
    place_card(folder, f"---\n{metadata}\n---\n\n" + "\n\n".join(sections) + "\n")


def _metadata(subject: Subject, facts: Facts, export: Any) -> Iterator[str]:
    """The lines of YAML. The Hub takes only bare codes under `language`."""
    yield "library_name: seqsmith"
    yield f"pipeline_tag: {subject.hub_task}"
    yield f"tags: {_yaml(['seqsmith', subject.task])}"
    if facts.languages:
        yield f"language: {_yaml([*dict.fromkeys(code.partition('-')[0] for code in facts.languages)])}"
    if regional := [code for code in facts.languages if "-" in code]:
        yield f"language_bcp47: {_yaml(regional)}"
    if facts.base and facts.base.is_on_hub:
        yield f"base_model: {_yaml(printable(facts.base.name))}"
    if facts.test and not export:
        yield "model-index:"
        yield f"- name: seqsmith-{subject.task}"
        yield "  results:"
        yield f"  - task: {{type: {subject.hub_task}}}"
        yield "    dataset: {name: Own test data, type: custom}"
        yield "    metrics:"
        for name, score in facts.test.items():
            yield f"    - type: {_yaml(printable(name))}"
            yield f"      value: {score.value:.2f}"
            yield f"      args: {{signature: {_yaml(printable(score.signature))}}}"


def _introduction(subject: Subject, facts: Facts, export: Any) -> Iterator[str]:
    yield f"This is {subject.purpose}. This card was written by seqsmith {__version__}."
    lines = [f"Architecture: {subject.architecture}. All its settings are in `settings.toml`."]
    if facts.languages:
        joint = " to " if subject.hub_task == "translation" else ", "
        lines.append(f"Languages: {joint.join(map(_code, facts.languages))}.")
    if facts.base:
        lines.append(
            f"Base model: {_code(facts.base.name)}. It holds that model's weights, so check its licence."
        )
    if export:
        shortlist = ", with a shortlist of symbols" * bool(export.get("shortlist"))
        lines.append(f"Exported as {_code(export['format'])} in {_code(export['precision'])}{shortlist}.")
    yield _bullets(lines)


def _usage(subject: Subject, export: Any) -> Iterator[str]:
    exported_as = export and export["format"]
    if exported_as == "ctranslate2":
        yield (
            "Open this folder with CTranslate2, and give it one sentence at a time, cut into the model's "
            "tokens. The chapter on deployment in seqsmith's manual has an example."
        )
        return
    extra = " and ONNX Runtime" if exported_as == "onnx" else " with PyTorch" * subject.needs_pytorch
    yield f"Install seqsmith{extra}, as its README says. Then, in this folder:"
    yield "\n".join(["```sh", *(f"seqsmith {command}" for command in subject.commands), "```"])


def _data(facts: Facts) -> Iterator[str]:
    if facts.data:
        yield "## Data"
        yield "Each hash is of the examples as they were read, and not of the bytes of their files."
        yield _bullets(
            [
                f"{part.capitalize()}: {'' if own.examples is None else f'{own.examples:,} examples, '}"
                f"hash {_code(own.hash)}"
                for part, own in facts.data.items()
            ]
        )


def _scores(facts: Facts, export: Any) -> Iterator[str]:
    yield "## Scores"
    if export and (facts.test or facts.validation):
        yield "These are the scores of the model before it was exported. Exporting can change some outputs."
    if facts.test:
        seen = f", of which {facts.seen_share:.1f}% was seen in training" if facts.seen_share else ""
        yield f"On the test data{seen}, each with the signature that says how it was computed:"
        yield _bullets(
            [
                f"{_code(name)} {score.value:.2f}"
                f"{'' if score.baseline is None else f' (a trivial baseline gets {score.baseline:.2f})'}, "
                f"{_code(score.signature)}"
                for name, score in facts.test.items()
            ]
        )
    else:
        yield "It has no test scores. `seqsmith train` records them with their signatures if given `--test`."
    if facts.validation:
        scores = ", ".join(f"{_code(name)} {value:.2f}" for name, value in facts.validation.items())
        yield f"In training, on the validation data that guided its choices and so flatters it: {scores}."


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _code(text: str) -> str:
    """Any text as a code span, within which Markdown and HTML mean nothing."""
    text = printable(text) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _yaml(value: str | list[str]) -> str:
    """JSON is YAML too, and its quotes keep Norwegian's `no` from being read as false."""
    return json.dumps(value, ensure_ascii=False)
