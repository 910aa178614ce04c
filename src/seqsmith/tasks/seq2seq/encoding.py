"""Pairs of texts to token ids, with a warning for whatever does not come through whole."""

from dataclasses import dataclass

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Sequences
from seqsmith.data.pairs import Pairs
from seqsmith.data.tokenizer import Tokenizer
from seqsmith.tasks.seq2seq.examples import first_targets, warn_about


@dataclass(frozen=True)
class EncodedPairs:
    sources: Sequences
    targets: Sequences  # the first of each source


@dataclass(frozen=True)
class Encoding:
    source: Tokenizer
    target: Tokenizer  # the same object, if the vocabulary is shared
    max_length: int

    def for_training(self, pairs: Pairs) -> EncodedPairs:
        """Pairs that are too long are left out: a cut one would teach the model to omit or invent."""
        sources, targets = self.source.encode(pairs.sources)[0], self.target.encode(first_targets(pairs))[0]
        fits = np.maximum(sources.lengths, targets.lengths) <= self.max_length
        if fits.all():
            return EncodedPairs(sources, targets)
        cause = f"more than {self.max_length:,} tokens on a side (model.max_length)"
        if not fits.any():
            raise InputError(f"every pair has {cause}. Raise that setting, or split the texts.", pairs.origin)
        warn_about(pairs, np.flatnonzero(~fits).tolist(), f"{cause}, so the pair is not used.")
        return EncodedPairs(sources.take(np.flatnonzero(fits)), targets.take(np.flatnonzero(fits)))

    def sources(self, pairs: Pairs, warn_unseen: bool = True) -> Sequences:
        sources, unseen = self.source.encode(pairs.sources, approximate=True)
        if warn_unseen:
            shown = ", ".join(repr(symbol[:20]) for symbol in list(dict.fromkeys(unseen.values()))[:5])
            message = f"symbols never seen in training ({shown}) are read as a similar one, or as unknown."
            warn_about(pairs, list(unseen), message)
        return self._cut(sources, pairs, "source")

    def targets(self, pairs: Pairs, warn_unseen: bool = True) -> Sequences:
        targets, unseen = self.target.encode(first_targets(pairs))
        if warn_unseen:
            warn_about(pairs, list(unseen), "a target symbol never seen in training is scored as unknown.")
        return self._cut(targets, pairs, "target")

    def _cut(self, sequences: Sequences, pairs: Pairs, side: str) -> Sequences:
        most = self.max_length
        too_long = np.flatnonzero(sequences.lengths > most).tolist()
        warn_about(pairs, too_long, f"the {side} is cut to its first {most:,} tokens (model.max_length).")
        return sequences.take(np.arange(len(sequences)), most) if too_long else sequences
