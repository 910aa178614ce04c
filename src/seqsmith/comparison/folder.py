"""A comparison's folder: whether its results may be replaced, and which paths they may name."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from seqsmith.api.model import Model
from seqsmith.api.request import weights_digest
from seqsmith.comparison.entries import Entry
from seqsmith.comparison.result import FILES, JSON
from seqsmith.comparison.running import MODELS, OUTPUTS
from seqsmith.comparison.scoring import TestSet
from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile, named_paths, refuse_inputs
from seqsmith.core.settings import flatten, portable_name
from seqsmith.data.dataset import Dataset
from seqsmith.storage.folder import ModelFolder

_MARK = ".comparison"  # it holds the digest of the request


def request_digest(
    test: TestSet,
    split: Iterable[Dataset],
    listed: list[Entry],
    outputs: Mapping[str, Any],
    metric: str | None,
) -> str:
    """A hash of all that makes two comparisons the same one."""
    systems = {
        entry.name: list(map(_model_digest, entry.runs))
        if entry.kind == "model"
        else outputs.get(entry.name, entry.runs)
        for entry in listed
    }
    parts = [test.task.name, test.digest, list(map(test.task.digest, split)), test.options, metric, systems]
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()


def _model_digest(model: Any) -> str | None:
    if (folder := _folder_of(model)) is None:
        return uuid.uuid4().hex  # a model in memory cannot be recognised
    with suppress(InputError):  # a damaged one is reported when it is run
        return weights_digest(ModelFolder(folder))
    return None


def _folder_of(run: Any) -> Any:
    return run.folder if isinstance(run, Model) else run


def input_paths(listed: list[Entry], *data: Any) -> list[str]:
    """The files and folders that a comparison reads."""
    runs = [_folder_of(run) for entry in listed if entry.kind == "model" for run in entry.runs]
    runs += [run for entry in listed if entry.kind == "predictions" for run in entry.runs]
    settings = [run for entry in listed if entry.kind == "architecture" for run in entry.runs]
    texts = [value for run in settings for _, value in flatten(run) if isinstance(value, str)]
    return list(named_paths([*data, *runs, *(text for text in texts if text != portable_name(text))]))


def prepare_folder(
    folder: Path, digest: str, test: TestSet, listed: list[Entry], inputs: list[str], overwrite: bool
) -> None:
    """Mark the folder as this comparison's. Another one's results are replaced only with `overwrite`."""
    is_ours = (folder / _MARK).is_file()
    results = [folder / name for name in (FILES if is_ours else (*FILES, OUTPUTS))]
    for path in results:
        refuse_inputs(path, inputs)
    for entry in (entry for entry in listed if overwrite and entry.kind == "architecture"):
        for index in range(len(entry.runs)):
            name = entry.run_name(index)
            for path in (folder / MODELS / name, *(folder / MODELS).glob(f"{name}.fold*")):
                refuse_inputs(path, inputs)
    if not overwrite and (present := [path.name for path in results if path.exists()]):
        if not is_ours:
            cause = f"it holds {present[0]}, which no comparison wrote. Change --out, or add --overwrite."
            raise InputError(cause, folder)
        if not _is_same(folder, digest, test, listed):
            remedy = "Change --out, or add --overwrite, which keeps the models that still fit."
            raise InputError(f"it holds the results of another comparison. {remedy}", folder)
    for name in FILES:
        OutputFile(folder / name, overwrite=True, parents=True)
    OutputFile(folder / _MARK, overwrite=True, parents=True).write([digest.encode()])


def _is_same(folder: Path, digest: str, test: TestSet, listed: list[Entry]) -> bool:
    if stored := (folder / _MARK).read_bytes():
        return stored == digest.encode()
    with suppress(OSError, ValueError, LookupError, TypeError):  # without a digest, the results must tell
        record = json.loads((folder / JSON).read_bytes())
        names = {system["name"] for system in record["systems"]} | set(record["failures"])
        tested = (record["task"], record["test"]["origin"])
        return tested == (test.task.name, test.data.origin) and names == {entry.name for entry in listed}
    return False


def without_folders(text: str, paths: Iterable[str]) -> str:
    """The text, with each of these paths as a report may name it."""
    for path in sorted(set(paths), key=len, reverse=True):
        text = text.replace(path, portable_name(path))
    return text
