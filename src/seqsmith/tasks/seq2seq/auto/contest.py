"""Training the members of `auto` within one budget, and storing the best of them as one model."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from seqsmith.core.notices import clock, logger
from seqsmith.core.settings import Settings, SettingsTree, merge
from seqsmith.data.dataset import Dataset
from seqsmith.data.seen import SEEN
from seqsmith.storage.folder import LOG, MEMBERS, NETWORK, RESUME, TENSORBOARD, WEIGHTS
from seqsmith.tasks.base import Task
from seqsmith.tasks.method import Run
from seqsmith.tasks.predictor import Predictor
from seqsmith.tasks.seq2seq.auto.predictor import Combination, membership
from seqsmith.tasks.seq2seq.auto.settings import AUTO, AutoSettings, Vote
from seqsmith.tasks.seq2seq.derived import Groundwork, study_for
from seqsmith.tasks.seq2seq.neural import NeuralSeq2Seq
from seqsmith.tasks.seq2seq.supplements import Supplements
from seqsmith.tasks.seq2seq.task import validation_sample
from seqsmith.tasks.seq2seq.text.profile import FILE, Profile
from seqsmith.training.progress import Progress

_NOTE_SECONDS = 15  # between two notes of the time that is spent
_SCORE_NAMES = {"bleu": "BLEU", "chrf": "chrF"}


class State(Settings):
    """What a resumed run needs, beside its members' folders."""

    seconds: float = 0.0
    has_further_systems: bool = False
    vote: Vote | None = None  # once it is chosen


class Contest(ABC):
    """The clock, the networks and the folder. A subclass says which members are trained, and how they vote.

    `request` is for the networks. The run's `initial` model, if any, is a combination to continue.
    """

    def __init__(
        self,
        task: Task,
        train: Dataset,
        valid: Dataset,
        request: SettingsTree,
        settings: AutoSettings,
        run: Run,
    ) -> None:
        assert run.folder is not None
        self._task, self._train, self._request, self._run, self._folder = (
            task,
            train,
            request,
            run,
            run.folder,
        )
        self._initial = cast(Combination | None, run.initial)
        self._earlier: Mapping[str, Any] = self._initial.parts if self._initial else {}
        self._state = State()
        self._parts: dict[str, Any] = {}
        if run.resuming:
            with run.folder.reading(RESUME):
                self._state = State.model_validate(run.folder.read_arrays(RESUME)[1])
            logger.info("Resuming after %s.", clock(self._state.seconds).strip())
        self._origin = self._noted_at = run.started - self._state.seconds
        self._seconds = settings.training.time or math.inf

        self._supplements = Supplements.read(settings, train, settings.data.encoding)
        studied = study_for(train, settings.text, settings.training.time, self._initial)
        self._profile = self._supplements.known_to(studied.profile)
        self._study, self._seen = studied._replace(profile=self._profile), run.seen
        self._valid = self._chosen_on = validation_sample(valid)
        self._settings = settings.model_copy(update={"text": studied.handling})

    @abstractmethod
    def _compete(self) -> Vote:
        """Train the members that are not finished yet, and choose among them."""

    def _improve(self, vote: Vote) -> None:  # noqa: B027 - optional
        """Called once the validation data has done all its work."""

    def hold(self) -> Predictor:
        try:
            vote = self._compete()
            self._report(vote)
            facts = {"validation": vote.scores[AUTO], "tried": vote.scores, "kept": vote.weights}
            if vote.weights.keys() == {NETWORK}:
                return self._finish_as_network(facts)
            return self._finish(vote, facts)
        finally:
            if self._folder.has(RESUME):
                self._note()

    # Time

    def _elapsed(self) -> float:
        return time.monotonic() - self._origin

    def _note(self, **changes: Any) -> None:
        """Save the state, with the time that is spent."""
        self._state = self._state.model_copy(update={"seconds": self._elapsed(), **changes})
        self._folder.write_arrays(RESUME, {}, self._state.model_dump())
        self._noted_at = time.monotonic()

    def _say(self, message: str) -> None:
        logger.info("Auto:     %s, after %s", message, clock(self._elapsed()).strip())

    # Members

    def _load_if_finished(self, name: str) -> bool:
        member = self._folder.member(name)
        if name not in self._parts and member.has(WEIGHTS) and member.manifest().get("finished"):
            with member.reading():
                method = self._task.method(member.settings())
                self._parts[name] = method.ready(method.load(member), self._run.device)
        return name in self._parts

    def _member_run(self, name: str, started: float) -> Run:
        member = self._folder.member(name)
        with self._folder.writing(MEMBERS):
            member.path.mkdir(parents=True, exist_ok=True)
        initial = self._earlier.get(name)
        return replace(
            self._run, folder=member, started=started, resuming=False, initial=initial, seen=self._seen
        )

    def _begin(self) -> None:
        """The manifest marks the folder as a model's, so it comes before any member."""
        self._run.store(self._combination(Vote(weights={NETWORK: 1.0})))
        self._note()

    @cached_property
    def _groundwork(self) -> Groundwork:
        from seqsmith.tasks.seq2seq.phrase.back_translation import supplementary_pairs

        seconds, threads = self._settings.training.time, self._run.threads
        return Groundwork(self._study, supplementary_pairs(self._train, self._supplements, seconds, threads))

    def _train_network(
        self,
        name: str,
        own: SettingsTree,
        valid: Dataset,
        seconds: Callable[[], float],
        watch: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        """For so many `seconds` from when its pairs are ready, however many it had before a pause."""
        if self._load_if_finished(name):
            return
        method, member = NeuralSeq2Seq(self._task, self._groundwork), self._folder.member(name)
        started, left = time.monotonic(), seconds()
        request = merge(
            self._request, own, {"training.time": round(left, 1) if math.isfinite(left) else None}
        )
        if resuming := member.has(RESUME):
            with member.reading(RESUME):
                spent, whole = (
                    member.read_arrays(RESUME)[1]["seconds"],
                    member.settings()["training"].get("time"),
                )
            started += spent + left - whole if whole else 0
        else:
            self._folder.remove_member(name)
        self._say(f"the member '{name}' goes on" if resuming else f"training the member '{name}'")

        def on_progress(progress: Progress) -> None:
            if self._run.on_progress is not None:
                self._run.on_progress(progress)
            if time.monotonic() - self._noted_at > _NOTE_SECONDS:
                self._note()
            watch(progress)

        run = replace(self._member_run(name, started), resuming=resuming, on_progress=on_progress)
        self._parts[name] = method.fit(self._train, valid, request, run)
        member.remove(RESUME)

    # Storing

    def _combination(self, vote: Vote) -> Combination:
        kept = {name: part for name, part in self._parts.items() if name in vote.weights or name == NETWORK}
        return Combination(self._settings, kept, vote, self._profile)

    def _store(self, vote: Vote, names: Iterable[str]) -> None:
        """From now on the folder can be used, and its run resumed."""
        self._folder.write_arrays(WEIGHTS, {}, membership(vote, names, self._folder))

    def _report(self, vote: Vote) -> None:
        for name, scores in vote.scores.items():
            fate = {AUTO: "the result", NETWORK: "no vote; kept to follow the others"}.get(name, "dropped")
            fate = f"{vote.weights[name]:.0%} of the vote" if name in vote.weights else fate
            shown = "  ".join(f"{_SCORE_NAMES.get(key, key)} {score:5.2f}" for key, score in scores.items())
            logger.info("%-18s %s  %s", name, shown, fate)

    def _finish(self, vote: Vote, facts: dict[str, Any]) -> Predictor:
        if self._state.vote is None:
            result = self._combination(vote)
            for name, content in self._task.calibrate(result, self._chosen_on).items():
                self._folder.write(name, content)
            self._note(vote=vote)
        self._improve(vote)
        result = self._combination(vote)
        result.profile, result.seen = self._folder.read(FILE, Profile.model_validate_json), self._seen
        self._store(vote, result.parts)
        self._folder.write(SEEN, self._seen.dump())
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
