"""The base of the methods that train a network with the shared trainer."""

import tomllib
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import tomli_w
import torch

from seqsmith.architectures.checking import check_own_stacks
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.core.threads import Runner
from seqsmith.data.dataset import Dataset
from seqsmith.networks.allowance import Allowance
from seqsmith.runtime import cpu
from seqsmith.runtime.cpu.kernels import LIBRARY
from seqsmith.runtime.cpu.stored import Unsupported
from seqsmith.storage.folder import Arrays, ModelFolder
from seqsmith.tasks.method import Method, NeuralSettings, Run
from seqsmith.tasks.predictor import Predictor
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.checkpoint import load_weights, weight_arrays
from seqsmith.training.distributed import ProcessGroup
from seqsmith.training.objective import Objective
from seqsmith.training.settings import INCIDENTAL
from seqsmith.training.trainer import Trainer


class NeuralMethod(Method):
    """A subclass builds the network and its objective. Training, resuming and loading are shared."""

    Settings: ClassVar[type[NeuralSettings]]
    trains_network = True

    @abstractmethod
    def create(self, request: SettingsTree, train: Dataset, device: torch.device, initial: Any) -> Predictor:
        """A model with new weights, or one grown from the predictor `initial`."""

    @abstractmethod
    def restore(self, settings: SettingsTree, read: ReadFile) -> Predictor:
        """Rebuild a model from its complete settings and its `files`, all but the weights."""

    @abstractmethod
    def objective(self, predictor: Any, train: Dataset, valid: Dataset) -> Objective:
        """What the trainer needs. It also tells the user what was chosen."""

    def extend(self, train: Dataset, request: SettingsTree, run: Run) -> Dataset:
        """The training data with any examples that are derived from it, the same in every process."""
        return train

    def prepare(self, predictor: Any) -> None:
        """Called once the weights are final and on their device."""
        predictor.network.eval()

    def finish(self, predictor: Any, train: Dataset, valid: Dataset, run: Run) -> dict[str, bytes]:
        """The last work on a trained model. Returns those of its files that changed."""
        return self.task.calibrate(predictor, valid)

    def fit(self, train: Dataset, valid: Dataset, request: SettingsTree, run: Run) -> Predictor:
        given, group = self.Settings.parse(request), run.group
        if run.teacher is not None:
            key = [run.identity["teacher_digest"], run.identity["train_digest"]]
            train = run.teacher.extend(train, key, group)
        train = self.extend(train, request, run)
        torch.manual_seed(given.seed)
        predictor = self._shared(self._start(train, request, run), group)
        predictor.network.to(run.device)
        if not run.resuming:
            check_own_stacks(predictor.network)
        objective = self.objective(predictor, train, valid)
        if group.is_main and not run.resuming:
            run.store(predictor)
        incidental = given.training.model_dump(include=set(INCIDENTAL), exclude_unset=True)
        training = predictor.settings.training.model_copy(update=incidental)
        state = Trainer(
            objective, training, run.folder, given.seed, run.started, run.on_progress, group
        ).run()
        group.broadcast(predictor.network.state_dict().values())
        self.prepare(predictor)
        predictor.engine = _compiled(predictor, in_training=True)
        changed = self.finish(predictor, train, valid, run)
        predictor.engine = predictor.engine or _compiled(predictor)
        if run.folder is not None:
            for name, content in changed.items():
                run.folder.write(name, content)
            run.finish(steps=state.step, best_step=state.best_step, validation=state.best_scores)
        return predictor

    def load(self, folder: ModelFolder) -> Predictor:
        with torch.random.fork_rng([]), Allowance(folder.stored_bytes()):
            predictor = self.restore(folder.settings(), folder.read)
        load_weights(folder, predictor.network)
        return predictor

    def ready(self, predictor: Any, device: torch.device, group: ProcessGroup | None = None) -> Predictor:
        predictor = self._shared(predictor, group or ProcessGroup())
        predictor.network.to(device)
        self.prepare(predictor)
        predictor.engine = _compiled(predictor)
        return predictor

    def module_for(self, predictor: Predictor, arrays: Arrays) -> torch.nn.Module:
        """The network of a predictor that was loaded without one, with these weights."""
        with torch.random.fork_rng([]), torch.inference_mode(False):
            own = self.restore(predictor.settings.model_dump(exclude_none=True), _reader(predictor.files()))
            own.network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
            self.prepare(own)
        return own.network

    def _start(self, train: Dataset, request: SettingsTree, run: Run) -> Predictor | None:
        """The model to train, in the main process."""
        if run.folder is None:
            return None
        if run.resuming:
            with run.folder.reading():
                return self.load(run.folder)
        request = merge({"training.accumulate": run.group.size if run.group.size > 1 else None}, request)
        if run.teacher is not None and run.initial is None:
            request = run.teacher.student_request(request, train, run.device)
        return self.create(request, train, run.device, run.initial)

    def _shared(self, predictor: Predictor | None, group: ProcessGroup) -> Predictor:
        """The main process's model with its weights, in every process. They need no shared disk."""
        if predictor is not None and group.size == 1:
            return predictor
        files = {} if predictor is None else predictor.files()
        settings = {} if predictor is None else predictor.settings.model_dump(exclude_none=True)
        description = group.share(tomli_w.dumps({"settings": settings, "files": list(files)}).encode())
        shared = tomllib.loads(description.decode())
        files = {name: group.share(files.get(name, b"")) for name in shared["files"]}
        own = predictor or self.restore(shared["settings"], _reader(files))
        group.broadcast(own.network.state_dict().values())
        return own


def _reader(files: Mapping[str, bytes]) -> ReadFile:
    def read(name: str, parse: Callable[[bytes], Any] = bytes) -> Any:
        return parse(files[name])

    return read


def _compiled(predictor: Predictor, in_training: bool = False) -> Runner | None:
    """The engine's network with a PyTorch module's present weights, if that is on the CPU.

    No time limit of training is spent on compiling the engine's kernels.
    """
    if not (predictor.can_compile and cpu.is_enabled() and next(predictor.network.parameters()).is_cpu):
        return None
    if not (in_training and predictor.settings.training.time) or LIBRARY.is_compiled():
        with suppress(Unsupported):
            return predictor.compile(weight_arrays(predictor.network))
    return None


def runner_for_validation(predictor: Predictor) -> Any:
    """The quickest network with the present weights."""
    return _compiled(predictor, in_training=True) or predictor.network
