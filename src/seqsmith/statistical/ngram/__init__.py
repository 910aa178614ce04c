"""N-gram language models: interpolated modified Kneser-Ney, fast queries, and the ARPA format."""

from seqsmith.statistical.ngram.arpa_reading import looks_like_arpa, read_arpa
from seqsmith.statistical.ngram.arpa_writing import arpa_text
from seqsmith.statistical.ngram.automaton import Tables, advance
from seqsmith.statistical.ngram.kneser_ney import NgramSettings, estimate
from seqsmith.statistical.ngram.model import NgramModel

__all__ = [
    "NgramModel",
    "NgramSettings",
    "Tables",
    "advance",
    "arpa_text",
    "estimate",
    "looks_like_arpa",
    "read_arpa",
]
