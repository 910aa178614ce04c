"""The `seqsmith` command: a thin layer over the Python API."""

import time

STARTED = time.monotonic()  # before the slow imports, since --time covers the whole command


def main() -> None:
    from seqsmith.cli.app import run

    raise SystemExit(run())
