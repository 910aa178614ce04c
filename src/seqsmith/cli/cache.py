"""`seqsmith cache`."""

import time
from typing import Annotated

from typer import Argument

from seqsmith.cli import options
from seqsmith.cli.console import say
from seqsmith.cli.output import write_json, write_lines
from seqsmith.core.errors import InputError
from seqsmith.pages.plain_table import aligned
from seqsmith.storage.cache import CacheItem, cache_limit, cache_root, clear_cache, list_cache


def cache(
    action: Annotated[str, Argument(metavar="ACTION", help="list or clear.")] = "list",
    as_json: options.Json = False,
) -> None:
    """List or clear the cached corpora, features and downloads.

    Clearing leaves what a live run uses. SEQSMITH_CACHE names the folder, and SEQSMITH_CACHE_GB its limit.
    """
    if action not in ("list", "clear"):
        raise InputError(f"unknown action '{action}'. Choose from: list, clear.")
    limit, items = cache_limit(), clear_cache() if action == "clear" else list_cache()
    if as_json:
        write_json(item._asdict() | {"path": str(item.path)} for item in items)
    elif items:
        write_lines(aligned([["kind", "size", "last used", "folder"], *map(_row, items)], {0, 2, 3}))
    if action == "list":
        say(f"{cache_root()} holds {_size(items)}. Its limit is {limit / 1e9:g} GB.")
    else:
        in_use = list_cache()
        say(f"Removed {_size(items)}." + (f" {_size(in_use)} stay, in use or protected." if in_use else ""))


def _row(item: CacheItem) -> list[str]:
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(item.used))
    return [item.kind, _size([item]), used, str(item.path.relative_to(cache_root()))]


def _size(items: list[CacheItem]) -> str:
    return f"{sum(item.bytes for item in items) / 1e6:,.1f} MB"
