"""Training the members of `auto` within one budget, and storing the best of them as one model.

A phrase system on words comes first, because it is quick and sets the mark. If the network may win, it starts
next, and its early score decides how long it pauses for further systems. It always has the time that is left.
"""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from seqsmith.core.notices import clock, logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.dataset import Dataset
from seqsmith.storage.folder import LOG, MEMBERS, NETWORK, RESUME, TENSORBOARD, WEIGHTS, ModelFolder
from seqsmith.tasks.base import Task
from seqsmith.tasks.method import Resources, Run
from seqsmith.tasks.predictor import Predictor
from seqsmith.tasks.seq2seq.auto.plan import FIRST_SYSTEM, Plan, further_systems
from seqsmith.tasks.seq2seq.auto.predictor import Combination
from seqsmith.tasks.seq2seq.auto.selection import Selection
from seqsmith.tasks.seq2seq.auto.settings import AUTO, AutoSettings, Vote
from seqsmith.tasks.seq2seq.neural import NeuralSeq2Seq
from seqsmith.tasks.seq2seq.phrase.back_translation import supplementary_pairs
from seqsmith.tasks.seq2seq.phrase.corpus import Corpus
from seqsmith.tasks.seq2seq.phrase.method import PhraseBased, overlap_scores, too_long
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.supplements import Supplements
from seqsmith.tasks.seq2seq.task import validation_sample
from seqsmith.tasks.seq2seq.text.learning import study
from seqsmith.training.progress import Progress

_BEAM = 20  # of the phrase systems; a consensus gains nothing from a wider one
_FURTHER_ROUNDS = 3  # of tuning, from the first system's weights
_FEWEST_VALIDATED = 500  # pairs; a network has no more in a short budget, so that it is validated early
_JUDGED_FROM = 0.15  # of the network's training
_LEAST_NETWORK_SHARE, _LEAST_NETWORK_SECONDS = 0.08, 6
_NOTE_SECONDS = 15  # between two notes of the time that is spent


class _PauseError(Exception):
    """Stops the network after a validation, when its state has just been saved."""


class Contest:
    def __init__(
        self,
        task: Task,
        train: Dataset,
        valid: Dataset,
        request: SettingsTree,
        settings: AutoSettings,
        plan: Plan,
        run: Run,
    ) -> None:
        assert run.folder is not None
        self._task, self._request, self._plan, self._run, self._folder = task, request, plan, run, run.folder
        self._phrase_based, self._neural = PhraseBased(task), NeuralSeq2Seq(task)
        self._state = {"seconds": 0.0, "has_further_systems": False}
        self._parts: dict[str, Any] = {}
        if run.resuming:
            with run.folder.reading(RESUME):
                stored = run.folder.read_arrays(RESUME)[1]
                self._state = {name: type(value)(stored[name]) for name, value in self._state.items()}
            logger.info("Resuming after %s.", clock(self._state["seconds"]).strip())
        self._origin = self._noted_at = run.started - self._state["seconds"]

        self._supplements = Supplements.read(settings, train, settings.data.encoding)
        studied = study(train, settings.text, settings.training.time)
        self._profile = self._supplements.known_to(studied.profile)
        self._train = train.with_info(study=studied._replace(profile=self._profile))
        self._valid = validation_sample(valid)
        self._settings = settings.model_copy(update={"text": studied.handling})
        pairs, self._choosing_seconds = plan.choosing(len(self._valid))
        self._chosen_on = _some(self._valid, pairs)
        self._network_valid = _some(self._valid, max(pairs, _FEWEST_VALIDATED))

    def hold(self) -> Predictor:
        """Train what is not finished yet, choose, and store the result."""
        try:
            self._add_system(FIRST_SYSTEM, {}, self._plan.first_share * self._plan.seconds)
            for name in further_systems(0):
                self._load_if_finished(name)
            if not self._state["has_further_systems"]:
                standing = self._early_standing() if self._plan.network_may_win else None
                self._add_further_systems(self._plan.further_share(standing) * self._plan.seconds)
            vars(self).pop("_corpus", None)  # the network may need the memory
            self._train_network()
            deadline = self._deadline(self._plan.seconds - self._elapsed() - self._choosing_seconds / 4)
            vote = Selection(self._combination(), self._chosen_on, deadline).choose()
        finally:
            if self._folder.has(RESUME):
                self._note_time()
        return self._finish(vote)

    # Time

    def _elapsed(self) -> float:
        return time.monotonic() - self._origin

    def _deadline(self, seconds: float) -> float | None:
        return time.monotonic() + seconds if math.isfinite(seconds) else None

    def _left_to_train(self) -> float:
        return self._plan.seconds - self._choosing_seconds - self._elapsed()

    def _note_time(self) -> None:
        self._state["seconds"], self._noted_at = self._elapsed(), time.monotonic()
        self._folder.write_arrays(RESUME, {}, self._state)

    def _say(self, message: str) -> None:
        logger.info("Auto:     %s, after %s", message, clock(self._elapsed()).strip())

    # Phrase systems

    @cached_property
    def _corpus(self) -> Corpus:
        pairs = _some(self._train, self._plan.phrase_pairs)
        if len(pairs) < len(self._train):
            logger.info("The phrase systems learn from %s of the pairs.", f"{len(pairs):,}")
        pairs = pairs.select(np.delete(np.arange(len(pairs)), too_long(pairs)))  # the network reports them
        return Corpus(pairs, self._supplements, self._system_settings({}), self._run.threads)

    def _system_settings(self, own: SettingsTree) -> PhraseSettings:
        shared = self._settings.model_dump(exclude={"arch", "training"})
        return PhraseSettings.parse(merge(shared, {"search.beam": _BEAM}, own))

    def _load_if_finished(self, name: str) -> bool:
        member = self._folder.member(name)
        if name not in self._parts and member.has(WEIGHTS) and member.manifest().get("finished"):
            with member.reading():
                method = self._neural if name == NETWORK else self._phrase_based
                self._parts[name] = method.ready(method.load(member), self._run.device)
        return name in self._parts

    def _add_system(self, name: str, own: SettingsTree, seconds: float) -> None:
        if self._load_if_finished(name):
            return
        self._say(f"building the phrase system '{name}'")
        began, resources = time.monotonic(), Resources(self._run.threads, self._deadline(seconds))
        settings = self._system_settings(own)
        self._parts[name] = system = self._phrase_based.make(
            self._corpus, self._valid, settings, self._profile, resources
        )
        if name == FIRST_SYSTEM:  # the manifest marks the folder as a model's, so it comes before any member
            self._run.store(self._combination())
        self._phrase_based.store(system, self._member_run(name, began), {})
        if name == FIRST_SYSTEM:
            self._store_vote(Vote(weights={name: 1.0}, consensus=False), [name])
        self._note_time()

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
        self._state["has_further_systems"] = True
        self._note_time()

    # The network

    def _least_network_seconds(self) -> float:
        return _LEAST_NETWORK_SHARE * self._plan.seconds if math.isfinite(self._plan.seconds) else 0.0

    def _early_standing(self) -> float:
        """Start the network, and return its score over the first phrase system's."""
        valid = self._network_valid
        marks = overlap_scores(self._task.outputs(self._parts[FIRST_SYSTEM], valid, {}), valid)
        with suppress(_PauseError):
            self._train_network(marks)
        return _standing(self._folder.member(NETWORK), marks) or 1.0

    def _train_network(self, marks: dict[str, float] | None = None) -> None:
        """With all the time that is left, however much it had at first. It pauses if it is behind `marks`."""
        if self._load_if_finished(NETWORK):
            return
        if "supplementary" not in self._train.info:
            more = supplementary_pairs(
                self._train, self._supplements, self._settings.training.time, self._run.threads
            )
            self._train = self._train.with_info(supplementary=more)
        member, started = self._folder.member(NETWORK), time.monotonic()
        seconds = max(self._left_to_train(), _LEAST_NETWORK_SECONDS, self._least_network_seconds() / 2)
        request = merge(
            self._request, {"training.time": round(seconds, 1) if math.isfinite(seconds) else None}
        )
        if resuming := member.has(RESUME):
            with member.reading(RESUME):
                spent, whole = (
                    member.read_arrays(RESUME)[1]["seconds"],
                    member.settings()["training"].get("time"),
                )
            started += spent + seconds - whole if whole else 0
        else:
            self._folder.remove_member(NETWORK)
        self._say("the network goes on" if resuming else "training the network")

        def watch(progress: Progress) -> None:
            if self._run.on_progress is not None:
                self._run.on_progress(progress)
            if time.monotonic() - self._noted_at > _NOTE_SECONDS:
                self._note_time()
            if marks and 0 < (_standing(member, marks) or 0) < 1 and (progress.fraction or 0) < 0.6:
                raise _PauseError

        run = replace(self._member_run(NETWORK, started), resuming=resuming, on_progress=watch)
        self._parts[NETWORK] = self._neural.fit(self._train, self._network_valid, request, run)
        member.remove(RESUME)

    # Storing

    def _member_run(self, name: str, started: float) -> Run:
        member = self._folder.member(name)
        with self._folder.writing(MEMBERS):
            member.path.mkdir(parents=True, exist_ok=True)
        return replace(self._run, folder=member, started=started, resuming=False)

    def _combination(self, vote: Vote | None = None) -> Combination:
        """Without a `vote`, of all the members."""
        vote = vote or Vote(weights=dict.fromkeys(self._parts, 1.0))
        kept = {name: part for name, part in self._parts.items() if name in vote.weights or name == NETWORK}
        return Combination(self._settings, kept, vote, self._profile)

    def _store_vote(self, vote: Vote, names: list[str]) -> None:
        """It stands where weights would, so it holds the members' checksums: a hash of it identifies them."""
        members = {name: self._folder.member(name).manifest()["checksums"] for name in names}
        self._folder.write_arrays(WEIGHTS, {}, {"vote": vote.model_dump(), "members": members})

    def _finish(self, vote: Vote) -> Predictor:
        for name, scores in vote.scores.items():
            kept = {AUTO: "the result", NETWORK: "no vote; kept for what only a network does"}.get(
                name, "dropped"
            )
            kept = f"{vote.weights[name]:.0%} of the vote" if name in vote.weights else kept
            logger.info("%-18s chrF %5.2f  BLEU %5.2f  %s", name, scores["chrf"], scores["bleu"], kept)
        facts = {"validation": vote.scores[AUTO], "tried": vote.scores, "kept": vote.weights}
        if vote.weights.keys() == {NETWORK}:
            return self._finish_as_network(facts)
        result = self._combination(vote)
        for name, content in self._task.calibrate(result, self._chosen_on).items():
            self._folder.write(name, content)
        self._store_vote(vote, list(result.parts))
        self._run.finish(seconds=round(self._elapsed(), 1), **facts)
        for name in self._parts.keys() - result.parts.keys():
            self._folder.remove_member(name)
        return result

    def _finish_as_network(self, facts: dict[str, Any]) -> Predictor:
        member, network = self._folder.member(NETWORK), self._parts[NETWORK]
        self._run.store(network)
        for name in (WEIGHTS, LOG):
            self._folder.write(name, member.read(name))
        self._run.finish(**{key: member.manifest()[key] for key in ("steps", "best_step")}, **facts)
        with self._folder.writing(MEMBERS):
            if member.has(TENSORBOARD):
                member.locate(TENSORBOARD).rename(self._folder.path / TENSORBOARD)
            self._folder.remove(MEMBERS)
        return network


def _some(data: Dataset, most: int) -> Dataset:
    return data.select(at * len(data) // most for at in range(most)) if len(data) > most else data


def _standing(network: ModelFolder, marks: dict[str, float]) -> float | None:
    """The network's best score over the mark in the same metric; None until it can be judged."""
    checks = [record for record in network.log() if record.get("event") == "valid"]
    if not checks or checks[-1]["seconds"] < _JUDGED_FROM * network.settings()["training"]["time"]:
        return None
    for name in marks.keys() & checks[-1].keys():
        return (1e-6 + max(check.get(name) or 0 for check in checks)) / (1e-6 + marks[name])
    return None
