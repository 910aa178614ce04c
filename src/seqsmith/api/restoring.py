"""From a model folder to the task that it holds."""

from seqsmith import __version__
from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger
from seqsmith.storage.folder import MANIFEST, WEIGHTS, ModelFolder
from seqsmith.tasks import BaseTask, StatisticalTask, Task, UsableTask, task_class


def open_task(folder: ModelFolder, device: str | None, threads: int | None) -> UsableTask:
    """Ready for use on `device`. An exported one needs no torch."""
    if "export" in folder.manifest():
        from seqsmith.export.opening import open_exported

        return open_exported(folder, device, threads)
    require("torch")
    from seqsmith.kernels.device import choose_device

    chosen, task = choose_device(device), restore_task(folder)
    if isinstance(task, Task):
        task.network.to(chosen)
    if not folder.manifest().get("finished"):
        logger.warning("%s has not finished training: these are its best weights so far.", folder.path)
    return task


def restore_task(folder: ModelFolder) -> BaseTask:
    """The task as it was trained, with its weights, on the CPU."""
    torch = require("torch")
    from seqsmith.networks.allowance import Allowance
    from seqsmith.training.checkpoint import load_weights

    manifest = folder.manifest()
    with folder.reading(MANIFEST):
        name = manifest["task"]
    if name == "align":
        raise InputError("this is an aligner. Use it with: seqsmith align --model", folder.path)
    if "export" in manifest:
        raise InputError("this is an exported model. Name the one that was trained.", folder.path)
    if not folder.has(WEIGHTS):
        raise InputError(
            f"it has no {WEIGHTS}. If its training stopped early, run the same command again.", folder.path
        )
    folder.verify()
    with folder.reading(), torch.random.fork_rng([]):
        try:
            settings = folder.settings()
            kind = task_class(name, settings)
            if issubclass(kind, StatisticalTask):
                return kind.restore(settings, folder.read, folder.read_arrays(WEIGHTS)[0])
            assert issubclass(kind, Task)
            with Allowance(folder.stored_bytes()):
                task = kind.restore(settings, folder.read)
        except InputError as error:
            version = manifest.get("seqsmith_version")
            remedy = (
                "" if version == __version__ else f" It was written by seqsmith {version}: try upgrading."
            )
            raise InputError(error.cause + remedy, error.path or folder.path, error.line) from None
    load_weights(folder, task.network)
    return task
