"""Blocks equal their counterparts in PyTorch, and have the properties that define them."""

import math

import pytest
import torch
from stacks import (
    assert_close,
    attention_weights,
    randomised,
    seeded,  # noqa: F401
)
from torch import nn

from seqsmith import blocks
from seqsmith.blocks import Layout
from seqsmith.blocks.recurrence import ResetFirstGRUCell, scan

LENGTHS = [3, 5, 1, 5]
LAYOUT = Layout(LENGTHS)


def test_a_layout_locates_every_token():
    layout, values = Layout([2, 1, 3]), torch.tensor([[1.0], [2], [3], [4], [5], [6]])
    assert layout.positions.tolist() == [0, 1, 0, 0, 1, 2]
    assert layout.pad(values)[..., 0].tolist() == [[1, 2, 0], [3, 0, 0], [4, 5, 6]]
    assert layout.unpad(layout.pad(values)).equal(values)
    assert values[layout.reversal, 0].tolist() == [2, 1, 3, 6, 5, 4]
    assert values[layout.last, 0].tolist() == [2, 3, 6]
    assert layout.mean(values)[:, 0].tolist() == [1.5, 3, 5]
    assert layout.time_major.sizes == [3, 2, 1]
    assert values[layout.time_major.tokens, 0].tolist() == [4, 1, 3, 5, 2, 6]
    with pytest.raises(ValueError, match="at least one token"):
        Layout([2, 0])


@pytest.mark.parametrize(("cell", "theirs"), [("rnn", nn.RNN), ("lstm", nn.LSTM), ("gru", nn.GRU)])
def test_recurrent_layers_and_their_gradients_equal_pytorch(cell, theirs):
    ours, theirs = (
        randomised(blocks.RecurrentLayer(4, 6, cell, bidirectional=True)),
        theirs(4, 6, bidirectional=True),
    )
    twins = {}
    for part, suffix in ((ours.forward_cell, "l0"), (ours.backward_cell, "l0_reverse")):
        twins |= {f"weight_ih_{suffix}": part.input.weight, f"bias_ih_{suffix}": part.input_bias}
        twins |= {f"weight_hh_{suffix}": part.recurrent.weight, f"bias_hh_{suffix}": part.recurrent.bias}
    theirs.load_state_dict(twins)
    inputs = torch.randn(LAYOUT.tokens, 4)

    outputs, final = ours(inputs, LAYOUT)
    packed, state = theirs(nn.utils.rnn.pack_sequence(inputs.split(LENGTHS), enforce_sorted=False))
    expected = torch.cat(nn.utils.rnn.unpack_sequence(packed))
    expected_final = torch.stack(
        [torch.cat(list(part), -1) for part in (state if cell == "lstm" else [state])], 1
    )
    assert_close((outputs, final), (expected, expected_final))

    (outputs.sin().sum() + final.cos().sum() + expected.sin().sum() + expected_final.cos().sum()).backward()
    assert_close(
        {name: twins[name].grad for name in twins}, {name: getattr(theirs, name).grad for name in twins}
    )


def test_bahdanaus_gru_resets_before_the_matrix():
    cell, inputs, state = randomised(ResetFirstGRUCell(3, 4)), torch.randn(2, 3), torch.randn(2, 4)
    reset, keep, candidate = (cell.input(inputs) + cell.input_bias + cell.recurrent.bias).chunk(3, -1)
    for_reset, for_keep, for_candidate = cell.recurrent.weight.chunk(3)
    reset, keep = (reset + state @ for_reset.T).sigmoid(), (keep + state @ for_keep.T).sigmoid()
    expected = keep * state + (1 - keep) * (candidate + (reset * state) @ for_candidate.T).tanh()
    assert_close(scan(cell, inputs, [2], (state,))[0], expected)


@pytest.mark.parametrize("causal", [False, True])
def test_multi_head_attention_equals_pytorch(causal):
    ours, theirs = blocks.MultiHeadAttention(32, 2), nn.MultiheadAttention(32, 2, batch_first=True)
    theirs.load_state_dict(attention_weights(ours))
    inputs = torch.randn(LAYOUT.tokens, 32)
    padded, future = LAYOUT.pad(inputs), torch.ones(5, 5, dtype=torch.bool).triu(1)
    expected, _ = theirs(padded, padded, padded, ~LAYOUT.mask, attn_mask=future if causal else None)
    assert_close(ours(inputs, LAYOUT, causal=causal), LAYOUT.unpad(expected))


def test_sinusoids_follow_the_paper():
    expected = [(math.cos if k % 2 else math.sin)(7 / 10000 ** ((k - k % 2) / 6)) for k in range(6)]
    assert blocks.SinusoidalPositions(6)(torch.tensor(7)).tolist() == pytest.approx(expected, abs=1e-6)


def test_positions_past_the_learned_table_share_its_last_vector():
    vectors = blocks.LearnedPositions(4, size=3)(torch.tensor([1, 2, 2000]))
    assert vectors[2].equal(vectors[1])
    assert not vectors[1].equal(vectors[0])


def test_rotary_scores_depend_on_distance_alone():
    rotary, (query, key) = blocks.RotaryPositions(8), torch.randn(2, 1, 8)

    def score(at_query, at_key):
        turned = [
            blocks.rotate(head, rotary(torch.tensor(at))) for head, at in ((query, at_query), (key, at_key))
        ]
        return (turned[0] * turned[1]).sum().item()

    assert score(5, 2) == pytest.approx(score(23, 20), abs=1e-4)
    assert score(5, 2) != pytest.approx(score(5, 3), abs=1e-2)


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        (
            blocks.AdditiveAttention,
            lambda block, q, k: block.direction @ (block.query(q) + block.key(k)).tanh(),
        ),
        (blocks.MultiplicativeAttention, lambda block, q, k: q @ block.key.weight @ k),
        (blocks.DotProductAttention, lambda block, q, k: q @ k / 2),
    ],
)
def test_attention_scores_follow_their_formulas_and_skip_padding(kind, formula):
    block, memory, queries = kind(4, 4), torch.randn(4, 5, 4), torch.randn(4, 1, 4)
    contexts, weights = block(queries, block.prepare(memory, LAYOUT.mask))
    expected = torch.stack([formula(block, queries[0, 0], key) for key in memory[0, :3]]).softmax(0)
    assert_close(weights[0, 0, :3], expected)
    assert_close(contexts[0, 0], expected @ memory[0, :3])
    assert weights[:, 0][~LAYOUT.mask].eq(0).all()
