"""Choosing among the subsets, such as training and test, that one annotation file holds."""

from collections.abc import Iterable

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import suggest

# How the usual names start.
TRAINING, VALIDATION, TEST = ("train",), ("val", "dev"), ("test",)


def choose_subset(
    names: Iterable[str | None], part: str | None, usual: tuple[str, ...], origin: str
) -> str | None:
    """The subset called `part`; else, of several, the one whose name starts as `usual`. None means all."""
    subsets = list(dict.fromkeys(filter(None, names)))
    if part is not None and part not in subsets:
        remedy = suggest(part, subsets) if subsets else "It has no subsets, so name none."
        raise InputError(f"nothing is in the subset '{part}'. {remedy}", origin)
    if part is not None or not usual or len(subsets) < 2:
        return part
    fitting = [name for name in subsets if name.lower().startswith(usual)]
    if len(fitting) != 1:
        raise InputError(f"it has the subsets {', '.join(subsets)}. Choose one with --part.", origin)
    logger.info("%s: reading the subset '%s'. --part chooses another.", origin, fitting[0])
    return fitting[0]
