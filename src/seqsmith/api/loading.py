"""From a model folder to its task and predictor."""

import copy
import importlib.util
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from seqsmith import __version__
from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger
from seqsmith.core.threads import choose_threads
from seqsmith.data.seen import SeenInputs
from seqsmith.runtime import cpu
from seqsmith.runtime.cpu.stored import Unsupported
from seqsmith.runtime.onnx.format import VERSION
from seqsmith.storage.folder import MANIFEST, MEMBERS, WEIGHTS, Arrays, ModelFolder
from seqsmith.tasks import TASKS
from seqsmith.tasks.base import Task
from seqsmith.tasks.method import Method
from seqsmith.tasks.predictor import DeferredModule, Predictor

ALIGNER = "align"  # what an aligner's folder has in the place of a task
_ACCELERATOR_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvmap")  # NVIDIA, AMD, WSL, Jetson


def open_predictor(folder: ModelFolder, device: str | None, threads: int | None) -> tuple[Task, Predictor]:
    """A model that is ready for use on `device`. PyTorch is imported only if it has to run the network."""
    manifest = folder.manifest()
    opened = _open_members(folder, device, threads) or _open_single(folder, device, threads)
    if not (manifest.get("finished") or "export" in manifest):
        logger.warning("%s has not finished training: these are its best weights so far.", folder.path)
    return opened


def _open_single(folder: ModelFolder, device: str | None, threads: int | None) -> tuple[Task, Predictor]:
    if "export" in folder.manifest():
        return _open_exported(folder, device, threads)
    name = _checked_task_name(folder)
    if _means_cpu(device):
        if name in TASKS.names() and str(folder.settings().get("arch")) in TASKS[name].methods:
            return _open_counted(folder, name, threads)
        if cpu.is_enabled() and (opened := _open_compiled(folder, name, threads)):
            return opened
    require("torch", str(folder.path))
    from seqsmith.kernels.device import choose_device

    chosen, (method, predictor) = choose_device(device), _load(folder, name)
    return method.task, method.ready(predictor, chosen)


def _open_members(
    folder: ModelFolder, device: str | None, threads: int | None
) -> tuple[Task, Predictor] | None:
    """A combination, with each network opened as it would be alone. None for any other model."""
    name = folder.manifest().get("task")
    if not (folder.has(MEMBERS) and folder.has(WEIGHTS) and name in TASKS.names()):
        return None
    task, own_threads = TASKS[name], None if threads is None else choose_threads(threads)

    def open_member(member: ModelFolder) -> Predictor:
        member.manifest()
        if str(member.settings().get("arch")) in task.methods:
            return _open_counted(member, _checked_task_name(member), threads)[1]
        return _open_single(member, device, threads)[1]

    folder.verify()
    with folder.reading():
        if (combination := task.load_members(folder, open_member)) is None:
            return None
        combination.threads = own_threads
        return task, _with_seen(combination, folder)


def restore(folder: ModelFolder) -> tuple[Method, Predictor]:
    """A model as it was trained, on the CPU, and the method that trained it."""
    return _load(folder, _checked_task_name(folder))


def _checked_task_name(folder: ModelFolder) -> str:
    manifest = folder.manifest()
    with folder.reading(MANIFEST):
        name = manifest["task"]
    if name == ALIGNER:
        raise InputError("this is an aligner. Use it with: seqsmith align --model", folder.path)
    if "export" in manifest:
        raise InputError("this is an exported model. Name the one that was trained.", folder.path)
    if not folder.has(WEIGHTS):
        raise InputError(
            f"it has no {WEIGHTS}. If its training stopped early, run the same command again.", folder.path
        )
    folder.verify()
    return name


def _load(folder: ModelFolder, name: str) -> tuple[Method, Predictor]:
    with folder.reading():
        try:
            settings = folder.settings()
            method = TASKS[name].variant(settings).method(settings)
            return method, _with_seen(method.load(folder), folder)
        except InputError as error:
            # An unknown task, stack or setting may be a later version's.
            version = folder.manifest().get("seqsmith_version")
            is_later = error.path is None and _release(version) > _release(__version__)
            remedy = f" It was written by seqsmith {version}: try upgrading." if is_later else ""
            raise InputError(error.cause + remedy, error.path or folder.path, error.line) from None


def _with_seen(predictor: Predictor, folder: ModelFolder) -> Predictor:
    predictor.seen = SeenInputs.stored(folder)
    return predictor


def _means_cpu(device: object) -> bool:
    """Whether this choice of a device is the CPU. PyTorch is asked only where there may be another."""
    if str(device) not in ("None", "auto"):
        return str(device) == "cpu"
    if sys.platform != "win32" and not any(Path(path).exists() for path in _ACCELERATOR_DRIVERS):
        return True
    if importlib.util.find_spec("torch") is None:
        return True
    from seqsmith.kernels.device import choose_device

    return choose_device().type == "cpu"


def _open_counted(folder: ModelFolder, name: str, threads: int | None) -> tuple[Task, Predictor]:
    """A statistical model, which never needs PyTorch."""
    method, predictor = _load(folder, name)
    predictor.threads = None if threads is None else choose_threads(threads)
    return method.task, predictor


def _open_compiled(folder: ModelFolder, name: str, threads: int | None) -> tuple[Task, Predictor] | None:
    """None if the engine cannot run the model. If the folder is at fault, PyTorch's loading says how."""
    choose_threads(threads)
    with suppress(InputError, Unsupported), folder.reading():
        task = TASKS[name].variant(folder.settings())
        predictor = task.load_without_network(folder)
        if predictor is not None and predictor.can_compile:
            arrays = folder.read_arrays(WEIGHTS)[0]
            predictor.engine = predictor.compile(arrays, threads)
            predictor.network = DeferredModule(partial(_module, task, copy.copy(predictor), arrays))
            return task, _with_seen(predictor, folder)
    return None


def _module(task: Task, predictor: Predictor, arrays: Arrays) -> Any:
    """The PyTorch module of a model that the engine opened. The folder may be gone by now."""
    require("torch")
    method: Any = task.method({})
    return method.module_for(predictor, arrays)


def _release(version: object) -> list[int]:
    return [int(part) for part in str(version).split(".") if part.isdecimal()]


def _open_exported(folder: ModelFolder, device: str | None, threads: int | None) -> tuple[Task, Predictor]:
    if str(device) not in ("None", "auto", "cpu"):
        raise InputError(
            f"an exported model runs on the CPU, not on '{device}'. Leave the device out.", folder.path
        )
    threads = choose_threads(threads)
    with folder.reading(MANIFEST):
        name, facts = (folder.manifest()[key] for key in ("task", "export"))
        if facts["format"] == "ctranslate2":
            raise InputError("this folder is for CTranslate2. For seqsmith, export as engine.", folder.path)
        if (
            facts["format"] not in ("onnx", cpu.ENGINE)
            or facts["version"] > VERSION
            or name not in TASKS.names()
        ):
            raise InputError("it was exported by a later seqsmith. Upgrade seqsmith.", folder.path)
    folder.verify()
    with folder.reading():
        task = TASKS[name].variant(folder.settings())
        if facts["format"] == "onnx":
            return task, _with_seen(task.load_exported(folder, threads), folder)
        if not cpu.is_installed():
            require("numba")
        try:
            if (predictor := task.load_without_network(folder)) is None:
                raise Unsupported(f"it is a {task} model")
            predictor.network = predictor.compile(folder.read_arrays(WEIGHTS)[0], threads)
        except Unsupported as reason:
            cause = (
                f"the engine cannot run it: {reason}. Copy the whole model folder again, or upgrade seqsmith."
            )
            raise InputError(cause, folder.path) from None
        return task, _with_seen(predictor, folder)
