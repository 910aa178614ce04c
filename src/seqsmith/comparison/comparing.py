"""Comparing systems on one test set, with the same split and budget for those that are trained here."""

import math
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seqsmith import __version__
from seqsmith.api.console import watching
from seqsmith.api.model import Model, load, positive_count
from seqsmith.api.request import choose_method, gather_settings, reading_settings
from seqsmith.comparison import entries
from seqsmith.comparison.entries import Entry
from seqsmith.comparison.folder import input_paths, prepare_folder, request_digest, without_folders
from seqsmith.comparison.folds import FoldRunner, make_folds
from seqsmith.comparison.result import Comparison
from seqsmith.comparison.running import MODELS, Runner, ScoredRun
from seqsmith.comparison.scoring import TestSet
from seqsmith.comparison.summary import summarise
from seqsmith.core.errors import InputError, SeqsmithError
from seqsmith.core.notices import held_notices, logger
from seqsmith.core.settings import SettingsTree, flatten, merge, suggest
from seqsmith.data.batching import Indices
from seqsmith.data.dataset import Dataset, splitting_exactly
from seqsmith.data.io import FilePath
from seqsmith.data.options import ReadOptions
from seqsmith.data.remembered import as_trained, noted, recall
from seqsmith.data.seen import SeenInputs, was_split_exactly
from seqsmith.kernels.device import choose_device, using_threads
from seqsmith.metrics.measures import Measure
from seqsmith.pages.document import require_plots
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks import TASKS
from seqsmith.tasks.base import Task
from seqsmith.tasks.method import NeuralSettings
from seqsmith.tasks.predictor import Options, Predictor
from seqsmith.training.progress import Progress


def compare(
    task: str,
    train: Any = None,
    valid: Any = None,
    *,
    test: Any = None,
    folds: int | None = None,
    arch: Iterable[str] | Mapping[str, Any] | None = None,
    pretrained: FilePath | None = None,
    models: Iterable[Model | FilePath] | Mapping[str, Any] | None = None,
    predictions: Iterable[FilePath] | Mapping[str, Any] | None = None,
    out: FilePath | None = None,
    time: str | float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    seeds: int | Iterable[int] = 1,
    seed: int | None = None,
    metric: str | None = None,
    beam: int | None = None,
    tokenizer: str | None = None,
    lowercase: bool = False,
    device: str | None = None,
    threads: int | None = None,
    config: FilePath | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    **reading: Any,
) -> Comparison:
    """Score systems on `test`: architectures to train, trained `models`, and other systems' `predictions`.

    Each of the three is a list, or a mapping from names. In a mapping, an architecture may be its settings,
    and a list of models or of `pathlib.Path`s is several runs of one system. The budget is that of each
    run. `seeds` is a number of runs or a list of seeds; `seed` chooses the one split, and the first run.
    The same call with the same `out` resumes; another needs `overwrite`.
    Without `out`, nothing is kept on disk.

    With `folds` in place of `test`, the systems are cross-validated on `train`. One is then enough, and
    without any it is the task's default.
    """
    if out is not None:
        require_plots()
    _check_folds(folds, train, test)
    tested = TASKS[task].variant({}, train if folds else test)
    arch = {"default": {}} if folds and not (arch or models or predictions) else arch
    options = _options(tested, beam=beam, tokenizer=tokenizer, lowercase=lowercase or None)
    budget = {"time": time, "epochs": epochs, "steps": steps}
    named = {"seed": seed, "pretrained": pretrained, "training": budget}
    shared = gather_settings(config, merge(settings or {}, named, reading_settings("compare", reading)))
    first_seed = NeuralSettings.parse({"seed": shared.get("seed", 1)}).seed
    trained = entries.architectures(task, arch, shared, entries.seed_list(seeds, first_seed), train)
    given, written = entries.trained_models(task, models), entries.given_outputs(predictions)
    entries.check_names([*trained, *given, *written], fewest=1 if folds else 2)
    if folds and not trained:
        raise InputError("--folds applies only to training. Add an --arch, or give the data as --test.")
    _check_training(bool(trained), shared, train=train, valid=valid, seeds=None if seeds == 1 else seeds)
    place = str(choose_device(device))

    with ExitStack() as scope:
        scope.enter_context(using_threads(threads))
        on_progress = scope.enter_context(watching(on_progress))
        stored = [] if out is None or overwrite else Path(out, MODELS).glob("*")
        with splitting_exactly(any(map(was_split_exactly, stored))):
            split = _split(task, train, valid, shared) if trained and not folds else None
        first = None if folds else _first_predictor(given, tested)
        tested.schema.parse_options(shared.get("data", {}), "data")
        read_options = tested.remembered_options(first, shared.get("data", {}))
        read_options = as_trained(read_options, split[0]) if split else read_options
        data = tested.read_test(train if folds else test, read_options, first, split[0] if split else None)
        if not shared.get("data", {}).keys() & {"source_column", "target_column"}:
            _check_columns(given, tested, data)
        test_set = TestSet(
            tested, data, options, make_folds(tested, data, folds, shared, first_seed) if folds else None
        )
        parts = _fold_splits(test_set, valid, shared)
        tested.check_measure_options(test_set.measure_options)
        if metric is not None and metric not in (rankable := tested.rankable(data)):
            raise InputError(f"cannot rank by '{metric}'. {suggest(str(metric), rankable)}")
        outputs = {
            one.name: [tested.read_outputs(run, data, read_options) for run in one.runs] for one in written
        }
        folder = Path(scope.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        listed = [*written, *given, *trained]
        inputs = input_paths(listed, train, valid, test, config)
        if out is not None:
            digest = request_digest(
                test_set, split or [one for _, own in parts for one in own], listed, outputs, metric
            )
            prepare_folder(folder, digest, test_set, listed, inputs, overwrite)
        runner = Runner(test_set, split, folder, place, overwrite, on_progress)
        if folds:
            runner = FoldRunner(test_set, None, folder, place, overwrite, on_progress, folds=parts)
        systems, failures = _run_all(runner, listed, outputs)
        record: dict[str, Any] = {"format_version": 1, "seqsmith_version": __version__, "task": task}
        machine = {"device": place, "threads": torch.get_num_threads()}
        # What was held out of the training data has chosen the weights, so it is no fair test either.
        used = split[: 2 if valid is None else 1] if split else ()
        marks = [test_set.seen_by(SeenInputs.of(tested.input_keys(part))) for part in used]
        marks += [run.seen for runs in systems.values() for run in runs if run.seen is not None]
        record |= summarise(test_set, systems, metric, np.any([np.zeros(len(data), bool), *marks], 0))
        split = parts[0][1] if parts else split
        record |= {"training": split and _training(split, shared), "machine": machine}
        paths = [*inputs, str(folder)]
        record["failures"] = {label: without_folders(cause, paths) for label, cause in failures.items()}
        for part in filter(None, (record["test"], record["training"])):
            part["origin"] = without_folders(part["origin"], paths)
        comparison = Comparison(record)
    if out is not None:
        comparison.save(out, overwrite=True)
    return comparison


def _options(task: Task, **options: Any) -> Options:
    """Those that were given. One that the task does not take is refused."""
    given = {name: value for name, value in options.items() if value is not None}
    if "beam" in given:
        given["beam"] = positive_count("beam", given["beam"])
    for name in given:
        if name not in task.compare_options:
            raise InputError(f"{name} does not apply to the task {task.name}. Leave it out.")
    return given


def _check_folds(folds: Any, train: Any, test: Any) -> None:
    if folds is None and test is None:
        raise InputError(
            "give the data to score on with --test, or cross-validate on --train with --folds 5."
        )
    if folds is not None and (test is not None or train is None):
        raise InputError("--folds scores on the parts of --train. Give --train, and leave --test out.")
    if folds is not None and not (isinstance(folds, Integral) and int(folds) > 1):
        raise InputError(f"folds must be a whole number of at least 2 (given {folds!r})")


def _check_training(trains: bool, shared: SettingsTree, **given: Any) -> None:
    if trains and given["train"] is None:
        raise InputError("--arch needs data to train on. Add --train, or give trained models with --model.")
    idle = [name for name, value in given.items() if value is not None]
    idle += [key for key, _ in flatten(shared) if not key.startswith("data.")]
    if idle and not trains:
        raise InputError(f"{idle[0]} applies only to training. Leave it out, or add an --arch to train.")


def _split(task: str, train: Any, valid: Any, shared: SettingsTree) -> tuple[Dataset, Dataset]:
    """Read and hold out once, as for a network, whatever the architectures and their seeds."""
    method = choose_method(task, {}, train)
    request = {key: value for key, value in flatten(shared) if entries.has_setting(method.Settings, key)}
    request = {key: value for key, value in request.items() if key.startswith("data.") or "." not in key}
    return method.split(train, valid, merge(request))


def _fold_splits(
    test: TestSet, valid: Any, shared: SettingsTree
) -> list[tuple[Indices, tuple[Dataset, Dataset]]]:
    """For each fold, its rows; and the other folds, to train and to validate on."""
    parts: list[tuple[Indices, tuple[Dataset, Dataset]]] = []
    numbers = test.folds.numbers if test.folds else np.zeros(0, np.int64)
    for number in np.unique(numbers):
        with held_notices() if parts else nullcontext():  # which would repeat themselves
            split = _split(test.task.name, test.data.select(np.flatnonzero(numbers != number)), valid, shared)
        valid = None if valid is None else split[1]
        parts.append((np.flatnonzero(numbers == number), split))
    return parts


def _training(split: tuple[Dataset, Dataset], shared: SettingsTree) -> dict[str, Any]:
    budget = {key: shared.get("training", {}).get(key) for key in ("time", "epochs", "steps")}
    parsed = NeuralSettings.parse(merge({"training": budget})).training.model_dump(include=set(budget))
    return {"origin": split[0].origin, "examples": len(split[0]), "validation": len(split[1]), **parsed}


def _first_predictor(given: list[Entry], task: Task) -> Predictor | None:
    """That of the first model that loads and suits the test data. Any other is reported when it is run."""
    for run in (run for entry in given for run in entry.runs):
        with suppress(SeqsmithError):
            model = run if isinstance(run, Model) else load(run, device="cpu")
            if model._task is task:
                return model._predictor
    return None


def _check_columns(given: list[Entry], task: Task, data: Dataset) -> None:
    """The test table is read once, so no model may have been trained on other columns of it."""
    if not (header := data.info.get("header")):
        return
    for name, run in ((entry.name, run) for entry in given for run in entry.runs):
        trained = None
        with suppress(SeqsmithError):  # a damaged model is reported when it is run
            settings = run.settings if isinstance(run, Model) else ModelFolder(run).settings()
            trained = ReadOptions.parse(settings.get("data", {})).table
        for role, columns in recall(header, trained, task.schema.meaning).items():
            used = [number - 1 for number in noted(data)["table"]["numbers"].get(role, ())]
            if used and used != columns:
                own, others = (", ".join(repr(header[at]) for at in side) for side in (columns, used))
                cause = f"{name} was trained on {own} where the comparison reads {others}."
                remedy = "Leave it out, or choose the columns with --source-column and --target-column."
                raise InputError(f"{cause} {remedy}", data.origin)


def _run_all(
    runner: Runner, listed: list[Entry], outputs: dict[str, list[Any]]
) -> tuple[dict[str, list[ScoredRun]], dict[str, str]]:
    """The scored runs of each system, and the cause of each failure.

    All first runs precede all second ones, so that a change in the machine's load affects every system.
    """
    turns = sorted(((at, entry) for entry in listed for at in range(len(entry.runs))), key=lambda one: one[0])
    systems: dict[str, list[ScoredRun]] = {}
    errors: dict[str, Exception] = {}
    for count, (index, entry) in enumerate(turns, 1):
        which = f"seed {entry.runs[index]['seed']}" if entry.kind == "architecture" else f"run {index + 1}"
        label = f"{entry.name}, {which}" if len(entry.runs) > 1 else entry.name
        logger.info("[%d/%d] %s", count, len(turns), label)
        try:
            if entry.kind == "predictions":
                run = runner.score_outputs(entry.runs[index], outputs[entry.name][index])
            else:
                run = runner.score_model(entry, index)
            if not all(math.isfinite(one.value) for one in run.measures.values() if isinstance(one, Measure)):
                raise SeqsmithError("its scores are not finite numbers.")
            systems.setdefault(entry.name, []).append(run)
        except Exception as error:  # a user's own network can raise anything
            errors[label] = error
            logger.warning("%s failed: %s", label, _cause(error))
            logger.debug("Where it failed:", exc_info=True)
    if not systems:
        raise next(iter(errors.values()))
    return systems, {label: _cause(error) for label, error in errors.items()}


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, SeqsmithError) else f"{type(error).__name__}: {error}"
