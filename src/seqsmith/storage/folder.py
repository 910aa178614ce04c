"""The files of a model folder, each written whole or not at all."""

import json
import os
import shutil
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from seqsmith.core.errors import InputError, SeqsmithError
from seqsmith.core.settings import SettingsTree

FORMAT_VERSION = 1

MANIFEST = "model.json"
SETTINGS = "settings.toml"
WEIGHTS = "weights.safetensors"
RESUME = "resume.safetensors"
LOG = "log.jsonl"
TENSORBOARD = "tensorboard"

INCOMING = ".incoming"  # a replacement that is still training
COMMITTED = ".committed"  # a finished replacement whose files are being moved in
PARTIAL = ".partial"  # the ending of a file that is still being written

Arrays = dict[str, NDArray]


class ModelFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def locate(self, name: str) -> Path:
        """Where a file is now: a committed replacement's files count before they have been moved."""
        moving = self.path / COMMITTED / name
        return moving if moving.exists() else self.path / name

    def has(self, name: str) -> bool:
        return self.locate(name).exists()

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
            raise InputError(f"{cause}. Copy the whole model folder again.", place) from None
        except (ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
            detail = " ".join(str(error).split())[:200]
            raise InputError(f"it is damaged ({detail}). Copy the whole model folder again.", place) from None

    def read(self, name: str, parse: Callable[[bytes], Any] = bytes) -> Any:
        with self.reading(name):
            return parse(self.locate(name).read_bytes())

    def manifest(self) -> dict[str, Any]:
        if not self.has(MANIFEST):
            cause = f"it has no {MANIFEST}" if self.path.is_dir() else "there is no such folder"
            raise InputError(f"not a model: {cause}. Name the --out folder of `seqsmith train`.", self.path)
        with self.reading(MANIFEST):
            manifest = self.read(MANIFEST, json.loads)
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {manifest['format_version']}, and this seqsmith reads up to "
                    f"{FORMAT_VERSION}. Upgrade seqsmith.",
                    self.path,
                )
        return manifest

    def settings(self) -> SettingsTree:
        return self.read(SETTINGS, lambda content: tomllib.loads(content.decode()))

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
        partial = self.path / f".{name}{PARTIAL}"
        with self.writing(name):
            try:
                with partial.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(self.path / name)
            finally:
                partial.unlink(missing_ok=True)

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        self.write(MANIFEST, json.dumps({"format_version": FORMAT_VERSION, **manifest}, indent=2).encode())

    def write_arrays(self, name: str, arrays: Arrays, note: Any = None) -> None:
        self.write(name, safetensors.numpy.save(arrays, {"note": json.dumps(note)}))

    def remove(self, name: str) -> None:
        path = self.path / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
