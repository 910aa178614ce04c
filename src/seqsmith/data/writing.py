"""Writing a file that the user named."""

import gzip
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path

from seqsmith.core.errors import InputError
from seqsmith.data.io import FilePath

_FORMULA = re.compile(r"^(?=\s*[-+=@＝＋－＠]|[\t\r\n])|(?<=[;\t\r\n])(?=\s*[-+=@])")


def as_plain_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text, also where it splits cells at semicolons."""
    return _FORMULA.sub("'", text)


def write_whole(path: FilePath, parts: Iterable[bytes]) -> None:
    """Write the whole file or none of it, compressed if its name ends in `.gz`."""
    named, real = Path(path), Path(os.path.realpath(path))
    # A pipe or a device cannot be replaced. `Path` would raise here on a name that cannot be looked up.
    is_stream = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113
    draft = named if is_stream else real.with_name(f".{real.name}.{os.getpid()}.partial")
    try:
        with draft.open("wb") as file:
            packs = named.suffix.lower() == ".gz"
            with gzip.GzipFile("", "wb", 3, file, mtime=0) if packs else nullcontext(file) as stream:
                stream.writelines(parts)
            if not is_stream:
                file.flush()
                os.fsync(file.fileno())
        if not is_stream:
            with suppress(OSError):
                shutil.copymode(real, draft)  # a private file stays private
            draft.replace(real)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}. Choose another place.", path) from None
    finally:
        if not is_stream:
            with suppress(OSError):
                draft.unlink()
