"""Checking data before training, and writing it without the faulty examples."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, combinations
from pathlib import Path
from typing import Any, NamedTuple

from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile
from seqsmith.core.notices import held_notices, logger, release
from seqsmith.data.checks import Finding, overlap
from seqsmith.data.dataset import Dataset, allowing_loss
from seqsmith.data.formats import TABLE_SUFFIXES
from seqsmith.data.io import (
    COMPRESSED_SUFFIXES,
    STANDARD_INPUT,
    DataFile,
    FilePath,
    display_name,
    format_suffix,
)
from seqsmith.data.options import ReadOptions
from seqsmith.data.pruning import without_examples, without_lines
from seqsmith.data.reader import read, read_file
from seqsmith.data.remembered import as_trained
from seqsmith.tasks import TASKS
from seqsmith.tasks.base import Task

_CHECKED_IN_TRAINING = 10_000  # examples, which take a fraction of a second


class _Part(NamedTuple):
    """One data set among those that are checked together."""

    paths: list[str]  # none for data in memory
    data: Dataset
    findings: list[Finding]

    @property
    def is_parallel(self) -> bool:
        return len(self.paths) > 1 and self.data.origin == " and ".join(map(display_name, self.paths))


def check(
    task: str,
    data: Any,
    valid: Any = None,
    test: Any = None,
    *,
    out: FilePath | Sequence[FilePath] | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Find faulty examples in data that is given as to `train`, and inputs that several data sets share.

    The result has `findings`, each with its `file`, `line`, `kind` and `message`, and whether it gets the
    example `removed`; their `counts` by kind; and the number of `examples`. `out` receives `data` without the
    removed examples. For several files it is a folder, or a path for each. `reading` takes options such as
    `encoding` and `source_column`.
    """
    chosen = TASKS[task].variant({}, data)
    options = chosen.schema.parse_options(reading)
    paths = chosen.schema.paths(data, options) or []
    outputs = {} if out is None else _outputs(paths, out, [data, valid, test], overwrite)
    with allowing_loss():
        own = _read_parts(chosen, data, options)
        later = as_trained(options, own[0].data)
        parts = own + [
            one for given in (valid, test) if given is not None for one in _read_parts(chosen, given, later)
        ]
        for part in parts:
            part.findings.extend(chain.from_iterable(one(part.data) for one in chosen.checks(thorough=True)))
        for first, second in combinations(parts, 2):
            for part, found in zip(
                (first, second), overlap(first.data, second.data, chosen.input_keys), strict=True
            ):
                part.findings.extend(found)
        contents = dict(chain.from_iterable(_clean_files(chosen, part, options) for part in own if outputs))
    for path, output in outputs.items():
        output.write([contents[path]])
    findings = [record for part in parts for record in _records(part)]
    return {
        "findings": findings,
        "counts": dict(Counter(record["kind"] for record in findings).most_common()),
        "examples": sum(len(part.data) for part in parts),
        "written": [os.fspath(output.path) for output in outputs.values()],
    }


def report_quick_checks(task: Task, train: Dataset) -> None:
    """Say in one line what the checks that take no time find in training data."""
    some = train.select(range(_CHECKED_IN_TRAINING)) if len(train) > _CHECKED_IN_TRAINING else train
    counts = Counter(found.kind for one in task.checks(thorough=False) for found in one(some))
    if counts:
        listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
        among = f"{'the first ' * (some is not train)}{len(some):,} {task.unit}"
        logger.info("Checks:   %s in %s; `seqsmith check` names the lines", listed, among)


def _read_parts(task: Task, given: Any, options: ReadOptions) -> list[_Part]:
    """Files that each hold whole examples are data sets of their own. So are `a.de a.en` and `b.de b.en`."""

    def part(paths: list[str]) -> _Part:
        return _Part(paths, read(paths or given, task.schema, options), [])

    paths = task.schema.paths(given, options) or []
    if len(paths) > 1 and all(format_suffix(path) in TABLE_SUFFIXES for path in paths):
        return [part([path]) for path in paths]
    if len(paths) > 1 and all(map(os.path.isfile, paths)):  # a pipe can be read only once
        separate = None
        with held_notices() as notices, suppress(InputError):
            separate = [part([path]) for path in paths]
        if separate:
            release(notices)
            return separate
    suffixes = list(map(format_suffix, paths))
    if len(paths) > 3 and suffixes[0] != suffixes[1] and suffixes == suffixes[:2] * (len(paths) // 2):
        return [part(paths[at : at + 2]) for at in range(0, len(paths), 2)]
    return [part(paths)]


def _records(part: _Part) -> Iterator[dict[str, Any]]:
    data, first_role = part.data, next(iter(part.data.columns))
    for found in sorted(part.findings, key=lambda found: found.row):
        side = found.role not in (None, first_role)
        yield {
            "file": display_name(part.paths[side]) if part.is_parallel else data.file_of(found.row),
            "line": int(data.lines[found.row]),
            "kind": found.kind,
            "message": found.message,
            "removed": found.removed,
        }


def _outputs(
    paths: list[str], out: FilePath | Sequence[FilePath], inputs: object, overwrite: bool
) -> dict[str, OutputFile]:
    """Where each input file's clean form goes."""
    files = [path for path in paths if not os.path.isdir(path)]  # noqa: PTH112 (Path raises on a long name)
    if not files or STANDARD_INPUT in paths or any(Path(path).is_fifo() for path in files):
        raise InputError("--out copies the clean examples from files. Save the data as files first.")
    places = [Path(out)] if isinstance(out, str | os.PathLike) else list(map(Path, out))
    if len(places) == 1 and (
        places[0].is_dir() or (files[1:] and format_suffix(places[0]) not in TABLE_SUFFIXES)
    ):
        names = [Path(Path(path).name) for path in files]
        places = [
            places[0] / (name.stem if name.suffix in COMPRESSED_SUFFIXES[1:] else name) for name in names
        ]
    if len({place.resolve() for place in places}) != len(files) or len(places) != len(files):
        cause = f"each of the {len(files)} files needs a clean file of its own."
        raise InputError(f"{cause} Give --out a folder, or repeat it with a name for each.")
    for path, place in zip(files, places, strict=True):
        if format_suffix(place) in TABLE_SUFFIXES and format_suffix(path) in set(TABLE_SUFFIXES) - {
            format_suffix(place)
        }:
            raise InputError(
                f"the clean file keeps its format, so end its name in {format_suffix(path)}.", place
            )
    return {
        path: OutputFile(place, inputs, overwrite, parents=True)
        for path, place in zip(files, places, strict=True)
    }


def _clean_files(task: Task, part: _Part, options: ReadOptions) -> Iterator[tuple[str, bytes]]:
    """A line with several examples, such as a conversation, stays unless they are all removed."""
    data, removed = part.data, {found.row for found in part.findings if found.removed}
    if len(removed) == len(data):
        raise InputError("no example is clean, so there is nothing to write. Leave --out out.", data.origin)
    for path in filter(os.path.isfile, part.paths):
        file = DataFile(path, options.encoding)
        rows = [row for row in range(len(data)) if not data.files or data.files[row] == file.name]
        dropped = {data.lines[row] for row in rows} - {data.lines[row] for row in rows if row not in removed}
        if part.is_parallel:
            yield path, without_lines(file, dropped, options.encoding)
        else:
            reader = partial(read_file, schema=task.schema, options=options)
            yield path, without_examples(file, dropped, reader, options.encoding)
