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

import torch

from seqsmith import __version__
from seqsmith.api.model import Model, load
from seqsmith.api.request import weights_digest
from seqsmith.api.training import train
from seqsmith.comparison.entries import Entry
from seqsmith.comparison.scorer import Measures, Scorer, origin_of
from seqsmith.core.errors import InputError
from seqsmith.core.notices import held_notices, logger
from seqsmith.core.settings import SettingsTree, flatten, merge
from seqsmith.data.writing import write_whole
from seqsmith.storage.folder import SETTINGS, WEIGHTS, ModelFolder, logged_scores
from seqsmith.tasks import Task, task_class
from seqsmith.training.progress import Progress

MODELS, OUTPUTS = "models", "outputs"
_REHEARSED, _WARMING = 100, 8  # examples
_SHORTEST_TIMING = 0.2  # seconds; anything quicker is timed again


@dataclass
class Run:
    outputs: list[Any]
    measures: Measures
    facts: dict[str, Any]  # as in comparison.json
    settings: SettingsTree = field(default_factory=dict)
    manifest: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Runner:
    task: str
    scorer: Scorer
    split: tuple[Any, Any] | None  # to train and to validate on
    out: Path
    device: str
    overwrite: bool
    on_progress: Callable[[Progress], None] | None

    def of_outputs(self, given: Any, outputs: list[Any]) -> Run:
        return Run(outputs, self.scorer.measures(outputs), {"source": origin_of(given)})

    def of_model(self, entry: Entry, index: int) -> Run:
        given, name = entry.runs[index], entry.run_name(index)
        if entry.kind == "architecture":
            model, source = self._train(given, self.out / MODELS / name, not index), f"{MODELS}/{name}"
        else:
            model = given if isinstance(given, Model) else load(given, device=self.device)
            source = str(model.folder or "in memory")
        outputs, seconds = self._outputs(model, self.out / OUTPUTS / f"{name}.json")
        networks = [task.network for task, _ in model._members() if isinstance(task, Task)]
        weights = [weight for network in networks for weight in network.parameters()]
        facts = {
            "source": source,
            "seed": model.settings.get("seed"),
            "parameters": sum(weight.numel() for weight in weights) or None,
            "bytes": sum(weight.nbytes for weight in weights) or None,
            "per_second": len(outputs) / seconds,
        }
        run = Run(outputs, self.scorer.measures(outputs), facts, model.settings)
        if model.folder is not None:
            self._read_history(run, ModelFolder(model.folder))
        return run

    def _train(self, request: SettingsTree, folder: Path, first: bool) -> Model:
        assert self.split is not None
        if first and (self.overwrite or not (folder / WEIGHTS).exists()):
            self._rehearse(request)
        data = map(self.scorer.trainable, self.split)
        run = partial(train, self.task, *data, out=folder, settings=request, device=self.device)
        try:
            return run(on_progress=self.on_progress)
        except InputError as error:
            # Only what is in the way is replaced, so that a command with --overwrite resumes too.
            if not (self.overwrite and error.path and Path(error.path).is_relative_to(folder)):
                raise
        return run(on_progress=self.on_progress, overwrite=True)

    def _rehearse(self, request: SettingsTree) -> None:
        """Compile kernels and fill caches off the clock, or the first system would pay for the rest."""
        assert self.split is not None
        parts, whole = self.split, self.scorer.caches_features
        if whole:
            logger.info("Computing the features, and taking one step, before the clock starts.")
        else:
            parts = tuple(part.select(range(min(len(part), _REHEARSED))) for part in parts)
        few = list(map(self.scorer.trainable, parts))
        if issubclass(task_class(self.task, request, few[0]), Task):
            unlimited = {key: value for key, value in flatten(request) if key != "training.time"}
            request = merge(unlimited, {"training.steps": 1})
        with nullcontext() if whole else held_notices(), suppress(Exception):  # the real run reports a fault
            train(self.task, *few, settings=request, device=self.device)

    def _outputs(self, model: Model, path: Path) -> tuple[list[Any], float]:
        """And the seconds that they took. Those of an earlier call are used if nothing has changed."""
        key = self._key(model)
        with suppress(OSError, ValueError, LookupError, TypeError):
            kept = json.loads(path.read_bytes())
            if key and kept["key"] == key and len(kept["outputs"]) == len(self.scorer.inputs):
                return kept["outputs"], float(kept["seconds"])
        with held_notices():
            self.scorer.predict(model, None if self.scorer.caches_features else _WARMING)
        outputs, seconds = self._timed(model)
        if seconds < _SHORTEST_TIMING:
            with held_notices():
                seconds = min(seconds, self._timed(model)[1])
        write_whole(path, [json.dumps({"key": key, "seconds": seconds, "outputs": outputs}).encode()])
        return outputs, seconds

    def _timed(self, model: Model) -> tuple[list[Any], float]:
        began = time.perf_counter()
        return self.scorer.predict(model, None), time.perf_counter() - began

    def _key(self, model: Model) -> str | None:
        if model.folder is None:
            return None
        folder = ModelFolder(model.folder)
        parts = [
            *(__version__, weights_digest(folder), folder.read(SETTINGS).decode(errors="replace")),
            *(
                self.scorer.digest,
                self.scorer.search(model),
                model._device,
                torch.get_num_threads(),
            ),
            [hashlib.sha256(content).hexdigest() for content in model._task.files().values()],
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def _read_history(self, run: Run, folder: ModelFolder) -> None:
        run.manifest = manifest = folder.manifest()
        records = folder.log()
        checks = [record for record in records if record.get("event") == "valid"]
        if not records and "seconds" in manifest:
            checks = [{"seconds": manifest["seconds"], **manifest.get("validation", {})}]
        curve = [
            {"seconds": check["seconds"], **self.scorer.validation(logged_scores(check), run.outputs)}
            for check in checks
        ]
        files = [WEIGHTS, *manifest.get("files", ())]
        run.facts |= {
            "bytes": sum(folder.locate(name).stat().st_size for name in files if folder.has(name)),
            "training_seconds": records[-1].get("seconds") if records else manifest.get("seconds"),
            "steps": manifest.get("steps"),
            "curve": curve,
        }
