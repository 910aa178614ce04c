"""What `predict` is given to look at: files, folders, lists of paths, or things in memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.io import NumberedLines, format_suffix, read_lines

Item = TypeVar("Item")

_LISTS = (".txt", ".lst", ".list")


def gather_inputs(
    inputs: Any,
    encoding: str | None,
    find: Callable[[str], Sequence[Item]],
    wrap: Callable[[Any, int], Item],
) -> list[Item | InputError | None]:
    """What `find` makes of each path, and `wrap` of anything else and its number; None for a blank line.

    A text file, or `-` for standard input, lists paths. A path that fails leaves its error in its place.
    """
    if isinstance(inputs, os.PathLike):
        inputs = [inputs]
    if isinstance(inputs, Mapping) or not isinstance(inputs, Iterable):
        raise InputError(f"give a list of inputs, not {type(inputs).__name__}.")
    found: list[Item | InputError | None] = []
    for one in _without_lists(inputs, encoding):
        try:
            if isinstance(one, str | os.PathLike):
                found += find(os.fspath(one)) if os.fspath(one).strip() else [None]
            else:
                found.append(wrap(_readable(one), len(found) + 1))
        except InputError as error:
            found.append(error)
    return found


def _without_lists(inputs: Iterable[Any], encoding: str | None) -> Iterator[Any]:
    for given in inputs:
        is_path = isinstance(given, str | os.PathLike)
        if isinstance(inputs, NumberedLines):  # a part of a list
            yield given.strip()
        elif is_path and (os.fspath(given) == "-" or format_suffix(given) in _LISTS):
            yield from _listed(os.fspath(given), encoding)
        else:
            yield given


def _readable(value: Any) -> Any:
    """NumPy takes no tensor that is on a GPU, in bfloat16, or has a gradient."""
    if not isinstance(value, torch.Tensor):
        return value
    return (value.float() if value.is_floating_point() else value).numpy(force=True)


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
