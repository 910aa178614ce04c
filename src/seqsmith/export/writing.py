"""Exporting a trained network into a folder."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tomli_w

from seqsmith import __version__
from seqsmith.core.drafts import PARTIAL
from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.data.options import ReadOptions
from seqsmith.export.shortlist import Shortlist, learn_shortlist
from seqsmith.networks.base import Graphs, Network
from seqsmith.runtime.onnx.format import TABLES, VERSION
from seqsmith.storage.folder import FORMAT_VERSION, MANIFEST, SETTINGS, ModelFolder
from seqsmith.tasks.base import Task


def export_network(
    task: Task,
    predictor: Any,
    format: str,
    out: Path,
    *,
    int8: bool,
    pairs: Any,
    reading: ReadOptions,
    overwrite: bool,
    threads: int,
) -> None:
    """Write a predictor's network and files. With `pairs`, a shortlist is learned from them."""
    network: Network = predictor.network
    if format not in ("onnx", "ctranslate2"):
        raise InputError(f"a neural model cannot be exported as {format}. Choose onnx or ctranslate2.")
    if network.graphs is None:
        raise InputError(
            f"a {task} model cannot be exported: only the tasks on text can. Run it with PyTorch."
        )
    if pairs is not None and not network.takes_shortlist:
        raise InputError("a shortlist applies only to a seq2seq model. Leave it out.")
    require(format)
    if format == "ctranslate2":
        from seqsmith.export import ctranslate2

        ctranslate2.check_supported(task, predictor)
    with _replacing(out, overwrite) as draft:
        shortlist = None if pairs is None else learn_shortlist(predictor.encoding, pairs, reading, threads)
        if format == "onnx":
            _write_graphs(network, draft, int8, shortlist)
        else:
            ctranslate2.write_model(predictor, draft, int8, shortlist)
        settings = tomli_w.dumps(predictor.settings.model_dump(mode="json", exclude_none=True)).encode()
        for file, content in (predictor.files() | {SETTINGS: settings}).items():
            (draft / file).write_bytes(content)
        facts = {"format": format, "version": VERSION, "precision": "int8" if int8 else "float32"}
        facts |= {"shortlist": shortlist is not None, "seqsmith": __version__, **network.exported_facts()}
        manifest = {
            "format_version": FORMAT_VERSION,
            "task": task.name,
            "export": facts,
            "files": sorted(path.name for path in draft.iterdir()),
            **ModelFolder(draft).checksums(path.name for path in draft.iterdir() if path.is_file()),
        }
        (draft / MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode())


def _write_graphs(network: Any, folder: Path, int8: bool, shortlist: Shortlist | None) -> None:
    from seqsmith.export.graphs import generators, labellers
    from seqsmith.export.graphs.layers import precision

    builders: dict[Graphs, Callable[[Any], dict[str, Any]]] = {
        "translator": partial(generators.translator_graphs, shortlist=shortlist),
        "language_model": generators.language_graphs,
        "tagger": labellers.tagger_graphs,
        "classifier": labellers.classifier_graphs,
        "memory_network": labellers.memory_graphs,
    }
    with precision(int8):
        graphs = builders[network.graphs](network)
    for file, graph in graphs.items():
        (folder / file).write_bytes(graph.serialise())
    if tables := network.exported_tables():
        in_order = {name: np.asarray(table, order="C") for name, table in tables.items()}  # as it is stored
        (folder / TABLES).write_bytes(safetensors.numpy.save(in_order))


@contextmanager
def _replacing(out: Path, overwrite: bool) -> Iterator[Path]:
    """A folder whose files go to `out` if all ends well. The user's own files there are left alone."""
    draft = out / f".{uuid.uuid4().hex}{PARTIAL}"
    try:
        is_new, earlier = not out.exists(), _earlier_files(out, overwrite)
        draft.mkdir(parents=True)
        try:
            yield draft
            for path in earlier:
                path.unlink()
            for path in sorted(draft.iterdir(), key=lambda path: path.name == MANIFEST):
                path.replace(out / path.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    out.rmdir()  # if it is empty
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}. Choose another place.", out) from None


def _earlier_files(out: Path, overwrite: bool) -> list[Path]:
    """The files of the export that is to be replaced, its manifest first."""
    present = [path for path in out.iterdir() if not path.name.startswith(".")] if out.exists() else []
    if not present:
        return []
    manifest = ModelFolder(out).manifest() if ModelFolder(out).has(MANIFEST) else {}
    if "export" not in manifest:
        raise InputError("this folder holds other files. Give --out a new or empty folder.", out)
    if not overwrite:
        raise InputError("this folder holds an exported model. Change --out, or add --overwrite.", out)
    return [out / MANIFEST, *(path for path in present if path.name in manifest.get("files", ()))]
