"""The recurrent stacks and the Transformer, against PyTorch and their papers."""

import pytest
import torch
from stacks import (
    assert_close,
    attention_weights,
    randomised,
    seeded,  # noqa: F401
)
from torch import nn

from seqsmith.architectures.assembly import build_stacks
from seqsmith.architectures.registry import ARCHITECTURES
from seqsmith.architectures.transformer import TransformerLayer, TransformerSettings
from seqsmith.blocks import Layout, Memory, MemoryShape
from seqsmith.decoders import RecurrentDecoder
from seqsmith.encoders import RecurrentEncoder, TransformerEncoder

LENGTHS = [3, 5, 1, 5]
LAYOUT = Layout(LENGTHS)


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
