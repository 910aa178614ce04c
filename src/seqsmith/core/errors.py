"""The errors that users see. The command line prints their text and no traceback."""

import errno
import sys
from os import PathLike

_OUT_OF_MEMORY = ("out of memory", "DefaultCPUAllocator", "Invalid buffer size", "_STATUS_ALLOC_FAILED")


class SeqsmithError(Exception):
    """A failure with a message that is complete as it stands."""


class InputError(SeqsmithError, ValueError):
    """Bad data, settings or usage. The message gives the file, line, cause and remedy."""

    def __init__(self, cause: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        self.cause, self.path, self.line = cause, path, line
        place = [str(path)] if path is not None else []
        if line is not None:
            place.append(f"line {line}")
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)


class TrainingError(SeqsmithError, RuntimeError):
    """Training cannot go on. The last good model is kept."""


def is_closed_pipe(error: OSError) -> bool:
    """Whether the reader of an output has left. Windows reports an invalid argument, but names no file."""
    is_invalid = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_invalid)


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch has a class for this only in its CUDA allocator. Elsewhere, only the message tells."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    is_from_pytorch = type(error).__name__ in ("RuntimeError", "AcceleratorError")
    return is_from_pytorch and any(words in str(error) for words in _OUT_OF_MEMORY)
