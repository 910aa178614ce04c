"""Distilling a tagger or a classifier: a student learns what its teacher makes of unlabelled text."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from seqsmith.core.drafts import replacing
from seqsmith.core.errors import InputError
from seqsmith.core.notices import TimeLeft, logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Sequences, distinct
from seqsmith.data.cache import entry_path, file_digest, writing_to_cache
from seqsmith.data.dataset import Dataset
from seqsmith.data.options import ReadOptions
from seqsmith.data.seen import SeenInputs
from seqsmith.networks.pretrained_reader import reading_to_train
from seqsmith.storage.cache import PRIVATE_FILE, open_entry
from seqsmith.storage.folder import SETTINGS, WEIGHTS, ModelFolder
from seqsmith.tasks.base import Task
from seqsmith.text.lexicon import Sentence, distinct_sentences
from seqsmith.training.checkpoint import weight_arrays
from seqsmith.training.distributed import ProcessGroup

_INPUTS_IN_A_PART = 256  # an interruption loses at most one part
_VECTOR_WIDTH = 128


class Lessons(Protocol):
    """How one task's student takes a teacher's outputs. Making one refuses a teacher that does not suit."""

    def answers(self, inputs: Dataset) -> list[Any]:
        """What the teacher makes of some inputs, as values that survive a trip through JSON."""

    def examples(self, answers: list[Any]) -> Dataset:
        """Those as examples in the form of the training data."""


@dataclass(frozen=True)
class Assignment:
    """What a teacher is to label for one run."""

    path: str | None  # None if the teacher took its inputs in memory
    encoding: str | None
    lessons: Lessons
    valid: Dataset  # which the student must not learn
    most: int | None  # inputs
    deadline: float | None  # on the monotonic clock
    device: torch.device


class WordTeacher:
    """`combined` is the ensemble of `models`, each of which comes with its folder if it has one."""

    assignment: Assignment  # set before `extend`
    labelled = 0  # the inputs that it got through

    def __init__(self, task: Task, models: Sequence[tuple[Any, ModelFolder | None]], combined: Any) -> None:
        self._task, self._models, self.combined = task, models, combined
        self._inputs: Dataset | None = None

    def take(self, inputs: Any) -> None:
        self._inputs = self._task.read_inputs(inputs, ReadOptions(), self.combined)

    def digest(self, train: Dataset) -> str:
        digest = hashlib.sha256(b"" if self._inputs is None else self._inputs.digest().encode())
        for model, folder in self._models:
            if folder is None:
                weights = (array.tobytes() for array in weight_arrays(model.network).values())
                for part in chain(model.files().values(), weights):
                    digest.update(part)
            else:
                names = {SETTINGS, WEIGHTS, *folder.manifest().get("files", ())}
                digest.update(json.dumps(folder.checksums(names)).encode())
        return digest.hexdigest()

    def student_request(self, request: SettingsTree, train: Dataset, device: torch.device) -> SettingsTree:
        return request

    def extend(self, train: Dataset, key: Sequence[str], group: ProcessGroup) -> Dataset:
        """The training data, then the teacher's examples that neither it nor the validation data has."""
        given, task = self.assignment, self._task
        if (inputs := self._inputs) is None:  # else the `key` has their digest
            path = Path(str(given.path))
            inputs = task.read_inputs(path, ReadOptions(encoding=given.encoding), self.combined)
            key = [*key, file_digest(path)]
        # In a fixed random order, so that however many the time allows are typical of the file.
        order = np.random.default_rng(0).permutation(len(inputs))[: given.most]
        with writing_to_cache():
            entry = open_entry(entry_path("teacher", *key, given.encoding))
        answers, progress = [], TimeLeft("The teacher's labels", "inputs", len(order))
        for start in range(0, len(order), _INPUTS_IN_A_PART):
            part = inputs.select(order[start : start + _INPUTS_IN_A_PART])
            own = self._part(part, entry / f"{start}-{len(part)}.json") if group.is_main else b""
            if not (content := group.share(own)):
                break
            answers += json.loads(content)
            self.labelled += len(part)
            progress.advance(len(part))
        taught = given.lessons.examples(answers)
        keys = list(task.input_keys(taught))
        is_known = SeenInputs.of(chain(*map(task.input_keys, (train, given.valid)))).among(keys)
        taught = taught.select(row for row in distinct(keys)[0] if not is_known[row])
        if not len(taught):
            raise InputError("it has no text that the training and validation data lack.", inputs.origin)
        counts = (f"{count:,}" for count in (self.labelled, len(inputs), len(taught)))
        logger.info("Teacher:  labelled %s of %s inputs, which gave %s new examples", *counts)
        return Dataset.join([train, taught])

    def _part(self, inputs: Dataset, path: Path) -> bytes:
        """The answers as JSON, from the cache if they are there; or nothing, once the time is up."""
        with suppress(OSError, ValueError):
            json.loads(kept := path.read_bytes())
            return kept
        given = self.assignment
        if self.labelled and given.deadline is not None and time.monotonic() > given.deadline:
            return b""
        with reading_to_train(given.device, caches=False):
            content = json.dumps(given.lessons.answers(inputs)).encode()
        with writing_to_cache(), replacing(path, PRIVATE_FILE) as file:
            file.write(content)
        return content

    @torch.no_grad()
    def word_vectors(self, sentences: Sequence[Sentence], most: int) -> tuple[list[str], NDArray] | None:
        """Words with vectors from a pretrained teacher's embeddings, which tell of words that no text has.

        They are the `most` first words of its vocabulary that are in the data's letters, and the words that
        several sentences have. A vector is the principal components of the mean of a word's pieces.
        """
        readers = (model.lexicon.pretrained for model, _ in self._models)
        if (reader := next(filter(None, readers), None)) is None or not most:
            return None
        counts = Counter(chain.from_iterable(map(dict.fromkeys, distinct_sentences(sentences))))
        letters, splitter = set("".join(counts).lower()), reader.encoder.splitter
        own = [word for word in splitter.whole_words() if letters.issuperset(word.lower())][:most]
        words = list(dict.fromkeys(own + [word for word, count in counts.most_common(most) if count > 1]))
        if len(words) < 2:
            return None
        pieces = Sequences.pack(splitter.pieces_of(word) for word in words)
        sums = np.add.reduceat(
            reader.encoder.embed(pieces).cpu().numpy(), pieces.lengths.cumsum() - pieces.lengths
        )
        vectors = sums / pieces.lengths[:, None].astype(np.float32)
        vectors -= vectors.mean(0)
        sizes, axes = np.linalg.eigh(vectors.T @ vectors)  # the smallest first
        kept = slice(-_VECTOR_WIDTH, None)
        return words, vectors @ (axes[:, kept] / sizes[kept].clip(1e-6) ** 0.25)  # half whitened


def refuse_other_labels(own: Collection[str], known: Collection[str], train: Dataset) -> None:
    """Stop if a teacher lacks more of the training data's labels than a few rare ones."""
    if len(lacking := sorted(set(own) - set(known))) > len(own) / 10:
        cause = f"the teacher lacks {len(lacking):,} of its {len(own):,} labels, such as {lacking[0]!r}."
        raise InputError(f"{cause} Give a teacher that was trained on the same labels.", train.origin)
