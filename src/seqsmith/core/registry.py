"""Named parts that a user or another package can add to."""

from importlib.metadata import entry_points
from typing import Generic, TypeVar

from seqsmith.core.errors import InputError
from seqsmith.core.settings import suggest

Part = TypeVar("Part")


class Registry(Generic[Part]):
    """Parts by name. Installed packages add theirs through the entry-point group `seqsmith.<kind>s`.

    A model folder holds names only, so opening one never imports code that it chooses.
    """

    def __init__(self, kind: str, parts: dict[str, Part]) -> None:
        self.kind = kind
        self._parts = parts

    def register(self, name: str, part: Part) -> None:
        self._parts[name] = part

    def names(self) -> list[str]:
        installed = entry_points(group=f"seqsmith.{self.kind}s").names
        return [*self._parts, *sorted(installed - set(self._parts))]

    def __getitem__(self, name: str) -> Part:
        if not isinstance(name, str):
            raise InputError(f"the name of the {self.kind} must be text (given {name!r})")
        if name not in self._parts:
            for entry in entry_points(group=f"seqsmith.{self.kind}s", name=name):
                self._parts[name] = entry.load()
        if name not in self._parts:
            raise InputError(f"unknown {self.kind} '{name}'. {suggest(name, self.names())}")
        return self._parts[name]
