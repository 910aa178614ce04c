"""The base of all settings, and the plain nested dictionaries in which they travel."""

import difflib
import os
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from seqsmith.core.errors import InputError

SettingsTree = dict[str, Any]
_AS_TEXT = BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)
PathText = Annotated[str, _AS_TEXT]  # a setting that names a file or a folder


def portable_name(path: str | os.PathLike[str]) -> str:
    """What models and reports call a file: its name alone, if its path leaves the working folder."""
    parsed = PureWindowsPath(path)  # which knows the separators and roots of every system
    return (parsed.name or os.fspath(path)) if parsed.anchor or ".." in parsed.parts else os.fspath(path)


def _names_a_file(annotation: Any) -> bool:
    return annotation is _AS_TEXT or any(map(_names_a_file, get_args(annotation)))


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=())

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str = "") -> Self:
        """Validate `values`, turning the first problem into a message that names the setting."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            path = [str(part) for part in problem["loc"]]
            key = ".".join(filter(None, [section, *path]))
            if problem["type"] == "extra_forbidden":
                raise InputError(f"unknown setting '{key}'. {cls._remedy(path)}") from None
            cause = problem["msg"].removeprefix("Value error, ")
            if problem["type"] in ("model_type", "dict_type"):
                raise _is_a_section(key) from None
            given = f" (given {problem['input']!r})" if path else ""
            raise InputError(f"setting '{key}': {cause}{given}") from None

    def named_files(self) -> dict[str, str]:
        """The paths among the settings, by dotted key."""
        found: dict[str, str] = {}
        for name, field in type(self).model_fields.items():
            if isinstance(value := getattr(self, name), Settings):
                found |= {f"{name}.{key}": path for key, path in value.named_files().items()}
            elif isinstance(value, str) and any(map(_names_a_file, (field.annotation, *field.metadata))):
                found[name] = value
        return found

    def stored(self) -> SettingsTree:
        """The settings as a model's folder holds them, with no path of this machine."""
        tree = self.model_dump(exclude_none=True)
        for key, path in self.named_files().items():
            *sections, leaf = key.split(".")
            reduce(getitem, sections, tree)[leaf] = portable_name(path)
        return tree

    @classmethod
    def _remedy(cls, path: list[str]) -> str:
        sections = {
            name: field.annotation
            for name, field in cls.model_fields.items()
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings)
        }
        for name, section in sections.items():
            if path[-1] in section.model_fields:
                return f"Did you mean '{name}.{path[-1]}'?"
        return suggest(path[-1], list((sections[path[0]] if len(path) > 1 else cls).model_fields))


def _is_a_section(key: str) -> InputError:
    return InputError(f"'{key}' is a section: set a key in it, as in '{key}.KEY=VALUE'")


def suggest(word: str, choices: list[str]) -> str:
    """The remedy for a mistyped name."""
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of a tree under their dotted keys."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def merge(*trees: Mapping[str, Any]) -> SettingsTree:
    """One tree from several, later ones winning. Keys may be dotted; None means "not given"."""
    merged: SettingsTree = {}
    for tree in trees:
        for key, value in flatten(tree):
            if value is None:
                continue
            *sections, leaf = key.split(".")
            node = merged
            for section in sections:
                node = node.setdefault(section, {})
                if not isinstance(node, dict):
                    raise InputError(f"setting '{key}': '{section}' is a value, not a section of settings")
            if isinstance(node.get(leaf), dict):
                raise _is_a_section(key)
            node[leaf] = value
    return merged


PoolingKind = Literal["max", "mean", "attention", "final"]
