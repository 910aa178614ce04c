"""A user's file of settings."""

from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.nesting import parse_toml
from seqsmith.data.text import FilePath, read_text


def read_toml(path: FilePath) -> dict[str, Any]:
    try:
        return parse_toml(read_text(path), path)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}", path) from None
