"""Turning pairs of texts into token ids, with a warning about unknown symbols."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import first_targets
from seqsmith.data.trees import build_tree, sentence_words
from seqsmith.text.splitters import JOINER
from seqsmith.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    import torch


class Vectors(Protocol):
    """Sources that are not tokens, such as the features of pictures."""

    @property
    def lengths(self) -> Indices: ...

    def batch(self, indices: Indices, device: "torch.device") -> Any:
        """What the network encodes. It has a `layout`."""


@dataclass(frozen=True)
class EncodedPairs:
    sources: Sequences | Vectors
    targets: Sequences  # the first of each source


@dataclass(frozen=True)
class Encoding:
    """An encoder-decoder's tokenizers, applied to the columns "source" and "targets"."""

    source: Tokenizer
    target: Tokenizer  # the same object, if the vocabulary is shared
    max_length: int
    copying: bool = False

    @property
    def writes_trees(self) -> bool:
        return self.target.settings.tokens == "tree"

    def able_to_copy(self, pairs: Dataset) -> Self:
        """With copying, the sources' unseen symbols get ids past the vocabulary, for this use only."""
        if not self.copying:
            return self
        grown = self.source.grown(self.source.with_known_spaces(pairs["source"]), every_word=True)
        return replace(self, source=grown, target=grown)

    def fits(self, source: str) -> bool:
        """Whether a source has at most `max_length` tokens. No character makes more than four."""
        return (
            4 * len(source) < self.max_length - 1
            or self.source.encode([source])[0].lengths[0] <= self.max_length
        )

    def require_fit(self, pairs: Dataset, sources: bool) -> None:
        """Refuse a pair of which only a part could be scored. Its source counts only with `sources`."""
        for row, (source, targets) in enumerate(zip(pairs["source"], pairs["targets"], strict=True)):
            if (sources and not self.fits(source)) or not all(
                map(replace(self, source=self.target).fits, targets)
            ):
                cause = (
                    f"it has more than the {self.max_length:,} tokens on a side that model.max_length allows."
                )
                raise pairs.error(row, f"{cause} Shorten it, or leave it out.")

    def source_texts(self, pairs: Dataset) -> Sequence[str]:
        """The sources. Those of a parser have exactly one space between words."""
        texts = pairs["source"]
        return [" ".join(sentence_words(text)) for text in texts] if self.writes_trees else texts

    def text(self, ids: Sequence[int], source: str) -> str:
        """The output that these target ids stand for."""
        text = self.target.decode(ids)
        if self.target.settings.detach and JOINER not in source:  # two in a row would stand for a real one
            text = text.replace(JOINER, "")
        return build_tree(text.split(" "), sentence_words(source)) if self.writes_trees else text

    def sources(self, pairs: Dataset, warn_unseen: bool = True) -> Sequences | Vectors:
        sources, unseen = self.source.encode(self.source_texts(pairs), approximate=True)
        if warn_unseen and unseen:
            shown = ", ".join(repr(symbol[:20]) for symbol in list(dict.fromkeys(unseen.values()))[:5])
            message = f"symbols never seen in training ({shown}) are read as a similar one, or as unknown."
            pairs.warn(list(unseen), message)
        return self._cut(sources)

    def sources_again(self, pairs: Dataset, rows: Indices) -> Sequences | Vectors:
        """These rows of `sources`, whose warnings were given already."""
        return self.source.encode(self.source_texts(pairs), approximate=True)[0].take(rows, self.max_length)

    def targets(self, pairs: Dataset, warn_unseen: bool = True) -> Sequences:
        targets, unseen = self.target.encode(first_targets(pairs))
        if warn_unseen:
            pairs.warn(list(unseen), "a target symbol never seen in training is scored as unknown.")
        return self._cut(targets)

    def _cut(self, sequences: Sequences) -> Sequences:
        """Callers have refused longer texts, unless cutting was asked for or only ranks checkpoints."""
        if len(sequences.ids) <= self.max_length or (sequences.lengths <= self.max_length).all():
            return sequences
        return sequences.take(np.arange(len(sequences)), self.max_length)
