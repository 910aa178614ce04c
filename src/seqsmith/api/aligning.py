"""Linking the words of sentence pairs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqsmith.api.card import Subject, write_card
from seqsmith.api.facts import Data, Facts
from seqsmith.core.errors import InputError
from seqsmith.core.notices import clock, logger
from seqsmith.core.settings import SettingsTree
from seqsmith.core.threads import choose_threads
from seqsmith.data.formats.links import Links
from seqsmith.data.options import ReadOptions
from seqsmith.statistical.alignment.bitext import SENTENCE_PAIRS, Bitext, read_bitext
from seqsmith.statistical.alignment.model import (
    AlignmentModel,
    Translation,
    Watcher,
    list_translations,
    train_aligner,
)
from seqsmith.statistical.alignment.settings import AlignmentSettings
from seqsmith.statistical.alignment.storing import TASK, read_aligner, stored_difference, write_aligner
from seqsmith.storage.folder import ModelFolder
from seqsmith.storage.lock import FolderLock, check_folder, lock_folder

_PROGRESS_SECONDS = 10


class Aligner:
    """A trained aligner. Get one from `seqsmith.load_aligner`, or as the `aligner` of an alignment."""

    def __init__(self, model: AlignmentModel, threads: int) -> None:
        self._model, self._threads = model, threads

    @property
    def settings(self) -> SettingsTree:
        """The complete settings, as in the folder's `settings.toml`."""
        return self._model.settings.complete()

    def align(self, data: Any, **options: Any) -> "Alignment":
        """Link new pairs, without learning from them.

        Options: `symmetrisation`, `threshold`, and those of `seqsmith.align` that say how to read a file.
        """
        reading, given = _split_options(options)
        if fixed := sorted(
            given.keys() & AlignmentSettings.model_fields.keys() - {"symmetrisation", "threshold"}
        ):
            raise InputError(f"'{fixed[0]}' was fixed when the aligner was trained. Leave it out.")
        settings = _parse_settings(self.settings, given)
        return self._alignment(self._model.align(read_bitext(data, reading), self._threads, settings))

    def lexicon(self, min_probability: float = 0.01) -> list[Translation]:
        """The pairs of words that were linked in training and reach this probability in either direction."""
        return list_translations(self._model, min_probability)

    def _alignment(self, links: Links) -> "Alignment":
        return Alignment(links.offsets, links.source, links.target, self)

    def __repr__(self) -> str:
        return f"<seqsmith.Aligner {self._model.settings.method}>"


@dataclass(frozen=True, eq=False, repr=False)
class Alignment(Links):
    """For each pair, a list of (source position, target position), counted from 0."""

    aligner: Aligner


def align(
    data: Any,
    *,
    save: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    **options: Any,
) -> Alignment:
    """Train an aligner on tokenised pairs, and link their words.

    `data` is two parallel files, one of `source ||| target` lines, a table, or pairs in memory. Options are
    settings such as `method` and `symmetrisation`, and `encoding`, `source_column`, `target_column`,
    `header` and `delimiter`. With `save`, the aligner is kept in that folder.
    """
    reading, given = _split_options(options)
    settings, threads = _parse_settings({}, given), choose_threads(threads)
    if save is not None:
        check_folder(Path(save), data if overwrite else (), "--save")
    text = read_bitext(data, reading)
    if not (text.sides[0].lengths * text.sides[1].lengths).any():
        raise InputError("no pair has words on both sides, so there is nothing to learn from.")
    with ExitStack() as held:
        lock = None if save is None else held.enter_context(_locked(Path(save), overwrite, settings, text))
        if lock and lock.state == "finished":
            logger.info("%s already holds this aligner.", save)
            model = read_aligner(lock.folder)
            links = model.align(text, threads, settings)
        else:
            model, links = train_aligner(text, settings, threads, _reporting_progress())
            if lock:
                write_aligner(lock.folder, model, text.digest())
    if save is not None and lock and lock.state != "finished":
        _write_card(Path(save), settings, text)
    return Aligner(model, threads)._alignment(links)


def _write_card(path: Path, settings: AlignmentSettings, text: Bitext) -> None:
    subject = Subject(
        TASK,
        "a word aligner, which links the words of sentence pairs",
        "other",
        f"`{settings.method}`",
        ["align SOURCES TARGETS --model ."],
        ["Every word with its count, and which words occur in the same pair or were linked."],
        takes_test=False,
    )
    data = Data(examples=len(text.sides[0].lengths), hash=text.digest())
    write_card(path, subject, Facts(data={"training": data}))


def load_aligner(folder: str | os.PathLike[str], *, threads: int | None = None) -> Aligner:
    """Open the folder that `seqsmith.align` saved."""
    return Aligner(read_aligner(ModelFolder(folder)), choose_threads(threads))


def _split_options(options: SettingsTree) -> tuple[ReadOptions, SettingsTree]:
    """The reading options, and the settings."""
    given = {key: value for key, value in options.items() if value is not None}
    reading = {key: given.pop(key) for key in SENTENCE_PAIRS.options if key in given}
    return SENTENCE_PAIRS.parse_options(reading), given


def _parse_settings(stored: SettingsTree, given: SettingsTree) -> AlignmentSettings:
    settings = AlignmentSettings.parse(stored | given)
    for key, where in settings.idle().items():
        if key in given and getattr(settings, key) != AlignmentSettings.model_fields[key].default:
            raise InputError(f"'{key}' applies only to {where}. Choose that too, or leave it out.")
    return settings


@contextmanager
def _locked(path: Path, overwrite: bool, settings: AlignmentSettings, text: Bitext) -> Iterator[FolderLock]:
    def difference(folder: ModelFolder) -> str | None:
        return stored_difference(folder, settings, text.digest())

    try:
        with lock_folder(path, overwrite, difference) as lock:
            yield lock
    except InputError as error:  # the remedies name the flags of `train`
        cause = error.cause.replace("--out", "--save").replace("; --init starts from its weights", "")
        raise InputError(cause, error.path, error.line) from None


def _reporting_progress() -> Watcher:
    began = shown = time.monotonic()

    def report(done: int, rounds: int, likelihoods: Sequence[float]) -> None:
        nonlocal shown
        if time.monotonic() - shown >= _PROGRESS_SECONDS:
            shown = time.monotonic()
            logger.info("%s  round %d of %d", clock(shown - began), done, rounds)

    return report
