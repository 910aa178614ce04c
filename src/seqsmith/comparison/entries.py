"""The systems of a comparison, named and checked before any work starts."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from seqsmith.api.model import Model
from seqsmith.api.request import choose_method, normalise
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings, SettingsTree, flatten, merge, portable_name
from seqsmith.storage.folder import ModelFolder

_COMMON = ("seed", "data.", "training.time", "training.epochs", "training.steps")
_NAMING = ("arch", "encoder", "encoder.name", "decoder", "decoder.name")


@dataclass(frozen=True)
class Entry:
    """A system. Each run is the settings to train with, a model, or outputs."""

    name: str
    kind: Literal["architecture", "model", "predictions"]
    runs: list[Any]

    def run_name(self, index: int) -> str:
        """A file name that no other run has, even where letter case is ignored."""
        plain = re.sub(r"[^a-z0-9_-]+", "-", self.name.lower()).strip("-")[:40]
        digest = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:6]
        stem = plain if plain == self.name else f"{plain or 'system'}.{digest}"
        return (
            f"{stem}.seed{self.runs[index]['seed']}" if self.kind == "architecture" else f"{stem}.{index + 1}"
        )


def seed_list(seeds: int | Iterable[int], first: int) -> list[int]:
    if isinstance(seeds, Integral):
        seeds = range(first, first + int(seeds))
    listed = list(seeds) if isinstance(seeds, Iterable) else []
    if not listed or not all(isinstance(seed, Integral) for seed in listed) or len(set(listed)) < len(listed):
        raise InputError("seeds must be a number of runs of at least 1, or a list of different seeds.")
    return list(map(int, listed))


def architectures(task: str, given: Any, shared: SettingsTree, seeds: list[int], train: Any) -> list[Entry]:
    """The systems to train, each with the shared settings that apply to it. An unknown setting is refused."""
    own = {name: _own_settings(name, one) for name, one in _by_name(given, "arch").items()}
    methods = {name: choose_method(task, merge(shared, one), train) for name, one in own.items()}
    if own and any(key in _NAMING for key, _ in flatten(shared)):
        raise InputError(
            "shared settings cannot name an architecture, encoder or decoder. Use --arch for that."
        )
    entries = []
    for name, method in methods.items():
        unused = [
            key
            for key, _ in flatten(shared)
            if not has_setting(method.Settings, key)
            and (
                any(has_setting(other.Settings, key) for other in methods.values())
                or (not method.trains_network and key in _COMMON)
            )
        ]
        request = merge({key: value for key, value in flatten(shared) if key not in unused}, own[name])
        try:
            runs = [normalise(method, request | {"seed": seed}) for seed in seeds]
            method.check(runs[0], None)
        except InputError as error:
            raise InputError(f"--arch {name}: {error}") from None
        if unused:
            logger.info("%s has no use for %s.", name, ", ".join(unused))
        entries.append(Entry(name, "architecture", runs))
    return entries


def _own_settings(name: str, given: Any) -> SettingsTree:
    if not isinstance(given, str | Mapping):
        raise InputError(f"the architecture {name} must be a name or settings, not {type(given).__name__}.")
    own = {"arch": given} if isinstance(given, str) else merge(given)
    for key, _ in flatten(own):
        if key.startswith(_COMMON):
            raise InputError(f"{key} must be the same for all systems. Set it for all, not for {name}.")
    return own


def has_setting(settings: Any, key: str) -> bool:
    """Whether a class of settings has this dotted key. A free-form section has every key."""
    for part in key.split("."):
        if not (isinstance(settings, type) and issubclass(settings, Settings)):
            return True
        if part not in settings.model_fields:
            return False
        settings = settings.model_fields[part].annotation
    return True


def trained_models(task: str, given: Any) -> list[Entry]:
    entries = []
    for name, one in _by_name(given, "models").items():
        runs = list(one) if isinstance(one, list | tuple) else [one]
        if not runs or not all(isinstance(run, Model | str | os.PathLike) for run in runs):
            raise InputError(f"the model {name} must be a model or a model folder, or a list of them.")
        for run in runs:
            its_task = run.task if isinstance(run, Model) else ModelFolder(run).manifest().get("task")
            if its_task != task:
                raise InputError(f"the model {name} was trained for {its_task}, not {task}. Leave it out.")
        entries.append(Entry(name, "model", runs))
    return entries


def given_outputs(given: Any) -> list[Entry]:
    """A list of path objects is several runs; any other list is the outputs themselves."""

    def runs(one: Any) -> list[Any]:
        several = isinstance(one, list | tuple) and one and all(isinstance(run, os.PathLike) for run in one)
        return list(one) if several else [one]

    return [Entry(name, "predictions", runs(one)) for name, one in _by_name(given, "predictions").items()]


def check_names(entries: list[Entry], fewest: int) -> None:
    if len(entries) < fewest:
        raise InputError(
            "a comparison needs two or more systems. Name them with --arch, --model or --predictions."
        )
    for name, count in Counter(entry.name for entry in entries).items():
        if count > 1:
            raise InputError(
                f"two systems are called {name}. Give one another name, as in --model NAME=FOLDER."
            )


def _by_name(given: Any, argument: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        if not all(isinstance(name, str) and name.strip() for name in given):
            raise InputError(f"the names in {argument} must be texts that are not empty.")
        return dict(given)
    single = isinstance(given, str | os.PathLike | Model)
    listed = [] if given is None else [given] if single or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(one, str | os.PathLike | Model) for one in listed):
        raise InputError(f"{argument} must be a list of names or paths, or a mapping from names.")
    return dict(zip(default_names(listed), listed, strict=True))


def default_names(listed: list[Any]) -> list[str]:
    """The last part of each path; more where that is not enough, and then a number."""
    paths = [
        Path((one.folder or one.settings.get("arch", "model")) if isinstance(one, Model) else one)
        for one in listed
    ]
    short = [path.name if path.name not in ("", "..") else path.resolve().name for path in paths]
    names, seen = [], Counter[str]()
    for path, name in zip(paths, short, strict=True):
        if namesakes := {other for other, its in zip(paths, short, strict=True) if its == name} - {path}:
            name = _telling_end(path, namesakes)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _telling_end(path: Path, others: set[Path]) -> str:
    """The fewest last parts of a path that no other ends with."""
    for count in range(2, len(path.parts) + 1):
        if all(other.parts[-count:] != path.parts[-count:] for other in others):
            return "/".join(path.parts[-count:]).lstrip("/")
    return portable_name(path.as_posix())
