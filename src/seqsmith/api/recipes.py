"""From a recipe to a trained model and its test scores."""

import time as clock
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from seqsmith.api.facts import CARD, Data
from seqsmith.api.model import Model
from seqsmith.api.request import choose_method, gather_settings, normalise
from seqsmith.api.training import train
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge, suggest
from seqsmith.data.catalogue.download import fetch
from seqsmith.data.catalogue.recipes import (
    RECIPE_KEYS,
    PublicFile,
    Recipe,
    naming_file,
    read_recipe,
    training_settings,
)
from seqsmith.data.dataset import Dataset
from seqsmith.data.io import FilePath
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks import TASKS
from seqsmith.training.progress import Progress


class RecipeResult(NamedTuple):
    model: Model
    scores: dict[str, Any]  # on the test split, as `Model.evaluate` gives them


def run_recipe(
    recipe: FilePath,
    *,
    out: FilePath | None = None,
    time: str | float | None = None,
    arch: str | None = None,
    seed: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    encoding: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    started: float | None = None,
) -> RecipeResult:
    """Fetch the data of a named recipe or a recipe file, train or resume, and score the test split.

    The other arguments are those of `train`, and win over the recipe. `encoding` holds for the splits that
    name none. A download restarts the clock, and scoring comes on top of the budget.
    """
    started = clock.monotonic() if started is None else started
    parsed = read_recipe(recipe)
    named = {"arch": arch, "seed": seed, "training.time": time, "data.encoding": encoding}
    request = settings_for(parsed, merge(settings or {}, named))
    splits, download_ended = read_splits(parsed, request)
    model = train(
        parsed.task,
        splits["train"],
        splits.get("valid"),
        out=out,
        device=device,
        threads=threads,
        settings=request,
        overwrite=overwrite,
        on_progress=on_progress,
        started=download_ended or started,
    )
    logger.info("Scoring the %s test examples.", f"{len(splits['test']):,}")
    scores = model.evaluate(splits["test"])
    if model.folder is None or CARD in ModelFolder(model.folder).manifest():
        model._record(model._facts.with_test(Data.of(model._task, splits["test"]), scores))
    return RecipeResult(model, scores)


def settings_for(recipe: Recipe, given: SettingsTree) -> SettingsTree:
    """The recipe's settings under the `given` ones, checked before anything is downloaded."""
    with naming_file(recipe.path):
        method = choose_method(recipe.task, recipe.settings)
        for key, value in recipe.settings.items():
            if isinstance(value, dict) and key not in method.Settings.model_fields:
                choices = [*RECIPE_KEYS, *method.Settings.model_fields]
                raise InputError(f"unknown section [{key}]. {suggest(key, choices)}")
        method.check(normalise(method, recipe.settings), None)
    gathered = training_settings(gather_settings(recipe.path, given))
    method = choose_method(recipe.task, gathered)
    method.Settings.parse(given)  # so that a recipe's own key, such as `test`, is refused and not dropped
    request = normalise(method, gathered)
    method.check(request, None)
    return request


def read_splits(recipe: Recipe, request: SettingsTree) -> tuple[dict[str, Dataset], float | None]:
    """The examples of each split, and the time at which downloading ended, if there was any."""
    places = {name: [recipe.locate(file) for file in split.files] for name, split in recipe.splits.items()}
    needed = [place.data_set for files in places.values() for place in files if isinstance(place, PublicFile)]
    fetched = {name: fetch(name) for name in dict.fromkeys(needed)}
    download_ended = clock.monotonic() if any(found.downloaded for found in fetched.values()) else None
    paths = {
        name: [fetched[one.data_set].files[one.name] if isinstance(one, PublicFile) else one for one in files]
        for name, files in places.items()
    }
    task, splits = TASKS[recipe.task].variant(request, paths["train"]), {}
    for name, split in recipe.splits.items():
        with naming_file(recipe.path):
            options = task.schema.parse_options(merge(request.get("data", {}), split.reading), name)
        splits[name] = split.select_lines(task.read(paths[name], options))
    return splits, download_ended
