"""Exporting a trained network into a folder."""

import copy
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tomli_w
import torch

from seqsmith import __version__
from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.files import OutputFolder
from seqsmith.core.notices import logger
from seqsmith.data.options import ReadOptions
from seqsmith.data.seen import SEEN
from seqsmith.export.shortlist import Shortlist, learn_shortlist
from seqsmith.networks.base import Graphs, Network
from seqsmith.runtime.cpu import ENGINE
from seqsmith.runtime.cpu.shortlist import SHORTLIST
from seqsmith.runtime.cpu.stored import Unsupported, int8_arrays
from seqsmith.runtime.onnx.format import TABLES, VERSION
from seqsmith.storage.folder import FORMAT_VERSION, MANIFEST, SETTINGS, WEIGHTS, Arrays, ModelFolder
from seqsmith.tasks.base import Task
from seqsmith.training.checkpoint import weight_arrays


def export_network(
    task: Task,
    predictor: Any,
    format: str,
    out: Path,
    *,
    int8: bool,
    pairs: Any,
    reading: ReadOptions,
    inputs: object,
    overwrite: bool,
    threads: int,
) -> None:
    """Write a predictor's network and files. With `pairs`, a shortlist is learned from them."""
    network: Network = predictor.network
    if format not in (ENGINE, "onnx", "ctranslate2"):
        raise InputError(
            f"a neural model cannot be exported as {format}. Choose engine, onnx or ctranslate2."
        )
    if predictor.export_obstacle:
        raise InputError(predictor.export_obstacle)
    if network.graphs is None:
        raise InputError(
            f"a {task} model cannot be exported: only the tasks on text can. Run it with PyTorch."
        )
    if pairs is not None and not network.takes_shortlist:
        raise InputError("a shortlist applies only to a seq2seq model. Leave it out.")
    output = OutputFolder(out, inputs, overwrite, earlier_files(out))
    if format == ENGINE:
        _check_engine_runs(task, predictor)
    else:
        for package in ("onnx", "onnxscript", "onnxruntime") if format == "onnx" else (format,):
            require(package)
    if format == "ctranslate2":
        from seqsmith.export import ctranslate2

        ctranslate2.check_supported(task, predictor)
    with output.open() as draft:
        shortlist = None if pairs is None else learn_shortlist(predictor.encoding, pairs, reading, threads)
        if format == ENGINE:
            ModelFolder(draft).write_arrays(WEIGHTS, _engine_arrays(network, int8, shortlist))
        elif format == "onnx":
            write_graphs(network, draft, int8, shortlist)
        else:
            ctranslate2.write_model(predictor, draft, int8, shortlist)
        settings = tomli_w.dumps(predictor.settings.stored()).encode()
        for file, content in (predictor.files() | {SETTINGS: settings, SEEN: predictor.seen.dump()}).items():
            (draft / file).write_bytes(content)
        facts = {"format": format, "version": VERSION if format == "onnx" else 1}
        facts |= {"precision": "int8" if int8 else "float32"}
        facts |= {"shortlist": shortlist is not None, "seqsmith": __version__, **network.exported_facts()}
        manifest = {
            "format_version": FORMAT_VERSION,
            "task": task.name,
            "export": facts,
            "files": sorted(path.name for path in draft.iterdir()),
            **ModelFolder(draft).checksums(path.name for path in draft.iterdir() if path.is_file()),
        }
        (draft / MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode())


def _check_engine_runs(task: Task, predictor: Any) -> None:
    if not predictor.can_compile:
        raise InputError(f"the engine runs no {task} model. Export it as onnx.")
    try:
        predictor.compile(weight_arrays(predictor.network))
    except Unsupported as reason:
        raise InputError(f"the engine cannot run this network: {reason}. Run it with PyTorch.") from None


def _engine_arrays(network: Network, int8: bool, shortlist: Shortlist | None) -> Arrays:
    arrays = int8_arrays(weight_arrays(network)) if int8 else weight_arrays(network)
    names = () if shortlist is None else ("common", "candidates", "votes")
    return arrays | {f"{SHORTLIST}.{name}": getattr(shortlist, name) for name in names}


def write_graphs(network: Any, folder: Path, int8: bool = False, shortlist: Shortlist | None = None) -> None:
    """Write a network's ONNX graphs, and the tables that go with them."""
    from seqsmith.export.onnx import generators, labellers
    from seqsmith.export.onnx.tracing import trace_graphs

    builders: dict[Graphs, Callable[[Any], dict[str, Any]]] = {
        "translator": partial(generators.translator_graphs, shortlist=shortlist),
        "language_model": generators.language_graphs,
        "tagger": labellers.tagger_graphs,
        "classifier": labellers.classifier_graphs,
        "memory_network": labellers.memory_graphs,
    }
    logger.info("Tracing the network, which takes a few seconds for each layer.")
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # for the examples
        contents = trace_graphs(network, builders[network.graphs](network), int8)
    for file, content in contents.items():
        (folder / file).write_bytes(content)
    if tables := network.exported_tables():
        in_order = {name: np.asarray(table, order="C") for name, table in tables.items()}  # as it is stored
        (folder / TABLES).write_bytes(safetensors.numpy.save(in_order))


def earlier_files(out: Path) -> list[str]:
    """The files of the export that is in a folder, its manifest first."""
    folder = ModelFolder(out)
    if folder.has(MANIFEST) and "export" in folder.manifest():
        return [MANIFEST, *folder.manifest().get("files", ())]
    if out.is_dir() and any(not path.name.startswith(".") for path in out.iterdir()):
        raise InputError("this folder holds other files. Give --out a new or empty folder.", out)
    return []
