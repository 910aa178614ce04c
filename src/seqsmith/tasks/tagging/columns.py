"""The columns that a tagger predicts, such as UPOS, features and lemma. Most taggers have one."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Indices
from seqsmith.data.dataset import Dataset
from seqsmith.data.spans import detect_scheme
from seqsmith.data.tag_columns import column_names, each_column
from seqsmith.tasks.tagging.lemmas import LemmaSet, holds_lemmas, learn_lemmas
from seqsmith.tasks.tagging.tagset import TagSet, learn_tags, refuse_unnamed_tags
from seqsmith.tasks.words import Labels

# Combinations of tags are kept to if hardly a word has one of its own, since new ones are then as rare.
_MOST_SINGLE, _MOST_COMBINATIONS = 0.005, 4096


def stored_columns(labels: Mapping[str, Any]) -> list[Any]:
    """A model's labels are those of its first column, and list any "further" ones."""
    return [labels, *labels.get("further", ())]


def learn_columns(train: Dataset, known: Labels | None) -> Labels:
    """What a model stores about its columns. An `--init` model must have the same ones."""
    columns = each_column(train)
    earlier: list[Labels | None] = [*stored_columns(known)] if known else [None] * len(columns)
    names = [one.get("name") for one in earlier if one]
    if len(earlier) != len(columns) or (columns[1:] and names and names != column_names(train)):
        had = f"the columns {','.join(map(str, names))}" if names[1:] else "one column"
        raise InputError(f"the --init model predicts {had}. Choose the same with --column.", train.origin)
    first, *further = map(_learn_column, columns, earlier)
    if not further:
        return first
    labels = first | {"further": further}
    return labels | {"combinations": _combinations(TagColumns(labels), columns, known)}


def _combinations(own: "TagColumns", columns: list[Dataset], known: Labels | None) -> list[tuple[int, ...]]:
    """The ids that words have together in the plain columns, or none if any combination may occur."""
    ids = (
        chain.from_iterable(map(tags.encode, data["tags"], data["words"]))
        for tags, data in zip(own, columns, strict=True)
        if tags in own.plain
    )
    counts = Counter(zip(*ids, strict=True))
    found = {*counts, *map(tuple, known.get("combinations", ()) if known else ())}
    are_known = (
        known.get("combinations") if known else [*counts.values()].count(1) <= _MOST_SINGLE * counts.total()
    )
    return sorted(found) if are_known and len(own.plain) > 1 and len(found) <= _MOST_COMBINATIONS else []


def _learn_column(train: Dataset, known: Labels | None) -> Labels:
    if "casing" in known if known else holds_lemmas(train):
        return learn_lemmas(train, known)
    refuse_unnamed_tags(train)
    return learn_tags(train, known, "bio" if "tool" in train.info else detect_scheme(train["tags"]))


class TagColumns:
    """The `TagSet` of each column, in the user's order.

    One output layer scores the tags of them all. It starts with the `chained` columns, whose tags share one
    table of transitions: those of spans, or else the first.
    """

    def __init__(self, labels: Labels) -> None:
        self._sets = [LemmaSet(one) if "casing" in one else TagSet(one) for one in stored_columns(labels)]
        self.chained = [tags for tags in self if tags.scheme] or self._sets[:1]
        self.in_layer = [*self.chained, *(tags for tags in self if tags not in self.chained)]
        self.plain = [tags for tags in self if not (tags.scheme or tags.is_lemma)]
        self._combinations = np.array(labels.get("combinations", ()), np.int64).T  # [plain columns, count]
        self.size = 0
        for tags in self.in_layer:
            tags.rows = slice(self.size, self.size + len(tags.names))
            self.size = tags.rows.stop
        self.chained_size: int = self.chained[-1].rows.stop

    def __iter__(self) -> Iterator[TagSet]:
        return iter(self._sets)

    def __len__(self) -> int:
        return len(self._sets)

    def __getitem__(self, index: int) -> TagSet:
        return self._sets[index]

    def allowed(self) -> NDArray[np.bool_]:
        """Which chained tag may follow which, with the sentence's start and end as one more."""
        allowed = np.ones((self.chained_size + 1,) * 2, np.bool_)
        for tags in self.chained:
            allowed[tags.links] = tags.allowed()
        return allowed

    def best_together(self, scores: NDArray[np.floating]) -> dict[TagSet, Indices]:
        """The plain columns' tags in each token's best combination, so that no noun gets a tense.

        `scores` is `[tokens, tags]`. Without known combinations, each column is left to itself.
        """
        if not len(self._combinations):
            return {}
        columns = dict(zip(self.plain, self._combinations, strict=True))
        best = np.argmax(sum(scores[:, tags.rows].take(ids, 1) for tags, ids in columns.items()), 1)
        return {tags: ids[best] for tags, ids in columns.items()}

    def matching(self, data: Dataset) -> list[int]:
        """Which of these columns each of the data's is: that of its name, or else that in its place."""
        own, given = [tags.name for tags in self], column_names(data)
        if set(given) <= set(own):
            return list(map(own.index, given))
        if len(given) == len(own) or given == [""]:
            return list(range(len(given)))
        has = f"the columns {','.join(own)}" if own[1:] else "one column"
        raise InputError(f"the model predicts {has}, not {','.join(given)}. Change --column.", data.origin)
