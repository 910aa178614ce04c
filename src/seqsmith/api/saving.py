"""Copying a model's files into a folder, from its own folder or from memory."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.files import is_model_folder
from seqsmith.storage.folder import MANIFEST, MEMBERS, NETWORK, RESUME, WEIGHTS, Arrays, ModelFolder
from seqsmith.storage.lock import check_folder, lock_folder
from seqsmith.storage.readme import CARD_NAMES, is_generated, is_users

Files = Mapping[str, bytes]  # by path within the folder


def model_files(folder: ModelFolder) -> dict[str, bytes]:
    """The manifest comes first. Exports and comparisons that the user keeps in the folder are left out."""
    names = sorted(path.name for path in folder.path.iterdir() if path.is_file())
    own = [name for name in names if name != RESUME and not name.startswith(".")]
    files = {name: folder.read(name) for name in (MANIFEST, *own)}
    for name in sorted(path.name for path in folder.locate(MEMBERS).glob("[!.]*")):
        if is_model_folder((member := folder.member(name)).path):
            files |= {f"{MEMBERS}/{name}/{path}": content for path, content in model_files(member).items()}
    return files


def write_model(files: Files, out: Path, overwrite: bool, weights: Arrays | None = None) -> bool:
    """`weights` take the place of the stored network's. Returns whether they differ from those.

    The card is not copied. A README that the user wrote is, unless `out` has one of theirs.
    """
    check_folder(out, flag="save")
    if is_model_folder(out) and not overwrite:
        raise InputError("this folder holds a model. Choose another, or pass overwrite=True.", out)
    with lock_folder(out, True, lambda folder: "it is another model") as lock:
        for name, content in files.items():
            if name in CARD_NAMES and (is_generated(content) or is_users(out / name)):
                continue
            path = lock.folder.path / name
            with lock.folder.writing(name):
                path.parent.mkdir(parents=True, exist_ok=True)
            ModelFolder(path.parent).write(path.name, content)
        if weights is None:
            return False
        is_member = f"{MEMBERS}/{NETWORK}/{MANIFEST}" in files
        folder = lock.folder.member(NETWORK) if is_member else ModelFolder(lock.folder.path)
        stored, note = folder.read_arrays(WEIGHTS)
        folder.write_arrays(WEIGHTS, weights, note)
        folder.write_manifest(folder.manifest())
        return not all(np.array_equal(array, stored.get(name, ())) for name, array in weights.items())
