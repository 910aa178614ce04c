"""Sequence-level distillation (Kim and Rush 2016): a teacher's outputs are learned beside the targets."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from seqsmith.core.drafts import replacing
from seqsmith.core.notices import held_notices, logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import distinct
from seqsmith.data.cache import entry_path, file_digest, writing_to_cache
from seqsmith.data.dataset import Dataset
from seqsmith.data.disk import extended
from seqsmith.data.io import clean
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import is_blank
from seqsmith.storage.cache import PRIVATE_FILE, open_entry
from seqsmith.storage.folder import SETTINGS, WEIGHTS, ModelFolder
from seqsmith.tasks.base import Task
from seqsmith.tasks.predictor import Predictor
from seqsmith.tasks.seq2seq.sizing import for_student
from seqsmith.training.distributed import ProcessGroup

_SOURCES_IN_A_PART = 2000  # an interruption loses at most one part
_PROBED_SOURCES = 16
_PROGRESS_SECONDS = 15


class SequenceTeacher:
    """`combined` is the ensemble of `models`, each of which comes with its folder if it has one."""

    def __init__(
        self, task: Task, models: Sequence[tuple[Predictor, ModelFolder | None]], combined: Predictor
    ) -> None:
        self._task, self._models, self._combined = task, models, combined
        widths = [model.settings.decoder["width"] for model, _ in models if model.has_network]
        self._width: int | None = max(widths, default=None)

    def digest(self, train: Dataset) -> str:
        """A hash of each model's files or, without a folder, of its behaviour."""
        marks = [
            self._behaviour(model, train) if folder is None else _file_digests(folder)
            for model, folder in self._models
        ]
        return hashlib.sha256(json.dumps(marks).encode()).hexdigest()

    def student_request(self, request: SettingsTree, train: Dataset, device: torch.device) -> SettingsTree:
        return for_student(request, train, device, self._width)

    def extend(self, train: Dataset, key: Sequence[str], group: ProcessGroup) -> Dataset:
        """The pairs, then each distinct source with the teacher's output. `key` identifies both.

        It can be called once. The processes take the parts in turn, and each caches all of them.
        """
        asked, folder = train.select(distinct(train["source"])[0]), entry_path("teacher", *key)
        starts = range(0, len(asked), _SOURCES_IN_A_PART)
        with writing_to_cache():
            entry = open_entry(folder)
        logger.info("Teacher:  %s sources to translate, kept in %s", f"{len(asked):,}", folder)
        shown_at = time.monotonic()
        for turn in (starts[at : at + group.size] for at in range(0, len(starts), group.size)):
            own = self._part(asked, turn[group.rank], folder) if group.rank < len(turn) else b""
            for rank, start in enumerate(turn):
                _keep(entry / f"{start}.json", group.share(own, rank))
            if time.monotonic() - shown_at > _PROGRESS_SECONDS and turn[-1] != starts[-1]:
                shown_at = time.monotonic()
                logger.info("The teacher has done %d%%.", 100 * (turn[-1] + starts.step) // len(asked))
        del self._models, self._combined  # the student needs the device's memory
        return extended(train, _taught(asked, starts, folder), folder.name)

    def _part(self, pairs: Dataset, start: int, folder: Path) -> bytes:
        """The outputs and warnings for the part at `start`, as JSON; from the cache if they are there."""
        with suppress(OSError, ValueError):
            json.loads(kept := (folder / f"{start}.json").read_bytes())
            return kept
        with held_notices() as notices:
            sources = self._read(self._combined, pairs["source"][start : start + _SOURCES_IN_A_PART])
            records = self._task.predict(self._combined, sources, {}, details=False)
        # The teacher numbers its inputs within the part, which would tell the user nothing.
        warnings = [text.partition(": ")[2] for _, text in notices if text.startswith("inputs, ")]
        return json.dumps(
            {"outputs": [clean(record["output"]) for record in records], "warnings": warnings}
        ).encode()

    def _read(self, model: Predictor, sources: Sequence[str]) -> Dataset:
        return self._task.read_inputs(sources, ReadOptions(), model)

    def _behaviour(self, model: Predictor, train: Dataset) -> Any:
        """A model's settings, and its outputs and rounded scores for some sources."""
        with held_notices():
            records = model.predict(self._read(model, train["source"][:_PROBED_SOURCES]), {})
        rounded = json.loads(json.dumps(records), parse_float=lambda number: round(float(number), 2) + 0.0)
        settings = model.settings.model_dump(exclude_none=True)
        # Students' folders store the hash, which was defined with `data` just before `source`.
        names = [name for name in settings if name != "data" and settings[name] != {}]
        names.insert(names.index("source" if "source" in names else "text"), "data")
        return [json.dumps({name: settings[name] for name in names}, default=str), rounded]


def _file_digests(folder: ModelFolder) -> list[str]:
    names = sorted({SETTINGS, WEIGHTS, *folder.manifest().get("files", ())})
    return [file_digest(folder.locate(name)) for name in names if folder.has(name)]


def _keep(path: Path, content: bytes) -> None:
    with writing_to_cache():
        if not path.exists() or path.read_bytes() != content:
            with replacing(path, PRIVATE_FILE) as file:
                file.write(content)


def _part_of(pairs: Dataset, start: int) -> Dataset:
    return pairs.select(range(start, min(start + _SOURCES_IN_A_PART, len(pairs))))


def _taught(asked: Dataset, starts: range, folder: Path) -> Iterator[Dataset]:
    """The sources with the outputs that were kept, a part at a time."""
    warned, blank = set(), []
    for start in starts:
        kept = json.loads((folder / f"{start}.json").read_bytes())
        for warning in kept["warnings"]:
            if (kind := warning.partition("(")[0]) not in warned:
                warned.add(kind)
                logger.warning("The teacher, on some sources: %s", warning)
        outputs = kept["outputs"]
        blank += [start + at for at, output in enumerate(outputs) if is_blank(output)]
        part = _part_of(asked, start).with_columns(targets=[[output] for output in outputs])
        yield part.select(at for at, output in enumerate(outputs) if not is_blank(output))
    asked.warn(blank, "the teacher's output is empty, so only the target is learned.")
