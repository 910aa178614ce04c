"""`seq2seq` with `--arch auto`: one network, or the members that the data and the budget call for."""

from typing import Any

import torch

from seqsmith.core.settings import SettingsTree, flatten, merge
from seqsmith.data.dataset import Dataset
from seqsmith.storage.folder import MEMBERS, NETWORK, WEIGHTS, ModelFolder
from seqsmith.tasks.method import Run
from seqsmith.tasks.predictor import Predictor
from seqsmith.tasks.seq2seq.auto.plan import Plan
from seqsmith.tasks.seq2seq.auto.predictor import Combination
from seqsmith.tasks.seq2seq.auto.settings import AUTO, AutoSettings, Vote
from seqsmith.tasks.seq2seq.neural import NeuralSeq2Seq
from seqsmith.tasks.seq2seq.text.profile import FILE, Profile
from seqsmith.training.distributed import ProcessGroup
from seqsmith.training.settings import INCIDENTAL

# Any other setting is a network's.
_SHARED = ("seed", "data.", "text.", "dictionary", "monolingual", "training.time")
_INCIDENTAL = tuple(f"training.{name}" for name in INCIDENTAL)


class Auto(NeuralSeq2Seq):
    """Wherever only a network is asked for or can serve, this is the network's own method."""

    def check(self, request: SettingsTree, initial: Any) -> None:
        super().check(_unnamed(request), initial)

    def fit(self, train: Dataset, valid: Dataset, request: SettingsTree, run: Run) -> Predictor:
        request, plan = _unnamed(request), None
        given = {key: value for key, value in flatten(request) if key not in _INCIDENTAL}
        is_open = all(key.startswith(_SHARED) for key in given)
        if is_open and not (run.initial or run.teacher) and run.group.size == 1:
            assert run.folder is not None
            if not run.resuming or run.folder.has(MEMBERS):  # else it began as a network
                plan = Plan.of(train, given.get("training.time"), run)
        if plan is None:
            return super().fit(train, valid, request, run)
        from seqsmith.tasks.seq2seq.auto.contest import Contest  # which compiles the phrase-based search

        settings = AutoSettings.parse(merge(given))
        return Contest(self.task, train, valid, request, settings, plan, run).hold()

    def load(self, folder: ModelFolder) -> Predictor:
        if folder.settings().get("arch") != AUTO:
            return super().load(folder)
        stored = folder.read_arrays(WEIGHTS)[1]
        vote, parts = Vote.model_validate(stored["vote"]), {}
        for name in stored["members"]:
            member = folder.member(name)
            member.verify()
            with member.reading():
                parts[name] = self.task.method({"arch": "transformer" if name == NETWORK else "phrase"}).load(
                    member
                )
        if not vote.weights.keys() <= parts.keys() or vote.weights.keys() == {NETWORK}:
            raise ValueError("its vote does not fit its members")
        profile = folder.read(FILE, Profile.model_validate_json)
        return Combination(AutoSettings.parse(folder.settings()), parts, vote, profile)

    def ready(self, predictor: Any, device: torch.device, group: ProcessGroup | None = None) -> Predictor:
        if not isinstance(predictor, Combination):
            return super().ready(predictor, device, group)
        if NETWORK in predictor.parts:
            super().ready(predictor.parts[NETWORK], device)
        return predictor


def _unnamed(request: SettingsTree) -> SettingsTree:
    return {key: value for key, value in request.items() if (key, value) != ("arch", AUTO)}
