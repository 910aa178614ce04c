"""The tiny stored models of every kind, and a way to use each."""

import json
import shutil
from pathlib import Path

import numpy as np

import seqsmith

FOLDERS = {folder.name[2:]: folder for folder in sorted(Path(__file__).parent.glob("stored/*/1-*"))}


def copy(name, place):
    return Path(shutil.copytree(FOLDERS[name], place / name))


def records(folder):
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def use(folder, name=None):
    """Load a folder that is the stored model `name`, and give its output for the first recorded input."""
    original = FOLDERS[name or folder.name]
    given = records(original)[0]["input"]
    if original.parent.name == "aligners":
        return list(seqsmith.load_aligner(folder, threads=1).align([tuple(given)]))
    model = seqsmith.load(folder)
    if original.parent.name == "array_models":
        given = np.array(given, np.float32 if model.task == "dense-caption" else np.uint8)
    return model.predict([given])
