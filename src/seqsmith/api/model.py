"""The trained model that users hold."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqsmith.api.restoring import open_task
from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.core.threads import Runner, choose_threads
from seqsmith.data.text import clean
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks import StatisticalTask, Task, UsableTask
from seqsmith.tasks.base import FILE_KINDS, Generator, InputKind

if TYPE_CHECKING:
    from torch import nn


class Model:
    """A trained model. Get one from `seqsmith.train` or `seqsmith.load`."""

    def __init__(self, folder: Path | None, name: str, task: UsableTask, threads: int | None) -> None:
        self.folder = folder  # None for a model that was trained without `out`
        self.task = name
        self._task, self._threads = task, threads
        task.prepare_for_use()
        self._predictor = task.predictor([task], [1.0])
        self._input_kind: InputKind | None = getattr(self._predictor, "input_kind", None)

    def _members(self) -> list[tuple[UsableTask, float]]:
        """The tasks that make up this model, with their shares."""
        return [(self._task, 1.0)]

    @property
    def _exported(self) -> bool:
        return all(isinstance(getattr(task, "network", None), Runner) for task, _ in self._members())

    def _using_threads(self) -> AbstractContextManager[None]:
        """An exported model got its threads when it was loaded."""
        if self._threads is None or self._exported:
            return nullcontext()
        from seqsmith.kernels.device import using_threads

        return using_threads(self._threads)

    @property
    def settings(self) -> SettingsTree:
        """The complete settings, as in the folder's `settings.toml`."""
        return self._task.settings.model_dump(exclude_none=True)

    @property
    def network(self) -> "nn.Module":
        """The PyTorch module."""
        if not isinstance(self._task, Task):
            cause = "an exported model has no PyTorch" if self._exported else "a statistical model has no"
            raise InputError(f"{cause} network.", self.folder)
        return self._task.network

    def predict(self, inputs: Any, *, details: bool = False, **options: Any) -> Any:
        """An output for each text in a list, or each line of a `pathlib.Path`; one text gives one output.

        A captioner takes paths of files or folders, file contents as bytes, PIL images and arrays.

        Search: `beam`, `nbest`, `length_penalty`, `mbr`, `mbr_metric`, `batch_size`.
        Length: `min_length`, `max_length`, `max_length_ratio`, `max_length_extra`, `no_repeat_ngram`.
        Sampling: `sample`, `temperature`, `top_k`, `top_p`, `seed`.
        Wording: `prefix`, `require`, `glossary`, `ban`.
        Other models, loaded or as folders: `lm`, `lm_weight`, `reverse`, `reverse_weight`, `rerank`.

        With `nbest`, each output is a list: best first, or samples as drawn. With `details`, it is the
        record that `seqsmith predict --json` writes, with scores.
        """
        if self._is_one_input(inputs):
            results = self.predict([inputs], details=details, **options)
            return results[0] if len(results) == 1 else results  # a folder holds several
        with self._using_threads():
            records = self._predictor.predict(inputs, **self._with_advisers(options))
        return records if details else list(map(output_of, records))

    def _is_one_input(self, inputs: Any) -> bool:
        shape = list(getattr(inputs, "shape", ()))
        is_array = len(shape) == 2 or (self._input_kind == "picture" and len(shape) == 3 and shape[2] <= 4)
        in_memory = (
            is_array or isinstance(inputs, bytes | bytearray | memoryview) or hasattr(inputs, "getexif")
        )
        return isinstance(inputs, str) or (self._input_kind in FILE_KINDS and in_memory)

    def _with_advisers(self, options: dict[str, Any]) -> dict[str, Any]:
        """Tasks take other models as their predictors."""
        for name, task in (("lm", "lm"), ("reverse", "seq2seq")):
            if (given := options.get(name)) is None:
                continue
            if not isinstance(given, Model | str | os.PathLike):
                raise InputError(f"{name} must be a model or a model folder (given {given!r})")
            model = (
                given if isinstance(given, Model) else load(given, device=self._device, threads=self._threads)
            )
            if model.task != task:
                raise InputError(
                    f"{name} must be a model of the task {task}, not {model.task}.", model.folder
                )
            options = options | {name: model._predictor}
        return options

    @property
    def _device(self) -> str:
        return str(next(self.network.parameters()).device) if isinstance(self._task, Task) else "cpu"

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        """The scores on `data` (files or pairs, as for training), and their signatures.

        It takes the options of `predict`, except `nbest`.
        """
        with self._using_threads():
            return self._predictor.evaluate(data, **self._with_advisers(options))

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        """The log-probability of each given target, in total and by token."""
        with self._using_threads():
            return self._predictor.score(data, **options)

    def generate(self, prompt: str = "", *, streaming: bool = False, **options: Any) -> Any:
        """A language model's text: `prompt`, and what it draws to follow, with a break after every line.

        Options: `temperature`, `top_k`, `top_p`, `seed`, `max_length`, `lines`. With `streaming`, the result
        is an iterator of pieces, each given as soon as it is drawn.
        """
        if not isinstance(self._predictor, Generator):
            raise InputError(
                f"only an lm model generates, and this is a {self.task} model. Use predict.", self.folder
            )
        if not isinstance(prompt, str):
            raise InputError(f"the prompt must be a text, not {type(prompt).__name__}.")
        pieces = self._on_own_threads(self._predictor.generate(clean(f"{prompt}.")[:-1], **options))
        return pieces if streaming else unicodedata.normalize("NFC", "".join(pieces))

    def _on_own_threads(self, pieces: Iterator[str]) -> Iterator[str]:
        """The caller's thread count is back in force between the pieces."""
        while True:
            with self._using_threads():
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece

    def export(
        self,
        format: str,
        out: str | os.PathLike[str],
        *,
        int8: bool = False,
        shortlist: Any = None,
        overwrite: bool = False,
    ) -> None:
        """Write the model for deployment, or for another tool.

        `onnx` gives a model folder that loads without PyTorch, and `ctranslate2` one for that library. Both
        take `int8` weights; a `shortlist`, learned from these pairs (files or pairs, as for training); and
        `overwrite`, to replace an earlier export. `arpa` is for an n-gram model, and `moses` for a
        phrase-based one.
        """
        if len(self._members()) > 1:
            raise InputError("an ensemble cannot be exported. Export its members.")
        if isinstance(self._task, Task):
            from seqsmith.export.writing import export_network

            threads = choose_threads(self._threads)
            export_network(self._task, self.task, format, Path(out), int8, shortlist, overwrite, threads)
        elif isinstance(self._task, StatisticalTask) and (int8 or shortlist is not None):
            raise InputError("int8 and shortlist apply only to a neural model. Leave them out.")
        else:
            self._task.export(format, Path(out))

    def __repr__(self) -> str:
        return f"<seqsmith.Model {self.task} {str(self.folder) if self.folder else 'in memory'!r}>"


def output_of(record: dict[str, Any]) -> Any:
    """What `predict` gives without `details`."""
    return [candidate["output"] for candidate in record["nbest"]] if "nbest" in record else record["output"]


def load(folder: str | os.PathLike[str], *, device: str | None = None, threads: int | None = None) -> Model:
    """Open a model folder, on `device` or the best one present. An exported model runs on the CPU."""
    stored = ModelFolder(folder)
    task = open_task(stored, device, threads)
    return Model(stored.path, stored.manifest()["task"], task, threads)
