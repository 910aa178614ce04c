"""`predict`, `evaluate` and `score` for pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.captions import Captioned, read_captioned
from seqsmith.data.io import NumberedLines
from seqsmith.data.media.pictures import Picture, as_picture, find_pictures
from seqsmith.data.options import ReadOptions
from seqsmith.data.pair_types import Pairs
from seqsmith.generation import SearchSettings
from seqsmith.generation.encoding import Encoding
from seqsmith.generation.options import DECODING_OPTIONS, RELATIVE_LIMIT, Decoding
from seqsmith.generation.outputs import (
    Candidate,
    Member,
    candidate,
    pooled_scores,
    score_targets,
    share_vocabulary,
    write_outputs,
)
from seqsmith.generation.phrases import Phrases
from seqsmith.generation.reranking import Advice
from seqsmith.metrics.captions import CaptionReader, caption_scores
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.captioner import Captioner
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.captioning.inputs import gather_inputs, warn_unreadable
from seqsmith.tasks.captioning.settings import CaptionSettings
from seqsmith.tasks.captioning.sources import NamedSources, PictureSources
from seqsmith.tasks.options import FORM_OF_A_FILE, pop_count, split_options
from seqsmith.tasks.seq2seq.examples import one_target_each
from seqsmith.text.tokenizer import Tokenizer

# The options of seq2seq that need no source text.
SEARCH_OPTIONS = (
    *(name for name in DECODING_OPTIONS if name not in RELATIVE_LIMIT),
    "lm",
    "lm_weight",
    "rerank",
)
_WORDING, _READING = ("prefix", "require", "ban"), tuple(ReadOptions.model_fields)


def parse_search(
    stored: SearchSettings,
    options: SettingsTree,
    target: Tokenizer | None,
    nbest: int,
    batch_size: int | None,
) -> Decoding:
    advice = {name: options[name] for name in options if name not in DECODING_OPTIONS}
    search = {name: options[name] for name in options if name not in advice}
    least = search.get("min_length")
    if isinstance(least, Integral) and stored.max_length and int(least) >= stored.max_length:
        stored = stored.model_copy(update={"max_length": int(least) + stored.max_length})
    return Decoding.parse(stored, search, nbest, batch_size, Advice.parse(advice, target) if advice else None)


def check_scoring(options: SettingsTree) -> None:
    """Before the backbone's long work."""
    if "tokenizer" in options:
        CaptionReader(options["tokenizer"])


def as_pairs(captioned: Captioned) -> Pairs:
    places = [picture.place for picture in captioned.pictures]
    return Pairs(places, captioned.captions, captioned.lines, captioned.origin, captioned.unit)


@dataclass(frozen=True)
class Looker:
    """One model of an ensemble."""

    network: Captioner
    backbone: Backbone
    tokenizer: Tokenizer
    weight: float


class CaptionPredictor:
    """A picture that cannot be read gets an empty caption, a warning, and the cause under "error"."""

    input_kind: ClassVar[InputKind] = "picture"

    def __init__(self, lookers: Sequence[Looker], settings: CaptionSettings) -> None:
        self._lookers, self._settings, most = lookers, settings, settings.model.max_length
        writers = [Member(one.network, Encoding(one.tokenizer, one.tokenizer, most)) for one in lookers]
        self._target = lookers[0].tokenizer if share_vocabulary(writers) else None
        if self._target is None:
            logger.info("The models' vocabularies differ, so they are combined on whole captions.")

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        nbest, batch_size = pop_count(options, "nbest"), pop_count(options, "batch_size")
        reading, search, wording = split_options(options, ("encoding",), SEARCH_OPTIONS, _WORDING)
        decoding = parse_search(self._settings.search, search, self._target, nbest or 1, batch_size)
        collected: set[int] = set()  # by identity, as a folder's picture may be given by itself too

        def find(path: str) -> list[Picture]:
            pictures = find_pictures(path)
            collected.update(id(picture) for picture in pictures if Path(picture.place) != Path(path))
            return pictures

        given = gather_inputs(inputs, reading.get("encoding"), find, _numbered_picture)
        places = [
            one.place if isinstance(one, Picture) else str(one.path or "") if one else "" for one in given
        ]
        first = inputs.first if isinstance(inputs, NumberedLines) else 1
        numbers = list(range(first, first + len(given)))
        pairs = Pairs(places, [[] for _ in given], numbers, "the input", "picture")
        found, errors = self._captions(given, pairs, wording, decoding)
        warn_unreadable(errors.values(), "Its caption is empty.")
        records = []
        for index, (one, place, candidates) in enumerate(zip(given, places, found, strict=True)):
            record = {"input": place, **candidates[0], **({"nbest": candidates} if nbest else {})}
            if index in errors:
                record["error"] = str(errors[index])
            if id(one) in collected:  # the order within a folder or tar file is not the user's own
                record["formatted"] = " ".join(f"{place}\t{record['output']}".splitlines())
            records.append(record)
        return records

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        batch_size = pop_count(options, "batch_size")
        reading, search, wording, scoring = split_options(
            options, _READING, SEARCH_OPTIONS, _WORDING, ("tokenizer",)
        )
        decoding = parse_search(self._settings.search, search, self._target, 1, batch_size)
        check_scoring(scoring)
        captioned = self._read_as_trained(data, reading)
        found, errors = self._captions(captioned.pictures, as_pairs(captioned), wording, decoding)
        warn_unreadable(errors.values(), "It is scored with an empty caption.")
        scores = caption_scores([best[0]["output"] for best in found], captioned.captions, **scoring)
        return scores | {"examples": len(captioned), "unreadable": len(errors)}

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        batch_size = pop_count(options, "batch_size")
        captioned = self._read_as_trained(data, *split_options(options, _READING))
        members, errors = self._members(captioned.pictures)
        for error in errors.values():
            raise error
        pairs = one_target_each(as_pairs(captioned))
        records = (pooled_scores if self._target is None else score_targets)(members, pairs, batch_size)
        return [
            {"source": source, "target": targets[0], **record}
            for source, targets, record in zip(pairs.sources, pairs.targets, records, strict=True)
        ]

    def _members(self, pictures: Sequence[Picture]) -> tuple[list[Member], dict[int, InputError]]:
        members, errors, places = [], dict[int, InputError](), [picture.place for picture in pictures]
        store = not any(one.in_memory for one in pictures)  # or a server's uploads would fill its disk
        for looker in self._lookers:
            sources = PictureSources.through(looker.backbone, pictures, store)
            encoding = NamedSources.of(looker.tokenizer, self._settings.model.max_length, sources, places)
            members.append(Member(looker.network, encoding, looker.weight))
            errors |= sources.failures
        return members, errors

    def _captions(
        self,
        given: Sequence[Picture | InputError | None],
        pairs: Pairs,
        wording: SettingsTree,
        decoding: Decoding,
    ) -> tuple[list[list[Candidate]], dict[int, InputError]]:
        phrases = Phrases.read(pairs, **wording)
        errors = {index: one for index, one in enumerate(given) if isinstance(one, InputError)}
        pictures = {index: one for index, one in enumerate(given) if isinstance(one, Picture)}
        found = [[candidate("", 0.0, 0.0, capped=False)] for _ in given]
        if pictures:
            members, failures = self._members(list(pictures.values()))
            errors |= {index: failures[at] for at, index in enumerate(pictures) if at in failures}
            seen = [index for index in pictures if index not in errors]
            written = write_outputs(members, pairs.select(seen), phrases.select(seen), decoding)
            for index, candidates in zip(seen, written, strict=True):
                found[index] = candidates
        return found, dict(sorted(errors.items()))

    def _read_as_trained(self, data: Any, reading: SettingsTree) -> Captioned:
        kept = self._settings.data.model_dump(exclude=FORM_OF_A_FILE)
        return read_captioned(data, ReadOptions.parse(merge(kept, reading)))


def _numbered_picture(value: Any, number: int) -> Picture:
    return as_picture(value, f"picture {number}")
