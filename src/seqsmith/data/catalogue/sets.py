"""The public data sets of `catalogue.toml`, and where each is on this machine."""

import errno
import hashlib
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import filelock

from seqsmith.core.errors import InputError, SeqsmithError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings, suggest
from seqsmith.data.cache import cache_root, folder_named_by
from seqsmith.data.catalogue.download import download_files
from seqsmith.data.io import read_bytes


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


@dataclass(frozen=True)
class Fetched:
    folder: Path
    files: dict[str, Path]  # by name in the catalogue
    downloaded: bool  # whether it took a download, or the wait for one


def fetch(name: str) -> Fetched:
    """A data set's checked files. Only those that are nowhere on this machine are downloaded."""
    data_set = find_data_set(name)
    logger.info("%s: %s. Licence: %s.", name, data_set.credit, data_set.licence)
    own_root = folder_named_by("SEQSMITH_DATA")
    own_files = {} if own_root is None else _own_files(data_set, own_root)
    if own_root is not None and len(own_files) == len(data_set.files):
        return Fetched(own_root / name, own_files, downloaded=False)

    root = cache_root()
    folder = root / "data" / name
    try:
        incomplete = bool(_missing(data_set, folder))
        if incomplete:
            if own_root is not None and folder.resolve().is_relative_to(own_root.resolve()):
                cause = "the cache is inside SEQSMITH_DATA, which is never written to."
                raise InputError(f"{cause} Set SEQSMITH_CACHE to a folder outside it.", root)
            _fill(data_set, folder, own_files)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = f"Free {_megabytes(data_set)}, or set" if full else "Set"
        raise SeqsmithError(
            f"{folder}: cannot store {name}: {error.strerror}. {remedy} SEQSMITH_CACHE to another folder."
        ) from None
    return Fetched(folder, {file: folder / file for file in data_set.files}, downloaded=incomplete)


def _own_files(data_set: DataSet, root: Path) -> dict[str, Path]:
    """Those of the set's files that the user's folder holds, plain or with `.gz` appended."""
    if not root.is_dir():
        logger.warning("SEQSMITH_DATA names %s, which is not a folder: using the cache.", root)
    found = {}
    for name, file in data_set.files.items():
        candidates = (root / data_set.name / f"{name}{suffix}" for suffix in ("", ".gz"))
        if path := next(filter(Path.is_file, candidates), None):
            if not file.matches(read_bytes(path)):
                cause = "this is not the published file (its SHA-256 differs)."
                raise InputError(f"{cause} Restore it, or unset SEQSMITH_DATA to download it.", path)
            found[name] = path
    return found


def _missing(data_set: DataSet, folder: Path) -> list[str]:
    """The files that are absent or damaged."""
    return [
        name
        for name, file in data_set.files.items()
        if not ((folder / name).is_file() and file.matches((folder / name).read_bytes()))
    ]


def _fill(data_set: DataSet, folder: Path, own_files: dict[str, Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        logger.info("Waiting for another download of %s.", data_set.name)
        lock.acquire()
    try:
        for name in own_files:
            _store(folder / name, read_bytes(own_files[name]))
        if missing := _missing(data_set, folder):
            logger.info("Downloading %s (%s) to %s.", data_set.name, _megabytes(data_set), folder)
            for name, content in download_files(data_set, missing):
                _store(folder / name, content)
    finally:
        lock.release()


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")  # a fixed name, so a killed run's is reused
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _megabytes(data_set: DataSet) -> str:
    return f"{max(data_set.size / 1e6, 0.1):.1f} MB"
