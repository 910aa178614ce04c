"""The data of a phrase-based model."""

import hashlib
from dataclasses import dataclass
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.pairs import Pairs, read_pairs
from seqsmith.data.text import STANDARD_INPUT, read_bytes
from seqsmith.tasks.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.examples import split, without_blanks


@dataclass(frozen=True)
class Corpus:
    pairs: Pairs
    other_files: list[str]  # that the settings name

    def digest(self) -> str:
        digests = [hashlib.sha256(read_bytes(path)).hexdigest() for path in self.other_files]
        return "+".join([self.pairs.digest(), *digests])


def read_corpus(train: Any, valid: Any, settings: PhraseSettings) -> tuple[Corpus, Pairs]:
    named = (settings.table.moses, settings.table.moses_reordering, settings.lm.monolingual, settings.lm.arpa)
    if STANDARD_INPUT in named:
        raise InputError("a table, an ARPA model or monolingual text cannot be standard input. Name a file.")
    files, pairs = [path for path in named if path is not None], _sentence_pairs(train, settings)
    pairs, held_out = (
        split(pairs, settings.seed) if valid is None else (pairs, _sentence_pairs(valid, settings))
    )
    return Corpus(pairs, files), held_out


def _sentence_pairs(data: Any, settings: PhraseSettings) -> Pairs:
    pairs = read_pairs(data, settings.data)
    if pairs.format != "pairs":
        cause = f"a phrase-based model translates pairs of texts, and these are {pairs.format}."
        raise InputError(f"{cause} Choose another --arch, or give --format pairs.", pairs.origin)
    return without_blanks(pairs)
