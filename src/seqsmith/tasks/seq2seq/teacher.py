"""Sequence-level distillation (Kim and Rush 2016): a teacher's outputs are learned beside the targets."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from seqsmith.api.model import Model, ensemble, load
from seqsmith.core.errors import InputError
from seqsmith.core.notices import held_notices, logger
from seqsmith.data.batching import distinct
from seqsmith.data.cache import entry_path, file_digest, mark_used, writing_to_cache
from seqsmith.data.disk import store_pairs
from seqsmith.data.pair_types import Pairs
from seqsmith.data.stored_pairs import StoredPairs
from seqsmith.storage.folder import SETTINGS, WEIGHTS, ModelFolder
from seqsmith.tasks.examples import warn_about
from seqsmith.tasks.seq2seq.examples import is_blank
from seqsmith.training.distributed import ProcessGroup

_SOURCES_IN_A_PART = 2000  # an interruption loses at most one part
_PROBED_SOURCES = 16
_PROGRESS_SECONDS = 15

GivenTeacher = Model | str | os.PathLike[str]


class Teacher:
    """One model or an ensemble, of which only `predict` is used."""

    def __init__(
        self, given: GivenTeacher | Sequence[GivenTeacher], device: str | None, threads: int | None
    ) -> None:
        listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
        if not listed or not all(isinstance(one, Model | str | os.PathLike) for one in listed):
            raise InputError("teacher must be a model, a model folder, or a list of them.")
        self._members = [
            one if isinstance(one, Model) else load(one, device=device, threads=threads) for one in listed
        ]
        for member in self._members:
            if member.task != "seq2seq":
                raise InputError(f"a teacher must be a seq2seq model, not {member.task}.", member.folder)
        self._model = self._members[0] if len(listed) == 1 else ensemble(self._members)
        widths = (member.settings.get("decoder", {}).get("width") for member in self._members)
        self.width: int | None = max(filter(None, widths), default=None)  # None without a network

    def refuse_replacing(self, out: Path) -> None:
        if any(member.folder and member.folder.resolve() == out.resolve() for member in self._members):
            raise InputError("this is the teacher's folder. Give the student another --out.", out)

    def digest(self, pairs: Pairs) -> str:
        """A hash by which a rerun recognises its teacher."""
        marks = [
            _behaviour(member, pairs) if member.folder is None else _file_digests(ModelFolder(member.folder))
            for member in self._members
        ]
        return hashlib.sha256(json.dumps(marks).encode()).hexdigest()

    def extend(self, pairs: Pairs, key: Sequence[str], team: ProcessGroup) -> Pairs:
        """The pairs, then each distinct source with the teacher's output. `key` identifies both.

        It can be called once. The processes take the parts in turn, and each caches all of them.
        """
        asked, folder = pairs.select(distinct(pairs.sources)[0]), entry_path("teacher", *key)
        starts = range(0, len(asked), _SOURCES_IN_A_PART)
        with writing_to_cache():
            folder.mkdir(parents=True, exist_ok=True)
            mark_used(folder)
        logger.info("Teacher:  %s sources to translate, kept in %s", f"{len(asked):,}", folder)
        shown_at = time.monotonic()
        for turn in (starts[at : at + team.size] for at in range(0, len(starts), team.size)):
            own = self._part(asked, turn[team.rank], folder) if team.rank < len(turn) else b""
            for rank, start in enumerate(turn):
                _keep(folder / f"{start}.json", team.share(own, rank))
            if time.monotonic() - shown_at > _PROGRESS_SECONDS and turn[-1] != starts[-1]:
                shown_at = time.monotonic()
                logger.info("The teacher has done %d%%.", 100 * (turn[-1] + starts.step) // len(asked))
        del self._model, self._members  # the student needs the device's memory
        return _joined(pairs, _taught(asked, starts, folder), folder)

    def _part(self, pairs: Pairs, start: int, folder: Path) -> bytes:
        with suppress(OSError, ValueError):
            json.loads(kept := (folder / f"{start}.json").read_bytes())
            return kept
        with held_notices() as notices:
            outputs = self._model.predict(pairs.sources[start : start + _SOURCES_IN_A_PART])
        # The teacher numbers its inputs within the part, which would tell the user nothing.
        warnings = [text.partition(": ")[2] for _, text in notices if text.startswith("inputs, ")]
        return json.dumps({"outputs": outputs, "warnings": warnings}).encode()


def _file_digests(folder: ModelFolder) -> list[str]:
    names = sorted({SETTINGS, WEIGHTS, *folder.manifest().get("files", ())})
    return [file_digest(folder.locate(name)) for name in names if folder.has(name)]


def _behaviour(model: Model, pairs: Pairs) -> Any:
    """A model without a folder is known by its settings, and by its outputs and scores for some sources."""
    with held_notices():
        records = model.predict(pairs.sources[:_PROBED_SOURCES], details=True)
    rounded = json.loads(json.dumps(records), parse_float=lambda number: round(float(number), 2) + 0.0)
    return [json.dumps(model.settings, default=str), rounded]


def _keep(path: Path, content: bytes) -> None:
    with writing_to_cache():
        if not path.exists() or path.read_bytes() != content:
            partial = path.with_name(f".{uuid.uuid4().hex}.partial")
            partial.write_bytes(content)
            partial.replace(path)


def _part_of(pairs: Pairs, start: int) -> Pairs:
    rows = slice(start, start + _SOURCES_IN_A_PART)
    return Pairs(pairs.sources[rows], pairs.targets[rows], list(pairs.lines[rows]), pairs.origin)


def _taught(asked: Pairs, starts: range, folder: Path) -> Iterator[Pairs]:
    """The sources with the outputs that were kept, a part at a time."""
    warned, blank = set(), []
    for start in starts:
        kept = json.loads((folder / f"{start}.json").read_bytes())
        for warning in kept["warnings"]:
            if (kind := warning.partition("(")[0]) not in warned:
                warned.add(kind)
                logger.warning("The teacher, on some sources: %s", warning)
        outputs = kept["outputs"]
        blank += [start + at for at, output in enumerate(outputs) if is_blank(output)]
        part = replace(_part_of(asked, start), targets=[[output] for output in outputs])
        yield part.select(at for at, output in enumerate(outputs) if not is_blank(output))
    warn_about(asked, blank, "the teacher's output is empty, so only the target is learned.")


def _joined(pairs: Pairs, more: Iterator[Pairs], folder: Path) -> Pairs:
    if isinstance(pairs, StoredPairs):
        own = (_part_of(pairs, start) for start in range(0, len(pairs), _SOURCES_IN_A_PART))
        entry = entry_path("pairs", folder.name, pairs.sources.folder.name)
        return store_pairs(entry, lambda: chain(own, more), pairs.origin)
    joined = pairs.select(range(len(pairs)))
    for part in more:
        joined.sources.extend(part.sources)
        joined.targets.extend(part.targets)
        joined.lines.extend(part.lines)
    return joined
