"""Training in several processes under `torchrun`. Nothing that they exchange is pickled."""

import functools
import json
import logging
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

from seqsmith.core.errors import InputError, SeqsmithError, TrainingError
from seqsmith.core.notices import logger
from seqsmith.kernels.device import choose_device
from seqsmith.storage.folder import RESUME, ModelFolder
from seqsmith.training.checkpoint import RunState, load_resume_state, save_resume_state
from seqsmith.training.launch import process_count, process_rank, rank_on_machine

STEP_WAIT = timedelta(minutes=10)  # for a process that is computing a gradient
LONGEST_WAIT = timedelta(days=2)  # for one that is preparing data, validating or saving
_MOST_NUMBERS = 7

Tensors = Mapping[str, Tensor]


class ProcessGroup:
    """Processes that make the same calls in the same order. Only the main one validates and writes.

    Every message starts with an `exchange`, which always has one shape. So a process that fails anywhere can
    call `broadcast_failure`, and the others raise the error in whichever call they reach next. With no
    `group`, the process is alone and the calls cost nothing.
    """

    def __init__(self, group: Any = None) -> None:
        self._group = group  # gloo: what goes through it never waits for an accelerator
        self._step_groups: dict[str, Any] = {}  # by kind of device
        self.rank: int = 0 if group is None else group.rank()
        self.size: int = 1 if group is None else group.size()
        self.is_main = self.rank == 0
        self._failed = False

    def connect_devices(self, device: torch.device) -> Any:
        """Make the group that carries a step's tensors on this kind of device."""
        self.exchange()
        with self.reporting_lost_contact():
            backend = "nccl" if device.type == "cuda" else "gloo"
            self._step_groups[device.type] = distributed.new_group(backend=backend, timeout=STEP_WAIT)
        return self.for_steps(device)

    def for_steps(self, device: torch.device) -> Any:
        return self._step_groups[device.type]

    def exchange(self, *numbers: float, wait: timedelta = LONGEST_WAIT) -> NDArray[np.float64]:
        """Gather a few numbers from every process, and return them as `[size, numbers]`."""
        if self.size == 1:
            return np.array([numbers], np.float64)
        return self._exchange(numbers, b"", wait)

    def share(self, content: bytes, sender: int = 0) -> bytes:
        """Broadcast bytes: return the sender's `content` in every process."""
        if self.size == 1:
            return content
        return self._bytes_from(sender, content, int(self.exchange(len(content))[sender, 0]))

    def broadcast(self, tensors: Iterable[Tensor], sender: int = 0) -> None:
        """Overwrite tensors with the sender's."""
        if self.size == 1:
            return
        self.exchange()
        for tensor in tensors:
            dense = tensor.detach().contiguous()
            with self.reporting_lost_contact():
                distributed.broadcast(dense, sender, self._group_for(dense))
            if not tensor.is_contiguous():
                tensor.detach().copy_(dense)

    def all_reduce(self, tensor: Tensor) -> None:
        """Sum a tensor over all processes, in place. Nothing may fail between an `exchange` and this."""
        if self.size > 1:
            self._all_reduce(tensor, STEP_WAIT)

    def broadcast_failure(self, error: Exception) -> None:
        """Make the other processes stop with this error."""
        if self.size > 1 and not self._failed:
            text = str(error) if isinstance(error, SeqsmithError) else f"{type(error).__name__}: {error}"
            kind = b"I" if isinstance(error, InputError) else b"T"
            with suppress(SeqsmithError):
                self._exchange((), kind + text.encode(errors="replace"), LONGEST_WAIT)

    def _exchange(self, numbers: tuple[float, ...], failure: bytes, wait: timedelta) -> NDArray[np.float64]:
        table = np.zeros((self.size, 1 + _MOST_NUMBERS))
        table[self.rank, : 1 + len(numbers)] = len(failure), *numbers
        self._all_reduce(torch.from_numpy(table), wait)
        if table[:, 0].any():
            failed = int(np.flatnonzero(table[:, 0])[0])
            failure = self._bytes_from(failed, failure, int(table[failed, 0]))
            self._failed = True
            raise (InputError if failure[:1] == b"I" else TrainingError)(
                f"rank {failed} stopped: {failure[1:].decode()}"
            )
        return table[:, 1 : 1 + len(numbers)]

    def _bytes_from(self, sender: int, content: bytes, length: int) -> bytes:
        buffer = np.zeros(length + 1, np.uint8)
        if self.rank == sender:
            buffer[:length] = np.frombuffer(content, np.uint8)
        with self.reporting_lost_contact():
            distributed.broadcast(torch.from_numpy(buffer), sender, self._group)
        return buffer[:length].tobytes()

    def _all_reduce(self, tensor: Tensor, wait: timedelta) -> None:
        options = distributed.AllreduceOptions()
        options.timeout = wait
        with self.reporting_lost_contact():
            self._group_for(tensor).allreduce([tensor], options).wait()

    def _group_for(self, tensor: Tensor) -> Any:
        return self._group if tensor.is_cpu else self.for_steps(tensor.device)

    @contextmanager
    def reporting_lost_contact(self) -> Iterator[None]:
        """Inside the block, a `RuntimeError` means that another process is gone."""
        try:
            yield
        except RuntimeError as error:
            self._failed = True
            raise TrainingError(
                f"rank {self.rank} lost contact with another process ({_first_sentence(error)}). "
                "Run the same command again to resume from the last save."
            ) from None


def _first_sentence(error: Exception) -> str:
    """Return the first sentence of a `torch.distributed` error, without its place in the C++ source."""
    return str(error).partition("\n")[0].split("] ", str(error).startswith("["))[-1].partition(". ")[0]


@contextmanager
def join_process_group(device_name: str | None) -> Iterator[tuple[ProcessGroup, torch.device]]:
    """Yield the group and this process's device. An error stops all processes; only the main one logs."""
    if process_count() == 1:
        yield ProcessGroup(), choose_device(device_name)
        return
    with ExitStack() as scope:
        group = ProcessGroup(_connect(scope))
        if not group.is_main:
            logger.addFilter(_silence)
            scope.callback(logger.removeFilter, _silence)
        try:
            device = _own_device(device_name)
            on_gpus = group.exchange(device.type == "cuda")
            if on_gpus.any() != on_gpus.all():
                raise InputError("only some of the machines have a GPU. Leave the others out.")
            if on_gpus.all():
                torch.cuda.set_device(device)
            scope.callback(distributed.destroy_process_group, group.connect_devices(device))
            yield group, device
        except Exception as error:
            group.broadcast_failure(error)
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
    """Return a new gloo group, separate from any that the calling program has."""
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
            f"rank {process_rank()} cannot reach the other processes ({_first_sentence(error)}). "
            "Check the addresses and the firewall, and name the network interface in GLOO_SOCKET_IFNAME."
        ) from None
    scope.callback(distributed.destroy_process_group, group)
    return group


@functools.cache
def _launcher_store() -> Any:
    return next(distributed.rendezvous("env://", timeout=STEP_WAIT))[0]


def _fresh_name(store: Any) -> str:
    """Return a prefix for the launcher's store that these processes agree on, and no earlier ones used.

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


class Replica:
    """Keeps one process's copy of the training state in step with the others, and saves it.

    `common` tensors are equal in all processes, and `carried` ones are each one's own. Only the main process
    has a `folder`, so the machines need no shared disk.
    """

    def __init__(
        self, common: Mapping[str, Tensors], carried: Tensors, folder: ModelFolder | None, group: ProcessGroup
    ) -> None:
        self._common, self._folder, self._group = common, folder, group
        self._carried = [
            carried if rank == group.rank else {name: tensor.clone() for name, tensor in carried.items()}
            for rank in range(group.size)
        ]

    def _parts(self) -> dict[str, Tensors]:
        by_rank = {f"carried.{rank}" if rank else "carried": own for rank, own in enumerate(self._carried)}
        return {**self._common, **by_rank}

    def start(self) -> RunState:
        """Give every process the saved tensors, or else the main process's new ones; return the state."""
        state = RunState()
        if self._folder is not None and self._folder.has(RESUME):
            state = load_resume_state(self._folder, self._parts())
        self._group.broadcast(tensor for part in self._parts().values() for tensor in part.values())
        self.synchronise(state)
        return state

    def synchronise(self, state: RunState) -> None:
        """Overwrite `state` with the main process's."""
        if self._group.size > 1:
            shared = json.loads(self._group.share(json.dumps(asdict(state)).encode()))
            vars(state).update(vars(RunState.of(shared)))

    def save(self, state: RunState) -> None:
        """Save the resume state. All processes first take its tensors, so they go on as a resume would."""
        self._group.broadcast(tensor for part in self._common.values() for tensor in part.values())
        for rank, own in enumerate(self._carried):
            if rank and own:
                self._group.broadcast(own.values(), sender=rank)
        if self._folder is not None:
            save_resume_state(self._folder, self._parts(), state)
