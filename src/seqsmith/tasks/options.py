"""Checking the keyword options of `predict`, `evaluate` and `score`."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, suggest

FORM_OF_A_FILE = {"encoding", "header", "delimiter"}  # reading settings that are detected anew for each file


def pop_count(options: dict[str, Any], name: str) -> int | None:
    value = options.pop(name, None)
    if value is not None and (not isinstance(value, Integral) or int(value) < 1):
        raise InputError(f"{name} must be a whole number of at least 1 (given {value!r})")
    return None if value is None else int(value)


def split_options(options: dict[str, Any], *groups: Iterable[str]) -> list[SettingsTree]:
    """The options that are not None, divided among groups of known names."""
    known = [name for group in groups for name in group]
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in known:
            raise InputError(f"unknown option '{name}'. {suggest(name, known)}")
    return [{name: given[name] for name in group if name in given} for group in groups]
