"""Whether files are read into memory or into the cache."""

import os
from collections.abc import Sequence
from pathlib import Path

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.corpus_cache import corpus_cache
from seqsmith.data.line_stream import byte_blocks
from seqsmith.data.text import FilePath

LARGE_BYTES = 2**25  # of all files together, decompressed
_BLOCK_BYTES = 2**20


def belong_in_cache(paths: Sequence[FilePath]) -> bool:
    """Whether these are large, and files that can be read again, which a pipe cannot."""
    if not all(os.path.isfile(path) for path in paths) or not _are_large(paths):  # noqa: PTH113
        return False
    try:
        corpus_cache().mkdir(parents=True, exist_ok=True)
        usable = os.access(corpus_cache(), os.W_OK)
    except OSError:
        usable = False
    if not usable:
        remedy = "SEQSMITH_CACHE chooses another folder."
        logger.warning("%s cannot be written, so the corpus is held in memory. %s", corpus_cache(), remedy)
    return usable


def _are_large(paths: Sequence[FilePath]) -> bool:
    if not all(os.access(path, os.R_OK) for path in paths):
        return False
    size = sum(Path(path).stat().st_size for path in paths)
    if size >= LARGE_BYTES:
        return True
    size = 0
    try:
        for block in (block for path in paths for block in byte_blocks(path, _BLOCK_BYTES)):
            if (size := size + len(block)) >= LARGE_BYTES:
                return True
    except InputError:  # reading them will say what is wrong
        pass
    return False
