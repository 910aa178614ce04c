"""Claiming a folder for one training run, without ever damaging the model that is in it."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import filelock

from seqsmith.core.drafts import PARTIAL, keep_permissions, rename
from seqsmith.core.errors import InputError
from seqsmith.core.files import refuse_inputs
from seqsmith.storage.folder import (
    COMMITTED,
    INCOMING,
    LOG,
    MANIFEST,
    MEMBERS,
    RESUME,
    TENSORBOARD,
    WEIGHTS,
    ModelFolder,
)
from seqsmith.storage.readme import remove_cards

_LOCK = ".lock"
_RUN_FILES = (RESUME, LOG, TENSORBOARD, MEMBERS)

State = Literal["new", "resume", "finished"]
Difference = Callable[[ModelFolder], str | None]


@dataclass(frozen=True)
class FolderLock:
    folder: ModelFolder  # where the run writes
    state: State


def check_folder(path: Path, inputs: object = (), flag: str = "--out") -> None:
    """Refuse a folder that holds the user's files but no model, or a model and one of these `inputs`."""
    with suppress(OSError):  # making the folder says what is wrong
        if path.is_dir() and _visible_entries(path):
            if not _is_ours(ModelFolder(path)):
                raise InputError(
                    f"this folder holds files, but no model. Give {flag} a new or empty folder.", path
                )
            refuse_inputs(path, inputs, flag)


@contextmanager
def lock_folder(path: Path, overwrite: bool, difference: Difference) -> Iterator[FolderLock]:
    """Lock `path` and decide what the run does there. `difference` says how a stored run differs, if it does.

    A replacement trains in a subfolder, and takes the old model's place only when the block ends well.
    """
    folder = ModelFolder(path)
    created = not os.path.lexists(path)
    with ExitStack() as held:
        held.enter_context(_locked(path))
        if created:  # only under the lock: a run that came second must not remove the first one's folder
            held.callback(_remove_if_unused, path)
        with folder.writing(COMMITTED):
            _move_committed_files(folder)
        claim = _decide(folder, overwrite, difference)
        for name in _RUN_FILES if claim.state == "new" else ():
            with claim.folder.writing(name):
                claim.folder.remove(name)
        yield claim
        if claim.folder is not folder:
            _commit(folder)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    folder = ModelFolder(path)
    lock = filelock.FileLock(folder.locate(_LOCK), timeout=0)
    check_folder(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            "another training is writing to this folder. Stop it or change --out.", path
        ) from None
    except OSError as error:
        raise InputError(f"cannot make a model folder here: {error.strerror}. Change --out.", path) from None
    except NotImplementedError:  # later versions of filelock use a marker file instead
        raise InputError("this file system has no locks. Upgrade filelock, or change --out.", path) from None
    try:
        yield
    finally:
        lock.release()


def _is_ours(folder: ModelFolder) -> bool:
    return folder.has(MANIFEST) and b'"seqsmith_version"' in folder.read(MANIFEST)


def _visible_entries(path: Path) -> list[Path]:
    return [entry for entry in path.iterdir() if not entry.name.startswith(".")]


def _remove_if_unused(path: Path) -> None:
    if path.is_dir() and all(entry.name == _LOCK for entry in path.iterdir()):
        shutil.rmtree(path, ignore_errors=True)


def _inspect(folder: ModelFolder, difference: Difference, overwrite: bool) -> tuple[str | None, State]:
    """How the run stored in a folder differs from the one asked for, and how far it got."""
    if not folder.has(WEIGHTS):
        return None, "new"
    try:
        differs = difference(folder)
        if folder.manifest().get("finished"):
            return differs, "finished"
        if not folder.has(RESUME):
            return differs, "new"
        folder.read_arrays(RESUME)
        return differs, "resume"
    except InputError as error:
        if not overwrite:
            raise InputError(f"{error.cause} Or add --overwrite to train anew.", error.path) from None
        return "it is damaged", "finished"


def _decide(folder: ModelFolder, overwrite: bool, difference: Difference) -> FolderLock:
    differs, state = _inspect(folder, difference, overwrite)
    if differs is None and state != "finished":
        return FolderLock(folder, state)
    if overwrite:
        incoming = ModelFolder(folder.locate(INCOMING))
        differs, state = _inspect(incoming, difference, overwrite)
        if differs is None and state != "new":
            return FolderLock(incoming, state)
        with folder.writing(INCOMING):
            folder.remove(INCOMING)
            incoming.path.mkdir(0o700)  # its files get their permissions when they move in
        return FolderLock(incoming, "new")
    if differs is None:
        return FolderLock(folder, "finished")
    raise InputError(
        f"this folder holds a model that was trained differently ({differs}). "
        "Change --out, or add --overwrite to replace it; --init starts from its weights.",
        folder.path,
    )


def _commit(folder: ModelFolder) -> None:
    with folder.writing(COMMITTED):
        old_files = _listed_files(folder)
        for new in filter(Path.is_file, (folder.path / INCOMING).iterdir()):
            keep_permissions(folder.path / (new.name if folder.has(new.name) else MANIFEST), new)
        (folder.path / INCOMING).chmod(folder.path.stat().st_mode)
        rename(folder.path / INCOMING, folder.path / COMMITTED)  # the one atomic switch
        for name in (*old_files, *_RUN_FILES):
            folder.remove(name)
        remove_cards(folder)
        _move_committed_files(folder)


def _listed_files(folder: ModelFolder) -> list[str]:
    """The task's own files, as far as a possibly damaged manifest tells."""
    try:
        listed = folder.manifest().get("files")
    except InputError:
        return []
    return [
        path.name
        for path in _visible_entries(folder.path)
        if isinstance(listed, list) and path.name in listed
    ]


def _move_committed_files(folder: ModelFolder) -> None:
    committed = folder.path / COMMITTED
    if committed.is_dir() and not committed.is_symlink():
        for entry in list(committed.iterdir()):
            if entry.is_dir():
                folder.remove(entry.name)
            if not entry.name.endswith(PARTIAL):
                rename(entry, folder.path / entry.name)
        folder.remove(COMMITTED)
