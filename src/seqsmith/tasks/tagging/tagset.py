"""Between the user's tags and the model's. Spans are always modelled as BIOES, whatever the user's scheme."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Indices
from seqsmith.data.dataset import Dataset
from seqsmith.data.sentences import NUMBERS, are_numbers
from seqsmith.data.spans import OUTSIDE, Span, TagSpelling, bioes_follows, spans_of, split_tag, tags_of
from seqsmith.tasks.words import Labels
from seqsmith.text.lexicon import Sentence


def learn_tags(train: Dataset, known: Labels | None, scheme: str | None) -> Labels:
    """What a model stores about its tags. The `known` tags of an `--init` model keep their ids."""
    if known is not None and (known["scheme"] is None) != (scheme is None):
        kinds = ("plain tags", "spans") if scheme else ("spans", "plain tags")
        raise InputError("the --init model predicts {}, but this holds {}.".format(*kinds), train.origin)
    labels = column_facts(train)
    if scheme is None:
        names = sorted(set(chain(*train["tags"])))
        written = dict(zip(chain(*train["tags"]), chain(*train.original("tags")), strict=True))
    else:
        train = in_standard_spelling(train)
        refuse_stray_tags(train)
        spelling = train.info["spelling"]
        labels["spelling"] = spelling._asdict()
        pairs = set(zip(chain(*train["tags"]), chain(*train.original("tags")), strict=True))
        written = {split_tag(tag)[1]: split_tag(spelling.standard(own))[1] for tag, own in sorted(pairs)}
        names = [OUTSIDE] if any(tag == OUTSIDE for tag, _ in pairs) else []
        for label in sorted({span.label for tags in train["tags"] for span in spans_of(tags)}):
            names += tags_of([Span(label, 0, 3), Span(label, 3, 4)], 4, "bioes")
    if forms := {name: own for name, own in written.items() if own != name}:
        labels["forms"] = forms
    names = list(dict.fromkeys((known["names"] if known else []) + names))
    return {"names": names, "scheme": scheme, **labels}


def column_facts(train: Dataset) -> Labels:
    """Where a column's tags were found, to find them again in other files."""
    facts = {key: train.info[key] for key in ("column", "tag_names", "name") if train.info.get(key)}
    return {"columns": train.info.get("columns"), **facts}


def in_standard_spelling(data: Dataset, usual: TagSpelling | None = None) -> Dataset:
    """With its spans' tags as in `B-PER`, and its own spelling, or else the `usual` one, in `info`."""
    spelling = TagSpelling.of(data["tags"]) or usual or TagSpelling()
    standard = {tag: spelling.standard(tag) for tag in set(chain(*data["tags"]))}
    if any(tag != own for own, tag in standard.items()):
        columns = {**data.columns, "tags": [[standard[tag] for tag in tags] for tags in data["tags"]]}
        data = replace(data, columns=columns, originals={**data.originals, "tags": data.original("tags")})
    return data.with_info(spelling=spelling)


def refuse_stray_tags(data: Dataset) -> None:
    """Stop at a tag that has no place in a scheme of spans."""
    for row, tags in enumerate(data["tags"]):
        for tag in tags:
            if tag != OUTSIDE and split_tag(tag)[0] == OUTSIDE:
                begin, outside = map(data.info["spelling"].written, (f"B-{tag}", OUTSIDE))
                cause = f"the other tags mark spans, but {tag!r} does not."
                raise data.error(row, f"{cause} Correct it, for example to {begin} or {outside}.")


def refuse_unnamed_tags(data: Dataset) -> None:
    """Stop if the tags are numbers, which may well stand for those of spans."""
    if are_numbers(data["tags"]) and not data.info.get("tag_names"):
        raise InputError(
            "the tags are numbers. Give their names in order from 0, as in --tag-names O,B-PER,I-PER, "
            "or keep them as they are with --tag-names numbers.",
            data.origin,
        )


class TagSet:
    """One column's tags by id. `scheme` is that of the training data, or None if the tags mark no spans.

    The tags of spans are in the standard spelling, until they are `written`.
    """

    is_lemma = False

    def __init__(self, stored: Labels) -> None:
        self.name: str = stored.get("name", "")  # of the column
        self.names: list[str] = stored["names"]
        self.scheme: str | None = stored["scheme"]
        self.keeps_numbers = stored.get("tag_names") == [NUMBERS]
        self.spelling = TagSpelling(**stored.get("spelling", {}))
        self._forms: dict[str, str] = stored.get("forms", {})  # of the labels that were not in NFC
        self._ids = {name: id_ for id_, name in enumerate(self.names)}
        self.rows = slice(0, len(self.names))  # of the output layer

    @property
    def links(self) -> tuple[Indices, Indices]:
        """The index of its part in a table of transitions."""
        places = np.r_[self.rows, -1]
        return places[:, None], places

    def allowed(self) -> list[list[bool]] | bool:
        """Which tag may follow which, with the sentence's start and end as one more."""
        places = [*self.names, None]
        return not self.scheme or [[bioes_follows(one, other) for other in places] for one in places]

    def encode(self, tags: Sequence[str], words: Sentence) -> list[int]:
        """With -1 where there is nothing to learn from: everywhere, if the model lacks one of the tags."""
        own = tags_of(spans_of(tags), len(tags), "bioes") if self.scheme else tags
        return [self._ids[tag] for tag in own] if self._ids.keys() >= set(own) else [-1] * len(own)

    def fitting(self, ids: Indices, scores: NDArray[np.floating], words: Sentence) -> Indices:
        """The tags, with the next best in place of any that its word cannot have."""
        return ids

    def spans(self, ids: Sequence[int]) -> list[Span]:
        return spans_of([self.names[id_] for id_ in ids])

    def decode(self, ids: Sequence[int], words: Sentence, scheme: str | None = None) -> list[str]:
        """Spans are written in `scheme`, or else in that of the training data."""
        if self.scheme:
            return tags_of(self.spans(ids), len(ids), scheme or self.scheme)
        return [self.names[id_] for id_ in ids]

    def label(self, name: str) -> str:
        """A plain tag or a span's label, as the training data had it."""
        return self._forms.get(name, name)

    def written(self, tags: Sequence[str]) -> list[str]:
        """Decoded tags as the training data had them."""
        if not self.scheme:
            return list(map(self._forms.get, tags, tags))
        own = {tag: self.spelling.written(tag[:2] + self.label(tag[2:])) for tag in set(tags)}
        return [own[tag] for tag in tags]
