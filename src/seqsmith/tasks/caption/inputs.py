"""What `predict` is given to look at: files, folders, lists of paths, or things in memory."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.text import format_suffix, read_lines

Item = TypeVar("Item")

_LISTS = (".txt", ".lst", ".list")


def gather_inputs(
    inputs: Any, encoding: str | None, find: Callable[[str], list[Item]], wrap: Callable[[Any, int], Item]
) -> list[Item | InputError | None]:
    """What `find` makes of each path, and `wrap` of anything else and its number; None for a blank line.

    A text file, or `-` for standard input, lists paths. A path that fails leaves its error in its place.
    """
    if isinstance(inputs, Mapping) or not isinstance(inputs, Iterable | os.PathLike):
        raise InputError(f"give a list of inputs, not {type(inputs).__name__}.")
    found: list[Item | InputError | None] = []
    for given in [inputs] if isinstance(inputs, os.PathLike) else inputs:
        is_path = isinstance(given, str | os.PathLike)
        lists = is_path and (os.fspath(given) == "-" or format_suffix(given) in _LISTS)
        for one in _listed(os.fspath(given), encoding) if lists else [given]:
            try:
                if not is_path:
                    found.append(wrap(one, len(found) + 1))
                else:
                    found += find(os.fspath(one)) if os.fspath(one).strip() else [None]
            except InputError as error:
                found.append(error)
    return found


def _listed(path: str, encoding: str | None) -> list[str]:
    """A relative path counts from the working folder, or else from the list's."""
    lines = [line.strip() for line in read_lines(path, encoding)]
    beside = (Path(path).parent / line for line in lines)
    return [
        str(near) if line and not os.path.lexists(line) and os.path.lexists(near) else line
        for line, near in zip(lines, beside, strict=True)
    ]


def warn_unreadable(errors: Iterable[InputError], outcome: str) -> None:
    for error in errors:
        logger.warning("%s %s", error, outcome)
