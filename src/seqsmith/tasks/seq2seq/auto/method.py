"""`seq2seq` with `--arch auto`: one network, or the members that the data and the budget call for."""

from dataclasses import replace
from typing import Any

import torch

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, flatten, merge
from seqsmith.data.dataset import Dataset
from seqsmith.storage.folder import MEMBERS, ModelFolder
from seqsmith.tasks.method import Run
from seqsmith.tasks.predictor import Predictor
from seqsmith.tasks.seq2seq.auto.plan import Plan, inflects_by_vote
from seqsmith.tasks.seq2seq.auto.settings import AUTO, AutoSettings
from seqsmith.tasks.seq2seq.neural import ALONE, NeuralSeq2Seq
from seqsmith.training.distributed import ProcessGroup
from seqsmith.training.launch import process_count
from seqsmith.training.settings import INCIDENTAL

# Any other setting is a network's.
_SHARED = ("seed", "data.", "text.", "dictionary", "monolingual", "training.time")
_INCIDENTAL = tuple(f"training.{name}" for name in INCIDENTAL)


class Auto(NeuralSeq2Seq):
    """Wherever only a network is asked for or can serve, this is the network's own method.

    The contests are imported on use, since Numba is slow to import and a plain network does without it.
    """

    def check(self, request: SettingsTree, initial: Any) -> None:
        if initial and initial.parts and process_count() > 1:
            raise InputError(f"one process continues a combination. Start it without torchrun, or {ALONE}")
        super().check(_unnamed(request), initial and initial.neural_part())

    def fit(self, train: Dataset, valid: Dataset, request: SettingsTree, run: Run) -> Predictor:
        request = _unnamed(request)
        given = {key: value for key, value in flatten(request) if key not in _INCIDENTAL}
        shared = {key: value for key, value in given.items() if key.startswith(_SHARED)}
        is_open = shared == given and not (run.initial or run.teacher)
        continues = bool(run.initial and run.initial.parts)
        began_as_network = run.resuming and not (run.folder and run.folder.has(MEMBERS))
        if (is_open or continues) and run.group.size == 1 and not began_as_network:
            settings = AutoSettings.parse(merge(shared))
            initial: Any = run.initial
            if initial.vote.exact if continues else inflects_by_vote(train, settings.training.time):
                from seqsmith.tasks.seq2seq.auto.inflection import InflectionContest

                return InflectionContest(self.task, train, valid, request, settings, run).hold()
            if plan := Plan.of(train, settings.training.time, run):
                from seqsmith.tasks.seq2seq.auto.translation import TranslationContest

                return TranslationContest(self.task, train, valid, request, settings, run, plan).hold()
        return super().fit(
            train, valid, request, replace(run, initial=run.initial and run.initial.neural_part())
        )

    def load(self, folder: ModelFolder) -> Predictor:
        return self.task.load_members(folder, self._load_member) or super().load(folder)

    def _load_member(self, member: ModelFolder) -> Predictor:
        member.verify()
        with member.reading():
            return self.task.method(member.settings()).load(member)

    def ready(self, predictor: Any, device: torch.device, group: ProcessGroup | None = None) -> Predictor:
        if not (predictor and predictor.parts):
            return super().ready(predictor, device, group)
        for part in predictor.parts.values():
            if part.has_network:
                super().ready(part, device)
        return predictor


def _unnamed(request: SettingsTree) -> SettingsTree:
    return {key: value for key, value in request.items() if (key, value) != ("arch", AUTO)}
