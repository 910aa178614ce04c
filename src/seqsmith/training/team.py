"""What the processes of one training tell each other. Nothing is pickled."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

from seqsmith.core.errors import InputError, SeqsmithError, TrainingError

STEP_WAIT = timedelta(minutes=10)  # for a process that is computing a gradient
LONGEST_WAIT = timedelta(days=2)  # for one that is preparing data, validating or saving
_MOST_NUMBERS = 7


class Team:
    """Processes that make the same calls in the same order. Rank 0 leads: it alone validates and writes.

    Every message starts with an `exchange`, which always has one shape. So a process that fails anywhere can
    `announce` that, and the others hear it in whichever call they reach next. With no `group`, the process
    is alone and no call costs anything.
    """

    def __init__(self, group: Any = None) -> None:
        self._group = group  # gloo: what goes through it never waits for an accelerator
        self._accelerator_group: Any = None
        self.rank: int = 0 if group is None else group.rank()
        self.size: int = 1 if group is None else group.size()
        self.leads = self.rank == 0
        self._disbanded = False

    def use_nccl(self) -> Any:
        """Make the group for tensors on CUDA devices."""
        self.exchange()
        self._accelerator_group = distributed.new_group(backend="nccl", timeout=STEP_WAIT)
        return self._accelerator_group

    def exchange(self, *numbers: float, wait: timedelta = LONGEST_WAIT) -> NDArray[np.float64]:
        """`[size, numbers]`: those of every process."""
        if self.size == 1:
            return np.array([numbers], np.float64)
        return self._exchange(numbers, b"", wait)

    def share(self, content: bytes, sender: int = 0) -> bytes:
        """The sender's content."""
        if self.size == 1:
            return content
        return self._bytes_from(sender, content, int(self.exchange(len(content))[sender, 0]))

    def copy(self, tensors: Iterable[Tensor], sender: int = 0) -> None:
        """Overwrite tensors with the sender's."""
        if self.size == 1:
            return
        self.exchange()
        for tensor in tensors:
            dense = tensor.detach().contiguous()
            with self._in_contact():
                distributed.broadcast(dense, sender, self._group_for(dense))
            if not tensor.is_contiguous():
                tensor.detach().copy_(dense)

    def add_up(self, tensor: Tensor) -> None:
        """Replace a tensor by the sum of everyone's. Nothing may fail between an `exchange` and this."""
        if self.size > 1:
            self._all_reduce(tensor, STEP_WAIT)

    def announce(self, error: Exception) -> None:
        """Make the others stop with this error."""
        if self.size > 1 and not self._disbanded:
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
            self._disbanded = True
            raise (InputError if failure[:1] == b"I" else TrainingError)(
                f"rank {failed} stopped: {failure[1:].decode()}"
            )
        return table[:, 1 : 1 + len(numbers)]

    def _bytes_from(self, sender: int, content: bytes, length: int) -> bytes:
        buffer = np.zeros(length + 1, np.uint8)
        if self.rank == sender:
            buffer[:length] = np.frombuffer(content, np.uint8)
        with self._in_contact():
            distributed.broadcast(torch.from_numpy(buffer), sender, self._group)
        return buffer[:length].tobytes()

    def _all_reduce(self, tensor: Tensor, wait: timedelta) -> None:
        options = distributed.AllreduceOptions()
        options.timeout = wait
        with self._in_contact():
            self._group_for(tensor).allreduce([tensor], options).wait()

    def _group_for(self, tensor: Tensor) -> Any:
        return self._group if tensor.is_cpu else self._accelerator_group

    @contextmanager
    def _in_contact(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self._disbanded = True
            raise TrainingError(
                f"rank {self.rank} lost contact with another process ({brief(error)}). "
                "Run the same command again to resume from the last save."
            ) from None


def brief(error: Exception) -> str:
    """The first sentence of a message from `torch.distributed`, without its place in the C++ source."""
    return str(error).partition("\n")[0].split("] ", str(error).startswith("["))[-1].partition(". ")[0]
