"""The files of a model folder, each written whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from seqsmith.core.drafts import replacing
from seqsmith.core.errors import InputError, SeqsmithError
from seqsmith.core.files import MANIFEST as MANIFEST
from seqsmith.core.nesting import check_depth, parse_toml
from seqsmith.core.settings import SettingsTree
from seqsmith.storage import damage
from seqsmith.storage.damage import check_form

FORMAT_VERSION = 1

SETTINGS = "settings.toml"
WEIGHTS = "weights.safetensors"
RESUME = "resume.safetensors"
LOG = "log.jsonl"
TENSORBOARD = "tensorboard"
MEMBERS = "members"  # holds a model folder for each member of a combination
NETWORK = "network"  # the member that is one

INCOMING = ".incoming"  # a replacement that is still training
COMMITTED = ".committed"  # a finished replacement whose files are being moved in

Arrays = dict[str, NDArray]

_NOT_SCORES = ("event", "step", "epoch", "seconds", "best", "duration")

# What code raises when stored values are not of the form that it wrote.
_SIGNS_OF_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError),
    safetensors.SafetensorError,
)


class ModelFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._manifest: dict[str, Any] | None = None

    def locate(self, name: str) -> Path:
        """Where a file is now: a committed replacement's files count before they have been moved.

        The folder may come from anyone, so no name or link may lead out of it.
        """
        if not _is_plain_name(name):
            raise InputError(f"it names the file {name!r}, which is not in the folder itself.", self.path)
        moving = self.path / COMMITTED / name
        try:
            path = moving if moving.exists() else self.path / name
        except OSError as error:
            raise InputError(f"cannot be opened: {error.strerror}. Check the path.", self.path) from None
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.path)):
            raise InputError("this link leads out of the model folder. Put the file itself there.", path)
        if path.is_fifo() or path.is_char_device() or path.is_block_device():
            raise InputError(f"this is a pipe or a device, not a file. {damage.COPY_AGAIN}", path)
        return path

    def has(self, name: str) -> bool:
        return self.locate(name).exists()

    def member(self, name: str) -> "ModelFolder":
        return ModelFolder(ModelFolder(self.locate(MEMBERS)).locate(name))

    def remove_member(self, name: str) -> None:
        with self.writing(MEMBERS):
            ModelFolder(self.locate(MEMBERS)).remove(name)

    @contextmanager
    def reading(self, name: str | None = None) -> Iterator[None]:
        """Report whatever goes wrong inside as damage to this file, or to the folder."""
        place = self.locate(name) if name else self.path
        try:
            yield
        except InputError:
            raise
        except OSError as error:
            cause = error.strerror or "it cannot be read"
            raise InputError(f"{cause}. {damage.COPY_AGAIN}", place) from None
        except _SIGNS_OF_DAMAGE as error:
            detail = " ".join(str(error).split())[:200]
            cause = damage.visible_harm(place) or f"it is damaged ({detail}). {damage.COPY_AGAIN}"
            raise InputError(cause, place) from None

    def read(self, name: str, parse: Callable[[bytes], Any] = bytes) -> Any:
        with self.reading(name):
            return parse(self.locate(name).read_bytes())

    def manifest(self) -> dict[str, Any]:
        """Read once, and again only after this object has written it."""
        if self._manifest is None:
            self._manifest = self._read_manifest()
        return self._manifest

    def _read_manifest(self) -> dict[str, Any]:
        if not self.has(MANIFEST):
            other = "it is a file, not a folder" if self.path.exists() else "there is no such folder"
            cause = f"it has no {MANIFEST}" if self.path.is_dir() else other
            raise InputError(f"not a model: {cause}. Name the --out folder of `seqsmith train`.", self.path)
        with self.reading(MANIFEST):
            manifest = self.read(MANIFEST, json.loads)
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {manifest['format_version']}, and this seqsmith reads up to "
                    f"{FORMAT_VERSION}. Upgrade seqsmith.",
                    self.path,
                )
            check_depth(manifest, "JSON", self.locate(MANIFEST))
            for name in manifest.get("files", ()):
                self.locate(name)
        return manifest

    def verify(self) -> None:
        """Refuse a file that is not as it was written. Older and unfinished folders have no checksums."""
        manifest = self.manifest()
        with self.reading(MANIFEST):
            for name, recorded in manifest.get("checksums", {}).items():
                path = self.locate(name)
                if path.is_file() and (harm := damage.difference_from_record(path, recorded)):
                    raise InputError(harm, path)
            for name in set(manifest.get("files", ())) - set(manifest.get("checksums", {})):
                if name.endswith(".json"):
                    self.read(name, partial(check_form, name))
            self._verify_settings(manifest.get("settings_checksums", {}))

    def _verify_settings(self, recorded: Mapping[str, int]) -> None:
        if not (settings := self.settings()):
            raise InputError(f"it is damaged: it is empty. {damage.COPY_AGAIN}", self.locate(SETTINGS))
        found = damage.section_checksums(settings)
        if changed := [name for name in recorded if found.get(name) != recorded[name]]:
            names = " and ".join(
                f"[{name}]" if isinstance(settings.get(name), dict) else name for name in changed
            )
            raise InputError(
                f"it was altered or cut off: the model was trained with another {names}. {damage.COPY_AGAIN} "
                'If the change is your own, remove its entry under "settings_checksums" in model.json.',
                self.locate(SETTINGS),
            )

    def checksums(self, names: Iterable[str]) -> dict[str, Any]:
        """The entries of the manifest that `verify` goes by, for those of the files that exist."""
        present = sorted(name for name in names if name != SETTINGS and self.has(name))
        return {
            "checksums": {name: damage.checksum(self.locate(name)) for name in present},
            "settings_checksums": damage.section_checksums(self.settings()) if self.has(SETTINGS) else {},
        }

    def stored_bytes(self) -> int:
        """The size of all its arrays."""
        names = {WEIGHTS, *(name for name in self.manifest().get("files", ()) if name.endswith("tensors"))}
        return sum(self.locate(name).stat().st_size for name in names if self.has(name))

    def settings(self) -> SettingsTree:
        """Users edit this file, and some editors add a byte-order mark."""
        place = self.locate(SETTINGS)
        return self.read(SETTINGS, lambda content: parse_toml(content.decode("utf-8-sig"), place))

    def log(self) -> list[dict[str, Any]]:
        """The training log's whole records. A run that is going on, or was killed, leaves half of one."""
        records = []
        for line in self.read(LOG).splitlines() if self.has(LOG) else ():
            with suppress(ValueError, RecursionError):
                records.append(json.loads(line))
        return [record for record in records if isinstance(record, dict) and "step" in record]

    def read_arrays(self, name: str) -> tuple[Arrays, Any]:
        """The arrays of a safetensors file, and the note that was stored with them."""
        with self.reading(name), safetensors.safe_open(self.locate(name), "np") as file:
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 - not a dict
            return arrays, json.loads((file.metadata() or {}).get("note", "null"))

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SeqsmithError(
                f"{self.path / name}: cannot write: {error.strerror}. What was saved before is intact; "
                "mend the cause and run the same command again to resume."
            ) from None

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name), replacing(self.path / name) as file:
            file.write(content)

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        if manifest.get("finished"):
            manifest = {**manifest, **self.checksums([WEIGHTS, *manifest.get("files", ())])}
        self.write(MANIFEST, json.dumps({"format_version": FORMAT_VERSION, **manifest}, indent=2).encode())
        self._manifest = None

    def amend_manifest(self, entries: Mapping[str, Any]) -> None:
        """Set some entries, and leave the checksums as they are."""
        if (amended := {**self.manifest(), **entries}) != self.manifest():
            self.write(MANIFEST, json.dumps(amended, indent=2).encode())
            self._manifest = None

    def write_arrays(self, name: str, arrays: Arrays, note: Any = None) -> None:
        # safetensors copies an array's memory as it lies, which would scramble a transposed or strided one.
        dense = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        self.write(name, safetensors.numpy.save(dense, {"note": json.dumps(note)}))

    def remove(self, name: str) -> None:
        path = self.path / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def logged_scores(record: Mapping[str, Any]) -> dict[str, float]:
    """Those of a record of the log, the loss among them."""
    return {
        key: one for key, one in record.items() if key not in _NOT_SCORES and isinstance(one, int | float)
    }


def _is_plain_name(name: Any) -> bool:
    return isinstance(name, str) and name not in ("", ".", "..") and not set(name) & set("/\\:\0")
