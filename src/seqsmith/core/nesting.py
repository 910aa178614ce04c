"""The limit on nesting in JSON and TOML, which keeps all code that walks a value within Python's stack."""

import re
import tomllib
from os import PathLike
from typing import Any

from seqsmith.core.errors import InputError

DEEPEST = 200
LONGEST_TOML = 2**18  # characters

_Place = str | PathLike[str] | None
# tomllib needs quadratic memory for a dotted key, so a deep one is refused before it is parsed.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{DEEPEST}}}""")


def too_deep(form: str, place: _Place = None, line: int | None = None) -> InputError:
    return InputError(f"the {form} is nested too deeply. Keep it within {DEEPEST} levels.", place, line)


def check_depth(value: Any, form: str, place: _Place = None, line: int | None = None) -> None:
    """Refuse a parsed value with more than `DEEPEST` levels of lists and mappings."""
    level = [value] if type(value) in (dict, list) else []
    for _ in range(DEEPEST):
        members = (node.values() if type(node) is dict else node for node in level)
        level = [member for own in members for member in own if type(member) in (dict, list)]
        if not level:
            return
    raise too_deep(form, place, line)


def parse_toml(text: str, place: _Place = None) -> dict[str, Any]:
    """Raises InputError beyond the limits, and a plain ValueError for other faults."""
    if len(text) > LONGEST_TOML:
        cause = f"it has {len(text):,} characters, and settings may have {LONGEST_TOML:,}."
        raise InputError(f"{cause} Check that it is a file of settings.", place)
    if _DEEP_KEY.search(text):
        raise too_deep("TOML", place)
    try:
        tree = tomllib.loads(text)
    except RecursionError:
        raise too_deep("TOML", place) from None
    check_depth(tree, "TOML", place)
    return tree
