"""The base of all settings, and the plain nested dictionaries in which they travel."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from seqsmith.core.errors import InputError

SettingsTree = dict[str, Any]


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
                raise InputError(
                    f"unknown setting '{key}'. {suggest(path[-1], cls._keys_at(path))}"
                ) from None
            cause = problem["msg"].removeprefix("Value error, ")
            given = f" (given {problem['input']!r})" if path else ""
            raise InputError(f"setting '{key}': {cause}{given}") from None

    @classmethod
    def _keys_at(cls, path: list[str]) -> list[str]:
        if len(path) == 1:
            return list(cls.model_fields)
        inner = cls.model_fields[path[0]].annotation
        return inner._keys_at(path[1:]) if isinstance(inner, type) and issubclass(inner, Settings) else []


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
                raise InputError(f"setting '{key}' is a section: set a key in it, as in '{key}.KEY=VALUE'")
            node[leaf] = value
    return merged
