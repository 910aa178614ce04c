"""From raw data to a model folder."""

import json
import os
import tempfile
import time as clock
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import torch

from seqsmith import __version__
from seqsmith.api.checking import report_quick_checks
from seqsmith.api.console import watching
from seqsmith.api.evaluation import baseline_report, unseen_validation
from seqsmith.api.facts import CARD, Base, Data, Facts, language_codes
from seqsmith.api.loading import restore
from seqsmith.api.model import Model, ensemble, load
from seqsmith.api.request import (
    RunIdentity,
    choose_method,
    content_digest,
    gather_settings,
    normalise,
    reading_settings,
    weights_digest,
)
from seqsmith.api.saving import model_files
from seqsmith.core.allocator import keep_freed_memory
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, flatten, merge
from seqsmith.data.dataset import Dataset, splitting_exactly
from seqsmith.data.io import FilePath
from seqsmith.data.remembered import as_trained, noted
from seqsmith.data.seen import NOT_RECORDED, SeenInputs, was_split_exactly
from seqsmith.kernels.device import using_threads
from seqsmith.storage.folder import MANIFEST, RESUME, ModelFolder
from seqsmith.storage.lock import check_folder, lock_folder
from seqsmith.tasks.method import LabellingTeacher, Method, Run, Teacher
from seqsmith.tasks.predictor import Predictor
from seqsmith.training.distributed import ProcessGroup, join_process_group
from seqsmith.training.progress import Progress
from seqsmith.training.reporting import require_tensorboard

GivenTeacher = Model | FilePath


def train(
    task: str,
    train: Any,
    valid: Any = None,
    *,
    test: Any = None,
    out: FilePath | None = None,
    arch: str | None = None,
    encoder: str | None = None,
    decoder: str | None = None,
    time: str | float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    init: FilePath | None = None,
    pretrained: FilePath | None = None,
    teacher: GivenTeacher | Sequence[GivenTeacher] | None = None,
    unlabelled: Any = None,
    dictionary: FilePath | None = None,
    monolingual: FilePath | None = None,
    languages: str | Sequence[str] | None = None,
    config: FilePath | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    started: float | None = None,
    **reading: Any,
) -> Model:
    """Train a model into the folder `out`, or resume doing so, and return it.

    `train` and `valid` are a file, a tuple of parallel files, a list of pairs or a data frame. `settings`
    holds any others by dotted or nested key, as `--set` does. Whatever is left out is chosen from the data
    and the budget. `time` counts from the call, or from `started`, a reading of `time.monotonic()`.
    Without `out`, the model stays in memory until its `save`. `test` is checked first and scored last,
    beside a trivial baseline; the result is the model's `test_scores`. Those go into the folder's model card,
    as do the `languages`, such as `("de", "en")`, by which `serve` also chooses among translators.

    A `seq2seq` model with a `teacher`, or a list of them as an ensemble, also learns its outputs. It can
    learn from a `dictionary`, a table of words and their translations, and from `monolingual` target text.
    A tagger or a classifier can start from a `pretrained` text encoder, a hub name or a folder. With a
    `teacher`, it also learns what that makes of `unlabelled` inputs: a file, a list or a data frame.
    The other keywords say how to read the data, as `source_column` and `encoding` do.
    Under `torchrun`, the processes train one model. Each gets it back, and rank 0 alone writes `out`.
    """
    started = clock.monotonic() if started is None else started
    named: dict[str, Any] = {"arch": arch, "encoder.name": encoder, "decoder.name": decoder, "seed": seed}
    named |= {"dictionary": dictionary, "monolingual": monolingual}
    in_memory = not isinstance(unlabelled, str | os.PathLike | None)
    named |= {"pretrained": pretrained, "unlabelled": None if in_memory else unlabelled}
    named |= reading_settings("train", reading)
    budget = {"training": {"time": time, "epochs": epochs, "steps": steps}}
    keep_freed_memory()
    with join_process_group(device) as (group, chosen_device), ExitStack() as scope:
        on_progress = scope.enter_context(watching(on_progress))
        gathered = gather_settings(config, merge(settings or {}, named, budget))
        method = choose_method(task, gathered, train)
        request = normalise(method, gathered)
        codes = None if languages is None else language_codes(languages, method.task.translates)
        if request.get("training", {}).get("tensorboard"):
            require_tensorboard()
        if group.size > 1 and not method.trains_network:
            raise InputError("a statistical model is counted by one process. Start it without torchrun.")
        given = dict(flatten(request))
        files = {
            key: path for key, path in method.Settings.parse(request).named_files().items() if key in given
        }
        if out is not None and group.is_main:
            # Settings may come from the folder itself, as long as its model is only resumed.
            check_folder(
                Path(out), [init, [train, valid, test, config, *files.values()] if overwrite else ()]
            )
        initial = None if init is None or not group.is_main else _initial_model(method, init)
        if group.is_main:
            method.check(request, initial)
        teaching = None if teacher is None else _teacher(method, teacher, out, device, threads)
        labels_inputs, has_inputs = (
            "unlabelled" in method.Settings.model_fields,
            in_memory or "unlabelled" in request,
        )
        if has_inputs and not labels_inputs:
            raise InputError("only a tagger or a classifier learns from unlabelled text. Leave it out.")
        if labels_inputs and has_inputs != bool(teaching):
            raise InputError("--teacher and --unlabelled go together: the one labels the other's text.")
        if in_memory:
            cast("LabellingTeacher", teaching).take(unlabelled)
        inherited = {} if init is None else _trained_table(method, request, initial, group)
        is_earlier = group.is_main and out is not None and not overwrite and was_split_exactly(out)
        with splitting_exactly(bool(group.exchange(is_earlier).any())):
            train, valid = method.split(train, valid, merge(request, inherited))
        if test is not None:
            options = method.task.remembered_options(None, request.get("data", {}))
            test = method.task.read_test(test, as_trained(options, train), None, train)
        identity = RunIdentity(
            task,
            request,
            method.digest(train, request),
            method.task.digest(valid),
            None if init is None or initial is None else weights_digest(ModelFolder(init)),
            None if teaching is None else teaching.digest(train),
            {key: content_digest(Path(path)) if group.is_main else None for key, path in files.items()},
        )
        identity.require_shared(group)
        data = {"training": Data(examples=len(train), hash=identity.train_digest)}
        data |= {"validation": Data(examples=len(valid), hash=identity.valid_digest)} if valid else {}
        base = (
            None if init is None or initial is None else Facts.stored(ModelFolder(init).read(MANIFEST)).base
        )
        folder, state = None, None
        if group.is_main:
            path = Path(scope.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
            lock = scope.enter_context(lock_folder(path, overwrite, identity.difference))
            folder, state = lock.folder, lock.state
        scope.enter_context(using_threads(threads))
        scope.enter_context(torch.random.fork_rng([]))  # the caller's random numbers go on undisturbed
        seen = _seen_inputs(method, train, initial, folder, state == "new", group)
        if group.exchange(state == "finished").any():
            predictor = method.ready(None if folder is None else restore(folder)[1], chosen_device, group)
            logger.info(
                "%s is already trained with these data and settings; --overwrite trains it anew.", out
            )
        else:
            if group.is_main:
                report_quick_checks(method.task, train)
            valid, valid_facts = unseen_validation(method.task, valid, seen)
            record = identity.record() | {"validation_data": valid_facts, CARD: None}
            run = Run(
                folder,
                {"seqsmith_version": __version__, **record},
                started,
                chosen_device,
                torch.get_num_threads(),
                group,
                state == "resume",
                initial,
                teaching,
                on_progress,
                seen,
            )
            predictor = method.fit(train, valid, merge(request, {"data": noted(train)}), run)
        if not predictor.seen.is_known:  # else the method learned from more, and says so
            predictor.seen = seen
        if folder is not None:
            folder.remove(RESUME)
        kept = model_files(ModelFolder(folder.path)) if folder is not None and out is None else None
        scope.close()
        group.exchange()  # the other processes wait here until the folder is complete
    model = Model(Path(out) if out is not None and group.is_main else None, method.task, predictor, threads)
    model._kept = kept
    if not group.is_main:
        return model
    facts = Facts.stored(kept[MANIFEST]) if kept else model._facts
    if name := predictor.base_model:
        facts = facts.updated(base=facts.base or base or Base.named(name))
    # A model that was finished without a card gets one only if the command adds to it.
    if out is None or codes or test is not None or CARD in ModelFolder(out).manifest():
        model._record(facts.updated(data=facts.data | data, languages=codes or facts.languages))
    if test is not None:
        logger.info("Scoring the %s test %s.", f"{len(test):,}", method.task.unit)
        scores = model.evaluate(test)
        model.test_scores = scores | baseline_report(method.task, train, test, scores["signatures"])
        model._record(model._facts.with_test(Data.of(method.task, test), model.test_scores))
    return model


def _seen_inputs(
    method: Method,
    train: Dataset,
    initial: Predictor | None,
    folder: ModelFolder | None,
    is_new: bool,
    group: ProcessGroup,
) -> SeenInputs:
    """What the model is trained on, and what its `initial` model was. A stored run has its own record."""
    seen = NOT_RECORDED
    if folder is not None:
        seen = SeenInputs.of(method.task.input_keys(train)) if is_new else SeenInputs.stored(folder)
    if is_new and initial is not None:
        seen |= initial.seen
    return SeenInputs.load(group.share(seen.dump()))


def _initial_model(method: Method, init: FilePath) -> Predictor:
    """The model to fine-tune."""
    its_method, initial = restore(ModelFolder(init))
    if not (method.trains_network and initial.neural_part().has_network):
        raise InputError("statistical models are counted anew, not fine-tuned. Leave --init out.", init)
    if its_method.task is not method.task:
        raise InputError(f"the --init model was not trained for {method.task.name}.", init)
    return initial


def _trained_table(
    method: Method, request: SettingsTree, initial: Predictor | None, group: ProcessGroup
) -> SettingsTree:
    """The setting by which fine-tuning finds the columns of `initial`, which only the main process has."""
    table = method.task.remembered_options(initial, request.get("data", {})).table
    return json.loads(group.share(json.dumps({"data.table": table and table.model_dump()}).encode()))


def _teacher(
    method: Method, given: Any, out: FilePath | None, device: str | None, threads: int | None
) -> Teacher:
    if not method.takes_teacher:
        raise InputError(
            "only a neural seq2seq model, a tagger or a classifier can have a teacher. Leave --teacher out."
        )
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed or not all(isinstance(one, Model | str | os.PathLike) for one in listed):
        raise InputError("teacher must be a model, a model folder, or a list of them.")
    models = [one if isinstance(one, Model) else load(one, device=device, threads=threads) for one in listed]
    for model in models:
        if model.task != method.task.name:
            raise InputError(f"a teacher must be a {method.task.name} model, not {model.task}.", model.folder)
        if out is not None and model.folder and model.folder.resolve().is_relative_to(Path(out).resolve()):
            raise InputError("this is the teacher's folder. Give the student another --out.", out)
    members = [(model._predictor, ModelFolder(model.folder) if model.folder else None) for model in models]
    return method.teacher(members, ensemble(models)._predictor)
