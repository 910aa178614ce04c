"""Word alignment: IBM 1, IBM 2, the diagonal model and HMMs, trained by EM in both directions at once."""

from collections.abc import Sequence

from seqsmith.data.batching import Sequences
from seqsmith.data.formats.links import Links
from seqsmith.statistical.alignment.bitext import Bitext
from seqsmith.statistical.alignment.model import train_aligner
from seqsmith.statistical.alignment.settings import AlignmentSettings

__all__ = ["AlignmentSettings", "Links", "align_corpus"]


def align_corpus(
    source: Sequences,
    target: Sequences,
    source_words: Sequence[str],
    target_words: Sequence[str],
    settings: AlignmentSettings,
    threads: int,
) -> Links:
    """Train on the pairs and return their symmetrised links. Ids index the lists of words."""
    return train_aligner(Bitext((source, target), (source_words, target_words)), settings, threads)[1]
