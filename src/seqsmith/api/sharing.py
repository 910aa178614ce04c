"""What the leader of several training processes hands the others, so that they need no shared disk."""

import json
import tomllib
from collections.abc import Callable
from typing import Any

import tomli_w

from seqsmith.api.request import RunIdentity
from seqsmith.core.errors import InputError
from seqsmith.tasks import Task
from seqsmith.training.distributed import ProcessGroup

_COMPARED = {
    "task": "task",
    "request": "settings",
    "train_digest": "training data",
    "valid_digest": "validation data",
    "teacher_digest": "teacher",
}


def require_same_run(identity: RunIdentity, team: ProcessGroup) -> None:
    """Only the leader reads the `--init` model, so that is not compared."""
    if team.size == 1:
        return
    own = identity.record()
    leaders = json.loads(team.share(json.dumps(own).encode()))
    if differing := [name for key, name in _COMPARED.items() if own[key] != leaders[key]]:
        raise InputError(
            f"rank {team.rank} and rank 0 differ in their {' and '.join(differing)}. "
            "Give every machine the same command and the same files."
        )


def share_task(kind: type[Task], task: Task | None, team: ProcessGroup) -> Task:
    """The leader's `task` in every process. Its weights come too: a backbone needs them for its features."""
    if task is not None and team.size == 1:
        return task
    files = {} if task is None else task.files()
    settings = {} if task is None else task.settings.model_dump(exclude_none=True)
    description = team.share(tomli_w.dumps({"settings": settings, "files": list(files)}).encode())
    shared = tomllib.loads(description.decode())
    files = {name: team.share(files.get(name, b"")) for name in shared["files"]}

    def read(name: str, parse: Callable[[bytes], Any] = bytes) -> Any:
        return parse(files[name])

    own = kind.restore(shared["settings"], read) if task is None else task
    team.copy(own.network.state_dict().values())
    return own
