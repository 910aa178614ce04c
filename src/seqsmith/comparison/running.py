"""One run of one system: training it, decoding the test data with it, and keeping what came out."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from seqsmith import __version__
from seqsmith.api.evaluation import seen_facts
from seqsmith.api.model import Model, load
from seqsmith.api.request import choose_method, weights_digest
from seqsmith.api.training import train
from seqsmith.comparison.entries import Entry
from seqsmith.comparison.scoring import TestSet
from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile
from seqsmith.core.notices import held_notices, logger
from seqsmith.core.settings import SettingsTree, flatten, merge, portable_name
from seqsmith.data.dataset import Dataset
from seqsmith.data.output_files import origin_of
from seqsmith.data.seen import SEEN
from seqsmith.storage.folder import MEMBERS, SETTINGS, WEIGHTS, ModelFolder, logged_scores
from seqsmith.tasks.base import Measures
from seqsmith.training.progress import Progress

MODELS, OUTPUTS = "models", "outputs"
_WARM_UP_TRAINING, _WARM_UP_DECODING = 100, 8  # examples
_SHORTEST_TIMING = 0.2  # seconds; anything quicker is timed again


@dataclass
class ScoredRun:
    outputs: list[Any]
    measures: Measures
    facts: dict[str, Any]  # as in comparison.json
    settings: SettingsTree = field(default_factory=dict)
    manifest: dict[str, Any] = field(default_factory=dict)
    seen: NDArray[np.bool_] | None = None  # the test examples that a model was trained on
    confidences: list[float] | None = None  # in each output, if the task tells


@dataclass(frozen=True)
class Runner:
    """Trains, runs and scores systems. Models and outputs are kept under `out`, so that a rerun resumes."""

    test: TestSet
    split: tuple[Dataset, Dataset] | None  # to train and to validate on
    out: Path
    device: str
    overwrite: bool
    on_progress: Callable[[Progress], None] | None
    fold: int | None = None

    def score_outputs(self, given: Any, outputs: list[Any]) -> ScoredRun:
        return ScoredRun(outputs, self.test.measure(outputs), {"source": portable_name(origin_of(given))})

    def score_model(self, entry: Entry, index: int) -> ScoredRun:
        given, name = entry.runs[index], entry.run_name(index)
        name += f".fold{self.fold}" if self.fold else ""
        if entry.kind == "architecture":
            is_first = not index and self.fold in (None, 1)
            model, source = self._train(given, self.out / MODELS / name, is_first), f"{MODELS}/{name}"
        else:
            model = given if isinstance(given, Model) else load(given, device=self.device)
            source = portable_name(model.folder or "in memory")
        outputs, seconds = self._outputs(model, self.out / OUTPUTS / f"{name}.json")
        networks = [member.network for member, _ in model._predictor.members if member.has_module]
        weights = [weight for network in networks for weight in network.parameters()]
        seen = self.test.seen_by(model._predictor.seen)
        facts = {
            "source": source,
            "seed": model.settings.get("seed"),
            "parameters": sum(weight.numel() for weight in weights) or None,
            "bytes": sum(weight.nbytes for weight in weights) or None,
            "per_second": len(outputs) / seconds,
            **seen_facts(model._predictor.seen, seen),
        }
        run = ScoredRun(outputs, self.test.measure(outputs), facts, model.settings, seen=seen)
        if not index:
            with held_notices(), model._using_threads():
                run.confidences = self.test.task.confidences(model._predictor, self.test.data)
        if model.folder is not None:
            self._read_history(run, ModelFolder(model.folder))
        return run

    def _train(self, request: SettingsTree, folder: Path, first: bool) -> Model:
        assert self.split is not None
        if first and (self.overwrite or not (folder / WEIGHTS).exists()):
            self._warm_up(request)
        task = self.test.task.name
        run = partial(train, task, *self.split, out=folder, settings=request, device=self.device)
        try:
            return run(on_progress=self.on_progress)
        except InputError as error:
            # Only what is in the way is replaced, so that a command with --overwrite resumes too.
            if not (self.overwrite and error.path and Path(error.path).is_relative_to(folder)):
                raise
        return run(on_progress=self.on_progress, overwrite=True)

    def _warm_up(self, request: SettingsTree) -> None:
        """Compile kernels and fill caches off the clock, or the first system would pay for the rest."""
        assert self.split is not None
        task, parts, whole = self.test.task.name, list(self.split), self.test.task.caches_features
        if whole:
            logger.info("Computing the features, and taking one step, before the clock starts.")
        else:
            parts = [part.select(range(min(len(part), _WARM_UP_TRAINING))) for part in parts]
        if choose_method(task, request, parts[0]).trains_network:
            unlimited = {key: value for key, value in flatten(request) if key != "training.time"}
            request = merge(unlimited, {"training.steps": 1})
        with nullcontext() if whole else held_notices(), suppress(Exception):  # the real run reports a fault
            train(task, *parts, settings=request, device=self.device, on_progress=lambda progress: None)

    def _outputs(self, model: Model, path: Path) -> tuple[list[Any], float]:
        """The outputs and the seconds that they took; read from `path` if nothing has changed."""
        key = self._key(model)
        with suppress(OSError, ValueError, LookupError, TypeError):
            kept = json.loads(path.read_bytes())
            if key and kept["key"] == key and len(kept["outputs"]) == len(self.test.data):
                return kept["outputs"], float(kept["seconds"])
        with held_notices():
            self.test.outputs(model, None if self.test.task.caches_features else _WARM_UP_DECODING)
        outputs, seconds = self._timed(model)
        if seconds < _SHORTEST_TIMING:
            with held_notices():
                seconds = min(seconds, self._timed(model)[1])
        content = json.dumps({"key": key, "seconds": seconds, "outputs": outputs}).encode()
        OutputFile(path, overwrite=True, parents=True).write([content])
        return outputs, seconds

    def _timed(self, model: Model) -> tuple[list[Any], float]:
        began = time.perf_counter()
        return self.test.outputs(model), time.perf_counter() - began

    def _key(self, model: Model) -> str | None:
        """A hash of all that decides a model's outputs and their timing. None if it has no folder."""
        if model.folder is None:
            return None
        folder = ModelFolder(model.folder)
        parts = {
            "version": __version__,
            "weights": weights_digest(folder),
            "settings": folder.read(SETTINGS).decode(errors="replace"),
            "files": [hashlib.sha256(content).hexdigest() for content in model._predictor.files().values()],
            "test": self.test.digest,
            "search": self.test.search_options(model),
            "machine": [model._device, torch.get_num_threads()],
        }
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def _read_history(self, run: ScoredRun, folder: ModelFolder) -> None:
        run.manifest = manifest = folder.manifest()
        records = folder.log()
        checks = [record for record in records if record.get("event") == "valid"]
        if not records and "seconds" in manifest:
            checks = [{"seconds": manifest["seconds"], **manifest.get("validation", {})}]
        scores = partial(self.test.task.learning_curve, self.test.data, run.outputs)
        curve = [{"seconds": check["seconds"], **scores(logged_scores(check))} for check in checks]
        files = {WEIGHTS, *manifest.get("files", ())} - {SEEN}
        run.facts |= {
            "bytes": sum(folder.locate(name).stat().st_size for name in files if folder.has(name))
            + sum(path.stat().st_size for path in folder.locate(MEMBERS).glob("*/*")),
            "training_seconds": records[-1].get("seconds") if records else manifest.get("seconds"),
            "steps": manifest.get("steps"),
            "curve": curve,
        }
