"""The `seqsmith` command: a thin layer over the Python API."""

import gc
import time

STARTED = time.monotonic()  # before the slow imports, since --time covers the whole command


def main() -> None:
    # Imports and reading make millions of objects and no garbage; by default each 700 start a collection.
    gc.set_threshold(200_000)
    from seqsmith.cli.app import run

    raise SystemExit(run())
