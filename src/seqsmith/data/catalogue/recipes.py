"""Recipe files: the data of each split, and the settings to train with."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import field_validator

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge, suggest
from seqsmith.data.catalogue.sets import data_sets
from seqsmith.data.dataset import Dataset
from seqsmith.data.io import FilePath, read_toml
from seqsmith.data.options import ReadOptions

_SHIPPED = Path(__file__).parents[2] / "recipes"
_SPLITS = ("train", "valid", "test")
RECIPE_KEYS = ("description", "task", *_SPLITS)  # all other keys are training settings


class Split(ReadOptions):
    """A split's files and lines, with the reading settings that hold for it alone."""

    files: list[str]
    lines: tuple[int, int] | None = None

    @field_validator("files", mode="before")
    @classmethod
    def _one_or_more(cls, files: Any) -> Any:
        if isinstance(files, str):
            return [files]
        if not isinstance(files, list) or not files:
            raise ValueError("must be a file, or a list of parallel files")
        return files

    @field_validator("lines", mode="before")
    @classmethod
    def _first_and_last(cls, lines: Any) -> Any:
        match lines:
            case [int(first), int(last)] if 1 <= first <= last:
                return lines
        raise ValueError("must be the first and the last line, counted from 1, as in [1, 16000]")

    @property
    def reading(self) -> SettingsTree:
        """The reading options that hold for this split alone."""
        return self.model_dump(exclude={"files", "lines"}, exclude_unset=True)

    def select_lines(self, data: Dataset) -> Dataset:
        """The examples that start within `lines`."""
        if self.lines is None:
            return data
        first, last = self.lines
        chosen = data.select(index for index, line in enumerate(data.lines) if first <= line <= last)
        asked = f"the recipe asks for {data.unit}s {first:,} to {last:,}"
        end = f"the last example starts at {data.unit} {data.lines[-1]:,}"
        if not chosen:
            raise InputError(f"{asked}, where there are no examples: {end}.", data.origin)
        if last > data.lines[-1]:
            logger.warning("%s: %s, but %s.", data.origin, asked, end)
        return chosen


@dataclass(frozen=True)
class PublicFile:
    data_set: str
    name: str


@dataclass(frozen=True)
class Recipe:
    path: Path
    description: str
    task: str
    splits: dict[str, Split]
    settings: SettingsTree

    def locate(self, file: str) -> Path | PublicFile:
        """A path from the recipe's folder if there is such a file, and otherwise `set/file`."""
        path = self.path.parent / os.path.expanduser(file)  # noqa: PTH111 (Path's raises on an unknown user)
        if os.path.exists(path):  # noqa: PTH110 (Path raises on a long name)
            return path
        data_set, _, name = file.partition("/")
        if data_set not in data_sets():
            raise InputError(
                f"there is no file {path}. Give a path from the recipe's folder, "
                "or SET/FILE as `seqsmith data list` shows them.",
                self.path,
            )
        names = list(data_sets()[data_set].files)
        if name not in names:
            raise InputError(f"{data_set} has no file '{name}'. {suggest(name, names)}", self.path)
        return PublicFile(data_set, name)


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def find_recipe(recipe: FilePath) -> Path:
    """The file of a shipped recipe's name. Anything that looks like a path is one."""
    if not isinstance(recipe, str) or Path(recipe).suffix or Path(recipe).name != recipe:
        return Path(recipe)
    if recipe not in recipe_names():
        remedy = f"{suggest(recipe, recipe_names())} A recipe of your own is a FILE.toml."
        raise InputError(f"unknown recipe '{recipe}'. {remedy}")
    return _SHIPPED / f"{recipe}.toml"


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Say which file a bad setting came from."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.path or path, error.line) from None


def read_recipe(recipe: FilePath) -> Recipe:
    """Check all but the training settings, which only the task knows."""
    path = find_recipe(recipe)
    tree = read_toml(path)
    with naming_file(path):
        description, task = tree.get("description", ""), tree.get("task")
        if not isinstance(task, str):
            raise InputError('a recipe names its task before any section, as in task = "seq2seq"')
        if not isinstance(description, str):
            raise InputError(f"the description must be text (given {description!r})")
        splits = {name: _parse_split(name, tree) for name in _SPLITS if name in tree or name != "valid"}
        return Recipe(path, description, task, splits, training_settings(tree))


def training_settings(tree: Mapping[str, Any]) -> SettingsTree:
    return merge({key: value for key, value in tree.items() if key not in RECIPE_KEYS})


def _parse_split(name: str, tree: Mapping[str, Any]) -> Split:
    section = tree.get(name)
    if not isinstance(section, dict) or "files" not in section:
        raise InputError(f'a recipe needs a section [{name}] with files = ["SOURCES", "TARGETS"] or one file')
    return Split.parse(section, name)
