"""The contest for translation: phrase systems and a network.

A phrase system on words comes first, because it is quick and sets the mark. If the network may win, it starts
next, and its early score decides how long it pauses for further systems. It always has the time that is left.
"""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.dataset import Dataset, evenly
from seqsmith.data.seen import SeenInputs
from seqsmith.storage.folder import NETWORK, WEIGHTS, ModelFolder
from seqsmith.storage.lock import lock_folder
from seqsmith.tasks.base import Task
from seqsmith.tasks.method import Resources, Run
from seqsmith.tasks.seq2seq.auto.contest import Contest
from seqsmith.tasks.seq2seq.auto.plan import FIRST_SYSTEM, Plan, further_systems
from seqsmith.tasks.seq2seq.auto.selection import Selection
from seqsmith.tasks.seq2seq.auto.settings import AutoSettings, Vote
from seqsmith.tasks.seq2seq.phrase.corpus import Corpus
from seqsmith.tasks.seq2seq.phrase.method import PhraseBased, overlap_scores, too_long
from seqsmith.tasks.seq2seq.phrase.predictor import PhrasePredictor
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.training.progress import Progress

_BEAM = 20  # of the phrase systems; a consensus gains nothing from a wider one
_FURTHER_ROUNDS = 3  # of tuning, from weights that are tuned already
_FEWEST_TO_RETUNE = 150  # pairs
_FEWEST_VALIDATED = 500  # pairs; a network has no more in a short budget, so that it is validated early
_JUDGED_FROM = 0.15  # of the network's training
_LEAST_NETWORK_SHARE, _LEAST_NETWORK_SECONDS = 0.08, 6
_RECOUNTING = 0.7  # of the time that the phrase systems took, which counting them without tuning takes
_MOST_RECOUNTING_SHARE, _FEWEST_RETURNED = 0.2, 0.02  # of the budget; of the pairs


class _PauseError(Exception):
    """Stops the network after a validation, when its state has just been saved."""


class TranslationContest(Contest):
    def __init__(
        self,
        task: Task,
        train: Dataset,
        valid: Dataset,
        request: SettingsTree,
        settings: AutoSettings,
        run: Run,
        plan: Plan,
    ) -> None:
        super().__init__(task, train, valid, request, settings, run)
        self._plan, self._phrase_based = plan, PhraseBased(task)
        self._held_out = valid if valid.info.get("held_out") else valid.select(())
        pairs, self._choosing_seconds = plan.choosing(len(self._valid))
        self._chosen_on = evenly(self._valid, pairs)
        self._network_valid = evenly(self._valid, max(pairs, _FEWEST_VALIDATED))

    def _compete(self) -> Vote:
        for name in (FIRST_SYSTEM, *further_systems(0), NETWORK):
            self._load_if_finished(name)
        if self._state.vote is not None:
            return self._state.vote
        if self._earlier:
            self._continue_systems()
        else:
            self._add_system(FIRST_SYSTEM, {}, self._plan.first_share * self._seconds)
            if not self._state.has_further_systems:
                standing = self._early_standing() if self._plan.network_may_win else None
                self._add_further_systems(self._plan.further_share(standing) * self._seconds)
        vars(self).pop("_corpus", None)  # the network may need the memory
        self._train_network(NETWORK, {}, self._network_valid, self._network_seconds)
        deadline = _deadline(self._left_to_train() + 0.75 * self._choosing_seconds)
        everyone = self._combination(Vote(weights=dict.fromkeys(self._parts, 1.0)))
        return Selection(everyone, self._chosen_on, deadline).choose(
            self._initial.vote if self._initial else None
        )

    def _left_to_train(self) -> float:
        return self._seconds - self._choosing_seconds - self._recounting_seconds() - self._elapsed()

    # Phrase systems

    @cached_property
    def _corpus(self) -> Corpus:
        pairs = evenly(self._train, self._plan.phrase_pairs)
        if len(pairs) < len(self._train):
            logger.info("The phrase systems learn from %s of the pairs.", f"{len(pairs):,}")
        return self._corpus_of(pairs)

    def _corpus_of(self, pairs: Dataset) -> Corpus:
        pairs = pairs.select(np.delete(np.arange(len(pairs)), too_long(pairs)))  # the network reports them
        earlier = [part for part in self._earlier.values() if not part.has_network]
        return Corpus(pairs, self._supplements, self._system_settings({}), self._run.threads, earlier)

    def _system_settings(self, own: SettingsTree) -> PhraseSettings:
        shared = self._settings.model_dump(exclude={"arch", "training"})
        return PhraseSettings.parse(merge({"search.beam": _BEAM}, own, shared))

    def _add_system(self, name: str, own: SettingsTree, seconds: float) -> None:
        if name in self._parts:
            return
        self._say(f"building the phrase system '{name}'")
        began = time.monotonic()
        system = self._build(name, self._system_settings(own), seconds)
        if is_first := not self._folder.has(WEIGHTS):
            self._begin()
        self._phrase_based.store(system, self._member_run(name, began), {})
        if is_first:
            self._store(Vote(weights={name: 1.0}, consensus=False), [name])
        self._note()

    def _build(self, name: str, settings: PhraseSettings, seconds: float) -> PhrasePredictor:
        resources, earlier = Resources(self._run.threads, _deadline(seconds)), self._earlier.get(name)
        self._parts[name] = self._phrase_based.make(
            self._corpus, self._valid, settings, self._profile, resources, earlier
        )
        return self._parts[name]

    def _add_further_systems(self, seconds: float) -> None:
        """As many as fit. They share the first one's alignments, and start from its weights."""
        first = self._parts[FIRST_SYSTEM]
        shared = {"table.alignments": first.settings.table.alignments, "weights": first.weights}
        shared["tuning.rounds"] = min(_FURTHER_ROUNDS, first.settings.tuning.rounds)
        end = time.monotonic() + min(seconds, self._left_to_train() - self._least_network_seconds())
        usual = self._folder.member(FIRST_SYSTEM).manifest()["seconds"] / 2  # it also had to align
        for name in further_systems(0):
            if name not in self._parts and (began := time.monotonic()) + usual < end:
                own = further_systems(self._corpus.usual_subwords)[name]
                self._add_system(name, merge(shared, own), end - began)
                usual = 0.6 * (time.monotonic() - began)
        self._note(has_further_systems=True)

    def _continue_systems(self) -> None:
        """Each system of the initial model learns the new pairs too. A new one would know only those."""
        systems = {name: part for name, part in self._earlier.items() if not part.has_network}
        rounds = _FURTHER_ROUNDS if len(self._valid) >= _FEWEST_TO_RETUNE else 0
        for name, system in systems.items():
            own = system.settings.model_dump(include={"source", "target", "search"})
            own = merge(own, {"table.max_length": system.settings.table.max_length, "tuning.rounds": rounds})
            self._add_system(name, own, self._plan.first_share * self._seconds / len(systems))

    def _recounting_seconds(self) -> float:
        """The time to count the systems again with the held-out pairs; 0 if it is not worth it."""
        if (
            not _FEWEST_RETURNED * len(self._train)
            < len(self._held_out)
            <= self._plan.phrase_pairs - len(self._train)
        ):
            return 0.0
        systems = self._parts.keys() - {NETWORK}
        seconds = _RECOUNTING * sum(self._folder.member(name).manifest()["seconds"] for name in systems)
        return max(seconds, 0.1) if seconds <= _MOST_RECOUNTING_SHARE * self._seconds else 0.0

    def _improve(self, vote: Vote) -> None:
        """The pairs that were held out go back into the phrase systems, which keep their tuned weights."""
        if not self._recounting_seconds():
            return
        self._say(f"counting again, with the {len(self._held_out):,} pairs that were held out")
        self._corpus = self._corpus_of(Dataset.join([self._train, self._held_out]))
        self._seen |= SeenInputs.of(self._task.input_keys(self._held_out))
        for name in (name for name in vote.weights if name != NETWORK):
            tuned, run = self._parts[name], self._member_run(name, time.monotonic())
            settings = merge(tuned.settings.model_dump(), {"weights": tuned.weights, "tuning.rounds": 0})
            system = self._build(name, PhraseSettings.parse(settings), math.inf)
            # A run that stops meanwhile still has the tuned one.
            with lock_folder(self._folder.member(name).path, True, lambda _: "with fewer pairs") as lock:
                self._phrase_based.store(system, replace(run, folder=lock.folder), {})

    # The network

    def _least_network_seconds(self) -> float:
        return _LEAST_NETWORK_SHARE * self._seconds if math.isfinite(self._seconds) else 0.0

    def _network_seconds(self) -> float:
        return max(self._left_to_train(), _LEAST_NETWORK_SECONDS, self._least_network_seconds() / 2)

    def _early_standing(self) -> float:
        """Start the network, which pauses if it is behind. Return its score over the first system's."""
        valid, member = self._network_valid, self._folder.member(NETWORK)
        marks = overlap_scores(self._task.outputs(self._parts[FIRST_SYSTEM], valid, {}), valid)

        def watch(progress: Progress) -> None:
            if 0 < (_standing(member, marks) or 0) < 1 and (progress.fraction or 0) < 0.6:
                raise _PauseError

        with suppress(_PauseError):
            self._train_network(NETWORK, {}, valid, self._network_seconds, watch)
        return _standing(member, marks) or 1.0


def _deadline(seconds: float) -> float | None:
    return time.monotonic() + seconds if math.isfinite(seconds) else None


def _standing(network: ModelFolder, marks: dict[str, float]) -> float | None:
    """The network's best score over the mark in the same metric; None until it can be judged."""
    checks = [record for record in network.log() if record.get("event") == "valid"]
    if not checks or checks[-1]["seconds"] < _JUDGED_FROM * network.settings()["training"]["time"]:
        return None
    for name in marks.keys() & checks[-1].keys():
        return (1e-6 + max(check.get(name) or 0 for check in checks)) / (1e-6 + marks[name])
    return None
