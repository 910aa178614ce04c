"""The one search. It sees only a step function, and never imports torch."""

from seqsmith.search.beam import Hypothesis, SearchSettings, Stepper, beam_search
from seqsmith.search.top_k import Scores

__all__ = ["Hypothesis", "Scores", "SearchSettings", "Stepper", "beam_search"]
