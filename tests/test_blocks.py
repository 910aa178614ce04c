"""Blocks equal their counterparts in PyTorch, and have the properties that define them."""

import math

import pytest
import torch
from torch import nn

from seqsmith import blocks
from seqsmith.architectures.assembly import build_stacks
from seqsmith.architectures.registry import ARCHITECTURES
from seqsmith.architectures.transformer import TransformerLayer, TransformerSettings
from seqsmith.blocks import Layout, Memory, MemoryShape
from seqsmith.blocks.recurrence import ResetFirstGRUCell, scan
from seqsmith.decoders import RecurrentDecoder
from seqsmith.encoders import RecurrentEncoder, TransformerEncoder

LENGTHS = [3, 5, 1, 5]
LAYOUT = Layout(LENGTHS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def randomised(module):
    for weight in module.parameters():
        nn.init.normal_(weight, std=0.3)
    return module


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


def attention_weights(ours):
    return {
        "in_proj_weight": torch.cat([ours.query.weight, ours.key_value.weight]),
        "in_proj_bias": torch.cat([ours.query.bias, ours.key_value.bias]),
        **{f"out_proj.{name}": weight for name, weight in ours.output.state_dict().items()},
    }


@pytest.mark.parametrize("causal", [False, True])
def test_multi_head_attention_equals_pytorch(causal):
    ours, theirs = blocks.MultiHeadAttention(32, 2), nn.MultiheadAttention(32, 2, batch_first=True)
    theirs.load_state_dict(attention_weights(ours))
    inputs = torch.randn(LAYOUT.tokens, 32)
    padded, future = LAYOUT.pad(inputs), torch.ones(5, 5, dtype=torch.bool).triu(1)
    expected, _ = theirs(padded, padded, padded, ~LAYOUT.mask, attn_mask=future if causal else None)
    assert_close(ours(inputs, LAYOUT, causal=causal), LAYOUT.unpad(expected))


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_a_transformer_layer_equals_pytorch(norm):
    ours = randomised(TransformerLayer(TransformerSettings(width=8, heads=2, norm=norm)))
    theirs = nn.TransformerEncoderLayer(8, 2, 32, dropout=0.0, batch_first=True, norm_first=norm == "pre")
    theirs.self_attn.load_state_dict(attention_weights(ours.self_attention))
    theirs.linear1, theirs.linear2 = ours.feed_forward.expand, ours.feed_forward.contract
    theirs.norm1, theirs.norm2 = ours.self_residual.norm, ours.feed_forward_residual.norm
    inputs = torch.randn(LAYOUT.tokens, 8)
    assert_close(
        ours(inputs, LAYOUT), LAYOUT.unpad(theirs(LAYOUT.pad(inputs), src_key_padding_mask=~LAYOUT.mask))
    )


@pytest.mark.parametrize("positions", ["none", "sinusoidal", "learned", "rotary"])
def test_only_positions_keep_the_encoder_from_commuting_with_permutations(positions):
    encoder = TransformerEncoder(TransformerSettings(width=16, positions=positions))
    inputs, order, layout = torch.randn(5, 16), [3, 0, 4, 1, 2], Layout([5])
    commutes = torch.allclose(
        encoder(inputs[order], layout).values, encoder(inputs, layout).values[order], atol=1e-5
    )
    assert commutes == (positions == "none")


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


def stacks(arch):
    return build_stacks(*(ARCHITECTURES[arch][side] | {"width": 8} for side in ("encoder", "decoder")))


def test_sutskever_reverses_the_source_and_starts_from_the_final_state_alone():
    encoder, decoder = stacks("sutskever")
    forwards = RecurrentEncoder(RecurrentEncoder.Settings(width=8, bidirectional=False))
    forwards.load_state_dict(encoder.state_dict())
    source, target = torch.randn(2, LAYOUT.tokens, 8)
    memory = encoder(source, LAYOUT)
    assert_close(memory.final_state, forwards(source[LAYOUT.reversal], LAYOUT).final_state)

    _, state = decoder.prepare(memory)
    assert torch.stack([torch.cat(layer, 1) for layer in state], 1).equal(memory.final_state)
    other_source = Memory(torch.randn(8, 8), Layout([2, 2, 2, 2]), memory.final_state)
    assert decoder(target, LAYOUT, other_source).equal(decoder(target, LAYOUT, memory))


def test_bahdanau_attends_from_the_previous_state_and_starts_from_the_backward_pass():
    encoder, decoder = stacks("bahdanau")
    memory = encoder(torch.randn(LAYOUT.tokens, 8), LAYOUT)
    context, state = decoder.prepare(memory)
    seen = []
    decoder.attention.register_forward_hook(lambda module, arguments, result: seen.append(result[1]))
    for _ in range(2):
        decoder.step(torch.randn(4, 1, 8), torch.tensor(0), context, state)
    assert seen[0].equal(seen[1])
    assert_close(seen[0].sum(-1), torch.ones(4, 1))

    (grad,) = torch.autograd.grad(state[0][0][0].sum(), memory.values)
    assert grad.nonzero().tolist() == [[0, channel] for channel in range(8, 16)]


def test_skip_connections_carry_the_input_past_a_silent_layer():
    encoder = RecurrentEncoder(RecurrentEncoder.Settings(width=4, layers=2, cell="rnn", skip=True))
    for weight in encoder.layers[1].parameters():
        nn.init.zeros_(weight)
    inputs = torch.randn(LAYOUT.tokens, 4)
    assert encoder(inputs, LAYOUT).values.equal(encoder.layers[0](inputs, LAYOUT)[0])


def test_a_decoder_that_could_not_see_its_source_is_refused():
    with pytest.raises(ValueError, match="never sees the source"):
        RecurrentDecoder(RecurrentDecoder.Settings(attention="none", initial_state="zero"), MemoryShape(4))
