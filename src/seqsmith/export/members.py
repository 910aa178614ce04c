"""Exporting a combination: a folder with an export of each of its members."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli_w

from seqsmith import __version__
from seqsmith.core.files import OutputFolder
from seqsmith.data.seen import SEEN
from seqsmith.export.writing import earlier_files
from seqsmith.storage.folder import MEMBERS, SETTINGS, WEIGHTS, ModelFolder
from seqsmith.tasks.base import Task
from seqsmith.tasks.predictor import Predictor


def export_members(
    task: Task,
    combination: Any,
    out: Path,
    export_network: Callable[[Predictor, Path], None],
    inputs: object,
    overwrite: bool,
) -> None:
    """A counted member needs no PyTorch as it is, so it is stored as training stores it."""
    with OutputFolder(out, inputs, overwrite, earlier_files(out)).open() as draft:
        folder, facts = ModelFolder(draft), {}
        for name, part in combination.parts.items():
            member = folder.member(name)
            member.path.mkdir(parents=True)
            part.seen = combination.seen
            if part.has_network:
                export_network(part, member.path)
                facts = {"export": member.manifest()["export"]}
            else:
                method: Any = task.method(part.settings.stored())
                member.write_arrays(WEIGHTS, method.arrays(part))
                _describe(member, task, part, finished=True)
        folder.write_arrays(WEIGHTS, {}, combination.membership(folder))
        _describe(folder, task, combination, **facts)


def _describe(folder: ModelFolder, task: Task, predictor: Predictor, **facts: Any) -> None:
    """Write all but the weights."""
    settings = tomli_w.dumps(predictor.settings.stored()).encode()
    for name, content in (predictor.files() | {SETTINGS: settings, SEEN: predictor.seen.dump()}).items():
        folder.write(name, content)
    files = sorted(path.name for path in folder.path.iterdir())
    checksums = folder.checksums(name for name in files if name != MEMBERS)
    folder.write_manifest(
        {"task": task.name, "seqsmith_version": __version__, **facts, "files": files, **checksums}
    )
