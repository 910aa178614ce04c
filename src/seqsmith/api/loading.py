"""From a model folder to its task and predictor."""

from seqsmith import __version__
from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger
from seqsmith.core.threads import choose_threads
from seqsmith.data.seen import SeenInputs
from seqsmith.runtime.onnx.format import VERSION
from seqsmith.storage.folder import MANIFEST, WEIGHTS, ModelFolder
from seqsmith.tasks import TASKS
from seqsmith.tasks.base import Task
from seqsmith.tasks.method import Method
from seqsmith.tasks.predictor import Predictor

ALIGNER = "align"  # what an aligner's folder has in the place of a task


def open_predictor(folder: ModelFolder, device: str | None, threads: int | None) -> tuple[Task, Predictor]:
    """A model that is ready for use on `device`. An exported one needs no PyTorch."""
    if "export" in folder.manifest():
        return _open_exported(folder, device, threads)
    require("torch")
    from seqsmith.kernels.device import choose_device

    chosen, (method, predictor) = choose_device(device), restore(folder)
    if not folder.manifest().get("finished"):
        logger.warning("%s has not finished training: these are its best weights so far.", folder.path)
    return method.task, method.ready(predictor, chosen)


def restore(folder: ModelFolder) -> tuple[Method, Predictor]:
    """A model as it was trained, on the CPU, and the method that trained it."""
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
    with folder.reading():
        try:
            settings = folder.settings()
            method = TASKS[name].variant(settings).method(settings)
            return method, _with_seen(method.load(folder), folder)
        except InputError as error:
            # An unknown task, stack or setting may be a later version's.
            version = manifest.get("seqsmith_version")
            is_later = error.path is None and _release(version) > _release(__version__)
            remedy = f" It was written by seqsmith {version}: try upgrading." if is_later else ""
            raise InputError(error.cause + remedy, error.path or folder.path, error.line) from None


def _with_seen(predictor: Predictor, folder: ModelFolder) -> Predictor:
    predictor.seen = SeenInputs.stored(folder)
    return predictor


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
        if facts["format"] != "onnx":
            raise InputError("this folder is for CTranslate2. For seqsmith, export as onnx.", folder.path)
        if facts["version"] > VERSION or name not in TASKS.names():
            raise InputError("it was exported by a later seqsmith. Upgrade seqsmith.", folder.path)
    folder.verify()
    with folder.reading():
        task = TASKS[name].variant(folder.settings())
        return task, _with_seen(task.load_exported(folder, threads), folder)
