"""A network that follows drafts."""

import numpy as np
import pytest

from seqsmith.core.symbols import START
from seqsmith.generation import beam_search
from seqsmith.generation.drafts import Drafts, Following, with_drafts
from seqsmith.text.tokenizer import Tokenizer, TokenizerSettings

TOKENIZER = Tokenizer.learn(["a b c d e f g h"], TokenizerSettings(tokens="word"))
DRAFTS = [{"a b c d e f": 3.0, "a b g d e": 1.0}, {"h": 1.0}]


class Uniform:
    def step(self, tokens, position):
        return np.full((*tokens.shape, len(TOKENIZER)), -np.log(len(TOKENIZER)), np.float32)

    def select(self, sequences, beams):
        pass


def test_the_search_finds_the_heaviest_draft():
    found = beam_search(Following(Uniform(), Drafts.encode(DRAFTS, TOKENIZER)), np.array([12, 12]), 3, 1.0)
    assert [TOKENIZER.decode(own[0].tokens) for own in found] == ["a b c d e f", "h"]


@pytest.mark.parametrize("text", ["a h c d", "a b h h h c d", "h c d", "a g d"])
def test_an_output_finds_its_way_back_and_is_scored_as_it_is_searched(text):
    stepper = Following(Uniform(), Drafts.encode(DRAFTS[:1], TOKENIZER))
    ids = TOKENIZER.encode([text])[0][0]
    steps = np.array([stepper.step(np.array([[fed]]), at)[0, 0] for at, fed in enumerate([START, *ids[:-1]])])
    assert np.exp(steps).sum(1) == pytest.approx(1, abs=1e-5)
    assert TOKENIZER.decode([steps[-1].argmax()]) == "e"
    alone = np.full(len(ids), -np.log(len(TOKENIZER)), np.float32)
    assert with_drafts(alone, ids, DRAFTS[0], TOKENIZER) == pytest.approx(
        steps[range(len(ids)), ids], abs=1e-5
    )
