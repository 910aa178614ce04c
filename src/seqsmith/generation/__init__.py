"""The one search. It sees only a step function, and never imports torch."""

from seqsmith.generation.beam import Hypothesis, beam_search
from seqsmith.generation.settings import SearchSettings
from seqsmith.generation.stepper import Scores, Stepper

__all__ = ["Hypothesis", "Scores", "SearchSettings", "Stepper", "beam_search"]
