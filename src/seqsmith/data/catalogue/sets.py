"""The public data sets of `catalogue.toml`."""

import hashlib
import tomllib
from functools import cache
from pathlib import Path

from seqsmith.core.errors import InputError
from seqsmith.core.settings import Settings, suggest


class ListedFile(Settings):
    origin: str
    size: int
    sha256: str
    parts: tuple[str, ...] = ()

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


class DataSet(Settings):
    name: str
    description: str
    credit: str
    licence: str
    repository: str
    commit: str
    files: dict[str, ListedFile]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())


@cache
def data_sets() -> dict[str, DataSet]:
    entries = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8"))
    return {name: DataSet(name=name, **entry) for name, entry in entries.items()}


def find_data_set(name: str) -> DataSet:
    if name not in data_sets():
        raise InputError(f"unknown data set '{name}'. {suggest(name, list(data_sets()))}")
    return data_sets()[name]
