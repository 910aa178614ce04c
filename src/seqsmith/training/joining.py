"""Finding the other processes of a training that `torchrun` started."""

import functools
import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import distributed

from seqsmith.core.device import choose_device
from seqsmith.core.errors import InputError, TrainingError
from seqsmith.core.notices import logger
from seqsmith.training.launch import process_count, process_rank, rank_on_machine
from seqsmith.training.team import LONGEST_WAIT, STEP_WAIT, Team, brief


@contextmanager
def joined_team(device_name: str | None) -> Iterator[tuple[Team, torch.device]]:
    """The team and this process's device. An error inside stops every process; only the leader logs."""
    if process_count() == 1:
        yield Team(), choose_device(device_name)
        return
    with ExitStack() as scope:
        team = Team(_connect(scope))
        if not team.leads:
            logger.addFilter(_silence)
            scope.callback(logger.removeFilter, _silence)
        try:
            device = _own_device(device_name)
            on_gpus = team.exchange(device.type == "cuda")
            if on_gpus.any() != on_gpus.all():
                raise InputError("only some of the machines have a GPU. Leave the others out.")
            if on_gpus.all():
                torch.cuda.set_device(device)
                scope.callback(distributed.destroy_process_group, team.use_nccl())
            yield team, device
        except Exception as error:
            team.announce(error)
            raise


def _silence(record: logging.LogRecord) -> bool:
    return False


def _own_device(name: str | None) -> torch.device:
    device = choose_device(name)
    if device.type == "mps":
        raise InputError("several processes cannot share an MPS device. Add --device cpu, or start one.")
    if device.type != "cuda":
        return device
    if device.index is not None:
        raise InputError("under torchrun, each process takes its own GPU. Set CUDA_VISIBLE_DEVICES instead.")
    if rank_on_machine() >= torch.cuda.device_count():
        raise InputError("there are more processes than GPUs here. Give torchrun --nproc-per-node gpu.")
    return torch.device("cuda", rank_on_machine())


def _connect(scope: ExitStack) -> Any:
    """A group of our own, beside any that the calling program has."""
    try:
        if not distributed.is_initialized():
            store = distributed.PrefixStore(_fresh_name(_launcher_store()), _launcher_store())
            distributed.init_process_group(
                "gloo", timeout=STEP_WAIT, world_size=process_count(), rank=process_rank(), store=store
            )
            scope.callback(distributed.destroy_process_group)
        group = distributed.new_group(backend="gloo", timeout=LONGEST_WAIT)
    except (RuntimeError, ValueError) as error:
        raise TrainingError(
            f"rank {process_rank()} cannot reach the other processes ({brief(error)}). Check the addresses "
            "and the firewall, and name the network interface in GLOO_SOCKET_IFNAME."
        ) from None
    scope.callback(distributed.destroy_process_group, group)
    return group


@functools.cache
def _launcher_store() -> Any:
    return next(distributed.rendezvous("env://", timeout=STEP_WAIT))[0]


def _fresh_name(store: Any) -> str:
    """A name that these processes agree on, and no earlier ones used.

    After a restart, the launcher's store still holds the addresses of the processes that were lost.
    """
    own = uuid.uuid4().hex
    if process_rank():
        store.set(f"seqsmith/asks/{process_rank()}", own)
        name = store.get(f"seqsmith/answer/{own}").decode()
        store.set(f"{name}/heard/{process_rank()}", "")
        return name
    deadline = time.monotonic() + STEP_WAIT.total_seconds()
    for rank in range(1, process_count()):
        while not store.check([f"{own}/heard/{rank}"]):
            if time.monotonic() > deadline:
                raise RuntimeError(f"rank {rank} does not answer")
            store.set(f"seqsmith/answer/{store.get(f'seqsmith/asks/{rank}').decode()}", own)
            time.sleep(0.01)
    return own
