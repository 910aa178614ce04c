"""The one search. It sees only a step function, and never imports torch."""

from seqsmith.search.beam import Hypothesis, beam_search
from seqsmith.search.settings import SearchSettings
from seqsmith.search.stepper import Stepper
from seqsmith.search.top_k import Scores

__all__ = ["Hypothesis", "Scores", "SearchSettings", "Stepper", "beam_search"]
