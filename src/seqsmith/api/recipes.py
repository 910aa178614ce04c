"""From a recipe to a trained model and its test scores."""

import time as clock
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from seqsmith.api.model import Model
from seqsmith.api.request import gather_settings, normalise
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
from seqsmith.data.io import FilePath
from seqsmith.data.pairs import Pairs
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
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    started: float | None = None,
) -> RecipeResult:
    """Fetch the data of a named recipe or a recipe file, train or resume, and score the test split.

    The other arguments are those of `train`, and win over the recipe. A download restarts the clock, and
    scoring comes on top of the budget.
    """
    started = clock.monotonic() if started is None else started
    parsed = read_recipe(recipe)
    request = settings_for(parsed, merge(settings or {}, {"arch": arch, "seed": seed, "training.time": time}))
    splits, download_ended = read_splits(parsed, request.get("data", {}))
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
    return RecipeResult(model, model.evaluate(splits["test"]))


def settings_for(recipe: Recipe, given: SettingsTree) -> SettingsTree:
    """The recipe's settings under the `given` ones, checked before anything is downloaded."""
    with naming_file(recipe.path):
        task = TASKS[recipe.task]
        if recipe.task != "seq2seq":
            raise InputError(f"recipes are for seq2seq only. Use seqsmith train {recipe.task}.")
        for key, value in recipe.settings.items():
            if isinstance(value, dict) and key not in task.Settings.model_fields:
                choices = [*RECIPE_KEYS, *task.Settings.model_fields]
                raise InputError(f"unknown section [{key}]. {suggest(key, choices)}")
        task.check(normalise(task, recipe.settings), None)
    task.Settings.parse(given)
    request = normalise(task, training_settings(gather_settings(recipe.path, given)))
    task.check(request, None)
    return request


def read_splits(recipe: Recipe, reading: Mapping[str, Any]) -> tuple[dict[str, Pairs], float | None]:
    """The examples of each split, and the time at which downloading ended, if there was any."""
    places = {name: [recipe.locate(file) for file in split.files] for name, split in recipe.splits.items()}
    needed = [place.data_set for files in places.values() for place in files if isinstance(place, PublicFile)]
    fetched = {name: fetch(name) for name in dict.fromkeys(needed)}
    download_ended = clock.monotonic() if any(found.downloaded for found in fetched.values()) else None
    splits = {}
    for name, split in recipe.splits.items():
        paths = [
            fetched[place.data_set].files[place.name] if isinstance(place, PublicFile) else place
            for place in places[name]
        ]
        splits[name] = split.read(paths, reading)
    return splits, download_ended
