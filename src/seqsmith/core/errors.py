"""The errors that users see. The command line prints their text and no traceback."""

from os import PathLike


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
