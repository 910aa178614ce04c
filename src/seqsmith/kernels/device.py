"""Choosing the device and sharing work among its cores."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.threads import guard_forks, is_forked, stoppable

Item = TypeVar("Item")
Result = TypeVar("Result")

# All but cuDNN's, which plans anew for every shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """Return the named device. The default is a CUDA device that this PyTorch supports, or else the CPU.

    MPS must be named: it compiles and keeps a graph for every shape, and each of our batches has a new one.
    """
    guard_forks()
    cuda = torch.cuda.device_count() if torch.cuda.is_available() else 0  # the count ignores a bad driver
    if name is None or name == "auto":
        if cuda and (cause := _why_unsupported(0)):
            logger.warning("Using the CPU: %s", cause)
            cuda = 0
        return torch.device("cuda" if cuda else "cpu")
    present = {"cuda": cuda, "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or (device.index or 0) >= present.get(device.type, 0):
        usable = ", ".join(kind for kind, count in present.items() if count)
        raise InputError(f"device '{name}' is not available here. Choose from: auto, {usable}.")
    if device.type == "cuda" and (cause := _why_unsupported(device.index or 0)):
        raise InputError(cause)
    return device


def _why_unsupported(index: int) -> str | None:
    """Machine code (`sm`) runs on later cards of its generation, and PTX (`compute`) on all later ones."""
    major, minor = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none for AMD
    if not built or any(
        (int(generation), int(revision)) <= (major, minor) and (kind == "compute" or int(generation) == major)
        for kind, generation, revision in built
    ):
        return None
    return (
        f"PyTorch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)} (compute "
        f"capability {major}.{minor}). Install a build that has, from https://pytorch.org/get-started."
    )


@contextmanager
def mixed_precision(device: torch.device, precision: str = "auto") -> Iterator[None]:
    """Compute in bfloat16 if asked to, or under "auto" on a CUDA device that has it in hardware."""
    on_cuda = device.type == "cuda"
    native = on_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
    enabled = precision == "bfloat16" or (precision == "auto" and native)
    with (
        torch.autocast(device.type if enabled else "cpu", torch.bfloat16, enabled=enabled),
        sdpa_kernel(_ATTENTION_KERNELS) if on_cuda else nullcontext(),
    ):
        yield


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Set PyTorch's number of threads inside the block. None leaves it as it is."""
    if threads is None:
        yield
        return
    if threads < 1:
        raise InputError(f"threads must be at least 1 (given {threads})")
    before = torch.get_num_threads()
    torch.set_num_threads(1 if is_forked() else threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def map_over_cores(
    work: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """Return `work` of each item. Given enough items, each CPU core takes its own, on one thread."""
    threads, work = torch.get_num_threads(), stoppable(work)
    if device.type != "cpu" or threads == 1 or len(items) < 2 * threads:
        return [work(item) for item in items]
    pool = thread_pool(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the default for new threads was changed too


def thread_pool(count: int, threads_each: int = 1) -> ThreadPoolExecutor:
    """Return `count` threads, each of which shares its operators among `threads_each`."""

    def start() -> None:
        torch.get_num_threads()  # PyTorch sets a thread up on first use, which would undo the next line
        torch.set_num_threads(threads_each)

    return ThreadPoolExecutor(count, initializer=start)


def map_in_inference(
    networks: Sequence[torch.nn.Module], work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """As `map_over_cores`, with no dropout and no gradients."""
    training = [network for network in networks if network.training]
    for network in training:
        network.eval()
    try:
        return map_over_cores(torch.inference_mode()(work), items, next(networks[0].parameters()).device)
    finally:
        for network in training:
            network.train()
