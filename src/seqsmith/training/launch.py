"""The rank and number of processes, from the environment variables that `torchrun` sets."""

import os


def process_count() -> int:
    launched = "RANK" in os.environ and "MASTER_ADDR" in os.environ
    return int(os.environ.get("WORLD_SIZE", 1)) if launched else 1


def process_rank() -> int:
    return int(os.environ["RANK"]) if process_count() > 1 else 0


def rank_on_machine() -> int:
    return int(os.environ.get("LOCAL_RANK", 0)) if process_count() > 1 else 0


def processes_on_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if process_count() > 1 else 1
