"""Writing a file whole or not at all."""

import gzip
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from seqsmith.core.errors import InputError

PARTIAL = ".partial"  # the ending of a file that is still being written
_RENAME_PAUSES = (0.05, 0.1, 0.25, 0.6, 1.0, 3.0)  # seconds
_FORMULA = re.compile(r"^(?=\s*[-+=@＝＋－＠]|[\t\r\n])|(?<=[;\t\r\n])(?=\s*[-+=@])")


@contextmanager
def replacing(path: Path, contested: bool = False) -> Iterator[BinaryIO]:
    """A draft that takes the place of `path` if the block ends well. Failures are plain `OSError`s.

    The draft has a fixed name, so the next run removes a killed one's. A `contested` file, which several
    processes may write at once, gets a name of its own.
    """
    draft = path.with_name(f".{uuid.uuid4().hex if contested else path.name}{PARTIAL}")
    try:
        draft.unlink(missing_ok=True)  # a link left here must not be written through
        with draft.open("wb") as file:
            with suppress(OSError):
                shutil.copymode(path, draft)  # a private file stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        rename(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


def rename(source: Path, target: Path) -> None:
    """Windows refuses while either is open, as it briefly is for a reader or a virus scanner."""
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def write_whole(path: str | os.PathLike[str], parts: Iterable[bytes]) -> None:
    """Write a file that the user named, compressed if its name ends in `.gz`."""
    # A pipe or a device cannot be replaced. `Path` would raise here on a name that cannot be looked up.
    is_stream = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113
    try:
        with Path(path).open("wb") if is_stream else replacing(Path(os.path.realpath(path))) as file:
            packs = Path(path).suffix.lower() == ".gz"
            with gzip.GzipFile("", "wb", 3, file, mtime=0) if packs else nullcontext(file) as stream:
                stream.writelines(parts)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}. Choose another place.", path) from None


def as_plain_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text, also where it splits cells at semicolons."""
    return _FORMULA.sub("'", text)
