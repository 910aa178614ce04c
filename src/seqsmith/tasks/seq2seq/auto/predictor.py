"""Translating by the consensus of several models, and leaving to a network what only it can do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import is_blank
from seqsmith.generation.outputs import as_records
from seqsmith.generation.phrases import Phrase, Phrases
from seqsmith.generation.spelling import PhraseMatcher
from seqsmith.storage.folder import NETWORK
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.tasks.seq2seq.auto.settings import AUTO, Vote
from seqsmith.tasks.seq2seq.auto.voting import Ranked, draw, pool, rank
from seqsmith.tasks.seq2seq.predictor import Seq2SeqPredictor
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor
from seqsmith.tasks.seq2seq.text.profile import Profile
from seqsmith.tasks.seq2seq.text.settings import TEXT_OPTIONS

_OWN_OPTIONS = frozenset(("nbest", "batch_size", "beam", "require", "glossary", "ban", *TEXT_OPTIONS))
_SENTENCES_AT_ONCE = 1024


class Combination(SentencePredictor):
    """`parts` are the members by name. One that has no weight in the `vote` translates nothing.

    The part named NETWORK gives probabilities, and serves the options that only a network's search has.
    """

    predict_options = Seq2SeqPredictor.predict_options
    model_options = Seq2SeqPredictor.model_options
    copies_words = True

    def __init__(self, settings: Any, parts: Mapping[str, Any], vote: Vote, profile: Profile) -> None:
        self.settings, self.parts, self.vote, self.profile = settings, parts, vote, profile
        self._told: set[str] = set()

    @classmethod
    def of(cls, predictors: Sequence[Any], weights: Sequence[float]) -> Predictor:
        """An ensemble in which some model is no network. Each shares its weight among its own members."""
        if any(predictor.writes_trees for predictor in predictors):
            raise InputError("models that write trees cannot be combined with models that write text.")
        parts, votes, networks = {}, {}, []
        for number, (one, weight) in enumerate(zip(predictors, weights, strict=True), 1):
            own = one if isinstance(one, cls) else None
            members = own.parts if own else {NETWORK if one.has_network else "phrase": one}
            shares = own.vote.weights if own else dict.fromkeys(members, 1.0)
            for name, share in shares.items():
                parts[f"{name} {number}"] = members[name]
                votes[f"{name} {number}"] = weight * share / sum(shares.values())
            networks += [(members[NETWORK], weight)] if NETWORK in members else []
        if networks:
            models, shares = zip(*networks, strict=True)
            parts[NETWORK] = models[0].with_members(models, [share / sum(shares) for share in shares])
        first = predictors[0]
        return cls(first.settings, parts, Vote(weights=votes), first.profile).with_members(
            predictors, weights
        )

    @property
    def voters(self) -> list[Any]:
        return [self.parts[name] for name in self.vote.weights]

    @property
    def carries_stand_ins(self) -> bool:
        return all(member.carries_stand_ins for member in self.voters)

    def fits(self, text: str) -> bool:
        return NETWORK not in self.parts or self.parts[NETWORK].fits(text)

    # What the network serves

    def neural_part(self, use: str | None = None) -> Any:
        if NETWORK not in self.parts:
            return self
        network, scores = self.parts[NETWORK], self.vote.scores
        if use and use not in self._told:
            self._told.add(use)
            others = ", ".join(name for name in self.vote.weights if name != NETWORK)
            message = f"{use} uses only this model's network, and leaves out its other members ({others})."
            if {NETWORK, AUTO} <= scores.keys():
                message += (
                    f" The network's validation chrF is {scores[NETWORK]['chrf']:.1f}, and the whole model's "
                    f"{scores[AUTO]['chrf']:.1f}. As a --teacher, this model trains a better network."
                )
            logger.warning("%s", message)
        network.seen = self.seen
        return network

    def serving(self, options: Options) -> SentencePredictor:
        if not (others := sorted(options.keys() - _OWN_OPTIONS)):
            return self
        return self._network_for(f"The option {others[0]}")

    def score(self, data: Dataset, options: Options) -> list[Record]:
        return self._network_for("Scoring given text").score(data, options)

    def _network_for(self, use: str) -> Any:
        if NETWORK not in self.parts:
            raise InputError(f"{use.lower()} needs a network, and this model has none.")
        return self.neural_part(use)

    # The consensus

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        """Each output has the network's "log_probability", whichever members wrote it."""
        records = self._translate(data, options)
        if NETWORK in self.parts:
            found = [[record, *record.get("nbest", ())] for record in records]
            outputs = [[one["output"] for one in own] for own in found]
            totals = self.parts[NETWORK].log_probabilities(data, outputs, options.get("batch_size"))
            for own, by_text in zip(found, totals, strict=True):
                for one in own:
                    one.update(
                        {"log_probability": by_text[one["output"]], "capped": one.get("capped", False)}
                    )
        return records

    def _translate(self, data: Dataset, options: Options) -> list[Record]:
        """The "score" and "utility" of a consensus are its expected F-score against the members' samples."""
        if not self.vote.consensus and "ban" not in options:
            return self.voters[0].predict(data, options)
        phrases, count = Phrases.read(data, options), options.get("nbest", 1)
        filled = [row for row, text in enumerate(data["source"]) if not is_blank(text)]
        found = [[{"output": "", "score": 0.0, "utility": 0.0}] for _ in data["source"]]
        for first in range(0, len(filled), _SENTENCES_AT_ONCE):
            rows = filled[first : first + _SENTENCES_AT_ONCE]
            ranked = self._ranked(data.select(rows), phrases.select(rows), options, count)
            for row, own in zip(rows, ranked, strict=True):
                found[row] = [
                    {"output": text, "score": value, "utility": value} for text, value in own[:count]
                ]
        if unmet := [row for row in filled if not found[row]]:
            network = self._network_for("Where no member's translation has the wording asked for, the search")
            asked = {name: options[name] for name in ("nbest", "beam", "ban") if name in options}
            records = network.predict(data.select(unmet), asked | {"phrases": phrases.select(unmet)})
            for row, record in zip(unmet, records, strict=True):
                found[row] = record.get("nbest", [record])
        return as_records(data["source"], found, "nbest" in options)

    def _ranked(self, sentences: Dataset, phrases: Phrases, options: Options, count: int) -> list[Ranked]:
        banned = [phrase.text for phrase in phrases.banned]
        drawn = [draw(member, sentences, phrases.required, options) for member in self.voters]
        if banned:  # so that the blend is made of allowed translations
            drawn = [
                [{text: texts[text] for text in _allowed(texts, banned, ())} for texts in own]
                for own in drawn
            ]
        pools = pool(drawn, list(self.vote.weights.values()))
        ranked = rank(pools, self.vote.beta)
        if count > 1:  # samples may all be the same, so a system's next best follow them
            system = next(member for member in self.voters if not member.has_network)
            search = system.search(options, count)
            for own, shares, texts in zip(
                ranked,
                pools,
                system.translator.outputs(sentences["source"], search, phrases.required),
                strict=True,
            ):
                shares.update({text: 1e-9 for text in texts if text not in dict(own)})
            for own, more in zip(ranked, rank(pools, self.vote.beta, editing=False), strict=True):
                known, least = dict(own), own[-1][1] if own else 100.0
                own += [(text, min(value, least)) for text, value in more if text not in known]
        return [
            [(text, dict(own)[text]) for text in _allowed(dict(own), banned, required)]
            if banned or required
            else own
            for own, required in zip(ranked, phrases.required, strict=True)
        ]

    def best_outputs(self, data: Dataset, options: Options) -> list[str]:
        return [record["output"] for record in self._translate(data, options)]

    def files(self) -> dict[str, bytes]:
        return self.profile.files()

    def exported_files(self, format: str, out: Path) -> Mapping[Path, Iterable[bytes]]:
        raise InputError(
            f"a combination cannot be exported as {format}. Export one of the folders in its members folder."
        )


def _allowed(texts: Iterable[str], banned: Sequence[str], required: Sequence[Phrase]) -> Iterator[str]:
    bans, wanted = PhraseMatcher(banned), [PhraseMatcher((one.text, *one.alternatives)) for one in required]
    return (
        text for text in texts if not (banned and bans.find(text)) and all(one.find(text) for one in wanted)
    )
