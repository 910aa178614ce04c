"""The search, against hand-made tables of probabilities."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqsmith.core.symbols import END, PAD, START, UNKNOWN
from seqsmith.generation import beam_search
from seqsmith.generation.stepper import top_k

A, B, C = 4, 5, 6


class Bigrams:
    """The next token's probabilities depend on the last token only."""

    def __init__(self, table):
        self.log_probs = np.full((7, 7), np.log(1e-9), np.float32)
        for last, following in table.items():
            self.log_probs[last, list(following)] = np.log(list(following.values()))
        self.batch_sizes = []

    def step(self, tokens, position):
        self.batch_sizes.append(len(tokens))
        return self.log_probs[tokens]

    def select(self, sequences, beams):
        pass


def best(table, beam, penalty=0.0, limit=6, nbest=1):
    return beam_search(Bigrams(table), np.array([limit]), beam, penalty, nbest)[0]


GARDEN_PATH = {START: {A: 0.6, B: 0.4}, A: {END: 0.55, C: 0.45}, B: {END: 1.0}, C: {END: 1.0}}


def test_a_beam_finds_what_greedy_search_misses():
    assert best(GARDEN_PATH, beam=1)[0].tokens == [A]
    assert best(GARDEN_PATH, beam=2)[0].tokens == [B]


def test_nbest_lists_are_ranked_with_their_probabilities():
    found = best(GARDEN_PATH, beam=3, nbest=3)
    assert [hypothesis.tokens for hypothesis in found] == [[B], [A], [A, C]]
    assert np.exp([hypothesis.log_probability for hypothesis in found]) == pytest.approx([0.4, 0.33, 0.27])


def test_the_length_penalty_favours_longer_outputs():
    (found,) = best(GARDEN_PATH, beam=3, penalty=1.0)
    assert found.tokens == [A, C]
    assert found.score == pytest.approx(np.log(0.27) / 3)


@pytest.mark.parametrize("beam", [1, 3, 50])
def test_control_symbols_and_empty_outputs_never_come_out(beam):
    eager = {PAD: 0.3, START: 0.3, UNKNOWN: 0.2, END: 0.15, B: 0.05}
    assert best({START: eager, B: eager}, beam)[0].tokens == [B]


@pytest.mark.parametrize("beam", [1, 4])
def test_each_sequence_has_its_own_cap_and_leaves_the_batch_at_it(beam):
    endless = Bigrams({START: {A: 1.0}, A: {A: 1.0}})
    short, long = beam_search(endless, np.array([2, 4]), beam, 1.0)
    assert [(found[0].tokens, found[0].capped) for found in (short, long)] == [
        ([A] * 2, True),
        ([A] * 4, True),
    ]
    assert endless.batch_sizes == [2, 2, 2, 1, 1]


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 4), st.sampled_from([1, 7, 128, 131, 1500, 50_001])),
    count=st.integers(1, 12),
    seed=st.integers(0, 99),
    on_accelerator=st.booleans(),
)
def test_top_k_equals_sorting(shape, count, seed, on_accelerator):
    random = np.random.default_rng(seed)
    scores, bonuses = random.normal(size=shape).astype(np.float32), random.normal(size=shape[:2])
    scores[random.random(shape) < seed / 100] = -np.inf
    scores[0, :, : shape[2] * (seed % 3) // 2] = -np.inf
    scores[0, -1, -1] = 9
    bonuses[:, :-1][random.random((shape[0], shape[1] - 1)) < 0.2] = -np.inf
    sums, beams, symbols = top_k(torch.from_numpy(scores) if on_accelerator else scores, bonuses, count)
    for row, table in enumerate(scores + bonuses[:, :, None]):
        assert sums[row].tolist() == sorted(table.flatten(), reverse=True)[:count]
        assert table[beams[row], symbols[row]].tolist() == sums[row].tolist()
        assert len(set(zip(beams[row], symbols[row], strict=True))) == sums.shape[1]
