"""The `seqsmith` command: a thin layer over the Python API."""

import gc
import time

STARTED = time.monotonic()  # before the slow imports, since --time covers the whole command


def main() -> None:
    # Imports and reading make millions of objects, and by default every 700 start a garbage collection.
    gc.set_threshold(200_000)
    from seqsmith.cli.app import run
    from seqsmith.core.allocator import keep_freed_memory

    keep_freed_memory()
    status = run()
    gc.freeze()  # or leaving takes a second, collecting what the system is about to free
    raise SystemExit(status)
