"""Writing the files that users name: what may be replaced, and with which permissions.

An input and a model's own file are never replaced, and anything else only with `overwrite`. An output
appears whole or not at all, and keeps the permissions of the file that it replaces.
"""

import errno
import gzip
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from seqsmith.core.drafts import draft_folder, keep_permissions, rename, replacing
from seqsmith.core.errors import InputError, is_closed_pipe

MANIFEST = "model.json"  # the file that makes a folder a model
_LONG_LIST = 1000
_FORMULA = re.compile(r"^(?=\s*[-+=@＝＋－＠]|[\t\r\n])|(?<=[;\t\r\n])(?=\s*[-+=@])")


class OutputFile:
    """A file that may be written. Make it before slow work, since a place is refused at once.

    `inputs` is what the command reads: paths of files and folders, or lists of them. Anything else, such as
    None or data in memory, is passed over. With `parents`, missing folders are made when it is written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        inputs: object = (),
        overwrite: bool = False,
        *,
        flag: str = "--out",
        parents: bool = False,
    ) -> None:
        self.path, self._real = Path(path), Path(os.path.realpath(path))
        self._inputs, self._overwrite, self._flag = inputs, overwrite, flag
        with _reporting_failure(path):
            # Nothing is lost of a pipe or a device.
            self._is_stream = self.path.exists() and not (self.path.is_file() or self.path.is_dir())
            if not self._is_stream:
                if self._real.is_dir() or not (parents or self._real.parent.is_dir()):
                    raise InputError(f"cannot be written: give {flag} a file in a folder that exists.", path)
                self._was_free = not self._real.exists()
                self._check()
                _require_writable(self._real.parent)

    def _check(self) -> None:
        if self._real.exists():
            refuse_inputs(self.path, self._inputs, self._flag)
            if is_model_folder(self._real.parent):
                raise InputError(f"this file is part of a model. Give {self._flag} another place.", self.path)
            if not self._overwrite:
                raise InputError(f"this file exists. Change {self._flag}, or add --overwrite.", self.path)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A stream that becomes the file if the block ends well, compressed if the name ends in `.gz`."""
        with _reporting_failure(self.path):
            if not self._is_stream:
                if self._was_free:  # the work may have taken long, or have saved a model there
                    self._check()
                self._real.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("wb") if self._is_stream else replacing(self._real) as file:
                packs = self.path.suffix.lower() == ".gz"
                with gzip.GzipFile("", "wb", 3, file, mtime=0) if packs else nullcontext(file) as stream:
                    yield stream  # type: ignore[misc]

    def write(self, parts: Iterable[bytes]) -> None:
        with self.open() as file:
            file.writelines(parts)


class OutputFolder:
    """A folder whose files `earlier` give way to new ones. The user's other files there are left alone."""

    def __init__(
        self, path: Path, inputs: object = (), overwrite: bool = False, earlier: Collection[str] = ()
    ) -> None:
        self.path, self._inputs, self._overwrite, self._earlier = path, inputs, overwrite, earlier
        with _reporting_failure(path):
            _require_writable(path)
            self._check(earlier)

    def _check(self, names: Iterable[str]) -> None:
        for name in names:
            if os.path.lexists(self.path / name):
                refuse_inputs(self.path / name, self._inputs)
                if not self._overwrite:
                    raise InputError(
                        f"this folder holds {name}. Change --out, or add --overwrite.", self.path
                    )

    @contextmanager
    def open(self) -> Iterator[Path]:
        """An empty folder, whose files move in if the block ends well. A model's manifest comes last."""
        with _reporting_failure(self.path):
            is_new = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                with draft_folder(self.path) as draft:
                    yield draft
                    self._move_in(draft)
            finally:
                if is_new:
                    with suppress(OSError):
                        self.path.rmdir()  # if it is empty

    def _move_in(self, draft: Path) -> None:
        names = sorted((path.name for path in draft.iterdir()), key=MANIFEST.__eq__)
        self._check(names)
        for name in names:
            keep_permissions(self.path / name, draft / name)
        for name in self._earlier:
            if (path := self.path / name).is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif name == MANIFEST or name not in names:
                path.unlink(missing_ok=True)
        for name in names:
            rename(draft / name, self.path / name)


def refuse_inputs(path: Path, inputs: object, flag: str = "--out") -> None:
    """Stop if replacing this file or folder would lose one of the `inputs`, under whatever name."""
    if not (place := _lineage(path)):
        return
    is_folder, remedy = path.is_dir(), f"Give {flag} another place."
    for given in named_paths(inputs):
        source = _identity(given)
        if source == place[0]:
            raise InputError(f"this is an input, which is never replaced. {remedy}", path)
        if is_folder and given != "-" and place[0] in _lineage(Path(given)):
            raise InputError(f"this folder holds the input {given}, which is never replaced. {remedy}", path)
        # A folder in a model's, such as its export, is no part of it.
        if not is_folder and source in place and (source == place[1] or not is_model_folder(Path(given))):
            raise InputError(f"this is part of the input {given}, which is never replaced. {remedy}", path)


def is_model_folder(path: Path) -> bool:
    with suppress(OSError):
        return (path / MANIFEST).is_file() and b'"format_version"' in (path / MANIFEST).read_bytes()
    return False


def named_paths(inputs: object) -> Iterator[str]:
    """What may be paths among these. A long list is data in memory, unless it starts with a file's name."""
    if isinstance(inputs, str | os.PathLike):
        yield os.fspath(inputs)
    elif isinstance(inputs, list | tuple):
        is_data = len(inputs) > _LONG_LIST and not any(map(_identity, named_paths(inputs[0])))
        for one in () if is_data else inputs:
            yield from named_paths(one)


def _identity(path: str | Path) -> tuple[int, int] | None:
    """The device and the inode of a file or a folder. Standard input may be a file too."""
    try:
        found = os.fstat(0) if path == "-" else Path(path).stat()
    except (OSError, ValueError):
        return None
    return (
        (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode) else None
    )


def _lineage(path: Path) -> list[tuple[int, int]]:
    """The identity of a file, then of each folder above it. Empty if there is no such file."""
    own = _identity(path)
    return [own, *filter(None, map(_identity, path.resolve().parents))] if own else []


def _require_writable(folder: Path) -> None:
    """Raise the error that making a file in this folder would, once the missing folders are made."""
    nearest = next(one for one in (folder, *folder.absolute().parents) if one.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        code = errno.EACCES if nearest.is_dir() else errno.ENOTDIR
        raise OSError(code, os.strerror(code))


@contextmanager
def _reporting_failure(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_closed_pipe(error):
            raise
        raise InputError(f"cannot be written: {error.strerror}. Choose another place.", path) from None


def as_plain_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text, also where it splits cells at semicolons."""
    return _FORMULA.sub("'", text)
