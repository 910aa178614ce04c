"""An edit transducer's targets: it keeps or deletes each letter of a word in turn, and writes new ones.

The decoder is told which letter is next, which is hard monotonic attention (Makarov and Clematide 2018).
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import first_targets
from seqsmith.generation.encoding import Encoding
from seqsmith.text.columns import without_tags
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

KEEP, DELETE = CONTROL_SYMBOLS, CONTROL_SYMBOLS + 1  # the first two pieces, which no text can spell


def edit_tokenizer(source: Tokenizer, targets: Sequence[str]) -> Tokenizer:
    settings = TokenizerSettings(tokens="character", decompose=source.settings.decompose)
    return Tokenizer.of_pieces(["<keep>", "<delete>"], settings).grown(targets)


@dataclass(frozen=True)
class EditEncoding(Encoding):
    def _words(self, sources: Sequence[str]) -> list[str]:
        """A letter for each of the sources' tokens, up to their tags."""
        texts, columns = self.source.with_known_spaces(sources), self.source.settings.columns
        return [
            self.source.as_written(one.strip(" "))
            for one in (without_tags(texts, columns) if columns else texts)
        ]

    def targets(self, pairs: Dataset, warn_unseen: bool = True) -> Sequences:
        return self._cut(self.edits(pairs))

    def edits(self, pairs: Dataset) -> Sequences:
        """For each pair. The alignment behind them is learned from all the pairs together."""
        from seqsmith.statistical.stems import DELETED, find_copies  # which compiles

        texts = self.target.with_known_spaces(first_targets(pairs))
        forms, written = (
            [self.target.as_written(text.strip(" ")) for text in texts],
            self.target.encode(texts)[0],
        )
        sides = (
            [list(map(ord, one[: self.max_length])) for one in side]
            for side in (self._words(pairs["source"]), forms)
        )
        edits = []
        for row, copies in enumerate(find_copies(*sides)):
            own, ids, done = [], written[row], 0
            for place in copies.tolist():
                own += [DELETE] if place == DELETED else [*ids[done:place], KEEP]
                done = done if place == DELETED else place + 1
            edits.append(own + ids[done:])
        return Sequences.pack(edits)

    def text(self, ids: Sequence[int], source: str) -> str:
        """Letters that the edits do not reach are deleted, and there is nothing to keep after the last."""
        letters, pieces = iter(self._words([source])[0]), []
        for edit in ids:
            if edit > DELETE:
                pieces.append(self.target.pieces[edit - CONTROL_SYMBOLS])
            elif edit in (KEEP, DELETE):
                pieces.append(next(letters, "") * (edit == KEEP))
        return unicodedata.normalize("NFC", "".join(pieces))
