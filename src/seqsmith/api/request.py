"""What the user asked for, and whether a stored run is the same request."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqsmith.core.errors import InputError
from seqsmith.core.files import is_model_folder
from seqsmith.core.settings import SettingsTree, flatten, merge, portable_name
from seqsmith.data.cache import file_digest
from seqsmith.data.io import read_toml
from seqsmith.data.options import LEARNED, ReadOptions
from seqsmith.storage.folder import MANIFEST, WEIGHTS, ModelFolder
from seqsmith.tasks import TASKS
from seqsmith.tasks.method import Method
from seqsmith.training.settings import INCIDENTAL

if TYPE_CHECKING:
    from seqsmith.training.distributed import ProcessGroup

_SHARED = {
    "task": "task",
    "request": "settings",
    "train_digest": "training data",
    "valid_digest": "validation data",
    "teacher_digest": "teacher",
}
_BUDGETS = ("time", "epochs", "steps")
_FOLLOWERS = {
    "model.width": ("width", "heads", "feed_forward", "attention_width"),
    "model.dropout": ("dropout",),
}
_INCIDENTAL = ("data.", *(f"training.{name}" for name in INCIDENTAL))


def reading_settings(function: str, reading: Mapping[str, Any]) -> SettingsTree:
    """The settings for keywords such as `source_column`, which are flags of the commands."""
    for name in sorted(reading.keys() - (ReadOptions.model_fields.keys() - LEARNED)):
        raise TypeError(f"{function}() got an unexpected keyword argument '{name}'")
    return {f"data.{name}": value for name, value in reading.items()}


def gather_settings(config: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> SettingsTree:
    """A TOML file's settings under those given directly, which also replace its budget and its stacks."""
    direct = merge(given)
    if config is None:
        return direct
    stored = merge(read_toml(config))
    merged = dict(flatten(merge(stored, direct)))
    given_keys = dict(flatten(direct))
    replaced: list[str] = []
    if any(f"training.{name}" in given_keys for name in _BUDGETS):
        replaced += [f"training.{name}" for name in _BUDGETS]
    shares_vocabulary = dict(flatten(stored)).get("model.shared_vocabulary")
    if shares_vocabulary and any(key.startswith("target.") for key in given_keys):
        replaced.append("source.")
    for side in ("encoder", "decoder"):
        if f"{side}.name" in given_keys or given_keys.get("arch", stored.get("arch")) != stored.get("arch"):
            replaced.append(f"{side}.")
        for master, followers in _FOLLOWERS.items():
            replaced += [f"{side}.{key}" for key in followers if master in given_keys]
    return merge(
        {
            key: value
            for key, value in merged.items()
            if key in given_keys or not key.startswith(tuple(replaced))
        }
    )


def choose_method(name: str, settings: SettingsTree, data: Any = None) -> Method:
    """The method that serves the task of this name with these settings, and with this training data."""
    task, arch = TASKS[name], str(settings.get("arch"))
    if "arch" in settings and arch not in task.methods:
        for other in TASKS.names():
            if arch in TASKS[other].methods:
                raise InputError(
                    f"the architecture {arch} serves only the task {other}. Choose another --arch."
                )
    return task.variant(settings, data).method(settings)


def normalise(method: Method, request: SettingsTree) -> SettingsTree:
    """The request in one spelling, so that `10m` and `600` are the same.

    What an earlier training found out about its own data is left out.
    """
    given = method.Settings.parse(request).model_dump(exclude_unset=True, exclude={"data": set(LEARNED)})
    method.task.schema.parse_options(given.get("data", {}), "data")
    return json.loads(json.dumps(given, default=str))


def weights_digest(folder: ModelFolder) -> str:
    exported = sorted(folder.path.glob("*.onnx")) if "export" in folder.manifest() else []
    return hashlib.sha256(
        b"".join(folder.read(path.name) for path in exported) or folder.read(WEIGHTS)
    ).hexdigest()


def content_digest(path: Path) -> str | None:
    """A hash of a file, of a folder's files, or of a model's vocabularies. None for anything else."""
    with suppress(OSError):
        if path.is_file():
            return file_digest(path)
        names = ModelFolder(path).manifest().get("files", ()) if is_model_folder(path) else os.listdir(path)  # noqa: PTH208
        files = [path / name for name in sorted(names) if not name.startswith(".")]
        return hashlib.sha256(
            json.dumps([file_digest(one) for one in files if one.is_file()]).encode()
        ).hexdigest()
    return None


@dataclass(frozen=True)
class RunIdentity:
    """What makes two training commands the same one."""

    task: str
    request: SettingsTree
    train_digest: str
    valid_digest: str
    init_digest: str | None
    teacher_digest: str | None = None
    file_digests: Mapping[str, str | None] = field(default_factory=dict)  # by the setting that names a file

    def record(self) -> dict[str, Any]:
        """What the manifest says, with no path of this machine."""
        given = dict(flatten(self.request))
        names = {key: portable_name(given[key]) for key in self.file_digests}
        return asdict(self) | {"request": merge(self.request, names) if names else self.request}

    def require_shared(self, group: "ProcessGroup") -> None:
        """Refuse processes that were given different commands. Only the main one reads the `--init` model."""
        own = self.record()
        main = json.loads(group.share(json.dumps(own).encode()))
        if differing := [name for key, name in _SHARED.items() if own[key] != main[key]]:
            raise InputError(
                f"rank {group.rank} and rank 0 differ in their {' and '.join(differing)}. "
                "Give every machine the same command and the same files."
            )

    def difference(self, folder: ModelFolder) -> str | None:
        """How the run stored in `folder` differs, in words; None if it does not."""
        manifest = folder.manifest()
        with folder.reading(MANIFEST):
            stored = RunIdentity(**{key: manifest[key] for key in self.record() if key in manifest})
        asked, before, complete = (
            _leaves(tree) for tree in (self.request, stored.request, folder.settings())
        )
        if self.task != stored.task:
            return f"its task is {stored.task}"
        # A file is known by its content, wherever it lies now. One that is gone is known by its name.
        files = {key: now for key, now in self.file_digests.items() if key in stored.file_digests}
        asked |= {
            key: before.get(key) if now and stored.file_digests[key] else portable_name(asked[key])
            for key, now in files.items()
            if key in asked
        }
        # Spelling out what was chosen anyway, as the saved settings do, asks for nothing new.
        for key in sorted(asked.keys() | before.keys()):
            if key not in asked or asked[key] not in (before.get(key), complete.get(key)):
                return f"{key} was {before.get(key, complete.get(key))!r}, now {asked.get(key, 'not given')}"
        if (self.train_digest, self.valid_digest) != (stored.train_digest, stored.valid_digest):
            return "on other data"
        for key, now in files.items():
            if now and stored.file_digests[key] not in (None, now):
                return f"the file behind {key} has changed"
        if self.teacher_digest != stored.teacher_digest:
            return "with another --teacher" if stored.teacher_digest else "with no --teacher"
        return None if self.init_digest == stored.init_digest else "from another --init model"


def _leaves(tree: SettingsTree) -> dict[str, Any]:
    return {key: value for key, value in flatten(tree) if not key.startswith(_INCIDENTAL)}
