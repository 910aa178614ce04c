"""Named parts that a user or another package can add to."""

import pkgutil
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from seqsmith.core.errors import InputError
from seqsmith.core.settings import suggest

Part = TypeVar("Part")


class Registry(Generic[Part]):
    """Parts by name. Installed packages add theirs through the entry-point group `seqsmith.<kind>s`.

    A model folder holds names only, so opening one never imports code that it chooses. A part that
    is given as `module:name` is imported on first use.
    """

    def __init__(self, kind: str, parts: Mapping[str, Part | str]) -> None:
        self.kind = kind
        self._parts = dict(parts)

    def register(self, name: str, part: Part) -> None:
        self._parts[name] = part

    def _installed(self) -> Any:
        from importlib.metadata import entry_points  # slow to import

        return entry_points(group=f"seqsmith.{self.kind}s")

    def names(self) -> list[str]:
        installed = self._installed().names
        return [*self._parts, *sorted(installed - set(self._parts))]

    def __getitem__(self, name: str) -> Part:
        if not isinstance(name, str):
            raise InputError(f"the name of the {self.kind} must be text (given {name!r})")
        if name not in self._parts:
            for entry in self._installed().select(name=name):
                self._parts[name] = entry.load()
        if name not in self._parts:
            raise InputError(f"unknown {self.kind} '{name}'. {suggest(name, self.names())}")
        part = self._parts[name]
        return pkgutil.resolve_name(part) if isinstance(part, str) else part
