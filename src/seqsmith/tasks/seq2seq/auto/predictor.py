"""Writing by the consensus of several models, which its network follows under any other control."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import is_blank, one_target_each
from seqsmith.generation.drafts import DRAFTS
from seqsmith.generation.outputs import as_records
from seqsmith.generation.phrases import PHRASE_OPTIONS, Phrase, Phrases
from seqsmith.generation.spelling import PhraseMatcher
from seqsmith.storage.folder import MANIFEST, NETWORK, WEIGHTS, ModelFolder
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.tasks.seq2seq.auto.settings import AUTO, AutoSettings, Vote
from seqsmith.tasks.seq2seq.auto.voting import (
    Ballot,
    Ranked,
    as_drafts,
    draw,
    likeliest,
    pool,
    rank,
    sample_count,
    utilities,
)
from seqsmith.tasks.seq2seq.predictor import Seq2SeqPredictor
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor
from seqsmith.tasks.seq2seq.text.profile import FILE, Profile
from seqsmith.tasks.seq2seq.text.settings import TEXT_OPTIONS

_OWN_OPTIONS = frozenset(
    ("nbest", "batch_size", "beam", "require", "glossary", "ban", "phrases", *TEXT_OPTIONS)
)
_SENTENCES_AT_ONCE = 1024
_BLANK = Ballot({"": 1.0}, [("", 0.0)])

Found = list[list[Record]]  # the candidates for each source


class Combination(SentencePredictor):
    """`parts` are the members by name. One that has no weight in the `vote` translates nothing.

    The part named NETWORK follows the members' outputs as drafts. That gives the whole a probability for
    every token, and serves the options that only a network's search has.
    """

    predict_options = Seq2SeqPredictor.predict_options
    model_options = Seq2SeqPredictor.model_options
    copies_words = True

    def __init__(self, settings: Any, parts: Mapping[str, Any], vote: Vote, profile: Profile) -> None:
        self.settings, self.parts, self.vote, self.profile = settings, parts, vote, profile

    @classmethod
    def load(cls, folder: ModelFolder, load_member: Callable[[ModelFolder], Predictor]) -> Self:
        stored = folder.read_arrays(WEIGHTS)[1]
        vote = Vote.model_validate(stored["vote"])
        if not vote.weights.keys() <= stored["members"].keys() or vote.weights.keys() == {NETWORK}:
            raise ValueError("its vote does not fit its members")
        parts = {name: load_member(folder.member(name)) for name in stored["members"]}
        profile = folder.read(FILE, Profile.model_validate_json)
        return cls(AutoSettings.parse(folder.settings()), parts, vote, profile)

    @classmethod
    def of(cls, predictors: Sequence[Any], weights: Sequence[float]) -> Predictor:
        """An ensemble whose models cannot all score each other's outputs.

        Each shares its weight among its own members.
        """
        if any(predictor.writes_trees for predictor in predictors):
            raise InputError("models that write trees cannot be combined with models that write text.")
        parts, votes, networks = {}, {}, []
        for number, (one, weight) in enumerate(zip(predictors, weights, strict=True), 1):
            own = one if isinstance(one, cls) else None
            members = (
                own.parts if own else {NETWORK if one.has_network and not one.writes_edits else "member": one}
            )
            shares = own.vote.weights if own else dict.fromkeys(members, 1.0)
            for name, share in shares.items():
                parts[f"{name} {number}"] = members[name]
                votes[f"{name} {number}"] = weight * share / sum(shares.values())
            networks += [(members[NETWORK], weight)] if NETWORK in members else []
        if networks:
            alike = [one for one in networks if one[0].shares_vocabulary(networks[0][0])]
            models, shares = zip(*alike, strict=True)
            parts[NETWORK] = models[0].with_members(models, [share / sum(shares) for share in shares])
        vote = Vote(weights=votes, exact=any(one.writes_edits for one in parts.values()))
        first = predictors[0]
        return cls(first.settings, parts, vote, first.profile).with_members(predictors, weights)

    @property
    def voters(self) -> list[Any]:
        return [self.parts[name] for name in self.vote.weights]

    @property
    def carries_stand_ins(self) -> bool:
        return all(member.carries_stand_ins for member in self.voters)

    def fits(self, text: str) -> bool:
        return NETWORK not in self.parts or self.parts[NETWORK].fits(text)

    def neural_part(self) -> Any:
        return self.parts.get(NETWORK, self)

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        return self._records(data, options, details=True)

    def ranked_outputs(self, data: Dataset, options: Options) -> list[Record]:
        return self._records(data, options, details=False)

    def best_outputs(self, data: Dataset, options: Options) -> list[str]:
        return [record["output"] for record in self.ranked_outputs(data, options)]

    def score(self, data: Dataset, options: Options) -> list[Record]:
        network, pairs, records = self._network_for("scoring given text"), one_target_each(data), []
        for rows in _chunks(pairs):
            some = pairs.select(rows)
            ballots = self._ballots(some, Phrases.read(some, {}), options)
            records += network.score(self._with_drafts(some, ballots), options)
        return records

    def _network_for(self, use: str) -> Any:
        if NETWORK not in self.parts:
            raise InputError(f"{use} needs a network, and this model has none.")
        return self.parts[NETWORK]

    def _records(self, data: Dataset, options: Options, details: bool) -> list[Record]:
        """A consensus has as its "score" and "utility" its expected overlap with the members' outputs."""
        phrases, found = Phrases.read(data, options), []
        for rows in _chunks(data):
            some = data.select(rows), phrases.select(rows), options
            candidates, ballots = self._candidates(*some)
            if details and NETWORK in self.parts:
                self._add_probabilities(candidates, some[0], ballots or self._ballots(*some), options)
            found += candidates
        return as_records(data["source"], found, "nbest" in options)

    def _candidates(
        self, data: Dataset, phrases: Phrases, options: Options
    ) -> tuple[Found, list[Ballot] | None]:
        """With the ballots, if there was a vote."""
        if others := sorted(options.keys() - _OWN_OPTIONS):
            network = self._network_for(f"the option {others[0]}")
            ballots = self._ballots(data, phrases, {})
            return self._followed(network, data, phrases, options, ballots), ballots
        if not (self.vote.consensus or phrases.banned):
            records = self.voters[0].predict(data, _with_phrases(options, phrases))
            return [record.get("nbest", [record]) for record in records], None
        ballots, count = self._ballots(data, phrases, options), options.get("nbest", 1)
        ranked = [ballot.ranked for ballot in ballots]
        if count > 1:
            ranked = self._with_next_best(ballots, data, phrases, options)
        found = []
        for source, own, required in zip(data["source"], ranked, phrases.required, strict=True):
            allowed = own if is_blank(source) else _allowed(own, phrases.banned, required)
            found.append(
                [{"output": text, "score": value, "utility": value} for text, value in allowed[:count]]
            )
        if unmet := [row for row, own in enumerate(found) if not own]:
            network = self._network_for("no member's translation has the wording asked for, so the search")
            some = data.select(unmet), phrases.select(unmet), options, [ballots[row] for row in unmet]
            for row, followed in zip(unmet, self._followed(network, *some), strict=True):
                found[row] = followed
        return found, ballots

    def _ballots(self, data: Dataset, phrases: Phrases, options: Options) -> list[Ballot]:
        """The members' outputs for each source, and their ranking. A blank source has only a blank."""
        filled = [row for row, text in enumerate(data["source"]) if not is_blank(text)]
        sentences, required = data.select(filled), phrases.select(filled).required
        weights = list(self.vote.weights.values())
        drawn = [
            likeliest(member, sentences, options)
            if self.vote.exact
            else draw(member, sample_count(member, weight / sum(weights)), sentences, required, options)
            for member, weight in zip(self.voters, weights, strict=True)
        ]
        pools = pool(drawn, weights)
        if phrases.banned:  # so that the blend is made of allowed outputs, if there are any
            pools = [dict(_allowed(list(own.items()), phrases.banned, ())) or own for own in pools]
        vote = self.vote.model_copy(update={"consensus": True}) if phrases.banned else self.vote
        ranked = rank(pools, vote, self.threads)
        by_row = dict(zip(filled, map(Ballot, pools, ranked), strict=True))
        return [by_row.get(row, _BLANK) for row in range(len(data))]

    def _with_next_best(
        self, ballots: list[Ballot], data: Dataset, phrases: Phrases, options: Options
    ) -> list[Ranked]:
        """Samples may all be the same, so a phrase system's next best follow them."""
        ranked = [list(ballot.ranked) for ballot in ballots]
        filled = [row for row, text in enumerate(data["source"]) if not is_blank(text)]
        for system in [member for member in self.voters if not member.has_network][:1]:
            search = system.search(options, options["nbest"])
            lists = system.translator.outputs(
                data.select(filled)["source"], search, phrases.select(filled).required
            )
            for row, texts in zip(filled, lists, strict=True):
                known, least = dict(ranked[row]), ranked[row][-1][1]
                more = utilities(
                    ballots[row].shares, [text for text in texts if text not in known], self.vote
                )
                ranked[row] += [(text, min(value, least)) for text, value in more.items()]
        return ranked

    def _with_drafts(self, data: Dataset, ballots: Sequence[Ballot]) -> Dataset:
        return data.with_columns(**{DRAFTS: [as_drafts(ballot, self.vote) for ballot in ballots]})

    def _followed(
        self, network: Any, data: Dataset, phrases: Phrases, options: Options, ballots: list[Ballot]
    ) -> Found:
        """What the network's search finds as it follows the members' outputs."""
        records = network.predict(self._with_drafts(data, ballots), _with_phrases(options, phrases))
        found = [record.get("nbest", [record]) for record in records]
        for own, ballot in zip(found, ballots, strict=True):
            values = utilities(ballot.shares, [one["output"] for one in own], self.vote)
            for one in own:
                one["utility"] = values[one["output"]]
        return found

    def _add_probabilities(
        self, found: Found, data: Dataset, ballots: list[Ballot], options: Options
    ) -> None:
        outputs = [[one["output"] for one in own] for own in found]
        totals = self.parts[NETWORK].log_probabilities(
            self._with_drafts(data, ballots), outputs, options.get("batch_size")
        )
        for own, by_text in zip(found, totals, strict=True):
            for one in own:
                one.update({"capped": False} | by_text[one["output"]] | one)

    def files(self) -> dict[str, bytes]:
        return self.profile.files()

    def membership(self, folder: ModelFolder) -> dict[str, Any]:
        return membership(self.vote, self.parts, folder)

    def exported_files(self, format: str, out: Path) -> Mapping[Path, Iterable[bytes]]:
        """Asked only for a format that cannot hold all the members."""
        name = NETWORK if format != "moses" else next(iter(self.vote.weights))
        cause = (
            f"{format} cannot hold all the members of this model ({', '.join(self.parts)}), but engine can."
        )
        remedy = f"For one member alone, add --member {name}"
        for metric, score in list(self.vote.scores.get(name, {}).items())[-1:]:
            whole = self.vote.scores[AUTO][metric]
            remedy += f" (validation {metric} {score:.1f}, against {whole:.1f} for the whole)"
        raise InputError(f"{cause} {remedy}, or train one network with this model as its --teacher.")


def membership(vote: Vote, names: Iterable[str], folder: ModelFolder) -> dict[str, Any]:
    """What a folder stores in place of weights. With the members' checksums, its hash identifies them."""
    begun = {name: member for name in names if (member := folder.member(name)).has(MANIFEST)}
    checksums = {name: member.manifest().get("checksums") for name, member in begun.items()}
    return {"vote": vote.model_dump(), "members": dict.fromkeys(names) | checksums}


def _chunks(data: Dataset) -> Iterator[range]:
    for first in range(0, len(data), _SENTENCES_AT_ONCE):
        yield range(first, min(first + _SENTENCES_AT_ONCE, len(data)))


def _with_phrases(options: Options, phrases: Phrases) -> Options:
    """The options for some of the inputs, whose phrases are read already."""
    return {name: options[name] for name in options.keys() - PHRASE_OPTIONS} | {"phrases": phrases}


def _allowed(ranked: Ranked, banned: Sequence[Phrase], required: Sequence[Phrase]) -> Ranked:
    if not (banned or required):
        return ranked
    bans = PhraseMatcher(one.text for one in banned)
    wanted = [PhraseMatcher((one.text, *one.alternatives)) for one in required]
    return [
        (text, value)
        for text, value in ranked
        if not (banned and bans.find(text)) and all(one.find(text) for one in wanted)
    ]
