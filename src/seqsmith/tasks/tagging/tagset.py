"""Between the user's tags and the model's. Spans are always modelled as BIOES, whatever the user's scheme."""

from collections.abc import Sequence

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.spans import OUTSIDE, Span, bioes_follows, spans_of, split_tag, tags_of
from seqsmith.tasks.words import Labels


def learn_tags(train: Dataset, known: Labels | None, scheme: str | None) -> Labels:
    """What a model stores about its tags. The `known` tags of an `--init` model keep their ids."""
    if known is not None and (known["scheme"] is None) != (scheme is None):
        kinds = ("plain tags", "spans") if scheme else ("spans", "plain tags")
        raise InputError("the --init model predicts {}, but this holds {}.".format(*kinds), train.origin)
    found = {tag for tags in train["tags"] for tag in tags}
    if scheme is None:
        names = sorted(found)
    else:
        spans = [spans_of(tags) for tags in train["tags"]]
        outside = {tag for tag in found if split_tag(tag)[0] == OUTSIDE}
        if stray := outside - {OUTSIDE}:
            having = [index for index, tags in enumerate(train["tags"]) if not stray.isdisjoint(tags)]
            train.warn(having, f"tags without a prefix, such as {min(stray)!r}, are learned as O.")
        names = [OUTSIDE] if outside else []
        for label in sorted({span.label for own in spans for span in own}):
            names += tags_of([Span(label, 0, 3), Span(label, 3, 4)], 4, "bioes")
    names = list(dict.fromkeys((known["names"] if known else []) + names))
    return {"names": names, "scheme": scheme, "columns": train.info.get("columns")}


class TagSet:
    """A model's tags by id. `scheme` is that of the training data, or None if the tags mark no spans."""

    def __init__(self, stored: Labels) -> None:
        self.names: list[str] = stored["names"]
        self.scheme: str | None = stored["scheme"]
        self._ids = {name: id_ for id_, name in enumerate(self.names)}

    def allowed(self) -> list[list[bool]]:
        """Which tag may follow which, with the sentence's start and end as one more."""
        places = [*self.names, None]
        return [[not self.scheme or bioes_follows(one, other) for other in places] for one in places]

    def encode(self, tags: Sequence[str]) -> list[int] | None:
        """None if the model lacks one of the tags."""
        own = tags_of(spans_of(tags), len(tags), "bioes") if self.scheme else tags
        return [self._ids[tag] for tag in own] if self._ids.keys() >= set(own) else None

    def spans(self, ids: Sequence[int]) -> list[Span]:
        return spans_of([self.names[id_] for id_ in ids])

    def decode(self, ids: Sequence[int], scheme: str | None = None) -> list[str]:
        """Spans are written in `scheme`, or else in that of the training data."""
        if self.scheme:
            return tags_of(self.spans(ids), len(ids), scheme or self.scheme)
        return [self.names[id_] for id_ in ids]
